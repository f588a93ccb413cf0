import { ExactNumber } from "../scalars.js";
import { asMarkup, fail, nested, session, spend, spendText, unsupported } from "./session.js";

/** Python's values. An `int` is a bigint and a `float` is a number; a `list` is an array. */
export type Value = null | boolean | bigint | number | string | Value[] | Series | Dict | PyObject | Undefined;
export type Keywords = ReadonlyMap<string, Value>;
export type Callable = (args: Value[], keywords: Keywords) => Value;
export const NO_KEYWORDS: Keywords = new Map();

/** What can be iterated and is not a list, a text or a dict. */
export class Series {
  #used = false;
  constructor(
    readonly kind: "tuple" | "range" | "generator" | "dict_keys" | "dict_values" | "dict_items",
    /** A function for the kinds that Python fills only when they are read. */
    private readonly source: Value[] | (() => Value[]),
    /** The names of a named tuple's items. */
    readonly fields?: readonly string[],
  ) {
    spend(2);
  }

  get items(): Value[] {
    if (this.#used) unsupported("Reading the result of map, select and the like twice", "Add `| list` to keep it.");
    this.#used = this.kind === "generator";
    return typeof this.source === "function" ? nested(this.source) : this.source;
  }
}

/** What `keys()`, `values()` and `items()` give. It follows its dict's changes. */
export class DictView extends Series {
  constructor(
    kind: "dict_keys" | "dict_values" | "dict_items",
    readonly dict: Dict,
    readonly pick: (entry: [Value, Value]) => Value,
  ) {
    super(kind, () => dict.entries().map(pick));
  }
}

export const tuple = (items: Value[], fields?: string[]): Series => new Series("tuple", items, fields);
export const generator = (source: () => Value[]): Series => new Series("generator", source);
export const isTuple = (value: Value): value is Series & { kind: "tuple" } =>
  value instanceof Series && value.kind === "tuple";

export class Dict {
  readonly #entries = new Map<unknown, [Value, Value]>();
  /** If set, it gathers the keys that are read. */
  reads?: Set<Value>;
  constructor(entries: Iterable<readonly [Value, Value]> = []) {
    spend(12);
    for (const [key, value] of entries) this.set(key, value);
  }

