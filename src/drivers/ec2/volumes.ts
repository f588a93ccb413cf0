import { randomUUID } from "node:crypto";
import type { CreateVolumeRequest, Volume, VolumeType } from "@aws-sdk/client-ec2";
import { CloudError, intentFor, refusedWith } from "../kit/index.js";
import type { Reply } from "./api.js";
import { NOT_FOUND } from "./failure.js";
import { type Entry, entries, fulfil, note } from "./journal.js";
import type { Seen } from "./machine.js";
import { CHANGE_TIMEOUT_MS, type Region } from "./region.js";
import type { Ec2Request } from "./request.js";
import type { VolumeSettings } from "./settings.js";
import { inSlot, SLOT_TAG, TOKEN_TAG, tagged } from "./tags.js";

export function volumeRequest(volume: Omit<VolumeSettings, "device">, zone: string | undefined): CreateVolumeRequest {
  const type = volume.type?.toLowerCase();
  return {
    ClientToken: randomUUID(),
    AvailabilityZone: zone,
    Size: volume.size,
    SnapshotId: volume.snapshot,
    VolumeType: type as VolumeType | undefined,
    Iops: /^(io1|io2|gp3)$/.test(type ?? "") ? volume.iops : undefined,
    Throughput: volume.throughput,
    Encrypted: volume.encrypted || undefined,
    KmsKeyId: volume.kmskeyid,
    TagSpecifications: Object.keys(volume.tags ?? {}).length > 0 ? [tagged("volume", volume.tags ?? {})] : undefined,
  };
}

function volumeUntil(
  region: Region,
  id: string,
  goal: string,
  test: (volume: Volume) => boolean,
  signal: AbortSignal,
): Promise<Volume> {
  const shownBy = performance.now() + region.consistencyMs;
  const passes = (volume: Volume | undefined): Volume | undefined => {
    if (volume ? /^(error|delet)/.test(volume.State ?? "") : performance.now() > shownBy) {
      const fix = "If it is encrypted, check that its KMS key exists and may be used.";
      throw new CloudError("volume-failed", `Volume ${id} did not ${goal}: it is ${volume?.State ?? "gone"}.`, {
        fix,
      });
    }
    return volume && test(volume) ? volume : undefined;
  };
  return region.volumeById.until(`volume ${id} to ${goal}`, id, passes, { timeoutMs: CHANGE_TIMEOUT_MS, signal });
}

export function volumeReady(region: Region, id: string, signal: AbortSignal): Promise<Volume> {
  return volumeUntil(region, id, "become ready", ({ State }) => State !== "creating", signal);
}

const attachmentTo = (instanceId: string, volume: Volume | undefined) =>
  volume?.Attachments?.find(({ InstanceId, State }) => InstanceId === instanceId && !State?.startsWith("detach"));

/** Resolves once it is attached. There is no reply if an earlier attempt had got through. */
export async function attachVolume(
  region: Region,
  VolumeId: string,
  InstanceId: string,
  Device: string,
  signal: AbortSignal,
): Promise<Reply<"AttachVolume"> | undefined> {
  const reply = await region
    .call("AttachVolume", { VolumeId, InstanceId, Device }, signal, { lagging: NOT_FOUND })
    .catch(async (error) => {
      const mayBeOurs = refusedWith(error, /^(VolumeInUse|InvalidParameterValue|IncorrectState)$/);
      if (!mayBeOurs || attachmentTo(InstanceId, await region.volumeById.once(VolumeId, signal))?.Device !== Device)
        throw error;
      return undefined;
    });
  const attached = (volume: Volume): boolean => attachmentTo(InstanceId, volume)?.State === "attached";
  await volumeUntil(region, VolumeId, "attach", attached, signal);
  return reply;
}

