import { getItem } from "./access.js";
import { table } from "./builtin.js";
import { pairsOf } from "./collection-methods.js";
import { add, contains } from "./operators.js";
import { str } from "./print.js";
import { fail, joinText, nested, spend, unsupported } from "./session.js";
import { findTest } from "./tests.js";
import { reversed } from "./text-methods.js";
import {
  asDict,
  asInt,
  asText,
  type Callable,
  compare,
  Dict,
  equals,
  generator,
  isTrue,
  isTuple,
  itemsOf,
  lengthOf,
  Series,
  sorted,
  tuple,
  Undefined,
  type Value,
  wrongType,
} from "./values.js";

/** Follows a dotted path such as `a.0.b` into each item. */
export function getter(path: Value, fallback: Value = null): (item: Value) => Value {
  if (typeof path === "string") spend(path.length);
  const keyOf = (part: string): Value => (/^\d{1,15}$/.test(part) ? BigInt(part) : part);
  const parts = typeof path === "string" ? path.split(".").map(keyOf) : path === null ? [] : [path];
  return (item) =>
    parts.reduce<Value>((owner, part) => {
      spend(2);
      const value = getItem(owner, part);
      return fallback !== null && value instanceof Undefined ? fallback : value;
    }, item);
}

const folded = (value: Value, exact: Value): Value =>
  typeof value === "string" && !isTrue(exact) ? asText(value).toLowerCase() : value;
const orEmpty = (item: Value | undefined): Value => (item === undefined ? new Undefined("The list is empty.") : item);

function selecting(keep: boolean, byAttribute: boolean): Callable {
  return ([items = null, ...args], keywords) =>
    generator(() => {
      if (!isTrue(items)) return [];
      const pick = getter(byAttribute ? (args[0] ?? fail("The name of the attribute is missing.")) : null);
      const [name, ...rest] = args.slice(Number(byAttribute));
      const test: Callable = name === undefined ? ([value = null]) => value : findTest(asText(name));
      return itemsOf(items).filter((item) => isTrue(test([pick(item), ...rest], keywords)) === keep);
    });
}

function extreme(items: Value, sign: number, keyOf = (item: Value): Value => item): Value {
  const all = itemsOf(items);
  if (all.length === 0) fail("An empty list has no smallest or largest item.", "Check its length first.");
  return all.reduce((best, item) => (compare(keyOf(item), keyOf(best)) * sign > 0 ? item : best));
}

/** Salt turns anything but a list or dict into a Python set, whose order changes from run to run. */
function ordered(value: Value): Value[] {
  if (Array.isArray(value) || value instanceof Dict) return itemsOf(value);
  return value instanceof Undefined
    ? value.fail()
    : unsupported("A set operation on anything but a list", "Add `| list` first.");
}

function unique(items: Value[], keyOf = (item: Value): Value => item): Value[] {
  const scalars = new Dict();
  const others: Value[] = [];
  return items.filter((whole) => {
    const item = keyOf(whole);
    if (typeof item === "object" && item !== null) return !contains(others, item) && others.push(item);
    const fresh = scalars.get(item) === undefined;
    scalars.set(item, true);
    return fresh;
  });
}

function batch(items: Value[], size: number, fill: Value): Value[] {
  if (size < 1) unsupported("A batch of less than 1");
  spend(size + items.length * 3);
  return Array.from({ length: Math.ceil(items.length / size) }, (_, row) => {
    const part = items.slice(row * size, (row + 1) * size);
    while (fill !== null && part.length < size) part.push(fill);
    return part;
  });
}

/** `count` lists, of which the first are one item longer if need be. */
function columnsOf(items: Value[], count: number, fill: Value): Value[] {
  if (count < 1) unsupported("Less than 1 slice");
  spend(count * 4);
  const [size, longer] = [Math.floor(items.length / count), items.length % count];
  const start = (at: number): number => at * size + Math.min(at, longer);
  return Array.from({ length: count }, (_, at) =>
    items.slice(start(at), start(at + 1)).concat(fill !== null && at >= longer ? [fill] : []),
  );
}

function product(lists: Value[][]): Value[] {
  const rows = lists.reduce<Value[][]>(
    (made, list) => {
      spend(made.length * list.length * (4 + lists.length));
      return made.flatMap((row) => list.map((item) => [...row, item]));
    },
    [[]],
  );
  return rows.map((row) => tuple(row));
}

function groupBy(items: Value, attribute: Value, fallback: Value = null, exact: Value = false): Value {
  const pick = getter(attribute, fallback);
  const groups: [Value, Value[]][] = [];
  for (const item of sorted(itemsOf(items), (one) => folded(pick(one), exact))) {
    const last = groups.at(-1);
    if (last && equals(folded(last[0], exact), folded(pick(item), exact))) last[1].push(item);
    else groups.push([pick(item), [item]]);
  }
  return groups.map((group) => tuple(group, ["grouper", "list"]));
}

