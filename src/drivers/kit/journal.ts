import type { Journal, Resource } from "../driver.js";
import type { Intent } from "./intent.js";

/** The stored entry of this kind and id. */
export function entryFor(journal: Journal, { kind, id }: Resource): Resource | undefined {
  return journal.resources.find((entry) => entry.kind === kind && entry.id === id);
}

/** Takes these entries out of the journal, if they are in it. */
export async function forget(journal: Journal, ...settled: Resource[]): Promise<void> {
  for (const entry of settled) {
    const stored = entryFor(journal, entry);
    if (stored) await journal.remove(stored);
  }
}

export function entries(journal: Journal, ...kinds: string[]): Resource[] {
  return journal.resources.filter(({ kind }) => kinds.includes(kind));
}

/** Stores the entry with the time, unless it is there. */
export async function note(journal: Journal, entry: Resource): Promise<void> {
  if (entryFor(journal, entry)) return;
  await journal.add({ ...entry, data: { ...entry.data, at: new Date().toISOString() } });
}

/** Keeps `entry` in the journal for as long as any attempt, by any process, may have made something. */
export function intentFor(journal: Journal, entry: Resource): Intent {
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

/** How much longer the cloud may deny knowing what `entry` names, which was made at its `data.at`. */
export function lagLeft(entry: Resource | undefined, consistencyMs: number): number {
  const age = Date.now() - Date.parse(entry?.data?.at ?? "");
  return Number.isNaN(age) ? 0 : Math.min(Math.max(consistencyMs - age, 0), consistencyMs);
}
