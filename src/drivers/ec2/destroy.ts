import { randomUUID } from "node:crypto";
import { allow, CloudError, entryFor, type Mapping, messageOf, type Removal } from "../kit/index.js";
import { NOT_FOUND } from "./failure.js";
import { entries, note } from "./journal.js";
import { isGone, launchedWith, type Seen } from "./machine.js";
import type { Region } from "./region.js";
import { tagsOf } from "./tags.js";
import { setDeleteOnTermination } from "./volumes.js";
import { setOf } from "./xml.js";

export async function isProtected(region: Region, InstanceId: string, signal: AbortSignal): Promise<boolean> {
  const input = { InstanceId, Attribute: "disableApiTermination" } as const;
  const reply = await region.call("DescribeInstanceAttribute", input, signal, { lagging: NOT_FOUND });
  return reply.DisableApiTermination?.Value === true;
}

export async function setProtection(
  region: Region,
  InstanceId: string,
  Value: boolean,
  signal: AbortSignal,
): Promise<void> {
  const input = { InstanceId, DisableApiTermination: { Value } };
  await region.call("ModifyInstanceAttribute", input, signal, { lagging: NOT_FOUND });
}

/** EC2 may deny knowing a new request. An old one is forgotten only hours after its instance has ended. */
export async function cancelSpotRequest(region: Region, removal: Removal<Seen>): Promise<void> {
  const { found, request } = removal;
  const { journal, signal } = request;
  const id = found?.SpotInstanceRequestId ?? entries(journal, "spot-request")[0]?.id;
  if (!id) return;
  const entry = { kind: "spot-request", id } as const;
  const mustExist = (found && !isGone(found)) || removal.lagLeft(entryFor(journal, entry)) > 0;
  await note(journal, entry);
  await removal.attempt(`spot request ${id}`, [entry], async () => {
    const input = { SpotInstanceRequestIds: [id] };
    const reply = await (mustExist
      ? region.call("CancelSpotInstanceRequests", input, signal, { lagging: NOT_FOUND })
      : region.call("CancelSpotInstanceRequests", input, signal).catch(allow(NOT_FOUND)));
    if (reply) removal.output.spotInstance = setOf([reply], "spotInstanceRequestSet")[0];
    const launched = await region.instances({ "spot-instance-request-id": id }, signal);
    const successor = launched.find((one) => one.id !== removal.id && !isGone(one));
    if (successor)
      throw new Error(`it is cancelled, but has launched ${successor.id}, which still runs. Destroy that too.`);
  });
}

/** Gives EC2's account of the change. */
export async function sendTerminate(
  region: Region,
  id: string,
  signal: AbortSignal,
  lagging?: RegExp,
): Promise<Mapping> {
  const reply = await region.call("TerminateInstances", { InstanceIds: [id] }, signal, { lagging });
  const state = reply.TerminatingInstances?.[0]?.CurrentState?.Name;
  if (state !== "shutting-down" && state !== "terminated") {
    throw new CloudError("not-destroyed", `EC2 took the request, but instance ${id} is still ${state}.`);
  }
  return setOf([reply], "instancesSet")[0] ?? {};
}

/** It comes after the termination, so that a machine that stays also keeps its name. */
async function freeName(region: Region, instance: Seen, signal: AbortSignal): Promise<Mapping> {
  const newname = `${(tagsOf(instance).Name || instance.id).slice(0, 220)}-DEL${randomUUID().replaceAll("-", "")}`;
  try {
    await region.call("CreateTags", { Resources: [instance.id], Tags: [{ Key: "Name", Value: newname }] }, signal);
    return { newname };
  } catch (error) {
    signal.throwIfAborted();
    const message = `${instance.id} is being terminated, but keeps its name. ${messageOf(error)}`;
    region.report({ type: "warning", problem: { code: "not-renamed", message } });
    return {};
  }
}

/** Has every volume but the root outlive the instance. */
async function spareData(region: Region, shown: Seen, signal: AbortSignal): Promise<Seen> {
  const { id, BlockDeviceMappings = [], RootDeviceName } = shown;
  const doomed = BlockDeviceMappings.filter(
    ({ DeviceName, Ebs }) => DeviceName !== RootDeviceName && Ebs?.DeleteOnTermination,
  );
  const devices = doomed.map(({ DeviceName = "" }) => DeviceName);
  return devices.length > 0 ? setDeleteOnTermination(region, id, devices, false, signal) : shown;
}

export async function terminate(
  region: Region,
  instance: Seen,
  removal: Removal<Seen>,
  rename: boolean,
): Promise<void> {
  const { id } = instance;
  const { machine, rollback, keepData, token = machine?.labels.token, signal } = removal.request;
  // Only the protection that this very request asked for may be lifted. An adopted instance's is someone else's.
  const mayLift = rollback && launchedWith(instance, token);
  if (!mayLift && (await isProtected(region, id, signal))) {
    const name = machine?.name ?? tagsOf(instance).Name ?? id;
    const fix = `To destroy it, first run: saltern -a disable_term_protect ${name}`;
    throw new CloudError("termination-protected", `${name} (${id}) has termination protection.`, { fix });
  }
  if (keepData) removal.found = await spareData(region, instance, signal);
  // First, or a persistent request would launch a successor.
  await cancelSpotRequest(region, removal);
  let change = await sendTerminate(region, id, signal, NOT_FOUND).catch(
    mayLift ? allow(/^OperationNotPermitted$/) : undefined,
  );
  if (!change) {
    await setProtection(region, id, false, signal);
    change = await sendTerminate(region, id, signal, /NotFound$|^OperationNotPermitted$/);
  }
  Object.assign(removal.output, change, rename && (await freeName(region, instance, signal)));
}
