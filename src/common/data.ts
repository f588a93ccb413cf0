export type Mapping = Record<string, unknown>;

export function isMapping(value: unknown): value is Mapping {
  if (typeof value !== "object" || value === null) return false;
  return !Array.isArray(value) && !(value instanceof Uint8Array) && !(value instanceof Number);
}

/** The one merge rule: mappings merge deeply, and all else in `over` replaces. Neither input is changed. */
export function mergeDeep(under: Mapping, over: Mapping): Mapping {
  const merged = new Map(Object.entries(under));
  for (const [key, value] of Object.entries(over)) {
    if (value === undefined) continue;
    const old = merged.get(key);
    merged.set(key, isMapping(old) && isMapping(value) ? mergeDeep(old, value) : value);
  }
  return Object.fromEntries(merged);
}
