import { randomUUID } from "node:crypto";
import {
  type Destroyed,
  type DestroyRequest,
  forget,
  lagLeft,
  type Mapping,
  messageOf,
  SalternError,
} from "../kit/index.js";
import { allow, NOT_FOUND } from "./failure.js";
import { entries } from "./journal.js";
import { isGone, type Seen } from "./machine.js";
import type { Region } from "./region.js";
import { Sweep } from "./sweep.js";
import { tagsOf } from "./tags.js";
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
  await region.call("ModifyInstanceAttribute", { InstanceId, DisableApiTermination: { Value } }, signal, {
    lagging: NOT_FOUND,
  });
}

/** Waits for late visibility only where the journal shows a launch that is recent, or whose outcome is unknown. */
async function findInstance(
  region: Region,
  { machine, token, journal, signal }: DestroyRequest,
): Promise<Seen | undefined> {
  const [known] = entries(journal, "instance", "adoption");
  const id = machine?.id ?? known?.id;
  if (id) return region.byId.whenShown(id, lagLeft(known, region.consistencyMs), signal);
  const [doubtful] = entries(journal, "instance-request");
  const key = token ?? doubtful?.id;
  return key ? region.byToken.whenShown(key, doubtful ? region.consistencyMs : 0, signal) : undefined;
}

async function terminate(
  region: Region,
  id: string,
  { rollback, signal }: DestroyRequest,
  lag?: RegExp,
): Promise<Mapping> {
  const send = (lagging?: RegExp) => region.call("TerminateInstances", { InstanceIds: [id] }, signal, { lagging });
  let reply = await send(lag).catch(rollback ? allow(/^OperationNotPermitted$/) : undefined);
  if (!reply) {
    await setProtection(region, id, false, signal);
    reply = await send(/NotFound$|^OperationNotPermitted$/);
  }
  const state = reply.TerminatingInstances?.[0]?.CurrentState?.Name;
  if (state !== "shutting-down" && state !== "terminated") {
    throw new SalternError("not-destroyed", `EC2 took the request, but instance ${id} is still ${state}.`);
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

export async function destroy(region: Region, request: DestroyRequest, rename: boolean): Promise<Destroyed> {
  const { machine, rollback, keepMachine, journal, signal } = request;
  if (keepMachine) return { output: {}, leftBehind: await new Sweep(region, request, undefined).giveBack() };
  const instance = await findInstance(region, request);
  const live = instance && !isGone(instance) ? instance : undefined;
  if (live && !rollback && (await isProtected(region, live.id, signal))) {
    const name = machine?.name ?? tagsOf(live).Name ?? live.id;
    const fix = `To destroy it, first run: saltern -a disable_term_protect ${name}`;
    throw new SalternError("termination-protected", `${name} (${live.id}) has termination protection.`, { fix });
  }
  const sweep = new Sweep(region, request, instance);
  // First, or a persistent request would launch a successor.
  const output = await sweep.cancelSpotRequest();
  if (live) {
    Object.assign(output, await terminate(region, live.id, request, NOT_FOUND));
    if (rename) Object.assign(output, await freeName(region, live, signal));
  }
  // A listing can miss an instance that lives, so one that we know by id is told to end all the same.
  const unseen = instance ? undefined : (machine?.id ?? entries(journal, "instance")[0]?.id);
  if (unseen) Object.assign(output, await terminate(region, unseen, request).catch(allow(NOT_FOUND)));
  const leftBehind = await sweep.afterTermination();
  if (leftBehind.length === 0) await forget(journal, ...entries(journal, "instance", "instance-request", "adoption"));
  return { output, leftBehind };
}
