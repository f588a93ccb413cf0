import { existsSync } from "node:fs";
import { messageOf, SalternError } from "../common/errors.js";
import type { StampedEvent } from "../common/events.js";
import type { FileJobs } from "./file-jobs.js";
import type { Returner } from "./returner.js";
import { isOwnLoad } from "./returner-layout.js";
import type { Job, JobSummary, Jobs } from "./store.js";

/** Stores jobs in files, and copies them to the etcd returner. */
export class ReturnedJobs implements Jobs {
  readonly #local: FileJobs;
  readonly #returner: Returner;
  readonly #announcing = new Map<string, AbortController>();

  constructor(local: FileJobs, returner: Returner) {
    this.#local = local;
    this.#returner = returner;
  }

  async begin(job: Job): Promise<void> {
    await this.#local.save(job);
    const announcing = new AbortController();
    this.#announcing.set(job.jid, announcing);
    // The run does not wait for this, nor fail with it: `finish` writes the load again, and reports a failure.
    this.#returner.announce(structuredClone(job), announcing.signal).catch(() => undefined);
  }

  async finish(job: Job, events: StampedEvent[], signal: AbortSignal): Promise<void> {
    this.#announcing.get(job.jid)?.abort();
    this.#announcing.delete(job.jid);
    const [kept] = await Promise.allSettled([this.#local.save(job, events)]);
    try {
      await this.#returner.write(job, events, signal);
    } catch (cause) {
      const fix =
        kept.status === "fulfilled"
          ? `It is kept in ${this.#local.fileOf(job.jid)}; "saltern etcd import returns" sends it once etcd is back.`
          : `Nor could it be kept here. ${messageOf(kept.reason)}`;
      const message = `The return of job ${job.jid} was not written to etcd. ${messageOf(cause)}`;
      throw new SalternError("return-not-written", message, { fix, cause });
    }
    await this.#local.save(job);
  }

  async list(signal: AbortSignal): Promise<JobSummary[]> {
    const jobs = new Map((await this.#returner.list(signal)).map((job) => [job.jid, job]));
    for (const job of await this.#local.list()) if (job.finishedAt || !jobs.has(job.jid)) jobs.set(job.jid, job);
    return [...jobs.values()].sort((a, b) => (a.jid < b.jid ? -1 : 1));
  }

  async get(jid: string, signal: AbortSignal): Promise<Job | undefined> {
    return (await this.#local.get(jid)) ?? this.#returner.job(jid, signal);
  }

  async isOwn(jid: string, signal: AbortSignal): Promise<boolean> {
    return existsSync(this.#local.fileOf(jid)) || isOwnLoad(await this.#returner.load(jid, signal));
  }

  awaitsEtcd(jid: string): boolean {
    return this.#local.read(jid)?.unsent !== undefined;
  }

  async remove(jid: string, signal: AbortSignal): Promise<void> {
    await this.#returner.remove(jid, signal);
    await this.#local.remove(jid);
  }

  close(): Promise<void> {
    for (const announcing of this.#announcing.values()) announcing.abort();
    return this.#returner.close();
  }
}
