import type { Mapping } from "../common/data.js";
import type { KeyPair } from "../common/salt-keys.js";
import type { Deadline } from "../common/wait.js";

export interface MasterInfo {
  /** Its public key, if we can read it. */
  publicKey?: string;
  /** Such as `3006.9`. Asked only when called, since it may take a second. */
  version(signal: AbortSignal): Promise<string | undefined>;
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
  /** True for salt-api, which cannot be given a key: use `generate` in place of `accept`. */
  readonly makesKeys: boolean;
  /** Step 1: we can manage its keys and, with `running`, it takes commands. Changes nothing; asked once, then cached. */
  check(needs: { running: boolean }, signal: AbortSignal): Promise<MasterInfo>;
  key(id: string, signal: AbortSignal): Promise<KeyState>;
  acceptedIds(signal: AbortSignal): Promise<string[]>;
  /** Accepts exactly these bytes, in place of any accepted key, and drops an identical pending one. */
  accept(id: string, publicKey: string, signal: AbortSignal): Promise<void>;
  /** Has the master make and accept a pair, in place of any accepted key. */
  generate(id: string, bits: number, signal: AbortSignal): Promise<KeyPair>;
  /** Removes the id's keys from these lists, and checks that they are gone. */
  remove(id: string, lists: (keyof KeyState)[], signal: AbortSignal): Promise<void>;
  /** Resolves once it listens. Never throws for want of a bus. */
  watch(id: string, signal: AbortSignal): Promise<MinionWatch>;
  /** Whether the minion answered `test.ping` in time. Pings asked at about the same time share one job. */
  ping(id: string, deadline: Deadline): Promise<boolean>;
  /**
   * The answers by id. A minion that stayed silent has none, and is waited for until the deadline. By grain, that
   * includes every accepted minion that the master has never heard from.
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
