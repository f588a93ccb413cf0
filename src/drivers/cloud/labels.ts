import type { Labels } from "../driver.js";

/** What each label is called in a cloud's tags, after `saltern:`. */
const KEYS = {
  token: "token",
  profile: "profile",
  minionId: "minion-id",
  fleet: "fleet",
  expires: "expires",
} satisfies Partial<Record<keyof Labels, string>>;

export function labelPairs(labels: Labels): [key: string, value: string][] {
  return Object.entries(KEYS).flatMap(([label, key]) => {
    const value = labels[label as keyof Labels];
    return value === undefined ? [] : [[key, `${value}`]];
  });
}

export function labelsFrom(tagged: (key: string) => string | undefined): Labels {
  const pairs = Object.entries(KEYS).map(([label, key]) => [label, tagged(key)]);
  const { expires, ...labels } = Object.fromEntries(pairs.filter(([, value]) => value));
  // An expiry that someone has garbled must not read as "long ago".
  return /^\d+(\.\d+)?$/.test(expires) ? { ...labels, expires: Number(expires) } : labels;
}
