import { needsLogin, otherAccount, type Problem, userdataSize } from "../kit/index.js";
import { ebsOf } from "./request.js";
import { BLOCK_DEVICE_KEYS, EBS_KEYS, type Ec2Spec, type VolumeSettings } from "./settings.js";
import type { Tags } from "./tags.js";

export type Path = (string | number)[];
/** A fault of the setting at a path: what is wrong, and how to fix it. */
type Fault = [path: Path, message: string, fix: string, code?: string];

export const MOST_USERDATA_BYTES = 16_384;
/** EC2 allows 50. `Name` and the labels take up to six. */
const MOST_TAGS = 44;

export function problemAt(spec: Ec2Spec, ...[path, message, fix, code = "bad-setting"]: Fault): Problem {
  const places = path.map((_, dropped) => spec.positionOf(...path.slice(0, path.length - dropped)));
  const at = places.find(Boolean) ?? spec.positionOf("provider") ?? spec.positionOf("driver");
  return { code, at, message, fix };
}

function* tagFaults(path: Path, tags: Tags = {}): Generator<Fault> {
  if (Object.keys(tags).length > MOST_TAGS) yield [path, "There are too many tags.", `Keep it to ${MOST_TAGS}.`];
  for (const [key, value] of Object.entries(tags)) {
    const at = [...path, key];
    if (/^(aws|saltern):/i.test(key)) yield [at, `The tag "${key}" has a reserved prefix.`, "Rename it."];
    if (key === "" || [...key].length > 128 || [...value].length > 256) {
      yield [at, `The tag "${key}" does not fit.`, "EC2 allows keys of 1 to 128 characters and values of 256."];
    }
  }
}

function* repeats<Item>(items: Item[], list: string, key: keyof Item & string): Generator<Fault> {
  const values = items.map((item) => item[key]);
  for (const [index, value] of values.entries()) {
    if (values.indexOf(value) < index) yield [[list, index, key], `${key} ${value} is used twice.`, "Change one."];
  }
}

function* instanceFaults({ name, settings }: Ec2Spec): Generator<Fault> {
  if ([...name].length > 256) yield [["name"], "The name is too long for a tag.", "Keep it to 256 characters."];
  for (const key of ["image", "size"] as const) {
    if (settings[key] || settings.instance_id) continue;
    yield [
      [key],
      `An EC2 machine needs ${key}.`,
      `Set it in the profile; --list-${key}s shows them.`,
      "missing-setting",
    ];
  }
  for (const key of ["min_instance", "max_instance"] as const) {
    if ((settings[key] ?? 1) !== 1) yield [[key], `${key} must be 1.`, "Give one name for each machine."];
  }
  if (settings.ssm_document) yield [["ssm_document"], "ssm_document is not supported.", "Remove it.", "not-supported"];
  if (settings.spot_config && settings.termination_protection) {
    yield [["termination_protection"], "A spot instance cannot have termination protection.", "Remove one of them."];
  }
  const price = settings.spot_config?.spot_price;
  if (price !== undefined && !(Number(price) > 0)) {
    yield [["spot_config", "spot_price"], `"${price}" is not a price.`, "Give US dollars an hour, such as 0.10."];
  }
  yield* tagFaults(["tag"], settings.tag);
  yield* tagFaults(["spot_config", "tag"], settings.spot_config?.tag);
}

export function* volumeFaults(volume: VolumeSettings, path: Path): Generator<Fault> {
  if (volume.volume_id) return;
  if (!volume.snapshot && !volume.size) {
    yield [path, `The volume for ${volume.device} has no source.`, "Set volume_id, snapshot or size."];
  }
  if (/^io[12]$/i.test(volume.type ?? "") && !volume.iops) {
    yield [[...path, "type"], `A volume of type ${volume.type} needs iops.`, "Set iops."];
  }
  if (volume.kmskeyid && !volume.encrypted) {
    yield [[...path, "kmskeyid"], "kmskeyid needs encryption.", "Set encrypted to true."];
  }
  yield* tagFaults([...path, "tags"], volume.tags);
}

function* diskFaults({ settings }: Ec2Spec): Generator<Fault> {
  const { volumes = [], block_device_mappings: mappings = [] } = settings;
  const mapped = mappings.map(({ DeviceName }) => DeviceName);
  yield* repeats(mappings, "block_device_mappings", "DeviceName");
  yield* repeats(volumes, "volumes", "device");
  for (const [index, volume] of volumes.entries()) {
    yield* volumeFaults(volume, ["volumes", index]);
    if (!mapped.includes(volume.device)) continue;
    yield [["volumes", index, "device"], `${volume.device} is also in block_device_mappings.`, "Change one."];
  }
  for (const [index, mapping] of mappings.entries()) {
    const path = ["block_device_mappings", index];
    const unknown = [
      ...Object.keys(mapping).filter((key) => !key.startsWith("Ebs.") && !BLOCK_DEVICE_KEYS.includes(key)),
      ...Object.keys(ebsOf(mapping)).flatMap((key) => (EBS_KEYS.includes(key) ? [] : `Ebs.${key}`)),
    ];
    const fix = `The keys are ${BLOCK_DEVICE_KEYS.join(", ")}, and under Ebs: ${EBS_KEYS.join(", ")}.`;
    for (const key of unknown) yield [[...path, key], `A block device has no "${key}".`, fix];
    yield* tagFaults([...path, "tag"], mapping.tag);
  }
}

function* interfaceFaults({ settings }: Ec2Spec): Generator<Fault> {
  const cards = settings.network_interfaces ?? [];
  yield* repeats(cards, "network_interfaces", "DeviceIndex");
  if (cards.length > 0 && !cards.some(({ DeviceIndex }) => DeviceIndex === 0) && !settings.instance_id) {
    yield [["network_interfaces"], "There is no primary interface.", "Give one of them DeviceIndex 0."];
  }
  for (const [index, card] of cards.entries()) {
    if (!card.AssociatePublicIpAddress || (cards.length === 1 && !card.NetworkInterfaceId)) continue;
    const path = ["network_interfaces", index, "AssociatePublicIpAddress"];
    yield [path, "EC2 gives a public address only to a lone, new interface.", "Use allocate_new_eip in its place."];
  }
}

async function* fileFaults(spec: Ec2Spec): AsyncGenerator<Fault> {
  const { keyname, instance_id, private_key, key_filename, ssh_agent, password } = spec.settings;
  const { setting, bytes } = await userdataSize(spec);
  if (bytes > MOST_USERDATA_BYTES) yield [[setting], "The user data is larger than EC2's 16 KiB.", "Shorten it."];
  if (needsLogin(spec) && (keyname || instance_id) && !(private_key || key_filename || ssh_agent || password)) {
    const fix = `Set private_key to its file${instance_id ? "" : ", or remove keyname to have a key made"}.`;
    const message = `There is no private key to log in with, for ${instance_id ?? `the key pair "${keyname}"`}.`;
    yield [[instance_id ? "instance_id" : "keyname"], message, fix, "missing-setting"];
  }
}

/** What is wrong with a machine's settings, as far as can be told without asking EC2. */
export async function offlineProblems(spec: Ec2Spec): Promise<Problem[]> {
  const faults = [...instanceFaults(spec), ...diskFaults(spec), ...interfaceFaults(spec)];
  for await (const fault of fileFaults(spec)) faults.push(fault);
  const misplaced = otherAccount(spec, ["key", "role_arn", "endpoint", "service_url"]);
  return [...misplaced, ...faults.map((fault) => problemAt(spec, ...fault))];
}
