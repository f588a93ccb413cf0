import { type Table, table } from "./builtin.js";
import { repr } from "./print.js";
import { fail, spend } from "./session.js";
import {
  asDict,
  asInt,
  Dict,
  DictView,
  equals,
  isTrue,
  itemsOf,
  type Keywords,
  sorted,
  tuple,
  type Value,
  wrongType,
} from "./values.js";

const asList = (value: Value): Value[] => (Array.isArray(value) ? value : wrongType(value, "a list"));

function indexOf(list: Value, item: Value): number {
  const index = itemsOf(list).findIndex((candidate) => equals(candidate, item));
  return index < 0 ? fail(`${repr(item)} is not in the list.`, "Test with `in` first.") : index;
}

/** Python's methods that change their object return None. */
function changing(change: (list: Value[], ...args: Value[]) => void): (...args: Value[]) => Value {
  return (list, ...args) => {
    change(asList(list), ...args);
    return null;
  };
}

function splice(list: Value[], index: number, count: number, ...items: Value[]): Value[] {
  spend(list.length >> 4);
  return list.splice(index, count, ...items);
}

export function unpack(value: Value, count: number): Value[] {
  const items = itemsOf(value);
  if (items.length === count) return items;
  return fail(
    `Expected ${count} values to unpack, but got ${items.length}.`,
    "For a dict's keys and values, use .items().",
  );
}

/** What `dict(...)` and `update(...)` do with their arguments. */
export function update(dict: Dict, args: Value[], keywords: Keywords): Dict {
  if (args.length > 1) fail("Expected at most one dict or list of pairs.");
  const [source = []] = args;
  const pairs = source instanceof Dict ? source.entries() : itemsOf(source).map((pair) => unpack(pair, 2));
  for (const [key = null, value = null] of [...pairs, ...keywords]) dict.set(key, value);
  return dict;
}

export const pairsOf = (dict: Value): Value[] =>
  asDict(dict)
    .entries()
    .map((pair) => tuple(pair));

export const TUPLE_METHODS = table({
  "index(self, item)": (list, item) => BigInt(indexOf(list, item)),
  "count(self, item)": (list, item) => BigInt(itemsOf(list).filter((candidate) => equals(candidate, item)).length),
});

export const LIST_METHODS: Table = new Map([
  ...TUPLE_METHODS,
  ...table({
    "append(self, item)": changing((list, item) => list.push(item)),
    "extend(self, items)": changing((list, items) => {
      for (const item of [...itemsOf(items)]) list.push(item);
    }),
    "insert(self, index, item)": changing((list, index, item) => splice(list, asInt(index), 0, item)),
    "remove(self, item)": changing((list, item) => splice(list, indexOf(list, item), 1)),
    "clear(self)": changing((list) => list.splice(0)),
    "reverse(self)": changing((list) => itemsOf(list).reverse()),
    "sort(self, reverse?)": changing((list, reverse = false) =>
      Object.assign(
        list,
        sorted(list, (item) => item, isTrue(reverse)),
      ),
    ),
    "copy(self)": (list) => [...itemsOf(list)],
    "pop(self, index?)": (list, index = -1n) => {
      if (asList(list).at(asInt(index)) === undefined)
        fail("The list has no such item to pop.", "Check its length first.");
      return (index === -1n ? asList(list).pop() : splice(asList(list), asInt(index), 1)[0]) ?? null;
    },
  }),
]);

export const DICT_METHODS = table(
  {
    "keys(self)": (dict) => new DictView("dict_keys", asDict(dict), ([key]) => key),
    "values(self)": (dict) => new DictView("dict_values", asDict(dict), ([, value]) => value),
    "items(self)": (dict) => new DictView("dict_items", asDict(dict), (pair) => tuple(pair)),
    "copy(self)": (dict) => new Dict(asDict(dict).entries()),
    "get(self, key, default?)": (dict, key, fallback = null) => {
      const value = asDict(dict).get(key);
      return value === undefined ? fallback : value;
    },
    "setdefault(self, key, default?)": (dict, key, fallback = null) => {
      if (asDict(dict).get(key) === undefined) asDict(dict).set(key, fallback);
      return asDict(dict).get(key) ?? null;
    },
    "pop(self, key, default?)": (dict, key, ...fallback) => {
      const value = [asDict(dict).get(key), ...fallback].find((candidate) => candidate !== undefined);
      asDict(dict).delete(key);
      return value === undefined ? fail(`The dict has no key ${repr(key)}.`, "Give pop() a default.") : value;
    },
  },
  {
    update: ([dict = null, ...args], keywords) => {
      update(asDict(dict), args, keywords);
      return null;
    },
  },
);
