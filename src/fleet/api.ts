import type { Mapping } from "../common/data.js";
import type { Outcome, Reporter } from "../common/events.js";
import type { Additions, Explanation } from "../config/config.js";
import type { Arguments, Catalog } from "../drivers/driver.js";
import type { JobSummary } from "../store/store.js";
import type { Inventory, InventoryOptions } from "./inventory.js";
import type { GcOptions, GcResult, JobFilter, JobWithLogs } from "./jobs.js";
import type { SshOptions } from "./ssh.js";
import type { MachineStatus, Status, StrayKey } from "./status.js";

export type {
  GcOptions,
  GcResult,
  Inventory,
  InventoryOptions,
  JobFilter,
  JobWithLogs,
  MachineStatus,
  SshOptions,
  Status,
  StrayKey,
};

export interface OpenOptions {
  /** Default: `$SALT_CONFIG_DIR`, else `/etc/salt`. */
  configDir?: string;
  /** Settings that beat every file, under salt-cloud's key names: `deploy`, `script_args`, `parallel`, ... */
  overrides?: Mapping;
  /** Providers, profiles, maps and main options that are in no file. */
  additions?: Additions;
  reporter?: Reporter;
}

export interface Cancellable {
  /** Aborting starts nothing new and applies `onError`. The call still resolves, with what happened. */
  signal?: AbortSignal;
}

/** Which machines. With a map or roster, `names` filters it. */
export interface Selection extends Cancellable {
  profile?: string;
  map?: string;
  roster?: string;
  names?: string[];
  exclude?: string[];
  /** An alias, a driver or `alias:driver`. */
  provider?: string;
  /** For `create`: laid over `profile` or, with no profile, over `provider`. */
  settings?: Mapping;
}

/** A setting that differs from the one last applied. Secrets are masked. */
export interface SettingChange {
  /** Such as `size` or `grains.role`. */
  setting: string;
  /** `null` if it was not set. */
  old: unknown;
  new: unknown;
  /** What brings the machine in line: the next apply, or the command of that name. */
  by: "update" | "replace" | "upgrade";
}

export interface PlanEntry {
  name: string;
  /** `alias:driver`. */
  provider: string;
  profile?: string;
  id?: string;
  /**
   * `keep` is verified again, and so is `drift`, which no longer matches how it was made. A `stranger` is left alone.
   * `act` is the target of an action or a command, which `reason` names.
   */
  change: "create" | "resume" | "keep" | "update" | "drift" | "destroy" | "stranger" | "refuse" | "act";
  changes?: SettingChange[];
  /** These say which machine is meant, in a plan that destroys it or acts on it. */
  account?: string;
  location?: string;
  address?: string;
  /** The project whose record it is, if that is another that describes the same place. */
  project?: string;
  /** False for a machine that saltern did not make. */
  made_by_saltern?: boolean;
  reason?: string;
}

export interface Planned {
  /** Make the checks and the plan, and change nothing. */
  dryRun?: boolean;
  /** Asked before anything is changed, if anything is to be. Without it the run goes ahead. */
  confirm?(plan: PlanEntry[]): Promise<boolean>;
}

export type OnError = "rollback" | "keep" | "destroy";

export interface CreateOptions extends Selection, Planned {
  onError?: OnError;
  replaceKey?: boolean;
  fleet?: string;
  /** Also destroy the machines that this map made and no longer names. */
  hard?: boolean;
  /** Add the masked `deploy_kwargs` to each result. */
  showDeployArgs?: boolean;
}

export interface CallOptions extends Selection {
  fun: string;
  /** As typed after the function: `key=value` is a keyword argument, and Salt reads each as YAML. */
  args?: string[];
  /** How many hosts at a time. Default: all. */
  batch?: number;
}

/** For work that restarts or rebuilds machines. It stops at the first failure. */
export interface RollingOptions extends Selection, Planned {
  /** How many machines at a time. Default: 1. */
  batch?: number;
}

