import type { CreateRequest, Journal, Resource } from "../driver.js";
import type { LoginKeys } from "./cloud.js";
import { entries, entryFor, forget, intentFor, lagLeft } from "./journal.js";

/** Puts the key that was made for one machine into the account, and gives its id. */
export async function addLoginKey(
  keys: LoginKeys,
  { labels: { token }, journal, signal }: Pick<CreateRequest, "labels" | "journal" | "signal">,
  publicKey: string,
  location: string | undefined,
): Promise<string> {
  const id = keys.idOf(publicKey, token);
  const entry: Resource = { kind: keys.kind, id, data: location ? { location } : {} };
  const inDoubt = entryFor(journal, entry) !== undefined;
  await keys.add({ id, publicKey, token, location, signal, inDoubt, intent: intentFor(journal, entry) });
  return id;
}

export async function removeLoginKey(
  keys: LoginKeys,
  entry: Resource,
  { journal, signal }: { journal: Journal; signal: AbortSignal },
  consistencyMs = 0,
): Promise<void> {
  await keys.remove({ id: entry.id, location: entry.data?.location, signal, lagMs: lagLeft(entry, consistencyMs) });
  await forget(journal, entry);
}

/** For a machine that has no more need of them. */
export async function removeLoginKeys(keys: LoginKeys, journal: Journal, signal: AbortSignal): Promise<void> {
  for (const entry of entries(journal, keys.kind)) await removeLoginKey(keys, entry, { journal, signal });
}