/** Resolves once it is detached from that instance. There is no reply if it was so already. */
export async function detachVolume(
  region: Region,
  VolumeId: string,
  InstanceId: string,
  signal: AbortSignal,
): Promise<Reply<"DetachVolume"> | undefined> {
  const reply = await region.call("DetachVolume", { VolumeId, InstanceId }, signal).catch(async (error) => {
    if (!refusedWith(error, /^(IncorrectState|InvalidAttachment\.NotFound)$/)) throw error;
    if (attachmentTo(InstanceId, await region.volumeById.once(VolumeId, signal))) throw error;
    return undefined;
  });
  const free = ({ Attachments = [] }: Volume) =>
    Attachments.every((one) => one.InstanceId !== InstanceId || one.State === "detached");
  await volumeUntil(region, VolumeId, "detach", free, signal);
  return reply;
}

export async function setDeleteOnTermination(
  region: Region,
  InstanceId: string,
  devices: string[],
  DeleteOnTermination: boolean,
  signal: AbortSignal,
): Promise<Seen> {
  const BlockDeviceMappings = devices.map((DeviceName) => ({ DeviceName, Ebs: { DeleteOnTermination } }));
  const lagging = /NotFound$|^InvalidInstanceAttributeValue$/;
  await region.call("ModifyInstanceAttribute", { InstanceId, BlockDeviceMappings }, signal, { lagging });
  const done = ({ BlockDeviceMappings: shown = [] }: Seen): boolean =>
    devices.every((name) =>
      shown.some(({ DeviceName, Ebs }) => DeviceName === name && Ebs?.DeleteOnTermination === DeleteOnTermination),
    );
  return region.instanceUntil(InstanceId, "show the change", done, signal);
}

async function makeVolume(
  region: Region,
  request: Ec2Request,
  volume: VolumeSettings,
  instance: Seen,
): Promise<string> {
  const { labels, journal, resumed, signal } = request;
  const slot = volume.device;
  const made = entries(journal, "volume").find(({ data }) => data?.slot === slot);
  if (made) return made.id;
  const pending: Entry = { kind: "volume-request", id: slot, data: { location: region.region } };
  let id = resumed ? (await region.volumes(inSlot(labels.token, slot), signal))[0]?.VolumeId : undefined;
  if (!id) {
    const tags = { ...volume.tags, [TOKEN_TAG]: labels.token, [SLOT_TAG]: slot };
    const input = volumeRequest({ ...volume, tags }, instance.Placement?.AvailabilityZone);
    input.ClientToken = `${labels.token}-${slot.replace(/\W/g, "")}`;
    id = (await region.call("CreateVolume", input, signal, { intent: intentFor(journal, pending) })).VolumeId ?? "";
  }
  await fulfil(journal, pending, "volume", id);
  return id;
}

export function attachedLine(volumeId: string, instanceId: string, name: string, device: string): string {
  return `${volumeId} attached to ${instanceId} (aka ${name}) as device ${device}`;
}

/** Makes and attaches the machine's `volumes`, going on from wherever an earlier attempt got to. */
export async function provideVolumes(region: Region, request: Ec2Request, instance: Seen): Promise<void> {
  const { spec, journal, signal } = request;
  const { volumes = [], del_all_vols_on_destroy } = spec.settings;
  const planned: (VolumeSettings & { id: string })[] = [];
  // All are asked for first, so that EC2 prepares them side by side.
  for (const volume of volumes)
    planned.push({ ...volume, id: volume.volume_id ?? (await makeVolume(region, request, volume, instance)) });
  for (const { id, device } of planned) {
    if (attachmentTo(instance.id, await volumeReady(region, id, signal))?.State === "attached") continue;
    await note(journal, { kind: "volume-attachment", id, data: { instance: instance.id } });
    await attachVolume(region, id, instance.id, device, signal);
  }
  const doomed = planned.filter(({ volume_id }) => del_all_vols_on_destroy && !volume_id).map(({ device }) => device);
  if (doomed.length > 0) await setDeleteOnTermination(region, instance.id, doomed, true, signal);
}