export interface MachineResult {
  name: string;
  ok: boolean;
  outcome: Outcome;
  /** One line. */
  summary: string;
  /** The cause, the output that explains it, and what to try. */
  error?: string;
  /** A stable name for the cause. */
  code?: string;
  failedStep?: string;
  leftBehind: string[];
  logFile?: string;
  ms: number;
}

/** No part of a result holds a secret. */
export interface Result {
  /** All that was asked for is true. */
  ok: boolean;
  /** In salt-cloud's shape: what the command prints. */
  output: Mapping;
  /** `output` less a cloud's details of the machines that were made, for a terminal. */
  shortOutput?: Mapping;
  machines: MachineResult[];
  /** Failures that belong to no one machine, such as a provider that could not be asked. */
  errors: string[];
  /** A dry run found work to do. */
  changesPending: boolean;
  plan?: PlanEntry[];
  jid?: string;
}

/** A machine that this process is in the middle of. */
export interface InFlight {
  name: string;
  step: string;
  /** What exists so far, with ids. */
  resources: string[];
}

/** Bad usage or configuration rejects with a `ConfigError`, before anything is touched. */
export interface Saltern {
  /** Offline: each machine's effective settings, and where each came from. */
  explain(selection: Selection): Promise<Record<string, Explanation>>;
  /** `-p` and `-m`. */
  create(options: CreateOptions): Promise<Result>;
  /** `-b`: saltifies one host with no profile. */
  bootstrap(
    options: Omit<CreateOptions, keyof Selection> & Cancellable & { host: string; id?: string; settings?: Mapping },
  ): Promise<Result>;
  /** `-d`. Names are exact. */
  destroy(options: Selection & Planned): Promise<Result>;
  /** `-Q`, `-F` and `-S`. */
  query(options?: Selection & { fields?: "summary" | "full" | "selected" }): Promise<Result>;
  /** `-a`. */
  action(options: Selection & Planned & { action: string; args?: Arguments }): Promise<Result>;
  /** `-f`. */
  callFunction(options: Cancellable & { name: string; provider: string; args?: Arguments }): Promise<Result>;
  /** `--list-images` and its like. `provider` may be `all`. */
  catalog(options: Cancellable & { kind: Catalog; provider: string }): Promise<Result>;
  listProviders(): Promise<Result>;
  listProfiles(provider: string): Promise<Result>;
  /** `-u`. */
  updateBootstrap(options?: Cancellable): Promise<Result>;
  /** Names may be globs. With none, every known machine. */
  verify(selection?: Selection): Promise<Result>;
  call(options: CallOptions): Promise<Result>;
  /** Looks in every location or, with a map, only in those of the configuration and that map. */
  reap(options?: Cancellable & Planned & { provider?: string; map?: string }): Promise<Result>;
  /** Brings each minion to `salt_version`, and verifies it. */
  upgrade(options: RollingOptions): Promise<Result>;
  /** Gives each minion a new key pair, and verifies it. */
  rotateKey(options: RollingOptions): Promise<Result>;
  /** Builds each cloud machine again from today's settings. Its data volumes stay. */
  replace(options: RollingOptions): Promise<Result>;
  /** Drops records and their machines' keys, and touches no machine. Names are exact. */
  forget(options: Cancellable & Planned & { names: string[]; provider?: string }): Promise<Result>;
  /** Names may be globs. With none, every machine, and the keys that have no machine. It logs in to no machine. */
  status(selection?: Selection): Promise<Status>;
  /** Runs a command or a shell on one machine, with the given streams, and gives its exit code. */
  ssh(options: SshOptions): Promise<number>;
  inventory(options: InventoryOptions): Promise<Inventory>;
  /** Oldest first. */
  jobs(filter?: JobFilter): Promise<JobSummary[]>;
  /** `jid` may be `last`. The job holds only the machines that pass the filter. */
  job(jid: string, filter?: JobFilter): Promise<JobWithLogs | undefined>;
  /** Removes old jobs and their logs, and never a record or a key. */
  gc(options?: GcOptions): Promise<GcResult>;
  /** What a process that must leave at once would leave unfinished. */
  inFlight(): InFlight[];
  close(): Promise<void>;
}
