import { isMapping, type Mapping } from "../common/data.js";
import type { Position, Problem } from "../common/problem.js";
import type { Layer } from "./config.js";
import { ExactNumber, plainScalar, type ScalarValue } from "./scalars.js";

// Configuration as it was written: each value with its text and its place. Nodes are never changed, so a merge shares
// all that it does not touch, and work done on a node can be remembered by its identity.

export interface Origin {
  /** Absent for what came from the command line or from a caller. */
  at: Position | undefined;
  layer: Layer;
}

export interface Scalar extends Origin {
  kind: "scalar";
  text: string;
  /** As Salt types it. */
  value: ScalarValue;
  /** Written with no quotes. */
  bare?: boolean;
  /** It came from an sdb store, or is an `sdb://` address that was not looked up, or one whose lookup failed so. */
  sdb?: "fetched" | "pending" | Problem;
  /** Its schema says to mask it. */
  secret?: boolean;
  /** An empty value that took the place of a mapping in a merge. */
  erases?: boolean;
}

export interface List extends Origin {
  kind: "list";
  items: Node[];
  /** Written as its one item. */
  implied?: boolean;
}

export interface Entry {
  key: Scalar;
  value: Node;
}

export interface Table extends Origin {
  kind: "table";
  entries: Map<string, Entry>;
}

export type Node = Scalar | List | Table;
export type Path = readonly (string | number)[];

export function scalar(value: ScalarValue, { at, layer }: Origin): Scalar {
  return { kind: "scalar", text: value === null ? "" : String(value), value, at, layer };
}

export function table(entries: Iterable<Entry>, { at, layer }: Origin): Table {
  const byKey = new Map<string, Entry>();
  for (const entry of entries) byKey.set(entry.key.text, entry);
  return { kind: "table", entries: byKey, at, layer };
}

export function isEmpty(node: Node | undefined): boolean {
  return node === undefined || (node.kind === "scalar" && node.value === null);
}

/** A list's items. One bare value counts as a list of one, and nothing as a list of none. */
export function itemsOf(node: Node | undefined): Node[] {
  if (node === undefined || isEmpty(node)) return [];
  return node.kind === "list" ? node.items : [node];
}

export function nodeAt(root: Node | undefined, ...path: Path): Node | undefined {
  let node = root;
  for (const step of path) {
    if (typeof step === "number") node = itemsOf(node)[step];
    else node = node?.kind === "table" ? node.entries.get(step)?.value : undefined;
  }
  return node;
}

export function textAt(root: Node | undefined, ...path: Path): string | undefined {
  const node = nodeAt(root, ...path);
  return node?.kind === "scalar" && node.value !== null ? node.text : undefined;
}

/** Where the value at `path` was written or, failing that, the nearest one that holds it. */
export function positionIn(root: Node, path: Path): Position | undefined {
  for (let length = path.length; length > 0; length--) {
    const node = nodeAt(root, ...path.slice(0, length));
    if (node) return node.at;
  }
  return undefined;
}

export function filterKeys(source: Table, keep: (key: string, value: Node) => boolean): Table {
  const kept = [...source.entries.values()].filter(({ key, value }) => keep(key.text, value));
  return table(kept, source);
}

export function without(source: Table, ...keys: string[]): Table {
  return keys.some((key) => source.entries.has(key)) ? filterKeys(source, (key) => !keys.includes(key)) : source;
}

/** The one merge rule: mappings merge deeply, and all else in `over` replaces. Included files also join their lists. */
export function merge(under: Table, over: Table, lists: "replace" | "join" = "replace"): Table {
  if (over.entries.size === 0) return under;
  const entries = new Map(under.entries);
  for (const [name, entry] of over.entries) {
    const old = entries.get(name)?.value;
    entries.set(name, old ? { key: entry.key, value: mergeValues(old, entry.value, lists) } : entry);
  }
  return { ...over, entries };
}

function mergeValues(under: Node, over: Node, lists: "replace" | "join"): Node {
  if (under.kind === "table" && over.kind === "table") return merge(under, over, lists);
  if (under.kind === "table" && over.kind === "scalar" && over.bare && !over.text) return { ...over, erases: true };
  if (lists === "replace" || under.kind !== "list" || over.kind !== "list") return over;
  const identity = (item: Node): string => JSON.stringify(toData(item));
  const present = new Set(under.items.map(identity));
  return { ...over, items: [...under.items, ...over.items.filter((item) => !present.has(identity(item)))] };
}

/** Calls `visit` with each scalar value, and the key that it or its list lies under. */
export function eachScalar(node: Node, visit: (scalar: Scalar, key: string) => void, key = ""): void {
  if (node.kind === "scalar") visit(node, key);
  else if (node.kind === "list") for (const item of node.items) eachScalar(item, visit, key);
  else for (const [name, { value }] of node.entries) eachScalar(value, visit, name);
}

/** A copy with each scalar value changed. What holds no change is shared, not copied. */
export function mapScalars(node: Node, change: (scalar: Scalar) => Node): Node {
  if (node.kind === "scalar") return change(node);
  if (node.kind === "list") {
    const items = node.items.map((item) => mapScalars(item, change));
    return items.every((item, index) => item === node.items[index]) ? node : { ...node, items };
  }
  let entries: Map<string, Entry> | undefined;
  for (const [name, entry] of node.entries) {
    const value = mapScalars(entry.value, change);
    if (value === entry.value) continue;
    entries ??= new Map(node.entries);
    entries.set(name, { key: entry.key, value });
  }
  return entries ? { ...node, entries } : node;
}

/** Plain data, typed as Salt types it. */
export function toData(node: Node): unknown {
  if (node.kind === "scalar") return plainScalar(node.value);
  if (node.kind === "list") return node.items.map(toData);
  return Object.fromEntries([...node.entries].map(([name, { value }]) => [name, toData(value)]));
}

export function fromData(data: unknown, origin: Origin): Node {
  if (Array.isArray(data)) {
    return { kind: "list", items: data.map((item) => fromData(item, origin)), at: origin.at, layer: origin.layer };
  }
  if (data === null || data === undefined) return scalar(null, origin);
  if (typeof data === "number" || typeof data === "boolean" || data instanceof ExactNumber) return scalar(data, origin);
  if (data instanceof Uint8Array) return scalar(Buffer.from(data).toString(), origin);
  return isMapping(data) ? tableOf(data, origin) : scalar(String(data), origin);
}

export function tableOf(data: Mapping, origin: Origin): Table {
  const given = Object.entries(data).filter(([, value]) => value !== undefined);
  return table(
    given.map(([key, value]) => ({ key: scalar(key, origin), value: fromData(value, origin) })),
    origin,
  );
}

/** The value that `cache` holds for `key`, made on first use. */
export function remember<Key, Value>(
  cache: { get(key: Key): Value | undefined; set(key: Key, value: Value): unknown },
  key: Key,
  make: () => Value,
): Value {
  const known = cache.get(key);
  if (known !== undefined) return known;
  const made = make();
  cache.set(key, made);
  return made;
}
