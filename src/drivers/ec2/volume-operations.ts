import type { Volume } from "@aws-sdk/client-ec2";
import * as z from "zod";
import {
  badArgument,
  CloudError,
  commaList,
  type Machine,
  type Mapping,
  messageOf,
  required,
  trueOrFalse,
  wholeNumber,
  yamlArgument,
} from "../kit/index.js";
import type { Seen } from "./machine.js";
import type { Operation } from "./operation.js";
import { CHANGE_TIMEOUT_MS } from "./region.js";
import { volumeFaults } from "./rules.js";
import { type VolumeSettings, volume as volumeSchema } from "./settings.js";
import { getTags } from "./tagging.js";
import {
  attachedLine,
  attachVolume,
  detachVolume,
  setDeleteOnTermination,
  volumeReady,
  volumeRequest,
} from "./volumes.js";
import { setWithUrl, treeOf } from "./xml.js";

const DEFAULT_SIZE_GIB = 10;
const scalarTags = z.record(z.string(), z.union([z.string(), z.number(), z.boolean()]).transform(String));
const volumeList = z.array(volumeSchema.extend({ tags: scalarTags.optional() }).strict());

function checkVolume(volume: VolumeSettings): void {
  for (const [, message, fix] of volumeFaults(volume, [])) throw badArgument(message, fix);
}

export async function createVolume({ region, args, signal }: Operation): Promise<Mapping> {
  const { zone } = required(args, "zone");
  const volume = {
    device: "",
    snapshot: args.snapshot,
    size: wholeNumber(args, "size") ?? (args.snapshot ? undefined : DEFAULT_SIZE_GIB),
    type: args.type,
    iops: wholeNumber(args, "iops"),
    throughput: wholeNumber(args, "throughput"),
    encrypted: trueOrFalse(args, "encrypted"),
    kmskeyid: args.kmskeyid,
    tags: args.tags ? await yamlArgument(args, "tags", scalarTags) : undefined,
  };
  checkVolume(volume);
  const reply = await region.call("CreateVolume", volumeRequest(volume, zone), signal);
  const { VolumeId = "", State } = await volumeReady(region, reply.VolumeId ?? "", signal);
  return { ...treeOf(reply), status: State, ...(volume.tags && { tags: await getTags(region, VolumeId, signal) }) };
}

export async function describeVolumes({ region, args, signal }: Operation): Promise<[Mapping[], string]> {
  const pages = await region.pages("DescribeVolumes", { VolumeIds: commaList(args, "volume_id") }, signal);
  return setWithUrl(pages, "volumeSet");
}

export async function deleteVolume({ region, args, signal }: Operation): Promise<Mapping> {
  const { volume_id } = required(args, "volume_id");
  const reply = await region.callToDelete("DeleteVolume", { VolumeId: volume_id }, signal);
  const gone = (volume: Volume | undefined): boolean => !volume || /^delet/.test(volume.State ?? "");
  await region.volumeById.until(`volume ${volume_id} to go`, volume_id, gone, { timeoutMs: CHANGE_TIMEOUT_MS, signal });
  return treeOf(reply);
}

export async function attach({ region, args, signal }: Operation, { id }: Machine): Promise<Mapping> {
  const { volume_id, device } = required(args, "volume_id", "device");
  // A mistyped id is told at once here; the attachment would wait for it to appear.
  await region.call("DescribeVolumes", { VolumeIds: [volume_id] }, signal);
  const reply = await attachVolume(region, volume_id, id, device, signal);
  return { ...(reply && treeOf(reply)), volumeId: volume_id, instanceId: id, device, status: "attached" };
}

export async function detach({ region, args, signal }: Operation, { id, name }: Machine): Promise<Mapping> {
  const { volume_id } = required(args, "volume_id");
  const { Volumes } = await region.call("DescribeVolumes", { VolumeIds: [volume_id] }, signal);
  const holders = Volumes?.[0]?.Attachments?.map(({ InstanceId }) => InstanceId) ?? [];
  if (holders.length > 0 && !holders.includes(id))
    throw badArgument(`${volume_id} is attached to ${holders.join(", ")}, not to ${name}.`);
  const reply = await detachVolume(region, volume_id, id, signal);
  return { ...(reply && treeOf(reply)), volumeId: volume_id, instanceId: id, status: "detached" };
}

export async function createAndAttach({ region, args, signal }: Operation, machine: Machine): Promise<string[]> {
  const volumes = await yamlArgument(args, "volumes", volumeList);
  volumes.forEach(checkVolume);
  const doomed = trueOrFalse(args, "del_all_vols_on_destroy");
  const zone = args.zone ?? (machine.details.placement as { availabilityZone?: string } | undefined)?.availabilityZone;
  const [lines, made]: [string[], string[]] = [[], []];
  try {
    for (const volume of volumes) {
      const id =
        volume.volume_id ?? (await region.call("CreateVolume", volumeRequest(volume, zone), signal)).VolumeId ?? "";
      if (!volume.volume_id) made.push(id);
      await volumeReady(region, id, signal);
      await attachVolume(region, id, machine.id, volume.device, signal);
      if (doomed && !volume.volume_id) await setDeleteOnTermination(region, machine.id, [volume.device], true, signal);
      lines.push(attachedLine(id, machine.id, machine.name, volume.device));
    }
  } catch (cause) {
    if (made.length === 0) throw cause;
    throw new CloudError(
      "volume-failed",
      `${messageOf(cause)} These volumes were made, and remain: ${made.join(", ")}.`,
      { cause },
    );
  }
  return lines;
}

function chosenDisks({ id, BlockDeviceMappings = [] }: Seen, { device, volume_id }: Operation["args"]) {
  const disks = BlockDeviceMappings.map(({ DeviceName = "", Ebs }) => ({
    device_name: DeviceName,
    volume_id: Ebs?.VolumeId,
    deleteOnTermination: `${Ebs?.DeleteOnTermination ?? false}`,
  })).filter((disk) => (!device || disk.device_name === device) && (!volume_id || disk.volume_id === volume_id));
  if (disks.length === 0 && (device || volume_id)) throw badArgument(`${id} has no volume ${device ?? volume_id}.`);
  return disks;
}

/** Shows whether the chosen volumes go with the instance, after setting that to `value` if one is given. */
export function deleteOnDestroy(value?: boolean) {
  return async ({ region, args, signal }: Operation, { id }: Machine): Promise<Mapping[]> => {
    const instance = await region.instanceUntil(id, "be shown", () => true, signal, region.consistencyMs);
    const disks = chosenDisks(instance, args);
    if (value === undefined || disks.length === 0) return disks;
    const devices = disks.map(({ device_name }) => device_name);
    return chosenDisks(await setDeleteOnTermination(region, id, devices, value, signal), args);
  };
}
