import type { Mapping } from "../common/data.js";
import type { Outcome, StampedEvent } from "../common/events.js";
import type { HostKeyMemory } from "../ssh/host.js";
import type { MachineRecord, RecordKey } from "./record.js";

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

export interface JobStep {
  step: string;
  startedAt: string;
  ms: number;
  ok: boolean;
}

export interface JobMachine {
  ok: boolean;
  outcome: Outcome;
  /** Its entry in the run's result, masked. */
  result: unknown;
  steps: JobStep[];
}

/** One run. */
export interface Job {
  /** UTC `YYYYMMDDhhmmss` and six digits of microseconds, as Salt makes them. */
  jid: string;
  /** Such as `cloud.profile`, `cloud.map_run` or `cloud.destroy`. */
  fun: string;
  /** What was asked for: the profile, map and so on. */
  request: Mapping;
  targets: string[];
  user: string;
  runner: string;
  startedAt: string;
  /** Absent while it runs, or if it was killed. */
  finishedAt?: string;
  ok?: boolean;
  /** Failures that belong to no one machine. */
  errors?: string[];
  machines: Record<string, JobMachine>;
}

export type JobSummary = Omit<Job, "machines"> & {
  /** Why the job cannot be read. Only its `jid` and `startedAt` are then known. */
  error?: string;
};

/** Past runs: in files, and through the etcd returner if one is set. */
export interface Jobs {
  begin(job: Job, signal: AbortSignal): Promise<void>;
  /** Keeps the job locally in any case; then throws `return-not-written` if the returner could not be written. */
  finish(job: Job, events: StampedEvent[], signal: AbortSignal): Promise<void>;
  /** Oldest first. */
  list(signal: AbortSignal): Promise<JobSummary[]>;
  get(jid: string, signal: AbortSignal): Promise<Job | undefined>;
  /** False for a job that Salt wrote to the same etcd. */
  isOwn(jid: string, signal: AbortSignal): Promise<boolean>;
  /** Whether it is kept here only because the etcd returner could not be written. */
  awaitsEtcd(jid: string): boolean;
  remove(jid: string, signal: AbortSignal): Promise<void>;
  close(): Promise<void>;
}
