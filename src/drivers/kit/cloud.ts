import type { Mapping } from "../../common/data.js";
import type { MachineSpec } from "../../config/config.js";
import type { Access, Action, CreateRequest, Driver, Machine } from "../driver.js";
import type { Intent } from "./intent.js";
import type { StoredLabels } from "./labels.js";
import type { Machines } from "./machines.js";
import type { SharedPoll } from "./poll.js";
import type { Removal } from "./removal.js";

/** For `blocksSuccessor`, where nothing but the name is in the way. Machines of different names can run side by side. */
export const ONE_OF_A_NAME = "its cloud allows only one machine of a name";

/** A machine with its labels as the cloud stores them. The kit takes them away if they were copied from another. */
export type ShownMachine = Omit<Machine, "labels"> & { labels: StoredLabels };

export interface LaunchRequest<Own = Mapping> extends CreateRequest<Own> {
  /** Pass it to the one call that makes the machine, so that a lost reply is waited out and never repeated blindly. */
  intent: Intent;
  /** The id of `loginKey` in the account, if the cloud has `loginKeys`. */
  loginKeyId?: string;
  /** What an earlier attempt whose outcome is unknown gave to `remember`. */
  earlier?: Record<string, string>;
  /**
   * Stores facts with the intent. Call it before sending. An `id`, where the driver chooses it, finds the machine even
   * while it has no labels.
   */
  remember(facts: { id?: string } & Record<string, string>): void;
}

export interface AttachRequest<Own, Raw> extends CreateRequest<Own> {
  /** Holds the create until `lacks` gives `undefined`. Its text completes "the machine still ...". */
  waitUntil(lacks: (raw: Raw) => string | undefined): void;
}

export interface KeyRequest {
  id: string;
  location: string | undefined;
  signal: AbortSignal;
}

/** For clouds that install only keys of the account. The kit adds the machine's own key, and removes it again. */
export interface LoginKeys {
  /** Its kind in the journal, such as `ssh-key`. */
  kind: string;
  /** What the key will be known by, such as a name made of the token, or its fingerprint. */
  idOf(publicKey: string, token: string): string;
  /** Must succeed if this key is there already. `inDoubt`: an earlier attempt may have added it. */
  add(key: KeyRequest & { publicKey: string; token: string; intent: Intent; inDoubt: boolean }): Promise<void>;
  /** Must succeed if it is not there. The cloud may deny knowing it for `lagMs` more. */
  remove(key: KeyRequest & { lagMs: number }): Promise<void>;
  /** The cloud documents that a machine which runs no longer needs the key. Otherwise it stays until the first login. */
  copiedAtLaunch?: boolean;
}

type PassedOn<Own> = Pick<
  Driver<Own>,
  | "account"
  | "checkOffline"
  | "locationOf"
  | "locations"
  | "settingKinds"
  | "blocksSuccessor"
  | "wantsLoginKey"
  | "settingsFor"
  | "close"
> &
  Partial<Pick<Driver<Own>, "check" | "catalog" | "functions" | "afterLogin">>;

/**
 * What is particular to one cloud. `Raw` is a machine in the cloud's own form.
 * A create is `launch`, `setUp`, a wait until it runs, `attach`, `setLabels`, a wait for its address, and `finish`.
 * A destroy is `remove`, a wait until it is gone, and `cleanUp`. All but `launch` may be called again after a crash.
 */
export interface Cloud<Own = Mapping, Raw = unknown> extends PassedOn<Own> {
  /** For messages, such as `DigitalOcean`. */
  title: string;
  /** What it calls a machine, such as `droplet`. Also the machine's kind in the journal. */
  noun: string;

  /** Every machine, in the provider's location and in `locations`. */
  list(locations: string[], signal: AbortSignal): Promise<Raw[]>;
  /** `undefined` only if the cloud says that there is none. */
  get(id: string, location: string | undefined, signal: AbortSignal): Promise<Raw | undefined>;
  read(raw: Raw): ShownMachine;
  /** The machines that carry this token, copies or not. Default: a listing. */
  withToken?(token: string, location: string | undefined, signal: AbortSignal): Promise<Raw[]>;
  /** The poll by id that waiting machines share. Default: `get` for each. */
  poll?(location: string | undefined): SharedPoll<Raw>;
  /** An id may pass to another machine. Then a machine is ours only if it also carries our token. */
  reusesIds?: boolean;

  /** Asks for one machine, with its name and labels if the call can carry them. Gives its id. */
  launch(request: LaunchRequest<Own>): Promise<string>;
  /** The cloud itself makes one machine of repeated launches, and `launch` does its own retries. */
  launchIsIdempotent?: boolean;
  loginKeys?: LoginKeys;
  /** The id of an existing machine that these settings adopt. `adopt` then replaces `launch`. */
  adopts?(spec: MachineSpec<Own>): string | undefined;
  /** Default: nothing but `setLabels`. */
  adopt?(raw: Raw, request: CreateRequest<Own>): Promise<void>;
  /** What must follow the launch for the machine to run: await a clone, configure it, start it. */
  setUp?(id: string, request: CreateRequest<Own>): Promise<void>;
  /** How far a create waits. Default: `address`. */
  goal?(spec: MachineSpec<Own>): "exists" | "running" | "address";
  /** The cloud's words if it has given up on the machine, or for why it is gone. */
  failure?(raw: Raw): string | undefined;
  /** It is off only because the cloud is working on it. */
  busy?(raw: Raw): boolean;
  /** Once it runs: volumes and addresses. */
  attach?(raw: Raw, request: AttachRequest<Own, Raw>): Promise<void>;
  /** Makes these all of saltern's labels on it, and leaves the user's tags alone. */
  setLabels?(raw: Raw, labels: StoredLabels, signal: AbortSignal): Promise<void>;
  /** Once it has its address: DNS records. Gives the `details` of the create's result. */
  finish?(raw: Raw, request: CreateRequest<Own>): Promise<Mapping>;

  /** Where to log in, unless `ssh_host` is set. Default: `chooseAddress` by `ssh_interface`. */
  address?(machine: Machine, spec: MachineSpec<Own>): string | undefined;
  /** What to try when a machine that runs has no such address. */
  noAddressFix?: string;
  /** The driver's own setting for the private key to log in with, if it has one. The kit checks that file. */
  keySetting?: keyof Own & string;
  /** Default: as root, and minions reach it at its login address. */
  login?(machine: Machine, spec: MachineSpec<Own>): Partial<Omit<Access, "host">>;

  /** Asks for a machine that is not gone to be deleted. Throws if it stays. */
  remove(raw: Raw, removal: Removal<Raw>): Promise<void>;
  /** `remove` has the cloud's word that the machine is going, so there is no need to wait. */
  removeConfirms?: boolean;
  /** Removes what the journal lists. Also called if the machine was gone already, was never made, or stays. */
  cleanUp?(removal: Removal<Raw>): Promise<void>;

  actions?(machines: Machines<Own, Raw>): Record<string, Action>;
  observe?(raw: Raw, spec: MachineSpec<Own>, signal: AbortSignal): Mapping | Promise<Mapping>;
  retag?(raw: Raw, spec: MachineSpec<Own>, before: Mapping, signal: AbortSignal): Promise<void>;
}
