import { SalternError } from "../common/errors.js";
import { fingerprint, minionIdFault } from "../common/salt-keys.js";
import type { KeyState } from "./master.js";

/** Salt's name for each list of keys: its folder, and its key in salt-api's replies. */
export const KEY_FOLDERS = {
  accepted: "minions",
  pending: "minions_pre",
  rejected: "minions_rejected",
  denied: "minions_denied",
} as const satisfies Record<keyof KeyState, string>;

export const KEY_LISTS = Object.keys(KEY_FOLDERS) as (keyof KeyState)[];

export function keyState(keyIn: (list: keyof KeyState, index: number) => string | undefined): KeyState {
  return Object.fromEntries(KEY_LISTS.map((list, i) => [list, keyIn(list, i)]).filter(([, key]) => key !== undefined));
}

/** Turns each list's public keys, by id, into each id's fingerprints. */
export function fingerprintsById(keysIn: (list: keyof KeyState) => Iterable<[string, string]>): Map<string, KeyState> {
  const found = new Map<string, KeyState>();
  for (const list of KEY_LISTS)
    for (const [id, key] of keysIn(list)) found.set(id, { ...found.get(id), [list]: fingerprint(key) });
  return found;
}

/** An id becomes a file name on the master, so one such as `../master.pem` must get no further. */
export function assertMinionId(id: string): void {
  const fault = minionIdFault(id);
  if (fault) throw new SalternError("bad-minion-id", `${JSON.stringify(id)} cannot be a minion id: ${fault}.`);
}
