import type { Labels } from "../driver.js";

export interface StoredLabels extends Labels {
  /** The machine that they were written on. A copy carries the original's id, and so shows itself to be one. */
  id?: string;
}

/** What each label is called in a cloud's tags, after a prefix such as `saltern:`. */
const KEYS = {
  token: "token",
  profile: "profile",
  minionId: "minion-id",
  fleet: "fleet",
  expires: "expires",
  created: "created",
  adopted: "adopted",
  id: "id",
} satisfies Record<keyof StoredLabels, string>;

export const LABEL_KEYS: string[] = Object.values(KEYS);

export function labelPairs(labels: StoredLabels, prefix = ""): [key: string, value: string][] {
  return Object.entries(KEYS).flatMap(([label, key]) => {
    const value = labels[label as keyof StoredLabels];
    return value === undefined || value === false ? [] : [[prefix + key, `${value}`]];
  });
}

/** The reverse of `labelPairs`. */
export function labelsFrom(tagged: (key: string) => string | null | undefined): StoredLabels {
  const pairs = Object.entries(KEYS).map(([label, key]) => [label, tagged(key)]);
  const { expires, created, adopted, ...labels } = Object.fromEntries(pairs.filter(([, value]) => value));
  // An expiry that someone has garbled must not read as "long ago".
  for (const [label, time] of Object.entries({ expires, created })) {
    if (/^\d+(\.\d+)?$/.test(time)) labels[label] = Number(time);
  }
  return adopted ? { ...labels, adopted: true } : labels;
}

/** The labels that belong to the machine of this id: none, if they were copied from another. */
export function ownLabels({ id: writtenOn, ...labels }: StoredLabels, id: string): Labels {
  return writtenOn === undefined || writtenOn === id ? labels : {};
}

export function sameLabels(a: StoredLabels, b: StoredLabels): boolean {
  return JSON.stringify(labelPairs(a)) === JSON.stringify(labelPairs(b));
}

/** For clouds whose tags take few characters: every byte but a small letter, a digit or a dash becomes `_` and its hex. */
export function encodeLabel(value: string): string {
  return value.replace(/[^a-z0-9-]/gu, (character) => Buffer.from(character).toString("hex").replace(/../g, "_$&"));
}

export function decodeLabel(text: string): string {
  return text.replace(/(?:_[0-9a-f]{2})+/g, (bytes) => Buffer.from(bytes.replaceAll("_", ""), "hex").toString());
}

/** For clouds that let the caller choose a machine's UUID, by which it is then found though the reply is lost. */
export const uuidOf = (token: string): string => token.replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
