import pLimit, { type LimitFunction } from "p-limit";
import { SalternError, sentence } from "../common/errors.js";
import { type Deadline, seconds, sleep } from "../common/wait.js";
import { unreachable, WITHOUT_PING } from "./errors.js";
import { Job, type JobTarget, NO_MINION } from "./job.js";
import { assertMinionId } from "./key-lists.js";
import type { SaltCall, SaltReturn } from "./master.js";

/** How long a ping waits for others to join it: briefly if the master is idle, longer if it has just been asked. */
const GATHER_MS = { idle: 15, busy: 250 };
/** Bounds how many answers reach the master at once. */
const LARGEST_BATCH = 400;
/** However late a job was sent, its minions get this long, or the caller's timeout if that is shorter. */
const LEAST_ANSWER_MS = 5000;
/** How long past a caller's deadline the master may take to send the job. */
const PUBLISH_MS = 60_000;
/** A master that has just started listens some seconds before its workers take jobs. */
const PROBE_MS = 20_000;

export interface Publisher {
  label: string;
  /** How many jobs may be on their way to the master at once. */
  width: number;
  /** Sends the job and has its answers filled in. Resolves once another may be sent; answers may come later. */
  publish(job: Job): Promise<void>;
}

/** Sends a master's jobs a few at a time, and pings in batches. */
export class Dispatcher {
  readonly #publisher: Publisher;
  readonly #slots: LimitFunction;
  /** How many callers wait on each job. */
  readonly #callers = new Map<Job, number>();
  readonly #sending = new Set<Promise<void>>();
  /** The pings that have not left yet, which another can still join. */
  #batch: { ids: string[]; job: Job } | undefined;

  constructor(publisher: Publisher) {
    this.#publisher = publisher;
    this.#slots = pLimit(publisher.width);
  }

  async ping(id: string, deadline: Deadline): Promise<boolean> {
    assertMinionId(id);
    deadline.signal.throwIfAborted();
    const { ids, job } = this.#openBatch();
    if (!ids.includes(id)) ids.push(id);
    await this.#wait(job, deadline, id);
    return job.answers.get(id)?.value === true;
  }

  async call(target: JobTarget, call: SaltCall, deadline: Deadline): Promise<Map<string, SaltReturn>> {
    assertCallable(target, call);
    deadline.signal.throwIfAborted();
    if ("ids" in target && target.ids.length === 0) return new Map();
    const job = new Job(target, call);
    this.#send(job, 0);
    await this.#wait(job, deadline);
    return new Map(job.answers);
  }

  /** Has the master take a job that reaches no minion. */
  async probe(signal: AbortSignal): Promise<void> {
    const job = new Job({ ids: [NO_MINION] }, { fun: "test.ping" });
    this.#send(job, 0);
    await this.#wait(job, { timeoutMs: PROBE_MS, signal });
  }

  /** Fails the jobs that are under way, and waits for their commands to end. */
  async close(): Promise<void> {
    for (const job of this.#callers.keys()) job.fail(unreachable("The connection to the master has been closed."));
    await Promise.all(this.#sending);
  }

  #openBatch(): { ids: string[]; job: Job } {
    if (this.#batch && this.#batch.ids.length < LARGEST_BATCH && !this.#batch.job.signal.aborted) return this.#batch;
    const ids: string[] = [];
    this.#batch = { ids, job: new Job({ ids }, { fun: "test.ping" }) };
    this.#send(this.#batch.job, this.#slots.activeCount > 0 ? GATHER_MS.busy : GATHER_MS.idle);
    return this.#batch;
  }

  #send(job: Job, afterMs: number): void {
    const publish = (): Promise<void> => {
      if (this.#batch?.job === job) this.#batch = undefined;
      job.signal.throwIfAborted();
      return this.#publisher.publish(job);
    };
    const sending = sleep(afterMs, job.signal)
      .then(() => this.#slots(publish))
      .catch((error: unknown) => job.fail(error))
      .finally(() => this.#sending.delete(sending));
    this.#sending.add(sending);
  }

  async #wait(job: Job, { timeoutMs, signal }: Deadline, id?: string): Promise<void> {
    const end = performance.now() + timeoutMs;
    job.timeoutMs = Math.max(job.timeoutMs, timeoutMs);
    this.#callers.set(job, (this.#callers.get(job) ?? 0) + 1);
    try {
      await job.until(() => !job.awaits(id) || job.publishedAt !== undefined, timeoutMs + PUBLISH_MS, signal);
      if (!job.awaits(id)) return;
      if (job.publishedAt === undefined) throw this.#neverSent(job, timeoutMs + PUBLISH_MS);
      const last = Math.max(end, job.publishedAt + Math.min(timeoutMs, LEAST_ANSWER_MS));
      await job.until(() => !job.awaits(id), last - performance.now(), signal);
    } finally {
      this.#leave(job);
    }
  }

  #leave(job: Job): void {
    const left = (this.#callers.get(job) ?? 1) - 1;
    this.#callers.set(job, left);
    if (left > 0) return;
    this.#callers.delete(job);
    job.end();
  }

  #neverSent(job: Job, ms: number): SalternError {
    return unreachable(sentence(`${this.#publisher.label} had not taken ${job.call.fun} after ${seconds(ms)}.`), {
      fix: `Look at the master's load and its log. ${WITHOUT_PING}`,
    });
  }
}

function assertCallable(target: JobTarget, { fun, kwargs = {} }: SaltCall): void {
  if ("ids" in target) target.ids.forEach(assertMinionId);
  const badName = Object.keys(kwargs).find((name) => !/^[A-Za-z_][\w.-]*$/.test(name));
  let fault: string | undefined;
  if (!/^[\w-]+\.[\w.-]+$/.test(fun)) fault = `${JSON.stringify(fun)} is not a Salt function, such as test.ping`;
  else if (badName !== undefined) fault = `${JSON.stringify(badName)} cannot name an argument of ${fun}`;
  else if ("grain" in target && !/^\P{Cc}+$/u.test(target.grain)) fault = "A grain target must be one line of text";
  if (fault) throw new SalternError("bad-salt-call", `${fault}.`);
}