  get size(): number {
    return this.#entries.size;
  }
  get(key: Value): Value | undefined {
    this.reads?.add(key);
    return this.#entries.get(hashOf(key))?.[1];
  }
  set(key: Value, value: Value): void {
    spend(5);
    const hash = hashOf(key);
    this.#entries.set(hash, [this.#entries.get(hash)?.[0] ?? key, value]);
  }
  delete(key: Value): void {
    this.#entries.delete(hashOf(key));
  }
  entries(): [Value, Value][] {
    spend(this.size);
    if (this.reads) for (const [key] of this.#entries.values()) this.reads.add(key);
    return [...this.#entries.values()];
  }
  *walk(pick: (entry: [Value, Value]) => Value): Generator<Value> {
    const { size } = this;
    for (const entry of this.#entries.values()) {
      this.reads?.add(entry[0]);
      yield pick(entry);
      if (this.size !== size) fail("The loop adds or removes keys of its own dict.", "Loop over its .copy().");
    }
  }
}

/** A function, macro, namespace, module or `loop`. Only what is given here can be reached. */
export class PyObject {
  constructor(
    readonly kind: string,
    readonly parts: {
      call?: Callable;
      attribute?: (name: string) => Value | undefined;
      assign?: (name: string, value: Value) => void;
      text?: string;
    },
  ) {
    spend(4);
  }
}

export const NO_ELSE = "This `if` is false and has no `else`.";

export class Undefined {
  constructor(
    readonly reason: string,
    /** `x if y` with no `else` gives an undefined that is empty and false, even under StrictUndefined. */
    readonly lenient = session.lenient,
  ) {}

  fail(): never {
    return fail(this.reason, "Check the spelling, set it first, or add `| default(...)`.", "template-undefined");
  }
}

/** Equal keys (1, 1.0 and True) share a hash. Texts that begin with NUL are kept apart from tuples. */
function hashOf(key: Value): unknown {
  if (typeof key === "string") {
    // V8 hashes longer texts by length alone, which would make lookups slow.
    if (key.length > 16_000) unsupported("A key of more than 16,000 characters");
    spendText(key.length);
    return key[0] === "\0" ? `\0${key}` : key;
  }
  if (typeof key === "bigint") return key < 2n ** 53n && key > -(2n ** 53n) ? Number(key) : `\0i${key}`;
  if (typeof key === "boolean") return Number(key);
  if (typeof key === "number") return Number.isInteger(key) ? hashOf(BigInt(key)) : key;
  if (key === null) return key;
  if (key instanceof Undefined && key.lenient) return undefined;
  if (!isTuple(key)) return wrongType(key, "a text, number or tuple as the key");
  return hashOf(`\0t${JSON.stringify(nested(() => key.items.map(hashOf)))}`);
}

export function typeName(value: Value): string {
  if (value === null) return "None";
  if (Array.isArray(value)) return "list";
  if (value instanceof Dict) return "dict";
  if (value instanceof Undefined) return "undefined";
  if (typeof value === "object") return value.kind;
  return { boolean: "bool", bigint: "int", number: "float", string: "str" }[typeof value as "string"];
}

export function wrongType(value: Value, wanted: string): never {
  if (value instanceof Undefined) value.fail();
  return fail(
    `Expected ${wanted}, but got ${typeName(value)}.`,
    "Convert it first, with `| string`, `| int` or `| list`.",
  );
}

export function isNumeric(value: Value): value is bigint | number | boolean {
  return typeof value === "bigint" || typeof value === "number" || typeof value === "boolean";
}

export function asText(value: Value): string {
  if (typeof value !== "string") return wrongType(value, "a text");
  spendText(value.length);
  return value;
}

export function asInt(value: Value): number {
  return typeof value === "bigint" || typeof value === "boolean" ? Number(value) : wrongType(value, "a whole number");
}

export const asFloat = (value: Value): number => (isNumeric(value) ? Number(value) : wrongType(value, "a number"));
export const asDict = (value: Value): Dict => (value instanceof Dict ? value : wrongType(value, "a dict"));

export function isTrue(value: Value): boolean {
  if (typeof value !== "object" || value === null) return Boolean(value) || Number.isNaN(value);
  if (value instanceof PyObject || (value instanceof Series && value.kind === "generator")) return true;
  return lengthOf(value) > 0;
}

export function lengthOf(value: Value): number {
  if (typeof value === "string") return /[\ud800-\udfff]/.test(asText(value)) ? itemsOf(value).length : value.length;
  if (Array.isArray(value)) return value.length;
  if (value instanceof Dict) return value.size;
  if (value instanceof Series && value.kind !== "generator") return value.items.length;
  return value instanceof Undefined && value.lenient ? 0 : wrongType(value, "something with a length");
}

/** What iterating gives. For a list this is the list itself, so copy it before changing it. */
export function itemsOf(value: Value): Value[] {
  if (typeof value === "string") {
    spend(value.length * 2);
    return [...value];
  }
  if (value instanceof Dict) return value.entries().map(([key]) => key);
  if (value instanceof Undefined && value.lenient) return [];
  const items = value instanceof Series ? value.items : value;
  if (!Array.isArray(items)) return wrongType(value, "a list or something else to loop over");
  spend(items.length);
  return items;
}

/** The items one at a time, as they are by then: a loop's body may change what it loops over. */
export function iterate(value: Value): Iterator<Value> {
  if (value instanceof Dict) return value.walk(([key]) => key);
  return value instanceof DictView ? value.dict.walk(value.pick) : itemsOf(value).values();
}

export function equals(a: Value, b: Value): boolean {
  spend(1);
  if (typeof a === "string" && typeof b === "string") return a.length === b.length && asText(a) === b;
  // biome-ignore lint/suspicious/noDoubleEquals: only loose equality compares a bigint with a number exactly
  if (isNumeric(a) && isNumeric(b)) return a == b;
  for (const side of [a, b]) {
    if (side instanceof Undefined && !side.lenient) side.fail();
    if (side instanceof Series && side.kind.startsWith("dict_")) unsupported("Comparing a dict view", "Add `| list`.");
  }
  if (a === b) return true;
  if (typeName(a) !== typeName(b) || a instanceof PyObject || typeName(a) === "generator") return false;
  return nested(() => {
    if (lengthOf(a) !== lengthOf(b)) return false;
    if (!(a instanceof Dict)) return firstDifference(itemsOf(a), itemsOf(b)) === undefined;
    return a.entries().every(([key, value]) => {
      const other = asDict(b).get(key);
      return other !== undefined && equals(value, other);
    });
  });
}

function firstDifference(a: Value[], b: Value[]): [Value, Value] | undefined {
  const index = a.findIndex((item, at) => at < b.length && !equals(item, b[at] ?? null));
  return index < 0 ? undefined : [a[index] ?? null, b[index] ?? null];
}

/** Negative, zero or positive; NaN when a side is NaN. */
export function compare(a: Value, b: Value): number {
  spend(2);
  if (isNumeric(a) && isNumeric(b)) return a < b ? -1 : a > b ? 1 : a >= b ? 0 : Number.NaN;
  if (typeof a === "string" && typeof b === "string") {
    // UTF-8 sorts by code point, as Python does; UTF-16 does not.
    if (/[\ud800-\udfff]/.test(asText(a) + asText(b))) return Buffer.compare(Buffer.from(a), Buffer.from(b));
    return a < b ? -1 : Number(a > b);
  }
  if ((Array.isArray(a) && Array.isArray(b)) || (isTuple(a) && isTuple(b))) {
    const pair = firstDifference(itemsOf(a), itemsOf(b));
    return pair ? nested(() => compare(...pair)) : lengthOf(a) - lengthOf(b);
  }
  return mismatch("compare", a, b);
}

export function mismatch(verb: string, a: Value, b: Value): never {
  for (const side of [a, b]) if (side instanceof Undefined) side.fail();
  return fail(`Cannot ${verb} ${typeName(a)} and ${typeName(b)}.`, "Convert one with `| int`, or join texts with `~`.");
}

export function sorted<T>(items: readonly T[], keyOf: (item: T) => Value, reverse = false): T[] {
  spend(items.length * 3);
  return items
    .map((item) => ({ item, key: keyOf(item) }))
    .sort((a, b) => (reverse ? compare(b.key, a.key) : compare(a.key, b.key)))
    .map(({ item }) => item);
}

/** Copies JSON-like data, so that a template can change nothing of its caller's. */
export function fromData(data: unknown): Value {
  spend(1);
  if (typeof data === "number") return Number.isSafeInteger(data) ? BigInt(data) : data;
  if (typeof data === "string" || typeof data === "boolean" || typeof data === "bigint") return data;
  if (data instanceof ExactNumber) return String(data).includes(".") ? Number(data) : BigInt(String(data));
  if (typeof data !== "object" || data === null) return null;
  if (Array.isArray(data)) return nested(() => data.map(fromData));
  if (data instanceof Uint8Array) return new PyObject("bytes", {});
  const entries = (data instanceof Map ? [...data] : Object.entries(data)).filter(([, value]) => value !== undefined);
  return nested(() => new Dict(entries.map(([key, value]) => [fromData(key), fromData(value)])));
}

export const isMarkup = (value: Value): value is string =>
  session.markup.size > 0 && typeof value === "string" && session.markup.has(asText(value));

/** What is made from `Markup` is `Markup` too. */
export function keepMarkup(source: Value, result: Value): Value {
  if (!isMarkup(source)) return result;
  for (const part of Array.isArray(result) ? result : [result]) if (typeof part === "string") asMarkup(asText(part));
  return result;
}

/** Refuses where Python would HTML-escape `other` because `text` came from `json`, `yaml` or `safe`. */
export function checkNotEscaped(text: string, other: string): void {
  if (!isMarkup(text) || isMarkup(other) || !/[&<>'"]/.test(other)) return;
  unsupported("Adding text with quotes, &, < or > to the result of `json`, `yaml` or `safe`", "Join them with `~`.");
}
