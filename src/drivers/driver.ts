import type * as z from "zod";
import type { Mapping } from "../common/data.js";
import type { Reporter } from "../common/events.js";
import type { Problem } from "../common/problem.js";
import type { MachineSpec, ProviderSpec } from "../config/config.js";

/** What we write on a machine when we make it, so that any runner can recognise it with no records. */
export interface Labels {
  /** Unique to one request for one machine: 32 hex digits. */
  token?: string;
  profile?: string;
  minionId?: string;
  /** A hash of the fleet's name. */
  fleet?: string;
  /** When `ttl` runs out, in seconds since the epoch. */
  expires?: number;
  /** When it was made, in seconds since the epoch. Set only beside `expires`, to count a new `ttl` from. */
  created?: number;
  /** Someone else made the machine, so nothing destroys it unless it is named. */
  adopted?: boolean;
}

export interface Machine {
  id: string;
  name: string;
  /** `gone` is terminated or on its way there. */
  phase: "starting" | "running" | "stopped" | "gone";
  location?: string;
  publicIps: string[];
  privateIps: string[];
  /**
   * A machine that someone else made has none, or only `minionId` once it is renamed. A copy of one of ours has none
   * either, though it carries the original's tags.
   */
  labels: Labels;
  /** It is known to be such a copy, so a map that has its name does not destroy it. */
  isCopy?: boolean;
  /** Its entry in `-Q`. */
  summary: Mapping;
  /** Its entry in `-F`. */
  details: Mapping;
}

/** Something made, or attached, for a machine, which its undo must deal with. */
export interface Resource {
  /** Such as `volume` or `dns-record`. */
  kind: string;
  id: string;
  /** What the driver needs to remove it. Never a secret: it is stored. */
  data?: Record<string, string>;
}

/** The saved list of a machine's resources. Each change is stored before it resolves. */
export interface Journal {
  readonly resources: readonly Resource[];
  add(resource: Resource): Promise<void>;
  remove(resource: Resource): Promise<void>;
}

export interface CreateRequest<Own = Mapping> {
  spec: MachineSpec<Own>;
  labels: Labels & { token: string };
  /** True if an earlier attempt with this token may have got some way. */
  resumed: boolean;
  /** Already read and rendered. */
  userdata?: string;
  /** An OpenSSH public key to let in, given when `wantsLoginKey` said so. It must not stay in the account. */
  loginKey?: string;
  journal: Journal;
  /** Fires `salt/cloud/NAME/SUFFIX`. The caller itself fires `creating`, `created` and those of deploy and destroy. */
  announce(suffix: string, label: string, data?: Mapping, inPlaceOfName?: string): void;
  signal: AbortSignal;
}

/** How to log in. The user's `ssh_*` settings fill in what is left out. */
export interface Access {
  host: string;
  port?: number;
  /** Tried in turn, after the user's `ssh_username`. */
  usernames: string[];
  keyFile?: string;
  /** Where minions reach this machine, if it is a master. */
  saltAddress: string;
  /** The host keys that the cloud vouches for, as `type base64`; empty while it has none to show yet. */
  hostKeys?(signal: AbortSignal): Promise<string[]>;
}

export interface DestroyRequest {
  /** Absent if it is not known whether the machine was ever made, or if it is gone. */
  machine?: Machine;
  /** Finds what a lost reply made. Absent if the machine is known to be gone: then only the journal is cleared. */
  token?: string;
  /** The recorded id. No other machine may be removed, and an address or record that serves another stays. */
  machineId?: string;
  location?: string;
  /** Undoing a create: remove all that it made, termination protection or not. Otherwise the user's settings rule. */
  rollback: boolean;
  /** Undo only the journal: the machine was adopted, and stays. */
  keepMachine?: boolean;
  /** Delete no disk that may hold data, whatever the settings say. The boot disk goes with its machine. */
  keepData?: boolean;
  journal: Journal;
  signal: AbortSignal;
}

export interface Destroyed {
  /** salt-cloud's fields for `-d`. */
  output: Mapping;
  /** What should have gone and did not, each with its kind, its id and the reason. */
  leftBehind: string[];
  /** What stays on purpose, in the same form: a data volume, or an address that now serves something else. */
  kept?: string[];
}

/** What an edit of each setting means for a machine that exists. */
export interface SettingKinds {
  /** They say how it was made, such as `image` and `size`: only a new machine can follow them. */
  fixed: string[];
  /** They are its tags, which `retag` can set. */
  tags: string[];
}

/** `key=value` arguments from the command line. */
export type Arguments = Record<string, string>;
export type Action = (machine: Machine, args: Arguments, signal: AbortSignal) => Promise<unknown>;
export type DriverFunction = (args: Arguments, signal: AbortSignal) => Promise<unknown>;
export type Catalog = "images" | "sizes" | "locations";

