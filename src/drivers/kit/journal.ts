import type { Journal, Resource } from "../driver.js";
import type { Intent } from "./intent.js";

/** The stored entry of this kind and id. */
export function entryFor<Entry extends Resource>(journal: Journal, { kind, id }: Entry): Entry | undefined {
  return journal.resources.find((entry): entry is Entry => entry.kind === kind && entry.id === id);
}

/** Takes these entries out of the journal, if they are in it. */
export async function forget(journal: Journal, ...settled: Resource[]): Promise<void> {
  for (const entry of settled) {
    const stored = entryFor(journal, entry);
    if (stored) await journal.remove(stored);
  }
}

/** Ways to read and write a journal that take only one driver's kinds of entry. */
export function journalOf<Entry extends Resource>() {
  function entries(journal: Journal, ...kinds: Entry["kind"][]): Entry[] {
    return journal.resources.filter((entry): entry is Entry => kinds.includes(entry.kind));
  }

  /** Stores the entry with the time, unless it is there. */
  async function note(journal: Journal, entry: Entry): Promise<void> {
    if (entryFor(journal, entry)) return;
    await journal.add({ ...entry, data: { ...entry.data, at: new Date().toISOString() } });
  }

  /** Keeps `entry` in the journal for as long as any attempt, by any process, may have made something. */
  function intent(journal: Journal, entry: Entry): Intent {
    let doubtful = false;
    return {
      async sending() {
        doubtful = entryFor(journal, entry) !== undefined;
        await note(journal, entry);
      },
      async refused() {
        if (!doubtful) await forget(journal, entry);
      },
    };
  }

  return { entries, note, intent };
}

/** How much longer the cloud may deny knowing what `entry` names, which was made at its `data.at`. */
export function lagLeft(entry: Resource | undefined, consistencyMs: number): number {
  const age = Date.now() - Date.parse(entry?.data?.at ?? "");
  return Number.isNaN(age) ? 0 : Math.min(Math.max(consistencyMs - age, 0), consistencyMs);
}
