import * as z from "zod";
import type { Outcome, StampedEvent } from "../common/events.js";
import { timeOfJid } from "../common/jid.js";
import { type Format, faultOf } from "./formats.js";
import type { Job, JobSummary } from "./store.js";

export const jobSummary = z.object({
  jid: z.string(),
  fun: z.string(),
  request: z.record(z.string(), z.unknown()),
  targets: z.array(z.string()),
  user: z.string(),
  runner: z.string(),
  startedAt: z.string(),
  finishedAt: z.string().optional(),
  ok: z.boolean().optional(),
  errors: z.array(z.string()).optional(),
});

export const jobMachine = z.object({
  ok: z.boolean(),
  outcome: z.custom<Outcome>((value) => typeof value === "string"),
  result: z.unknown().default(null),
  steps: z.array(z.object({ step: z.string(), startedAt: z.string(), ms: z.number(), ok: z.boolean() })),
});

/** `unsent` holds a job's events for as long as the returner does not have the job. */
type StoredJob = Job & { format: 1; unsent?: StampedEvent[] };

export const JOB: Format<StoredJob> = {
  code: "job",
  noun: "job",
  version: 1,
  schema: jobSummary.extend({
    format: z.literal(1),
    machines: z.record(z.string(), jobMachine),
    unsent: z.array(z.custom<StampedEvent>()).optional(),
  }),
  fix: "It is only history, and can be removed.",
};

export function summaryOf({ machines: _, ...summary }: Job): JobSummary {
  return summary;
}

/** Stands in a listing for a job that cannot be read, so that it hides no other. */
export function unreadableJob(jid: string, error: unknown): JobSummary {
  const startedAt = timeOfJid(jid) ?? "";
  return { jid, fun: "(unreadable)", request: {}, targets: [], user: "", runner: "", startedAt, error: faultOf(error) };
}
