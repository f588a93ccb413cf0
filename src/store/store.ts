import type { HostKeyMemory } from "../ssh/host.js";
import type { MachineRecord, RecordKey } from "./record.js";

export type { Job, JobMachine, JobStep, JobSummary } from "./job-format.js";
export type { Jobs } from "./jobs.js";

/** The right to change the records of one machine name. */
export interface Lock {
  /** Aborts, with a `lock-lost` error, once the lock is known to be gone. */
  readonly lost: AbortSignal;
  /** Throws `lock-lost` unless the lock is ours right now. */
  confirm(): Promise<void>;
  /** Atomic. Throws `lock-lost`, and writes nothing, unless the lock is still ours. */
  save(record: MachineRecord): Promise<void>;
  remove(key: RecordKey): Promise<void>;
  release(): Promise<void>;
}

/** A record that cannot be used. It is reported and kept, never overwritten. */
export interface DamagedRecord extends RecordKey {
  /** Says where it is, what is wrong, and what to do. */
  message: string;
}

/** Records, locks and host keys. "Absent" is a value; "could not ask" is thrown. Every call has its own deadline. */
export interface Store {
  /** For messages: a folder, or an etcd endpoint and prefix. */
  readonly label: string;
  /** Throws `record-damaged` or `record-too-new` for one that cannot be used. */
  get(key: RecordKey, signal: AbortSignal): Promise<MachineRecord | undefined>;
  list(signal: AbortSignal): Promise<{ records: MachineRecord[]; damaged: DamagedRecord[] }>;
  /** Never waits: gives the lock, or says who holds it. The lock of a holder that died is taken over. */
  tryLock(name: string, jid: string, signal: AbortSignal): Promise<Lock | { heldBy: string }>;
  readonly hostKeys: HostKeyMemory;
  close(): Promise<void>;
}
