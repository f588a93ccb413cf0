import { setMaxListeners } from "node:events";
import { hostname } from "node:os";
import { join } from "node:path";
import { isMapping, type Mapping } from "../../common/data.js";
import { codeOf, describeError, messageOf, SalternError } from "../../common/errors.js";
import type { Reporter, StampedEvent } from "../../common/events.js";
import { pathSegment } from "../../common/files.js";
import { newJid } from "../../common/jid.js";
import { machinesWithinFileLimit } from "../../common/open-files.js";
import { maskDeep } from "../../common/secrets.js";
import { seconds } from "../../common/wait.js";
import { userName } from "../../store/holder.js";
import type { Job, Lock } from "../../store/store.js";
import type { MachineResult, PlanEntry, Result } from "../api.js";
import { maskedEvent } from "../reporting.js";
import { put } from "../results.js";
import type { Workspace } from "../workspace.js";
import { MachineLog } from "./machine-log.js";
import { schedule } from "./schedule.js";
import { type Ending, Track } from "./track.js";

/** A task's turn at its machine. */
export interface Turn {
  track: Track;
  /** Also aborts if the lock is lost. */
  signal: AbortSignal;
  lock?: Lock;
}

export interface LockedTurn extends Turn {
  lock: Lock;
  /** Another run held the name, so what the plan saw may be out of date. */
  waited: boolean;
}

export type Task = {
  /** Unique in the run. */
  name: string;
  /** Where its entry goes in the result. */
  path: string[];
  requires?: Task[];
  /** What its entry starts from if it fails. */
  failure?: Mapping;
} & ({ lock: string; run(turn: LockedTurn): Promise<Ending> } | { lock?: undefined; run(turn: Turn): Promise<Ending> });

export interface Work {
  /** The job's function, such as `cloud.profile`. */
  fun: string;
  request: Mapping;
  tasks: Task[];
  /** Default: by `parallel` and `pool_size`. */
  poolSize?: number;
  plan?: PlanEntry[];
  /** Failures that belong to no one machine. */
  errors?: string[];
}

/** One job: its tasks under their locks, their logs, and its result. */
class Run {
  readonly #workspace: Workspace;
  readonly #work: Work;
  readonly #job: Job;
  readonly #events: StampedEvent[] = [];
  readonly #logs = new Map<string, MachineLog>();
  readonly #ended = new Map<Task, MachineResult>();
  readonly #shortEntries = new Map<Task, unknown>();
  readonly #waitingSince = new Map<Task, number>();

