import type { Journal, Resource } from "../driver.js";

/** The stored entry of this kind and id. */
export function entryFor<Entry extends Resource>(journal: Journal, { kind, id }: Entry): Entry | undefined {
  return journal.resources.find((entry): entry is Entry => entry.kind === kind && entry.id === id);
}

export async function strike(journal: Journal, ...settled: Resource[]): Promise<void> {
  for (const entry of settled) {
    const stored = entryFor(journal, entry);
    if (stored) await journal.remove(stored);
  }
}

/** How much longer the cloud may deny knowing what `entry` names, which was made at its `data.at`. */
export function lagLeft(entry: Resource | undefined, consistencyMs: number): number {
  const age = Date.now() - Date.parse(entry?.data?.at ?? "");
  return Number.isNaN(age) ? 0 : Math.min(Math.max(consistencyMs - age, 0), consistencyMs);
}
