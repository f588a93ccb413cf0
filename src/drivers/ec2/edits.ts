import { isMapping, type Mapping, type SettingKinds } from "../kit/index.js";
import { elasticIpsOf } from "./addresses.js";
import type { Seen } from "./machine.js";
import type { Region } from "./region.js";
import { Inquiry } from "./resolve.js";
import type { Ec2Spec } from "./settings.js";
import { changeTags } from "./tagging.js";
import { tagsOf } from "./tags.js";

export const SETTING_KINDS: SettingKinds = {
  fixed: [
    ...["image", "size", "location", "instance_id", "keyname", "iam_profile", "spot_config", "metadata_options"],
    ...["availability_zone", "tenancy", "placementgroup", "ebs_optimized", "termination_protection"],
    ...["subnetid", "subnetname", "securitygroup", "securitygroupname", "securitygroupid", "network_interfaces"],
    ...["block_device_mappings", "volumes", "del_root_vol_on_destroy", "del_all_vols_on_destroy"],
  ],
  tags: ["tag"],
};

/** The pattern, if the instance's image matches it. `undefined` if EC2 no longer shows that image. */
async function imageAsWritten(inquiry: Inquiry, id: string, written: string): Promise<string | undefined> {
  if (written.startsWith("ami-")) return id;
  const [image] = await inquiry.images({ ImageIds: [id] });
  const pattern = written
    .replace(/[^\w*?]/g, "\\$&")
    .replaceAll("*", ".*")
    .replaceAll("?", ".");
  return image && (new RegExp(`^${pattern}$`).test(image.Name ?? "") ? written : id);
}

/** Only the settings that are written, since an absent one leaves the choice to EC2. */
export async function observe(region: Region, instance: Seen, spec: Ec2Spec, signal: AbortSignal): Promise<Mapping> {
  const { settings } = spec;
  const { image, location, iam_profile, tag } = settings;
  const { ImageId = "", Placement, IamInstanceProfile: { Arn: profile = "" } = {} } = instance;
  const tags = { ...tagsOf(instance), Name: tag?.Name };
  const shown: Mapping = {
    image: image && (await imageAsWritten(new Inquiry(region, spec, signal), ImageId, image)),
    size: instance.InstanceType,
    location: location.toLowerCase() === instance.location ? location : instance.location,
    instance_id: instance.id,
    keyname: instance.KeyName ?? "",
    iam_profile: iam_profile?.startsWith("arn:") ? profile : profile.split("/").at(-1),
    availability_zone: Placement?.AvailabilityZone,
    tenancy: Placement?.Tenancy,
    placementgroup: Placement?.GroupName,
    subnetid: settings.network_interfaces ? undefined : instance.SubnetId,
    tag: Object.fromEntries(
      Object.entries(tags).filter(([key, value]) => value !== undefined && Object.hasOwn(tag ?? {}, key)),
    ),
  };
  return Object.fromEntries(
    Object.entries(shown).filter(([key, value]) => value !== undefined && (settings as Mapping)[key] !== undefined),
  );
}

export function retag(
  region: Region,
  { id }: Seen,
  spec: Ec2Spec,
  before: Mapping,
  signal: AbortSignal,
): Promise<void> {
  const { Name: _, ...wanted } = spec.settings.tag ?? {};
  const old = Object.keys(isMapping(before.tag) ? before.tag : {}).filter((key) => key !== "Name");
  return changeTags(region, id, old, wanted, signal);
}

export function blocksSuccessor({ settings }: Ec2Spec): string | undefined {
  const { instance_id, volumes = [], network_interfaces: cards = [] } = settings;
  if (instance_id) return `its settings adopt ${instance_id}`;
  const held = [
    ...volumes.map((volume) => volume.volume_id),
    ...cards.flatMap((card) => [card.NetworkInterfaceId, card.PrivateIpAddress, elasticIpsOf(card).existing]),
    ...cards.flatMap((card) => card.PrivateIpAddresses ?? []).map((one) => one.PrivateIpAddress),
  ].find(Boolean);
  return held && `only one instance at a time can have ${held}`;
}