/** One provider's cloud. It knows nothing of SSH, Salt keys or printing. A failure to ask is always thrown. */
export interface Driver<Own = Mapping> {
  /**
   * What the cloud says the account is, such as AWS's account id: the same in every location, and after the credential
   * is rotated. It is shown to users. Plain text if the driver knows it without asking.
   */
  readonly account: string | ((signal: AbortSignal) => Promise<string>);
  /**
   * Where a machine with these settings goes, exactly as `Machine.location` would give it, or `undefined` if that cannot
   * be told. Without this member the account has one location.
   */
  locationOf?(settings: MachineSpec<Own>["settings"] | ProviderSpec<Own>["settings"]): string | undefined;
  /**
   * What the cloud would refuse. Changes nothing, and asks each question once however many machines share it.
   * Returns the faults of the settings; throws if the cloud could not be asked.
   */
  check(spec: MachineSpec<Own>, signal: AbortSignal): Promise<Problem[]>;
  /** Those of `check`'s faults that can be told without asking the cloud, for `--explain`. */
  checkOffline?(spec: MachineSpec<Own>): Promise<Problem[]>;
  /** Every machine, over all pages, in the provider's location and in `locations`. */
  list(locations: string[], signal: AbortSignal): Promise<Machine[]>;
  /** All the locations that the account may use. Only for a driver whose `list` goes by location. */
  locations?(signal: AbortSignal): Promise<string[]>;
  /** One machine by its id. `undefined` only if the cloud says that there is none. Default: a new listing. */
  get?(id: string, location: string | undefined, signal: AbortSignal): Promise<Machine | undefined>;
  /**
   * Resolves once the machine runs and has its address, volumes and records. Asked again with the same token, after
   * any failure and from any process, it finishes the same machine and never makes a second.
   */
  create(request: CreateRequest<Own>): Promise<Machine>;
  /** Removes what the machine needed only to boot. Called after the first login, or after `create` if there is none. */
  afterLogin?(machine: Machine, journal: Journal, signal: AbortSignal): Promise<void>;
  access(machine: Machine, spec: MachineSpec<Own>): Access;
  /** Resolves once the cloud confirms that the machine is going, or is not there. Throws if the machine stays. */
  destroy(request: DestroyRequest): Promise<Destroyed>;
  catalog(kind: Catalog, signal: AbortSignal): Promise<Mapping>;
  /** For `-a`. Each waits for its result. `destroy` and `show_instance` come for free. */
  readonly actions: Record<string, Action>;
  /** For `-f`. `list_nodes`, `list_nodes_full`, `list_nodes_select` and `avail_*` come for free. */
  readonly functions: Record<string, DriverFunction>;
  /** Sets these labels, removes those given as `undefined`, and keeps the others. `rename` and `ttl` need it. */
  relabel?(machine: Machine, labels: Labels, signal: AbortSignal): Promise<void>;
  /** Default: `image`, `size` and `location` are fixed. User data is always compared. */
  readonly settingKinds?: SettingKinds;
  /** The machine's real value of each fixed or tag setting that the cloud shows, spelt as in `spec` if they agree. */
  observe?(machine: Machine, spec: MachineSpec<Own>, signal: AbortSignal): Promise<Mapping>;
  /** Gives it the tags of `spec`, and removes those that only `before`, the tag settings last applied, asked for. */
  retag?(machine: Machine, spec: MachineSpec<Own>, before: Mapping, signal: AbortSignal): Promise<void>;
  /**
   * Why a machine with these settings cannot be made while its predecessor exists, such as "its address is fixed", or
   * `undefined` if it can. Without this member it never can.
   */
  blocksSuccessor?(spec: MachineSpec<Own>): string | undefined;
  /** True if these settings ask for a machine that is not started, so that being off is no fault. */
  staysOff?(spec: MachineSpec<Own>): boolean;
  /** True if these settings name no key for the cloud to install, so that one must be made. */
  wantsLoginKey?(spec: MachineSpec<Own>): boolean;
  /** The id of an existing machine that these settings adopt in place of making one. */
  adopts?(spec: MachineSpec<Own>): string | undefined;
  /** Settings that a machine needs on this driver, laid over the user's. Called before any other use of `spec`. */
  settingsFor?(spec: MachineSpec<Own>, signal: AbortSignal): Promise<Mapping>;
  close?(): Promise<void>;
}

export interface DriverContext {
  /** A folder of the provider's own, which may not exist yet. */
  stateDir: string;
  report: Reporter;
  /** The machines that our records show under this provider. */
  recorded(signal: AbortSignal): Promise<Machine[]>;
  /** The names of the profiles that use this provider. */
  profiles: string[];
  /** The settings of a profile, for functions that take `profile=`. */
  profile(name: string): Promise<MachineSpec>;
}

/** What a driver's module exports by default. Loading it must be cheap: import an SDK inside `open`. */
export interface DriverDefinition<Schema extends z.ZodObject = z.ZodObject> {
  name: string;
  settings: Schema;
  /** For saltify only, and refused in a plug-in: hosts are reached by `ssh_host`, with no `create` or `destroy`. */
  existingHosts?: boolean;
  open(provider: ProviderSpec<z.output<Schema>>, context: DriverContext): Promise<Driver<z.output<Schema>>>;
}
