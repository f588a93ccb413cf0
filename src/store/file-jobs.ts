import { rmSync } from "node:fs";
import { join } from "node:path";
import type { StampedEvent } from "../common/events.js";
import { changeState, jsonFilesIn, readState, writeState } from "./disk.js";
import { parseStored } from "./formats.js";
import { JOB, summaryOf, unreadableJob } from "./job-format.js";
import { nameOf, segmentOf } from "./names.js";
import type { Job, JobSummary, Jobs } from "./store.js";

/** Past runs, a file each. */
export class FileJobs implements Jobs {
  readonly #folder: string;

  constructor(stateDir: string) {
    this.#folder = join(stateDir, "jobs");
  }

  begin(job: Job): Promise<void> {
    return this.save(job);
  }

  finish(job: Job): Promise<void> {
    return this.save(job);
  }

  async list(): Promise<JobSummary[]> {
    return this.jids().flatMap((jid) => {
      try {
        const found = this.read(jid);
        return found ? summaryOf(found.job) : [];
      } catch (error) {
        return unreadableJob(jid, error);
      }
    });
  }

  async get(jid: string): Promise<Job | undefined> {
    return this.read(jid)?.job;
  }

  async isOwn(): Promise<boolean> {
    return true;
  }

  awaitsEtcd(): boolean {
    return false;
  }

  remove(jid: string): Promise<void> {
    return changeState(this.fileOf(jid), () => rmSync(this.fileOf(jid), { force: true }));
  }

  async close(): Promise<void> {}

  fileOf(jid: string): string {
    return join(this.#folder, `${segmentOf(jid)}.json`);
  }

  jids(): string[] {
    return jsonFilesIn(this.#folder).map(nameOf);
  }

  save(job: Job, unsent?: StampedEvent[]): Promise<void> {
    return writeState(this.fileOf(job.jid), `${JSON.stringify({ format: JOB.version, ...job, unsent })}\n`);
  }

  read(jid: string): { job: Job; unsent: StampedEvent[] | undefined } | undefined {
    const file = this.fileOf(jid);
    const text = readState(file);
    if (text === undefined) return undefined;
    const { format: _, unsent, ...job } = parseStored(JOB, text, file);
    return { job, unsent };
  }
}
