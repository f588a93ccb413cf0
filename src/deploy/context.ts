import type { Mapping } from "../common/data.js";
import type { Reporter } from "../common/events.js";
import type { MachineSpec } from "../config/config.js";
import type { Master } from "../master/master.js";
import type { Host } from "../ssh/host.js";
import type { MachineRecord } from "../store/record.js";

/** One host, and the masters that it answers to: the part of a `MachineRun` that this folder needs. */
export interface HostContext {
  spec: MachineSpec;
  minionId: string;
  /** The masters that hold its key. None for a masterless host, one without Salt, or with `master_access: none`. */
  masters: Master[];
  /** The master that this host itself runs, with `make_master`. */
  ownMaster?: Master;
  record: SavedRecord;
  /** A template's `opts`. */
  opts: Mapping;
  /** Its pillar from etcd; empty if none is configured. */
  pillar(): Promise<Mapping>;
  /** Set by `bootstrap`. Without it, no script is to blame for what the host lacks. */
  scriptRan?: boolean;
  /** Set by `bootstrap` and `verifyHost`: the Salt that the host has now. */
  saltVersion?: string;
  /** Logs in when first called. */
  host(signal: AbortSignal): Promise<Host>;
  report: Reporter;
  signal: AbortSignal;
}

/** A machine's record, under its lock. */
export interface SavedRecord {
  readonly value: MachineRecord;
  /** Changes that can wait for the next `save`. */
  note(changes: Partial<MachineRecord>): void;
  /** Stored before it resolves. */
  save(changes: Partial<MachineRecord>): Promise<void>;
  /** Throws unless the lock is still ours. */
  confirm(): Promise<void>;
}
