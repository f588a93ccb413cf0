import type { _InstanceType, Address, Image } from "@aws-sdk/client-ec2";
import { codeOf, messageOf, needsLogin, type Problem } from "../kit/index.js";
import { NO_PUBLIC_ADDRESS_FIX } from "./access.js";
import { addressFilter, elasticIpsOf } from "./addresses.js";
import { filters } from "./api.js";
import { instancesOf, isGone, type Seen } from "./machine.js";
import type { Region } from "./region.js";
import type { Resolved } from "./request.js";
import { Inquiry, resolve } from "./resolve.js";
import { offlineProblems, type Path } from "./rules.js";
import type { Ec2Spec } from "./settings.js";
import { tagsOf } from "./tags.js";

async function checkSize(inquiry: Inquiry, image: Image | undefined): Promise<void> {
  const { size } = inquiry.spec.settings;
  if (!size) return;
  const pages = await inquiry.ask("DescribeInstanceTypes", { InstanceTypes: [size as _InstanceType] });
  const type = pages[0]?.InstanceTypes?.[0];
  if (!type) return inquiry.missing(["size"], `instance type "${size}"`, "--list-sizes shows them.");
  const supported: string[] | undefined = type.ProcessorInfo?.SupportedArchitectures;
  if (!supported || !image?.Architecture || supported.includes(image.Architecture)) return;
  const message = `${size} is ${supported.join(" or ")}, but ${image.ImageId} is ${image.Architecture}.`;
  inquiry.fault(["size"], message, "Choose a size and an image of one architecture.");
}

async function checkKeyPair(inquiry: Inquiry): Promise<void> {
  const { keyname, private_key } = inquiry.spec.settings;
  if (keyname) {
    const pages = await inquiry.ask("DescribeKeyPairs", { KeyNames: [keyname] });
    if (pages[0]?.KeyPairs?.length) return;
    inquiry.missing(["keyname"], `key pair "${keyname}"`, "Import it with -f import_keypair, or remove keyname.");
  } else if (private_key && needsLogin(inquiry.spec)) {
    const message = "With no keyname, private_key works only if the image or the user data lets it in.";
    await inquiry.warn(["private_key"], "no-keyname", message, "Set keyname, or remove both to have a key made.");
  }
}

async function checkZone(inquiry: Inquiry): Promise<void> {
  const zone = inquiry.spec.settings.availability_zone;
  if (!zone) return;
  const zones = (await inquiry.ask("DescribeAvailabilityZones", {})).flatMap((page) => page.AvailabilityZones ?? []);
  const open = zones.filter(({ State }) => State === "available").map(({ ZoneName }) => ZoneName);
  if (!open.includes(zone)) inquiry.missing(["availability_zone"], `zone "${zone}"`, `Use one of ${open.join(", ")}.`);
}

async function findInstance(inquiry: Inquiry, id: string): Promise<Seen | undefined> {
  return instancesOf(await inquiry.ask("DescribeInstances", { InstanceIds: [id] }), inquiry.region.region)[0];
}

/** Its holder may be this very machine, from an earlier run. */
async function checkFree(inquiry: Inquiry, path: Path, thing: string, holderId: string | undefined): Promise<void> {
  const { name, settings } = inquiry.spec;
  const holder = holderId && holderId !== settings.instance_id && (await findInstance(inquiry, holderId));
  if (!holder || isGone(holder) || tagsOf(holder).Name === name) return;
  inquiry.fault(path, `${thing} is in use by ${holderId}.`, "Detach it first.", "in-use");
}

async function checkVolumes(inquiry: Inquiry, zone: string | undefined): Promise<void> {
  for (const [index, { volume_id, snapshot }] of (inquiry.spec.settings.volumes ?? []).entries()) {
    const path = ["volumes", index, volume_id ? "volume_id" : "snapshot"];
    if (volume_id) {
      const volume = (await inquiry.ask("DescribeVolumes", { VolumeIds: [volume_id] }))[0]?.Volumes?.[0];
      if (!volume) inquiry.missing(path, `volume ${volume_id}`);
      else if (zone && volume.AvailabilityZone !== zone) {
        inquiry.fault(
          path,
          `${volume_id} is in ${volume.AvailabilityZone}, not ${zone}.`,
          "Launch in the volume's zone.",
        );
      } else if (!volume.MultiAttachEnabled)
        await checkFree(inquiry, path, volume_id, volume.Attachments?.[0]?.InstanceId);
    } else if (snapshot) {
      const pages = await inquiry.ask("DescribeSnapshots", { SnapshotIds: [snapshot] });
      if (!pages[0]?.Snapshots?.length) inquiry.missing(path, `snapshot ${snapshot}`);
    }
  }
}

