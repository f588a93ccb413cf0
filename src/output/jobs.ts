import { isMapping } from "../common/data.js";
import type { GcResult, JobWithLogs } from "../fleet/api.js";
import type { JobStep, JobSummary } from "../store/store.js";
import { clip, columns, counted, elapsed, indented } from "./text.js";

const BAR_WIDTH = 36;

function status({ ok, finishedAt, error }: JobSummary): string {
  if (error !== undefined) return "unreadable";
  if (finishedAt === undefined) return "unfinished";
  return ok ? "ok" : "failed";
}

function took({ startedAt, finishedAt }: JobSummary): string {
  return finishedAt === undefined ? "-" : elapsed(Date.parse(finishedAt) - Date.parse(startedAt));
}

export function jobList(jobs: JobSummary[]): string {
  const rows = jobs.map((job) => [
    job.jid,
    job.fun,
    status(job),
    took(job),
    job.user,
    clip(job.targets.join(", "), 40),
  ]);
  return columns([["JID", "FUNCTION", "RESULT", "TOOK", "USER", "MACHINES"], ...rows]).join("\n");
}

/** Why a machine did not succeed. Where the error quotes the host's output, that is not shown twice. */
function failureLines({ machines, logs }: JobWithLogs, name: string): string[] {
  const { ok, result } = machines[name] ?? {};
  if (ok) return [];
  const entry = isMapping(result) ? result : {};
  const error = typeof entry.Error === "string" ? entry.Error : "";
  const { file, lastOutput } = logs[name] ?? {};
  const parts = [
    error,
    lastOutput && !/^ {2}\| /m.test(error) && `Last output:\n${indented(lastOutput, "  | ")}`,
    ...[entry.left_behind ?? []].flat().map((thing) => `Left behind: ${thing}`),
    file && `Full log: ${file}`,
  ];
  return parts.flatMap((part) => (part ? indented(part, "  ") : []));
}

/** One run, with a bar for each step on a time axis that its machines share. */
export function jobTimeline(job: JobWithLogs): string {
  const offset = (step: JobStep): number => Math.max(Date.parse(step.startedAt) - Date.parse(job.startedAt), 0);
  const machines = Object.entries(job.machines);
  const steps = machines.flatMap(([, machine]) => machine.steps);
  const span = steps.reduce((end, step) => Math.max(end, offset(step) + step.ms), 1);
  const bar = (step: JobStep): string => {
    const from = Math.min(Math.floor((offset(step) / span) * BAR_WIDTH), BAR_WIDTH - 1);
    const to = Math.max(Math.round(((offset(step) + step.ms) / span) * BAR_WIDTH), from + 1);
    return `|${(" ".repeat(from) + (step.ok ? "#" : "x").repeat(to - from)).padEnd(BAR_WIDTH)}|`;
  };
  const stepLines = columns(
    steps.map((step) => [`  ${step.step}`, `+${elapsed(offset(step))}`, elapsed(step.ms), bar(step)]),
  );
  const lines = columns([
    ["Job:", `${job.jid} (${job.fun})`],
    ["Request:", JSON.stringify(job.request)],
    ["Started:", `${job.startedAt} by ${job.user} on ${job.runner}`],
    ["Result:", job.finishedAt === undefined ? "still running, or killed" : `${status(job)} after ${took(job)}`],
  ]);
  lines.push(...(job.errors ?? []).map((error) => indented(error, "  ")));
  for (const [name, machine] of machines) {
    lines.push("", `${name}: ${machine.outcome}`, ...stepLines.splice(0, machine.steps.length));
    lines.push(...failureLines(job, name));
  }
  for (const name of Object.keys(job.logs).filter((each) => !Object.hasOwn(job.machines, each))) {
    lines.push("", `${name}: unfinished`, ...failureLines(job, name));
  }
  return lines.join("\n");
}

export function gcText({ removed, kept }: GcResult, isDryRun: boolean): string {
  const what = `${counted(removed.length, "job")}, with ${removed.length === 1 ? "its" : "their"} logs.`;
  const done = removed.length === 0 ? "There is no job to remove." : `${isDryRun ? "Would remove" : "Removed"} ${what}`;
  return [done, ...Object.entries(kept).map(([jid, reason]) => `Job ${jid} stays: ${reason}.`)].join("\n");
}
