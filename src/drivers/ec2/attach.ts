import { type AttachRequest, CloudError, type Mapping } from "../kit/index.js";
import { provideAddresses } from "./addresses.js";
import { NOT_FOUND } from "./failure.js";
import { note } from "./journal.js";
import { type Seen, toMachine } from "./machine.js";
import type { Region } from "./region.js";
import { type Ec2Request, instanceTags } from "./request.js";
import type { Ec2Settings, Ec2Spec } from "./settings.js";
import { changeTags } from "./tagging.js";
import { attachedLine, provideVolumes } from "./volumes.js";

function volumeAt({ BlockDeviceMappings = [] }: Seen, device: string): string | undefined {
  return BlockDeviceMappings.find(({ DeviceName }) => DeviceName === device)?.Ebs?.VolumeId;
}

/** What a launch cannot say about its interfaces. Gives their Elastic IPs. */
async function finishInterfaces(region: Region, request: Ec2Request, instance: Seen): Promise<string[]> {
  const { spec, signal } = request;
  const addresses: string[] = [];
  for (const card of spec.settings.network_interfaces ?? []) {
    const attached = instance.NetworkInterfaces?.find(({ Attachment }) => Attachment?.DeviceIndex === card.DeviceIndex);
    const NetworkInterfaceId = attached?.NetworkInterfaceId;
    if (!NetworkInterfaceId) {
      throw new CloudError(
        "no-interface",
        `Instance ${instance.id} has no interface with DeviceIndex ${card.DeviceIndex}.`,
      );
    }
    if (card.Name && !card.NetworkInterfaceId)
      await changeTags(region, NetworkInterfaceId, [], { Name: card.Name }, signal);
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
    const volumeOf = (instance: Seen) => volumeAt(instance, DeviceName);
    const shown = await region.instanceUntil(
      id,
      `show a volume at ${DeviceName}`,
      volumeOf,
      signal,
      region.consistencyMs,
    );
    const [volumeId = "", tags] = [volumeOf(shown), { Name: spec.name, ...own }];
    request.announce("tagging", "setting tags", { tags }, `block_volume_${volumeId}`);
    await changeTags(region, volumeId, [], tags, signal);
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

/** Gives an instance that runs its Elastic IPs, its volumes, and the tags that a launch cannot set. */
export async function attach(region: Region, instance: Seen, request: AttachRequest<Ec2Settings, Seen>): Promise<void> {
  const { announce } = request;
  const { instance_id, volumes = [], reactor } = request.spec.settings;
  if (reactor) announce("query_reactor", "instance queried", { data: [{ instancesSet: { item: instance.tree } }] });
  announce("tagging", "setting tags", { tags: instanceTags(request) });
  await noteSpotRequest(request, instance);
  for (const address of await finishInterfaces(region, request, instance)) {
    request.waitUntil((now) =>
      toMachine(now).publicIps.includes(address) ? undefined : `does not show its Elastic IP ${address}`,
    );
  }
  if (volumes.length > 0) announce("attaching_volumes", "attaching volumes", { volumes });
  await provideVolumes(region, request, instance);
  for (const { device } of volumes) {
    request.waitUntil((now) => (volumeAt(now, device) ? undefined : `does not show a volume at ${device}`));
  }
  if (!instance_id) await tagBlockDevices(region, request, instance);
}

/** A create's result, in salt-cloud's shape. */
export function detailsOf(instance: Seen, { name, settings: { volumes = [] } }: Ec2Spec): Mapping {
  const lines = volumes.map(({ device }) => attachedLine(volumeAt(instance, device) ?? "", instance.id, name, device));
  return { ...toMachine(instance).details, ...(lines.length > 0 && { "Attached Volumes": lines }) };
}