async function checkInterfaces(inquiry: Inquiry): Promise<void> {
  for (const [index, card] of (inquiry.spec.settings.network_interfaces ?? []).entries()) {
    const id = card.NetworkInterfaceId;
    if (id) {
      const path = ["network_interfaces", index, "NetworkInterfaceId"];
      const found = (await inquiry.ask("DescribeNetworkInterfaces", { NetworkInterfaceIds: [id] }))[0]
        ?.NetworkInterfaces?.[0];
      if (found) await checkFree(inquiry, path, id, found.Attachment?.InstanceId);
      else inquiry.missing(path, `network interface ${id}`);
    }
    const { existing } = elasticIpsOf(card);
    if (!existing) continue;
    const path = ["network_interfaces", index, "associate_eip"];
    const pages = await inquiry.ask("DescribeAddresses", { Filters: filters(addressFilter(existing)) });
    const address: Address | undefined = pages[0]?.Addresses?.[0];
    if (address) await checkFree(inquiry, path, existing, address.InstanceId);
    else inquiry.missing(path, `Elastic IP ${existing}`);
  }
}

/** Only a warning: user data may yet fetch an Elastic IP. */
async function checkReachable(inquiry: Inquiry, { networks }: Resolved): Promise<void> {
  const { ssh_interface, ssh_host, network_interfaces: cards = [] } = inquiry.spec.settings;
  const subnet = networks[0]?.subnet;
  if (ssh_interface !== "public_ips" || ssh_host || !subnet || subnet.Ipv6Native || !needsLogin(inquiry.spec)) return;
  if (cards.some((card) => card.NetworkInterfaceId || elasticIpsOf(card).any)) return;
  if (cards.length < 2 && (cards[0]?.AssociatePublicIpAddress ?? subnet.MapPublicIpOnLaunch)) return;
  const message = `A machine in ${subnet.SubnetId} will have no public address to log in to.`;
  await inquiry.warn(["ssh_interface"], "no-address", message, NO_PUBLIC_ADDRESS_FIX);
}

/** Checks that only look ahead. A policy written for salt-cloud may not allow them, and the launch will tell. */
async function lookAhead(inquiry: Inquiry, checks: Promise<void>[]): Promise<void> {
  const excuse = async (error: unknown): Promise<void> => {
    if (codeOf(error) !== "cloud-permission") throw error;
    await inquiry.warn([], "check-not-allowed", messageOf(error), "That check is left to the launch.");
  };
  await Promise.all(checks.map((check) => check.catch(excuse)));
}

async function checkLaunch(inquiry: Inquiry): Promise<void> {
  const resolved = await resolve(inquiry);
  const zone = resolved.networks[0]?.subnet?.AvailabilityZone ?? inquiry.spec.settings.availability_zone;
  await lookAhead(inquiry, [
    checkSize(inquiry, resolved.image),
    checkKeyPair(inquiry),
    checkZone(inquiry),
    checkVolumes(inquiry, zone),
    checkInterfaces(inquiry),
    checkReachable(inquiry, resolved),
  ]);
}

async function checkAdoption(inquiry: Inquiry, id: string): Promise<void> {
  const instance = await findInstance(inquiry, id);
  if (!instance || isGone(instance)) return inquiry.missing(["instance_id"], `instance ${id}`);
  if (instance.state.startsWith("stop"))
    inquiry.fault(["instance_id"], `${id} is ${instance.state}.`, "Start it first.");
  await lookAhead(inquiry, [checkVolumes(inquiry, instance.Placement?.AvailabilityZone), checkInterfaces(inquiry)]);
}

export async function check(region: Region, spec: Ec2Spec, signal: AbortSignal): Promise<Problem[]> {
  const problems = await offlineProblems(spec);
  const inquiry = new Inquiry(region, spec, signal);
  const { instance_id } = spec.settings;
  try {
    await (instance_id ? checkAdoption(inquiry, instance_id) : checkLaunch(inquiry));
  } catch (error) {
    // Faults that are certain come first. Once they are fixed, the next run meets this failure again.
    if (problems.every(({ code }) => code === "ignored-key") || signal.aborted) throw error;
  }
  return [...problems, ...inquiry.problems];
}
