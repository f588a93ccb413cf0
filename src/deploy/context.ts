import type { Mapping } from "../common/data.js";
import type { Reporter } from "../common/events.js";
import type { KeyPair } from "../common/salt-keys.js";
import type { MachineSpec } from "../config/config.js";
import type { Master, MinionWatch } from "../master/master.js";
import type { Host } from "../ssh/host.js";
import type { MachineRecord } from "../store/record.js";
import type { InstallPlan } from "./install-plan.js";
import type { HostState } from "./probe.js";
import type { DeployScript } from "./script.js";

/** One host, and the masters that it answers to. */
export interface HostContext {
  spec: MachineSpec;
  minionId: string;
  /** The masters that hold its key. */
  masters: Master[];
  /** The master that this host itself runs, with `make_master`. */
  ownMaster?: Master;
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
  /** Changes that can wait for the next `save`. */
  note(changes: Partial<MachineRecord>): void;
  readonly value: MachineRecord;
  /** Stored before it resolves. */
  save(changes: Partial<MachineRecord>): Promise<void>;
  /** Throws unless the lock is still ours. */
  confirm(): Promise<void>;
}

/** All that an undo has to go on, so that it serves a half-finished step and a later process alike. */
export interface Recorded extends HostContext {
  record: SavedRecord;
}

/** The folder of uploads on the host, and the command that runs the script in it. */
export interface Staged extends InstallPlan {
  dir: string;
  command: string;
}

/** What the steps of one deploy share. */
export interface Deployment extends Recorded {
  script: DeployScript;
  /** The host as it was before this run changed it. */
  before: HostState;
  /** Its minion answers to `ownMaster`. */
  servesItself: boolean;
  /** Whether an accepted key that is not this machine's may be replaced. */
  replaceKey: boolean;
  /** Already being made, if it is likely to be needed. */
  newKeys(): Promise<KeyPair>;
  /** A template's `opts` and `pillar`. */
  opts: Mapping;
  pillar(): Promise<Mapping>;
  /** Fires `salt/cloud/NAME/SUFFIX`. */
  announce(suffix: string, label: string, data?: Mapping): void;
  /** The machine's entry in the result. */
  output: Mapping;
  /** Set by `preseed`. The private half is absent when the host keeps its own key. */
  keys?: { publicKey: string; privateKey?: string };
  /** Set by `upload`. */
  staged?: Staged;
  /** Set by `bootstrap`. */
  watches?: MinionWatch[];
  /** Set by `bootstrap`: the host as the script left it, unless anything was done to it since. */
  afterScript?: HostState;
}

export interface Step<Context> {
  name: string;
  run(context: Context): Promise<void>;
}

export interface Undo<Context> {
  name: string;
  /** What stays if this undo does not happen. Empty if there is nothing to undo. */
  leaves(context: Context): string[];
  /** Gives what it could not put right, if it need not throw. */
  run(context: Context): Promise<string[]>;
}
