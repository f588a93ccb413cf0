import * as z from "zod";
import type { Outcome, StampedEvent } from "../common/events.js";
import { timeOfJid } from "../common/jid.js";
import { type Format, faultOf } from "./formats.js";

export const jobSummary = z.object({
  /** UTC `YYYYMMDDhhmmss` and six digits of microseconds, as Salt makes them. */
  jid: z.string(),
  /** Such as `cloud.profile`, `cloud.map_run` or `cloud.destroy`. */
  fun: z.string(),
  /** What was asked for: the profile, map and so on. */
  request: z.record(z.string(), z.unknown()),
  targets: z.array(z.string()),
  user: z.string(),
  runner: z.string(),
  startedAt: z.string(),
  /** Absent while it runs, or if it was killed. */
  finishedAt: z.string().optional(),
  ok: z.boolean().optional(),
  /** Failures that belong to no one machine. */
  errors: z.array(z.string()).optional(),
});

export const jobMachine = z.object({
  ok: z.boolean(),
  outcome: z.custom<Outcome>((value) => typeof value === "string"),
  /** Its entry in the run's result, masked. */
  result: z.unknown().default(null),
  steps: z.array(z.object({ step: z.string(), startedAt: z.string(), ms: z.number(), ok: z.boolean() })),
});

export type JobMachine = z.output<typeof jobMachine>;
export type JobStep = JobMachine["steps"][number];

/** One run. */
export interface Job extends z.output<typeof jobSummary> {
  machines: Record<string, JobMachine>;
}

export interface JobSummary extends z.output<typeof jobSummary> {
  /** Why the job cannot be read. Only its `jid` and `startedAt` are then known. */
  error?: string;
}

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
