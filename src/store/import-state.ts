import { isDeepStrictEqual } from "node:util";
import { codeOf, SalternError } from "../common/errors.js";
import { newJid } from "../common/jid.js";
import { FileStore } from "./file-store.js";
import { faultOf } from "./formats.js";
import { Jobs } from "./jobs.js";
import type { MachineRecord } from "./record.js";
import type { Returner } from "./returner.js";
import type { Lock, Store } from "./store.js";

export interface ImportCounts {
  copied: number;
  /** Already in etcd. */
  unchanged: number;
}

export interface ImportResult {
  /** Nothing was skipped. */
  ok: boolean;
  from: string;
  to: string;
  records: ImportCounts;
  hostKeys: ImportCounts;
  jobs: ImportCounts;
  /** What was not copied, and why. */
  skipped: string[];
}

/** Resolves to whether it copied anything. */
type Copy = () => Promise<boolean>;

function conflict(what: string, to: Store): SalternError {
  return new SalternError("import-conflict", `${what} differs from the one under ${to.label}, which was kept.`);
}

async function locked<T>(
  store: Store,
  name: string,
  signal: AbortSignal,
  work: (lock: Lock) => Promise<T>,
): Promise<T> {
  const lock = await store.tryLock(name, newJid(), signal);
  if ("heldBy" in lock) throw new SalternError("import-conflict", `"${name}" is in use by ${lock.heldBy}.`);
  return work(lock).finally(() => lock.release());
}

function copyRecord(from: Store, to: Store, listed: MachineRecord, signal: AbortSignal): Promise<boolean> {
  const { name, provider, driver } = listed;
  const copy = async (lock: Lock): Promise<boolean> => {
    const [record, there] = await Promise.all([from.get(listed, signal), to.get(listed, signal)]);
    if (!record || isDeepStrictEqual(record, there)) return false;
    if (there) throw conflict(`The record of "${name}" (${provider}:${driver})`, to);
    await lock.save(record);
    return true;
  };
  return locked(from, name, signal, () => locked(to, name, signal, copy));
}

async function copyHostKeys(from: FileStore, to: Store, segment: string, signal: AbortSignal): Promise<boolean> {
  const stored = from.hostKeys.read(segment);
  if (!stored) return false;
  const there = await to.hostKeys.get(stored.identity, signal);
  if (stored.keys.every((key) => there.includes(key))) return false;
  if (there.length > 0) throw conflict(`The host key of ${stored.identity}`, to);
  await to.hostKeys.set(stored.identity, stored.keys, signal);
  return true;
}

/** A job that is `known` is sent only if its run could not write it. */
async function jobCopies(local: Jobs, returner: Returner, known: string[], signal: AbortSignal): Promise<Copy[]> {
  const isKnown = new Set(known);
  const minions = await returner.minions(signal);
  return local.jidsInFiles().map((jid) => async () => {
    const { job, unsent } = local.readFile(jid) ?? {};
    if (!job || (isKnown.has(jid) && !unsent)) return false;
    await returner.write(job, unsent ?? [], signal, (id) => (minions.get(id) ?? "") < jid);
    if (unsent) await local.saveFile(job);
    return true;
  });
}

async function copyAll(copies: Copy[], skipped: string[]): Promise<ImportCounts> {
  const counts = { copied: 0, unchanged: 0 };
  for (const copy of copies) {
    try {
      counts[(await copy()) ? "copied" : "unchanged"]++;
    } catch (error) {
      if (!/-(conflict|damaged|too-new)$/.test(codeOf(error) ?? "")) throw error;
      skipped.push(faultOf(error));
    }
  }
  return counts;
}

/** Copies a state folder into another store, and its jobs to the returner. It overwrites nothing, and can be repeated. */
export async function importState(
  stateDir: string,
  to: Store,
  returner: Returner | undefined,
  signal: AbortSignal,
): Promise<ImportResult> {
  const from = new FileStore(stateDir);
  // With nothing to copy, success must still mean that etcd answered.
  await to.hostKeys.get("", signal);
  const listed = await from.list();
  const skipped = listed.damaged.map(({ message }) => message);
  const recordCopies = listed.records.map((record) => () => copyRecord(from, to, record, signal));
  const hostKeyCopies = from.hostKeys.segments().map((segment) => () => copyHostKeys(from, to, segment, signal));
  const records = await copyAll(recordCopies, skipped);
  const hostKeys = await copyAll(hostKeyCopies, skipped);
  const copies = returner && (await jobCopies(new Jobs(stateDir), returner, await returner.jids(signal), signal));
  const jobs = await copyAll(copies ?? [], skipped);
  return { ok: skipped.length === 0, from: from.label, to: to.label, records, hostKeys, jobs, skipped };
}

/** Sends the returns that their runs could not write. Jobs that have expired from etcd stay gone. */
export async function importReturns(
  stateDir: string,
  returner: Returner,
  signal: AbortSignal,
): Promise<Pick<ImportResult, "ok" | "jobs" | "skipped">> {
  const local = new Jobs(stateDir);
  const skipped: string[] = [];
  const jobs = await copyAll(await jobCopies(local, returner, local.jidsInFiles(), signal), skipped);
  return { ok: skipped.length === 0, jobs, skipped };
}
