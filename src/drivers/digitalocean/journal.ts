import { entryFor, strike } from "../cloud/journal.js";
import type { Journal, Resource } from "../driver.js";
import type { Witness } from "./transport.js";

/** A `droplet-request` is a call whose outcome is not known; it gives way to the droplet. */
export type Kind = "droplet-request" | "droplet" | "ssh-key" | "dns-record";

export interface Entry extends Resource {
  kind: Kind;
}

export function entries(journal: Journal, kind: Kind): Entry[] {
  return journal.resources.filter((entry): entry is Entry => entry.kind === kind);
}

/** Stores the entry with the time, unless it is there. */
export async function note(journal: Journal, entry: Entry): Promise<void> {
  if (!entryFor(journal, entry)) await journal.add({ ...entry, data: { ...entry.data, at: new Date().toISOString() } });
}

/** Runs `make` with the entry already stored, and takes a new one out again if nothing can have been made. */
export async function noted<T>(journal: Journal, entry: Entry, make: (witness: Witness) => Promise<T>): Promise<T> {
  const known = entryFor(journal, entry);
  const witness = { sent: 0 };
  await note(journal, entry);
  try {
    return await make(witness);
  } catch (error) {
    if (!known && witness.sent === 0) await strike(journal, entry);
    throw error;
  }
}
