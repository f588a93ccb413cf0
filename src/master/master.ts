import type { Mapping } from "../common/data.js";
import type { Deadline } from "../common/wait.js";

export interface MasterInfo {
  /** The fingerprint of the key that minions are shown, which in a cluster is the cluster's. `undefined` if unknown. */
  fingerprint(hashType: string, signal: AbortSignal): Promise<string | undefined>;
  /** Such as `3006.9`. Asked only when called, since it may take a second. */
  version(signal: AbortSignal): Promise<string | undefined>;
  /** Its `minimum_auth_version`, if we can read its configuration and that sets one. */
  minimumAuthVersion?: number;
  /** Names and addresses that are known to be this master's. Empty if we cannot tell. */
  addresses: string[];
}

/** The public keys, as PEM, that the master files under one id. */
export interface KeyState {
  accepted?: string;
  pending?: string;
  rejected?: string;
  denied?: string;
}

/** Follows one minion on the event bus. Only a hint: events may be missed, and there may be no bus. */
export interface MinionWatch {
  /** Resolves at its next start event, and otherwise never. */
  readonly started: Promise<void>;
  close(): void;
}

export interface SaltCall {
  fun: string;
  /** A minion takes text of the form `name=value` for a keyword argument, so pass such text in `kwargs`. */
  args?: unknown[];
  kwargs?: Mapping;
}

export interface SaltReturn {
  value: unknown;
  /** Non-zero if Salt says that the function failed. */
  retcode: number;
}

/**
 * One Salt master. Every method throws `master-unreachable` or `master-denied` when it could not ask: that is never
 * reported as "no key" or "no answer". Ids are exact text, never globs.
 */
export interface Master {
  /** For messages. Equal for two handles on one master. */
  readonly label: string;
  /** False for salt-api, which cannot be given a key: it can only accept one that a minion has offered. */
  readonly takesKeys: boolean;
  /** Proves that we can manage its keys and, with `running`, it takes commands. Changes nothing; asked once, then cached. */
  check(needs: { running: boolean }, signal: AbortSignal): Promise<MasterInfo>;
  key(id: string, signal: AbortSignal): Promise<KeyState>;
  acceptedIds(signal: AbortSignal): Promise<string[]>;
  /** Every id's keys in one read, each as its SHA-256 fingerprint. */
  fingerprints(signal: AbortSignal): Promise<Map<string, KeyState>>;
  /**
   * Accepts exactly this key, in place of any accepted or pending one. Without `takesKeys` it must be the pending key,
   * or the denied one while another is accepted, or this throws `key-not-offered`.
   */
  accept(id: string, publicKey: string, signal: AbortSignal): Promise<void>;
  /** Removes the id's keys from these lists, and checks that they are gone. */
  remove(id: string, lists: (keyof KeyState)[], signal: AbortSignal): Promise<void>;
  /**
   * Ends the sessions of the accepted keys that were removed or replaced through this handle since the last call, as
   * `salt-key -d` does: the master rotates its session key within its `loop_interval`, and every minion signs in again.
   * Does nothing if there were none, or with `rotate_aes_key: false`.
   */
  endSessions(signal: AbortSignal): Promise<void>;
  /** Resolves once it listens. Never throws for want of a bus. */
  watch(id: string, signal: AbortSignal): Promise<MinionWatch>;
  /** Whether the minion answered `test.ping` in time. Pings asked at about the same time share one job. */
  ping(id: string, deadline: Deadline): Promise<boolean>;
  /**
   * The answers by id. A minion that stayed silent has none, and is waited for until the deadline. By grain, that
   * includes every accepted minion whose grains the master has not cached.
   */
  call(
    target: { ids: string[] } | { grain: string },
    call: SaltCall,
    deadline: Deadline,
  ): Promise<Map<string, SaltReturn>>;
  /** Adds `_stamp`. Events arrive in the order they were fired. */
  fire(tag: string, data: Mapping, signal: AbortSignal): Promise<void>;
  /** Sends the events that are still queued, then lets go of every connection and process. */
  close(): Promise<void>;
}
