import type { Droplet } from "digitalocean-js";
import {
  type CloudError,
  decodeLabel,
  encodeLabel,
  LABEL_KEYS,
  labelPairs,
  labelsFrom,
  type Mapping,
  orAbsent,
  SharedPoll,
  type StoredLabels,
} from "../kit/index.js";
import type { Account } from "./account.js";
import { isBusy } from "./api.js";
import { segment } from "./services.js";

export const OWN_PREFIX = "saltern:";
/** Leaves room for the key within a tag's 255 characters. */
const PART = /.{1,220}/g;

const prefixOf = (key: string, part: number): string => `${OWN_PREFIX}${key}${part > 0 ? `-${part + 1}` : ""}:`;

/** `saltern:KEY:VALUE`, encoded, since a tag takes few characters and may change its case. A long value goes on in `saltern:KEY-2:`, and so on. */
export function valueTags(key: string, value: string | undefined): string[] {
  return (encodeLabel(value ?? "").match(PART) ?? []).map((text, part) => prefixOf(key, part) + text);
}

export function tagValue(tags: string[] | null | undefined, key: string): string | undefined {
  let text = "";
  for (let part = 0; ; part++) {
    const prefix = prefixOf(key, part);
    const tag = tags?.find((one) => one.toLowerCase().startsWith(prefix));
    if (tag === undefined) return decodeLabel(text) || undefined;
    text += tag.slice(prefix.length).toLowerCase();
  }
}

export const tokenTag = (token: string): string => prefixOf("token", 0) + encodeLabel(token);

export function labelTags(labels: StoredLabels): string[] {
  return labelPairs(labels).flatMap(([key, value]) => valueTags(key, value));
}

export function labelsOf(tags: string[] | null | undefined): StoredLabels {
  return labelsFrom((key) => tagValue(tags, key));
}

export const hasTag = ({ tags }: { tags?: string[] | null }, tag: string): boolean =>
  (tags ?? []).some((other) => other.toLowerCase() === tag.toLowerCase());

function resourcesOf(ids: number[]): Mapping {
  return { resources: ids.map((id) => ({ resource_id: `${id}`, resource_type: "droplet" })) };
}

async function addTag(account: Account, name: string, ids: number[], signal: AbortSignal): Promise<void> {
  const [path, body] = [`/tags/${segment(name)}/resources`, resourcesOf(ids)];
  const patience = (error: CloudError) => (error.notFound || isBusy(error) ? account.consistencyMs : undefined);
  await account.send("POST", "/tags", { signal, repeatable: true, body: { name } });
  await account.send("POST", path, { signal, patience, repeatable: true, body });
}

/** Gives it the `wanted` tags, and takes away those of `old` that are not among them. */
export async function changeTags(
  account: Account,
  droplet: Droplet,
  old: string[],
  wanted: string[],
  signal: AbortSignal,
): Promise<void> {
  const body = resourcesOf([droplet.id]);
  for (const tag of old.filter((tag) => hasTag(droplet, tag) && !hasTag({ tags: wanted }, tag))) {
    await account.send("DELETE", `/tags/${segment(tag)}/resources`, { signal, body }).catch(orAbsent);
  }
  for (const tag of wanted.filter((tag) => !hasTag(droplet, tag))) await addTag(account, tag, [droplet.id], signal);
}

/**
 * Marks new droplets as the ones that their labels belong to. A tag for each would treble the cost of a create under
 * the rate limit, so those launched together share one with the range of their ids. A later copy's id lies above it.
 */
export function idTagger(account: Account): (id: string, signal: AbortSignal) => Promise<unknown> {
  const intervalMs = account.settings.wait_for_ip_interval * 1000;
  let tagged = 0;
  async function tagTogether(keys: string[], signal: AbortSignal): Promise<Map<string, unknown>> {
    const ids = keys.map(Number).sort((a, b) => a - b);
    tagged += ids.length;
    const range = [...new Set([ids[0], ids.at(-1)])].join("-");
    // If one of them is gone already, the kit gives each of the others a tag of its own.
    await addTag(account, prefixOf("id", 0) + range, ids, signal).catch(orAbsent);
    return new Map();
  }
  // The larger the fleet, the longer between rounds: by default up to 20 s, which a droplet spends booting anyway.
  const restMs = (): number => Math.min(tagged / 100, 2) * intervalMs;
  const rounds = new SharedPoll(tagTogether, intervalMs / 100, restMs);
  return (id, signal) => rounds.once(id, signal);
}

export function setLabels(
  account: Account,
  droplet: Droplet,
  labels: StoredLabels,
  signal: AbortSignal,
): Promise<void> {
  const isLabel = new RegExp(`^${OWN_PREFIX}(${LABEL_KEYS.join("|")})(-\\d+)?:`, "i");
  // Its id goes last and comes first, so that a copy never shows the original's labels as its own.
  const isId = (tag: string): number => Number(tag.toLowerCase().startsWith(prefixOf("id", 0)));
  const old = (droplet.tags ?? []).filter((tag) => isLabel.test(tag)).sort((a, b) => isId(a) - isId(b));
  const wanted = labelTags(labels).sort((a, b) => isId(b) - isId(a));
  return changeTags(account, droplet, old, wanted, signal);
}
