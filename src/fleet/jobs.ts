// Past runs: `saltern jobs` and `saltern gc`.
import { secondsIn } from "../common/duration.js";
import { ConfigError } from "../common/errors.js";
import { globMatcher, splitGlobs } from "../common/glob.js";
import { timeOfJid } from "../common/jid.js";
import { jidsWithLogs, type MachineLogFile, readMachineLog, removeLogs } from "../store/machine-logs.js";
import type { Job, JobSummary } from "../store/store.js";
import type { Cancellable } from "./api.js";
import type { Workspace } from "./workspace.js";

/** A job that has not finished may still be running, so it is kept for this long whatever age is asked for. */
const LONGEST_RUN_MS = 24 * 3600 * 1000;

export interface JobFilter extends Cancellable {
  /** Only what did not succeed, which includes a run that was killed or is still going. */
  failed?: boolean;
  /** Only these machines: a name, a glob or a comma-separated list. */
  machine?: string;
}

export interface JobWithLogs extends Job {
  /** For each machine that did not succeed, if its log is on this computer. */
  logs: Record<string, MachineLogFile>;
}

export interface GcOptions extends Cancellable {
  /** Such as `12h` or `2w`. Default: `30d`. */
  olderThan?: string;
  dryRun?: boolean;
}

export interface GcResult {
  /** The jobs that were removed with their logs, or that would be in a dry run. */
  removed: string[];
  /** Jobs that are old enough and stay, each with the reason. */
  kept: Record<string, string>;
}

/** Where machines of one run share a name, the job knows each as `name (what tells them apart)`. */
function isNamed(target: string, machine: string | undefined): boolean {
  if (machine === undefined) return true;
  const names = [target, target.replace(/ \(.*/s, "")];
  return [machine, ...splitGlobs(machine)].some((glob) => names.includes(glob) || names.some(globMatcher(glob)));
}

function narrowed(job: Job, { failed, machine }: JobFilter): Job {
  const wanted = (name: string): boolean => isNamed(name, machine) && !(failed && job.machines[name]?.ok);
  const machines = Object.entries(job.machines).filter(([name]) => wanted(name));
  return { ...job, targets: job.targets.filter(wanted), machines: Object.fromEntries(machines) };
}

export async function listJobs(workspace: Workspace, filter: JobFilter): Promise<JobSummary[]> {
  const { failed, machine } = filter;
  const jobs = await workspace.jobs();
  const matching: JobSummary[] = [];
  for (const summary of await jobs.list(workspace.signal)) {
    // A job that cannot be read may be the one that is looked for.
    if (summary.error === undefined) {
      if (failed && summary.ok) continue;
      if (machine !== undefined && !summary.targets.some((target) => isNamed(target, machine))) continue;
      const job = failed && machine !== undefined && (await jobs.get(summary.jid, workspace.signal));
      if (job && narrowed(job, filter).targets.length === 0) continue;
    }
    matching.push(summary);
  }
  return matching;
}

/** `jid` may be `last`: the latest job that passes the filter. The job holds only the machines that pass it. */
export async function readJob(workspace: Workspace, jid: string, filter: JobFilter): Promise<JobWithLogs | undefined> {
  const wanted = jid === "last" ? (await listJobs(workspace, filter)).at(-1)?.jid : jid;
  const whole = wanted === undefined ? undefined : await (await workspace.jobs()).get(wanted, workspace.signal);
  if (!whole) return undefined;
  const job = narrowed(whole, filter);
  const logs = job.targets.flatMap((name) => {
    const log = !job.machines[name]?.ok && readMachineLog(workspace.config.run.state_dir, job.jid, name);
    return log ? [[name, log] as const] : [];
  });
  return { ...job, logs: Object.fromEntries(logs) };
}

export async function gc(workspace: Workspace, { olderThan = "30d", dryRun }: GcOptions): Promise<GcResult> {
  const age = secondsIn(olderThan);
  if (age === undefined) {
    const fix = "Write a number and a unit (s, m, h, d or w), such as 30d.";
    throw new ConfigError({ code: "bad-usage", message: `"${olderThan}" is not an age.`, fix });
  }
  const { config, signal } = workspace;
  const jobs = await workspace.jobs();
  const logged = new Set(jidsWithLogs(config.run.state_dir));
  const known = new Map((await jobs.list(signal)).map((job) => [job.jid, job]));
  const result: GcResult = { removed: [], kept: {} };
  for (const jid of [...new Set([...known.keys(), ...logged])].sort()) {
    const job = known.get(jid);
    const ageMs = Date.now() - Date.parse(job?.finishedAt ?? timeOfJid(jid) ?? "");
    // What has no jid for a name is not saltern's, and has no age.
    if (!(ageMs >= age * 1000) || (job && !(await jobs.isOwn(jid, signal)))) continue;
    if (job && !job.finishedAt && ageMs < LONGEST_RUN_MS) result.kept[jid] = "it may still be running";
    else if (job?.finishedAt && jobs.awaitsEtcd(jid)) {
      result.kept[jid] = 'etcd does not have it yet; "saltern etcd import returns" sends it';
    } else {
      signal.throwIfAborted();
      if (!dryRun && logged.has(jid)) await removeLogs(config.run.state_dir, jid);
      if (!dryRun && job) await jobs.remove(jid, signal);
      result.removed.push(jid);
    }
  }
  return result;
}
