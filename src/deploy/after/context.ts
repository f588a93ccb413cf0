import type { Mapping } from "../../common/data.js";
import type { Reporter } from "../../common/events.js";
import type { MachineSpec } from "../../config/config.js";
import type { Master } from "../../master/master.js";
import type { Host } from "../../ssh/host.js";

/** A machine on which Salt functions and commands can be run. */
export interface SaltHost {
  spec: MachineSpec;
  minionId: string;
  /** Logs in when first called. The caller closes the connection. */
  host(): Promise<Host>;
  /** Absent for a masterless host, one without Salt, or with `master_access: none`. */
  master: Master | undefined;
  /** Its pillar from etcd; empty if none is configured. */
  pillar(): Promise<Mapping>;
  /** Receives `output`, `log`, `notice` and `warning` events. */
  report: Reporter;
  signal: AbortSignal;
}

/** What is remembered between runs. Never a secret. */
export interface Progress {
  /** The follow-ups that are done, each by a digest of its settings. */
  followUps: string[];
  exports: Record<string, string>;
}

export interface FollowUpContext extends SaltHost {
  progress: Progress;
  /** Stored before it resolves. */
  save(progress: Progress): Promise<void>;
  /** The values exported by the machines that this one requires. Asked only when a step is about to run. */
  imports(): Promise<Record<string, string>>;
  /** The machine's entry in the result. Each follow-up adds to it as it ends, so a failure loses none. */
  output: Mapping;
  /** Runs `work` as a named, timed step of the machine. A failure in it becomes the result's `failed_step`. */
  step<T>(name: string, work: () => Promise<T>): Promise<T>;
}
