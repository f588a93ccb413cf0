import * as z from "zod";
import type { Mapping } from "../common/data.js";
import type { StampedEvent } from "../common/events.js";
import { timeOfJid } from "../common/jid.js";
import { checkStored, type Format } from "./formats.js";
import { JOB, type Job, type JobMachine, type JobSummary, jobMachine, jobSummary, summaryOf } from "./job-format.js";

// Jobs as Salt's returners keep them: a load, and a return for each minion. What Salt has no field for is in `saltern`.

const OWN_LOAD: Format<JobSummary> = {
  ...JOB,
  schema: jobSummary.extend({ format: z.literal(JOB.version) }).transform(({ format: _, ...job }) => job),
};
const OWN_RETURN: Format<Pick<JobMachine, "outcome" | "steps">> = {
  ...JOB,
  schema: jobMachine.pick({ outcome: true, steps: true }),
};

/** The fields of a return from which a job is summed up. */
export const SUMMARY_FIELDS = ["fun", "success", "retcode"];

export function loadOf(job: Job): Mapping {
  const { jid, fun, request, targets, user } = job;
  const saltern = { format: JOB.version, ...summaryOf(job) };
  return { jid, fun, arg: [request], tgt: targets, tgt_type: "list", user, saltern };
}

export function returnOf({ jid, fun, request }: Job, id: string, { ok, outcome, result, steps }: JobMachine): Mapping {
  const saltern = { format: JOB.version, outcome, steps };
  return { id, jid, fun, fun_args: [request], return: result ?? null, success: ok, retcode: ok ? 0 : 1, saltern };
}

export function storedEvent(jid: string, event: StampedEvent): Mapping {
  return { format: JOB.version, tag: `saltern/${jid}/${event.type}`, data: event };
}

export function isOwnLoad(load: Mapping | undefined): boolean {
  return load?.saltern !== undefined;
}

function machineOf(fields: Mapping, where: string): JobMachine {
  const ok = fields.success !== false && !fields.retcode;
  const result = fields.return ?? null;
  if (fields.saltern !== undefined) return { ok, result, ...checkStored(OWN_RETURN, fields.saltern, where) };
  return { ok, result, outcome: ok ? "done" : "failed", steps: [] };
}

function saltSummary(jid: string, load: Mapping, returns: Map<string, Mapping>, ok: boolean): JobSummary {
  const [first] = returns.values();
  const startedAt = timeOfJid(jid) ?? "";
  const { tgt, tgt_type, arg = first?.fun_args } = load;
  return {
    jid,
    fun: String(load.fun ?? first?.fun ?? ""),
    request: Object.fromEntries(Object.entries({ tgt, tgt_type, arg }).filter(([, value]) => value !== undefined)),
    targets: returns.size > 0 ? [...returns.keys()] : [tgt ?? []].flat().map(String),
    user: String(load.user ?? ""),
    runner: "salt",
    startedAt,
    // Salt keeps no time of ending.
    ...(returns.size > 0 && { finishedAt: startedAt, ok }),
  };
}

/** A job from what either saltern or Salt stored. `salt --return etcd` stores no load. */
export function jobOf(jid: string, load: Mapping | undefined, returns: Map<string, Mapping>, where: string): Job {
  const machines = [...returns].map(([id, fields]) => [id, machineOf(fields, where)] as const);
  const allOk = machines.every(([, { ok }]) => ok);
  const summary = isOwnLoad(load)
    ? checkStored(OWN_LOAD, load?.saltern, where)
    : saltSummary(jid, load ?? {}, returns, allOk);
  return { ...summary, machines: Object.fromEntries(machines) };
}
