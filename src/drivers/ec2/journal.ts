import { entryFor, strike } from "../cloud/journal.js";
import type { Journal, Resource } from "../driver.js";
import type { Witness } from "./api.js";

/** A `-request` is a call whose outcome is not known; it gives way to what the call made. */
export type Kind =
  | "instance-request"
  | "instance"
  | "adoption"
  | "spot-request"
  | "key-pair"
  | "volume-request"
  | "volume"
  | "volume-attachment"
  | "address-request"
  | "address"
  | "address-association";

export interface Entry extends Resource {
  kind: Kind;
}

export function entries(journal: Journal, ...kinds: Kind[]): Entry[] {
  return journal.resources.filter((entry): entry is Entry => kinds.includes(entry.kind as Kind));
}

export async function note(journal: Journal, entry: Entry): Promise<void> {
  if (!entryFor(journal, entry)) await journal.add(entry);
}

/** Keeps `entry` in the journal for as long as any attempt, by any process, may have made something. */
export function intent(journal: Journal, entry: Entry): Witness {
  let doubtful = false;
  return {
    async sending() {
      doubtful = entryFor(journal, entry) !== undefined;
      await note(journal, entry);
    },
    async refused() {
      if (!doubtful) await strike(journal, entry);
    },
  };
}

/** Replaces a request with what it made, and when. */
export async function fulfil(journal: Journal, request: Entry, kind: Kind, id: string): Promise<void> {
  await note(journal, { kind, id, data: { ...request.data, slot: request.id, at: new Date().toISOString() } });
  await strike(journal, request);
}
