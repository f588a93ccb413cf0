import { type Machine, needsLogin, SalternError, seconds } from "../kit/index.js";
import { loginAddress, NO_PUBLIC_ADDRESS_FIX } from "./access.js";
import { provideAddresses } from "./addresses.js";
import { NOT_FOUND } from "./failure.js";
import { note } from "./journal.js";
import { adopt, launch, removeLoginKey } from "./launch.js";
import { type Seen, toMachine } from "./machine.js";
import type { Region } from "./region.js";
import { type Ec2Request, instanceTags } from "./request.js";
import { type Tags, tagList } from "./tags.js";
import { provideVolumes } from "./volumes.js";

function waitUntil(
  region: Region,
  { spec, signal }: Ec2Request,
  id: string,
  lacks: (instance: Seen) => string | undefined,
): Promise<Seen> {
  const timeoutMs = spec.settings.wait_for_ip_timeout * 1000;
  let lacking: string | undefined = "is not shown by EC2";
  const ready = (instance: Seen): boolean => {
    lacking = lacks(instance);
    return !lacking;
  };
  const onTimeout = (): Error => {
    const fix = lacking?.includes("public_ips") ? NO_PUBLIC_ADDRESS_FIX : "wait_for_ip_timeout sets the limit.";
    return new SalternError("timeout", `After ${seconds(timeoutMs)}, instance ${id} still ${lacking}.`, { fix });
  };
  const maxIntervalMs = spec.settings.wait_for_ip_interval * 1000;
  return region.instanceUntil(id, "run", ready, { timeoutMs, maxIntervalMs, onTimeout, signal });
}

function notRunning({ id, state }: Seen): string | undefined {
  if (state.startsWith("stop")) {
    throw new SalternError("machine-stopped", `Instance ${id} is ${state}.`, { fix: "Start it with -a start." });
  }
  return state === "running" ? undefined : `is ${state}`;
}

async function tag(region: Region, id: string, tags: Tags, signal: AbortSignal): Promise<void> {
  await region.call("CreateTags", { Resources: [id], Tags: tagList(tags) }, signal, { lagging: NOT_FOUND });
}

/** What a launch cannot say about its interfaces. Gives their Elastic IPs. */
async function finishInterfaces(region: Region, request: Ec2Request, instance: Seen): Promise<string[]> {
  const { spec, signal } = request;
  const addresses: string[] = [];
  for (const card of spec.settings.network_interfaces ?? []) {
    const attached = instance.NetworkInterfaces?.find(({ Attachment }) => Attachment?.DeviceIndex === card.DeviceIndex);
    const NetworkInterfaceId = attached?.NetworkInterfaceId;
    if (!NetworkInterfaceId) {
      throw new SalternError(
        "no-interface",
        `Instance ${instance.id} has no interface with DeviceIndex ${card.DeviceIndex}.`,
      );
    }
    if (card.Name && !card.NetworkInterfaceId) await tag(region, NetworkInterfaceId, { Name: card.Name }, signal);
    if (card.SourceDestCheck !== undefined) {
      const input = { NetworkInterfaceId, SourceDestCheck: { Value: card.SourceDestCheck } };
      await region.call("ModifyNetworkInterfaceAttribute", input, signal, { lagging: NOT_FOUND });
    }
    addresses.push(...(await provideAddresses(region, request, card, attached)));
  }
  return addresses;
}

/** A launch gives all its volumes the same tags, so those of a single device come after. */
async function tagBlockDevices(region: Region, request: Ec2Request, { id }: Seen): Promise<void> {
  const { spec, signal } = request;
  for (const { DeviceName, tag: own } of spec.settings.block_device_mappings ?? []) {
    if (!own) continue;
    const volumeOf = ({ BlockDeviceMappings = [] }: Seen) =>
      BlockDeviceMappings.find((one) => one.DeviceName === DeviceName)?.Ebs?.VolumeId;
    const shown = await region.instanceUntil(id, `show a volume at ${DeviceName}`, volumeOf, {
      timeoutMs: region.consistencyMs,
      signal,
    });
    const [volumeId = "", tags] = [volumeOf(shown), { Name: spec.name, ...own }];
    request.announce("tagging", "setting tags", { tags }, `block_volume_${volumeId}`);
    await tag(region, volumeId, tags, signal);
  }
}

async function noteSpotRequest(
  { spec, journal, announce }: Ec2Request,
  { SpotInstanceRequestId: id }: Seen,
): Promise<void> {
  const { spot_config, instance_id } = spec.settings;
  if (!id || instance_id) return;
  await note(journal, { kind: "spot-request", id });
  if (spot_config?.tag)
    announce("tagging", "setting tags", { tags: { Name: spec.name, ...spot_config.tag } }, `spot_request_${id}`);
}

export async function create(region: Region, request: Ec2Request): Promise<Machine> {
  const { spec, labels, journal, signal } = request;
  const { instance_id, volumes = [], reactor } = spec.settings;
  const id = await (instance_id ? adopt(region, request, instance_id) : launch(region, request));
  request.announce("querying", "querying instance", { instance_id: id });
  let instance = await waitUntil(region, request, id, notRunning);
  if (reactor)
    request.announce("query_reactor", "instance queried", { data: [{ instancesSet: { item: instance.tree } }] });
  request.announce("tagging", "setting tags", { tags: instanceTags(request) });
  await noteSpotRequest(request, instance);
  await removeLoginKey(region, journal, signal);
  const elasticIps = await finishInterfaces(region, request, instance);
  if (volumes.length > 0) request.announce("attaching_volumes", "attaching volumes", { volumes });
  const attached = await provideVolumes(region, request, instance);
  if (!instance_id) await tagBlockDevices(region, request, instance);

  const lacks = (seen: Seen): string | undefined => {
    const machine = toMachine(seen, region.region);
    const late = elasticIps.find((address) => !machine.publicIps.includes(address));
    if (late) return `does not show its Elastic IP ${late}`;
    if (machine.labels.token !== labels.token) return "does not show its tags";
    return needsLogin(spec) && !loginAddress(machine, spec)
      ? `has no address in ${spec.settings.ssh_interface}`
      : undefined;
  };
  if (attached.length > 0 || lacks(instance)) instance = await waitUntil(region, request, id, lacks);
  const machine = toMachine(instance, region.region);
  if (attached.length > 0) machine.details["Attached Volumes"] = attached;
  return machine;
}
