import { existsSync } from "node:fs";
import { join } from "node:path";
import { messageOf, SalternError } from "../common/errors.js";
import type { StampedEvent } from "../common/events.js";
import { jsonFilesIn, readStored, removeState, writeState } from "./disk.js";
import { JOB, type Job, type JobSummary, summaryOf, unreadableJob } from "./job-format.js";
import { nameOf, segmentOf } from "./names.js";
import type { Returner } from "./returner.js";

/** Past runs: a file each, and a copy in the etcd returner if one is set. */
export class Jobs {
  readonly #folder: string;
  readonly #returner: Returner | undefined;
  readonly #announcing = new Map<string, AbortController>();

  constructor(stateDir: string, returner?: Returner) {
    this.#folder = join(stateDir, "jobs");
    this.#returner = returner;
  }

  async begin(job: Job): Promise<void> {
    await this.saveFile(job);
    const announcing = new AbortController();
    this.#announcing.set(job.jid, announcing);
    // The run does not wait for this, nor fail with it: `finish` writes the load again, and reports a failure.
    this.#returner?.announce(structuredClone(job), announcing.signal).catch(() => undefined);
  }

  /** Keeps the job in its file in any case; then throws `return-not-written` if the returner could not be written. */
  async finish(job: Job, events: StampedEvent[], signal: AbortSignal): Promise<void> {
    this.#announcing.get(job.jid)?.abort();
    this.#announcing.delete(job.jid);
    if (!this.#returner) return this.saveFile(job);
    const [kept] = await Promise.allSettled([this.saveFile(job, events)]);
    try {
      await this.#returner.write(job, events, signal);
    } catch (cause) {
      const fix =
        kept.status === "fulfilled"
          ? `It is kept in ${this.#fileOf(job.jid)}; "saltern etcd import returns" sends it once etcd is back.`
          : `Nor could it be kept here. ${messageOf(kept.reason)}`;
      const message = `The return of job ${job.jid} was not written to etcd. ${messageOf(cause)}`;
      throw new SalternError("return-not-written", message, { fix, cause });
    }
    await this.saveFile(job);
  }

  /** Oldest first. */
  async list(signal: AbortSignal): Promise<JobSummary[]> {
    const jobs = new Map((await this.#returner?.list(signal))?.map((job) => [job.jid, job]));
    for (const job of this.jidsInFiles().flatMap((jid) => this.#summarizeFile(jid) ?? [])) {
      if (job.finishedAt || !jobs.has(job.jid)) jobs.set(job.jid, job);
    }
    return [...jobs.values()].sort((a, b) => (a.jid < b.jid ? -1 : 1));
  }

  async get(jid: string, signal: AbortSignal): Promise<Job | undefined> {
    return this.readFile(jid)?.job ?? this.#returner?.job(jid, signal);
  }

  /** False for a job that Salt wrote to the same etcd. */
  async isOwn(jid: string, signal: AbortSignal): Promise<boolean> {
    return !this.#returner || existsSync(this.#fileOf(jid)) || this.#returner.isOwn(jid, signal);
  }

  /** Whether it is kept here only because the etcd returner could not be written. */
  awaitsEtcd(jid: string): boolean {
    return this.#returner !== undefined && this.readFile(jid)?.unsent !== undefined;
  }

  async remove(jid: string, signal: AbortSignal): Promise<void> {
    await this.#returner?.remove(jid, signal);
    await removeState(this.#fileOf(jid));
  }

  async close(): Promise<void> {
    for (const announcing of this.#announcing.values()) announcing.abort();
    await this.#returner?.close();
  }

  jidsInFiles(): string[] {
    return jsonFilesIn(this.#folder).map(nameOf);
  }

  saveFile(job: Job, unsent?: StampedEvent[]): Promise<void> {
    return writeState(this.#fileOf(job.jid), `${JSON.stringify({ format: JOB.version, ...job, unsent })}\n`);
  }

  readFile(jid: string): { job: Job; unsent: StampedEvent[] | undefined } | undefined {
    const stored = readStored(JOB, this.#fileOf(jid));
    if (!stored) return undefined;
    const { format: _, unsent, ...job } = stored;
    return { job, unsent };
  }

  #summarizeFile(jid: string): JobSummary | undefined {
    try {
      const found = this.readFile(jid);
      return found && summaryOf(found.job);
    } catch (error) {
      return unreadableJob(jid, error);
    }
  }

  #fileOf(jid: string): string {
    return join(this.#folder, `${segmentOf(jid)}.json`);
  }
}