  constructor(workspace: Workspace, work: Work) {
    this.#workspace = workspace;
    this.#work = work;
    const { fun, request, tasks } = work;
    const about = { user: userName(), runner: hostname(), startedAt: new Date().toISOString() };
    this.#job = {
      jid: newJid(),
      fun,
      request: maskDeep(request),
      targets: tasks.map(({ name }) => name),
      ...about,
      machines: {},
    };
  }

  async run(): Promise<Result> {
    const { config, signal, report, listeners } = this.#workspace;
    const { tasks, plan, poolSize = config.run.parallel ? (config.run.pool_size ?? Infinity) : 1 } = this.#work;
    const job = this.#job;
    const jobs = await this.#workspace.jobs();
    await jobs.begin(job);
    listeners.add(this.#note);
    report({ type: "run-started", jid: job.jid, operation: job.fun, machines: job.targets });
    await schedule({
      tasks,
      poolSize: Math.min(poolSize, machinesWithinFileLimit()),
      signal,
      requires: (task) => task.requires ?? [],
      attempt: (task) => this.#attempt(task),
      skip: (task, failed) => this.#skip(task, failed),
    });
    const machines = tasks.flatMap((task) => this.#ended.get(task) ?? []);
    const gone = machines.flatMap(({ name, outcome }) => (["destroyed", "rolled-back"].includes(outcome) ? name : []));
    const errors = [...(this.#work.errors ?? []), ...(await this.#workspace.masters.endSessions(gone))];
    const isOk = (): boolean => errors.length === 0 && machines.every(({ ok }) => ok);
    Object.assign(job, { ok: isOk(), finishedAt: new Date().toISOString() });
    if (errors.length > 0) job.errors = maskDeep(errors);
    this.#note({ type: "run-finished", jid: job.jid, ok: isOk() });
    listeners.delete(this.#note);
    // An interrupted run is written down too.
    await jobs
      .finish(job, this.#events, new AbortController().signal)
      .catch((error) => errors.push(describeError(error)));
    report({ type: "run-finished", jid: job.jid, ok: isOk() });
    const output: Mapping = {};
    for (const { name, path } of tasks) put(output, path, job.machines[name]?.result);
    const shortOutput: Mapping = {};
    for (const task of tasks) put(shortOutput, task.path, this.#shortEntries.get(task));
    return {
      ok: isOk(),
      output,
      shortOutput,
      machines,
      errors: maskDeep(errors),
      changesPending: false,
      plan: maskDeep(plan),
      jid: job.jid,
    };
  }

  readonly #note: Reporter = (raw) => {
    const event = maskedEvent(raw);
    if ("machine" in event && event.machine !== undefined) this.#logs.get(event.machine)?.write(event);
    if (event.type !== "output" && event.type !== "log")
      this.#events.push({ ...event, time: new Date().toISOString() });
  };

  async #attempt(task: Task): Promise<boolean | "busy"> {
    const { signal } = this.#workspace;
    if (task.lock === undefined) return this.#perform(task, (track) => task.run({ track, signal }));
    let lock: Lock | undefined;
    try {
      lock = await this.#tryLock(task, task.lock);
    } catch (error) {
      return this.#perform(task, () => Promise.reject(error));
    }
    if (!lock) return "busy";
    const turn = { lock, waited: this.#waitingSince.has(task), signal: AbortSignal.any([signal, lock.lost]) };
    setMaxListeners(0, turn.signal, lock.lost);
    const ok = await this.#perform(task, (track) => task.run({ ...turn, track }));
    await lock.release().catch((error) => {
      const message = `Its lock was not released, and frees itself once this run has ended. ${messageOf(error)}`;
      this.#workspace.report({ type: "warning", machine: task.name, problem: { code: "lock-not-released", message } });
    });
    return ok;
  }

  async #tryLock(task: Task, name: string): Promise<Lock | undefined> {
    const { config, report, signal } = this.#workspace;
    const taken = await (await this.#workspace.store()).tryLock(name, this.#job.jid, signal);
    if (!("heldBy" in taken)) return taken;
    const since = this.#waitingSince.get(task);
    if (performance.now() - (since ?? performance.now()) >= config.run.lock_timeout * 1000) {
      throw new SalternError(
        "locked",
        `After ${seconds(config.run.lock_timeout * 1000)}, ${name} is still held by ${taken.heldBy}.`,
        {
          fix: "Let that run end, or raise lock_timeout.",
        },
      );
    }
    if (since !== undefined) return undefined;
    this.#waitingSince.set(task, performance.now());
    report({ type: "notice", machine: task.name, message: `Waiting: it is held by ${taken.heldBy}.` });
    return undefined;
  }

  async #perform(task: Task, work: (track: Track) => Promise<Ending>): Promise<boolean> {
    const { config, report, inFlight } = this.#workspace;
    const { name } = task;
    const track = new Track(name, this.#job.jid, report);
    const file = join(config.run.state_dir, "logs", track.jid, `${pathSegment(name).slice(0, 240)}.log`);
    const log = new MachineLog(file, (error) => {
      const message = `Its log could not be written: ${messageOf(error)}.`;
      report({ type: "warning", machine: name, problem: { code: "log-not-written", message } });
    });
    const describe = () => ({ name, step: track.current, resources: track.resources() });
    this.#logs.set(name, log);
    inFlight.add(describe);
    report({ type: "machine-started", machine: name, logFile: file });
    const ending = await work(track).catch(
      (error): Ending => ({ outcome: "failed", error, leftBehind: track.resources() }),
    );
    inFlight.delete(describe);
    this.#end(task, track, ending, file);
    log.close();
    return ending.error === undefined || ending.unblocks === true;
  }

  #skip(task: Task, failed: Task[]): void {
    const names = failed.map(({ name }) => name).join(", ");
    const error = names
      ? new SalternError("skipped", `Skipped, because it has to wait for ${names}, which did not succeed.`)
      : new SalternError("interrupted", "Not started, because the run was interrupted.");
    this.#end(task, new Track(task.name, this.#job.jid, this.#workspace.report), { outcome: "skipped", error });
  }

  #end(task: Task, track: Track, { outcome, error, leftBehind = [], ...ending }: Ending, logFile?: string): void {
    const { name } = task;
    const ok = error === undefined;
    const summary = ending.summary ?? (ok ? outcome : (messageOf(error).split("\n")[0] ?? ""));
    const failure = ok
      ? undefined
      : { error: describeError(error), code: codeOf(error), failedStep: track.failedStep ?? track.current };
    const entry = failure
      ? {
          ...(isMapping(ending.output) && ending.output),
          ...task.failure,
          ...{
            Error: failure.error,
            error_code: failure.code,
            failed_step: failure.failedStep,
            left_behind: leftBehind,
          },
        }
      : ending.output;
    const ms = Math.round(performance.now() - track.began);
    this.#ended.set(task, { ...maskDeep({ summary, leftBehind, ...failure }), name, ok, outcome, logFile, ms });
    const result = maskDeep(entry);
    const brief = isMapping(result) && Object.entries(result).filter(([field]) => !track.detailFields.includes(field));
    this.#shortEntries.set(task, brief ? Object.fromEntries(brief) : result);
    put(this.#job.machines, [name], { ok, outcome, result, steps: track.steps });
    this.#workspace.report({ type: "machine-finished", machine: name, ok, outcome, summary });
  }
}

export function runTasks(workspace: Workspace, work: Work): Promise<Result> {
  return new Run(workspace, work).run();
}