function flatten(items: Value, levels: number): Value[] {
  return itemsOf(items).flatMap((item) => {
    if (item === null || item === "None" || item === "null") return [];
    const opens = Array.isArray(item) || item instanceof Series || item instanceof Dict;
    return opens && levels > 0 ? nested(() => itemsOf(flatten(item, levels - 1))) : [item];
  });
}

function foldedKey(exact: Value = false, path: Value = null): (item: Value) => Value {
  const pick = getter(path);
  return (item) => folded(pick(item), exact);
}

/** Jinja's own, which ignore case. Salt replaces them everywhere but in deploy scripts. */
export const PLAIN_LIST_FILTERS = table({
  "min(value, case_sensitive?, attribute?)": (items, exact, path) => extreme(items, -1, foldedKey(exact, path)),
  "max(value, case_sensitive?, attribute?)": (items, exact, path) => extreme(items, 1, foldedKey(exact, path)),
  "unique(value, case_sensitive?, attribute?)": (items, exact, path) =>
    generator(() => unique(itemsOf(items), foldedKey(exact, path))),
});

export const LIST_FILTERS = table(
  {
    "length|count(value)": (value) => BigInt(lengthOf(value)),
    "list(value)": (value) => [...itemsOf(value)],
    "first(value)": (value) => orEmpty((Array.isArray(value) ? value : itemsOf(value))[0]),
    "last(value)": (value) =>
      orEmpty(lengthOf(value) ? (Array.isArray(value) ? value : itemsOf(value)).at(-1) : undefined),
    "reverse(value)": (value) =>
      typeof value === "string" ? reversed(value) : generator(() => itemsOf(value).toReversed()),
    "join(value, d?, attribute?)": (items, separator = "", path = null) =>
      joinText(itemsOf(items).map(getter(path)).map(str), str(separator)),
    "sum(value, attribute?, start?)": (items, path = null, start = 0n) =>
      typeof start === "string"
        ? wrongType(start, "a number or list")
        : itemsOf(items).map(getter(path)).reduce(add, start),
    "min(value)": (items) => extreme(items, -1),
    "max(value)": (items) => extreme(items, 1),
    "sort(value, reverse?, case_sensitive?, attribute?)": (items, reverse = false, exact = false, path = null) => {
      const picks = (typeof path === "string" ? asText(path).split(",", 1000) : [path]).map((one) => getter(one));
      return sorted(itemsOf(items), (item) => picks.map((pick) => folded(pick(item), exact)), isTrue(reverse));
    },
    "dictsort(value, case_sensitive?, by?, reverse?)": (dict, exact = false, by = "key", reverse = false) => {
      if (by !== "key" && by !== "value") fail("A dict is sorted by 'key' or by 'value'.");
      return sorted(pairsOf(dict), (pair) => folded(getItem(pair, by === "value"), exact), isTrue(reverse));
    },
    "items(value)": (dict) => generator(() => (dict instanceof Undefined ? [] : pairsOf(asDict(dict)))),
    "batch(value, linecount, fill_with?)": (items, size, fill = null) =>
      generator(() => batch(itemsOf(items), asInt(size), fill)),
    "slice(value, slices, fill_with?)": (items, count, fill = null) =>
      generator(() => columnsOf(itemsOf(items), asInt(count), fill)),
    "groupby(value, attribute, default?, case_sensitive?)": groupBy,
    "unique(values)": (items) => unique(ordered(items)),
    "union(lst1, lst2)": (a, b) => unique(ordered(add(a, b))),
    "intersect(lst1, lst2)": (a, b) => unique(ordered(a).filter((item) => contains(b, item))),
    "difference(lst1, lst2)": (a, b) => unique(ordered(a).filter((item) => !contains(b, item))),
    "symmetric_difference(lst1, lst2)": (a, b) =>
      unique(ordered(add(a, b))).filter((item) => contains(a, item) !== contains(b, item)),
    "flatten(data, levels?)": (items, levels = null) => flatten(items, levels === null ? Infinity : asInt(levels)),
    "sequence(data)": (value) => (Array.isArray(value) || isTuple(value) || value instanceof Dict ? value : [value]),
    "is_list(value)": (value) => Array.isArray(value),
  },
  {
    select: selecting(true, false),
    reject: selecting(false, false),
    selectattr: selecting(true, true),
    rejectattr: selecting(false, true),
    product: (args, keywords) =>
      generator(() => (keywords.size > 0 ? unsupported("`product` with named arguments") : product(args.map(itemsOf)))),
    zip: (args, keywords) =>
      generator(() => {
        if (keywords.size > 0) fail("zip takes no named arguments.");
        const lists = args.map(itemsOf);
        const length = lists.reduce((least, list) => Math.min(least, list.length), lists[0]?.length ?? 0);
        return Array.from({ length }, (_, at) => tuple(lists.map((list) => list[at] ?? null)));
      }),
  },
);
