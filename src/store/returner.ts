import { isMapping, type Mapping } from "../common/data.js";
import type { StampedEvent } from "../common/events.js";
import { type Entry, EtcdClient, folderOf, putOp, rangeUnder, unchangedSince } from "../etcd/client.js";
import type { ReturnerSettings } from "../etcd/profile.js";
import { decodeValue, encodeValue, undecodable } from "../etcd/values.js";
import { type Job, type JobSummary, summaryOf, unreadableJob } from "./job-format.js";
import { isOwnLoad, jobOf, loadOf, returnOf, SUMMARY_FIELDS, storedEvent } from "./returner-layout.js";

const LOAD = ".load.p";

/** Salt puts an id in a key as it is. One that it could not have had must still be one segment. */
function idSegment(id: string): string {
  return id.replace(/^\.|\//g, (character) => (character === "/" ? "%2F" : "%2E"));
}

function idOf(segment: string): string {
  return segment.replace(/^%2E|%2F/g, decodeURIComponent);
}

function namesBelow(folder: string, entry: Entry): string[] {
  return entry.key.toString().slice(folder.length).split("/");
}

/** Jobs in the layout of Salt's etcd returner, whoever wrote them. */
export class Returner {
  readonly #reader: EtcdClient;
  readonly #writer: EtcdClient;
  readonly #root: string;
  readonly #jobs: string;
  readonly #ttl: number;

  constructor({ read, write, root, ttl }: ReturnerSettings) {
    this.#reader = new EtcdClient(read);
    this.#writer = new EtcdClient(write);
    this.#root = folderOf(root);
    this.#jobs = `${this.#root}jobs/`;
    this.#ttl = ttl;
  }

  /** Writes the load of a job that has begun, unless it is there already. */
  async announce(job: Job, signal: AbortSignal): Promise<void> {
    const key = this.#loadKey(job.jid);
    const success = await this.#puts([[key, JSON.stringify(loadOf(job))]], signal);
    await this.#writer.txn(`write ${key}`, { compare: [unchangedSince(key, "0")], success }, signal);
  }

  /** The load goes last, so that a job which reads as finished is whole. */
  async write(
    job: Job,
    events: StampedEvent[],
    signal: AbortSignal,
    isLatest = (_id: string): boolean => true,
  ): Promise<void> {
    const { jid } = job;
    const texts: [string, string][] = [];
    for (const [id, machine] of Object.entries(job.machines)) {
      for (const [field, value] of Object.entries(returnOf(job, id, machine))) {
        texts.push([`${this.#jobs}${jid}/${idSegment(id)}/${field}`, JSON.stringify(value)]);
      }
      if (isLatest(id)) texts.push([`${this.#root}minions/${idSegment(id)}`, jid]);
    }
    for (const [index, event] of events.entries()) {
      const key = `${this.#root}events/${jid}/${String(index).padStart(8, "0")}`;
      texts.push([key, JSON.stringify(storedEvent(jid, event))]);
    }
    texts.push([this.#loadKey(jid), JSON.stringify(loadOf(job))]);
    await this.#writer.runAll(`write job ${jid}`, await this.#puts(texts, signal), signal);
  }

  /** The job and its events. A minion's note of its latest job stays, and reads as one whose job has expired. */
  async remove(jid: string, signal: AbortSignal): Promise<void> {
    const folders = [this.#jobs + jid, `${this.#root}events/${jid}`];
    const success = folders.map((folder) => ({ request_delete_range: rangeUnder(folder) }));
    await this.#writer.txn(`remove job ${jid}`, { success }, signal);
  }

  async jids(signal: AbortSignal): Promise<string[]> {
    return [...(await this.#keysByJob(signal)).keys()];
  }

  async list(signal: AbortSignal): Promise<JobSummary[]> {
    const keysByJob = await this.#keysByJob(signal);
    const jids = [...keysByJob.keys()];
    const loadKeys = jids.map((jid) => this.#loadKey(jid));
    const loads = await this.#reader.getMany(`list ${this.#jobs}`, loadKeys, signal);
    const summaries = new Map<string, JobSummary>();
    const entries = new Map<string, Entry[]>();
    for (const [index, jid] of jids.entries()) {
      const load = loads[index];
      const own = load && this.#summarize(jid, [load], isOwnLoad);
      if (own) summaries.set(jid, own);
      else entries.set(jid, load ? [load] : []);
    }
    // Only its returns say how one of Salt's jobs went.
    const wanted = [...entries.keys()].flatMap((jid) => keysByJob.get(jid) ?? []);
    for (const entry of await this.#reader.getMany(`list ${this.#jobs}`, wanted, signal)) {
      if (entry) entries.get(namesBelow(this.#jobs, entry)[0] ?? "")?.push(entry);
    }
    return jids.flatMap((jid) => summaries.get(jid) ?? this.#summarize(jid, entries.get(jid) ?? [], () => true) ?? []);
  }

  async job(jid: string, signal: AbortSignal): Promise<Job | undefined> {
    if (!/^[^/]+$/.test(jid)) return undefined;
    const entries = await this.#reader.list(this.#jobs + jid, signal);
    if (entries.length === 0) return undefined;
    const { load, returns } = this.#sort(entries);
    return jobOf(jid, load, returns, this.#reader.where(this.#jobs + jid));
  }

  async load(jid: string, signal: AbortSignal): Promise<Mapping | undefined> {
    const entry = await this.#reader.get(this.#loadKey(jid), signal);
    return entry && this.#mapping(entry);
  }

  async isOwn(jid: string, signal: AbortSignal): Promise<boolean> {
    return isOwnLoad(await this.load(jid, signal));
  }

  async events(jid: string, signal: AbortSignal): Promise<StampedEvent[]> {
    const entries = await this.#reader.list(`${this.#root}events/${jid}`, signal);
    return entries.map((entry) => this.#mapping(entry).data as StampedEvent);
  }

  /** Each minion, with the jid of its latest job. */
  async minions(signal: AbortSignal): Promise<Map<string, string>> {
    const folder = `${this.#root}minions/`;
    const entries = await this.#reader.list(folder, signal);
    return new Map(
      entries.map((entry) => [idOf(namesBelow(folder, entry).join("/")), String(decodeValue(this.#reader, entry))]),
    );
  }

  /** What each minion whose latest job ran `fun` returned. */
  async lastReturns(fun: string, signal: AbortSignal): Promise<Mapping> {
    const read = async (field: string, minions: [string, string][]): Promise<unknown[]> => {
      const keys = minions.map(([id, jid]) => `${this.#jobs}${jid}/${idSegment(id)}/${field}`);
      return (await this.#reader.getMany(`read ${this.#jobs}`, keys, signal)).map(
        (entry) => entry && this.#json(entry),
      );
    };
    const minions = [...(await this.minions(signal))];
    const funs = await read("fun", minions);
    const matching = minions.filter((_, index) => funs[index] === fun);
    const returns = await read("return", matching);
    return Object.fromEntries(matching.map(([id], index) => [id, returns[index] ?? null]));
  }

  async close(): Promise<void> {
    await Promise.all([this.#reader.close(), this.#writer.close()]);
  }

  #loadKey(jid: string): string {
    return `${this.#jobs}${jid}/${LOAD}`;
  }

  async #puts(texts: [key: string, text: string][], signal: AbortSignal): Promise<ReturnType<typeof putOp>[]> {
    const lease = this.#ttl > 0 ? await this.#writer.grantLease(this.#ttl, signal) : undefined;
    return texts.map(([key, text]) => putOp(key, encodeValue(this.#writer.profile, text), lease));
  }

  /** Every job, with the keys that its summary may need. Returns can be large, so only keys are listed. */
  async #keysByJob(signal: AbortSignal): Promise<Map<string, string[]>> {
    const jobs = new Map<string, string[]>();
    for (const entry of await this.#reader.list(this.#jobs, signal, { keysOnly: true })) {
      const [jid = "", id, field = ""] = namesBelow(this.#jobs, entry);
      if (id !== undefined && !jobs.has(jid)) jobs.set(jid, []);
      if (SUMMARY_FIELDS.includes(field)) jobs.get(jid)?.push(entry.key.toString());
    }
    return jobs;
  }

  #summarize(jid: string, entries: Entry[], accepts: (load: Mapping | undefined) => boolean): JobSummary | undefined {
    try {
      const { load, returns } = this.#sort(entries);
      return accepts(load) ? summaryOf(jobOf(jid, load, returns, this.#reader.where(this.#jobs + jid))) : undefined;
    } catch (error) {
      return unreadableJob(jid, error);
    }
  }

  /** One job's entries, as its load and each minion's fields. */
  #sort(entries: Entry[]): { load: Mapping | undefined; returns: Map<string, Mapping> } {
    let load: Mapping | undefined;
    const bySegment = new Map<string, Mapping>();
    for (const entry of entries) {
      const [, id = "", field] = namesBelow(this.#jobs, entry);
      if (id === LOAD) load = this.#mapping(entry);
      else if (field) bySegment.set(id, { ...bySegment.get(id), [field]: this.#json(entry) });
    }
    const returns = [...bySegment].map(([id, fields]) => [fields.saltern ? String(fields.id) : id, fields] as const);
    return { load, returns: new Map(returns) };
  }

  #json(entry: Entry): unknown {
    // A lone digit of plain JSON reads as a msgpack number too, but what is packed here is always text.
    const decoded = decodeValue(this.#reader, entry);
    const text = typeof decoded === "string" ? decoded : entry.value.toString();
    try {
      return JSON.parse(text);
    } catch {
      throw undecodable(this.#reader, entry, "it is not JSON");
    }
  }

  #mapping(entry: Entry): Mapping {
    const value = this.#json(entry);
    if (isMapping(value)) return value;
    throw undecodable(this.#reader, entry, "it is not a JSON object");
  }
}
