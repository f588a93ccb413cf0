import type { Droplet } from "digitalocean-js";
import {
  decodeLabel,
  encodeLabel,
  LABEL_KEYS,
  labelPairs,
  labelsFrom,
  orAbsent,
  type StoredLabels,
} from "../kit/index.js";
import type { Account } from "./account.js";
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

/** Gives it the `wanted` tags, and takes away those of `old` that are not among them. */
export async function changeTags(
  account: Account,
  droplet: Droplet,
  old: string[],
  wanted: string[],
  signal: AbortSignal,
): Promise<void> {
  const body = { resources: [{ resource_id: `${droplet.id}`, resource_type: "droplet" }] };
  for (const tag of old.filter((tag) => hasTag(droplet, tag) && !hasTag({ tags: wanted }, tag))) {
    const path = `/tags/${segment(tag)}/resources`;
    await account.call({ signal }, ({ other }) => other("DELETE", path, undefined, body)).catch(orAbsent);
  }
  for (const name of wanted.filter((tag) => !hasTag(droplet, tag))) {
    const path = `/tags/${segment(name)}/resources`;
    await account.call({ signal, repeatable: true }, ({ other }) => other("POST", "/tags", undefined, { name }));
    await account.call({ ...account.lagging(signal), repeatable: true }, ({ other }) =>
      other("POST", path, undefined, body),
    );
  }
}

export function setLabels(
  account: Account,
  droplet: Droplet,
  labels: StoredLabels,
  signal: AbortSignal,
): Promise<void> {
  const isLabel = new RegExp(`^${OWN_PREFIX}(${LABEL_KEYS.join("|")})(-\\d+)?:`, "i");
  // Its id goes last and comes first, so that a copy never shows the original's labels as its own.
  const old = (droplet.tags ?? []).filter((tag) => isLabel.test(tag));
  const isId = (tag: string): number => Number(tag.toLowerCase().startsWith(prefixOf("id", 0)));
  const wanted = labelTags(labels).sort((a, b) => isId(b) - isId(a));
  return changeTags(
    account,
    droplet,
    old.sort((a, b) => isId(a) - isId(b)),
    wanted,
    signal,
  );
}
