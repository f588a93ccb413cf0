import { type Labels, labelPairs, labelsFrom } from "../kit/index.js";

export const OWN_PREFIX = "saltern:";
/** Leaves room for the key within a tag's 255 characters. */
const PART = /.{1,220}/g;

// A tag holds only letters, digits, `:`, `-` and `_`, and takes the case of the first tag that was spelled like it.
// So every byte but a small letter, a digit or a dash is written as `_` and two hex digits.
function encode(value: string): string {
  return value.replace(/[^a-z0-9-]/gu, (character) => Buffer.from(character).toString("hex").replace(/../g, "_$&"));
}

function decode(text: string): string {
  return text.replace(/(?:_[0-9a-f]{2})+/g, (bytes) => Buffer.from(bytes.replaceAll("_", ""), "hex").toString());
}

const prefixOf = (key: string, part: number): string => `${OWN_PREFIX}${key}${part > 0 ? `-${part + 1}` : ""}:`;

/** `saltern:KEY:VALUE`. A long value goes on in `saltern:KEY-2:`, and so on. */
export function valueTags(key: string, value: string | undefined): string[] {
  return (encode(value ?? "").match(PART) ?? []).map((text, part) => prefixOf(key, part) + text);
}

export function tagValue(tags: string[] | null | undefined, key: string): string | undefined {
  let text = "";
  for (let part = 0; ; part++) {
    const prefix = prefixOf(key, part);
    const tag = tags?.find((one) => one.toLowerCase().startsWith(prefix));
    if (tag === undefined) return decode(text) || undefined;
    text += tag.slice(prefix.length).toLowerCase();
  }
}

export const tokenTag = (token: string): string => prefixOf("token", 0) + encode(token);

export function labelTags(labels: Labels): string[] {
  return labelPairs(labels).flatMap(([key, value]) => valueTags(key, value));
}

export function labelsOf(tags: string[] | null | undefined): Labels {
  return labelsFrom((key) => tagValue(tags, key));
}
