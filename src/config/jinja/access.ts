import type { Table } from "./builtin.js";
import { DICT_METHODS, LIST_METHODS, TUPLE_METHODS } from "./collection-methods.js";
import { isIndexable } from "./operators.js";
import { repr, str } from "./print.js";
import { unsupported } from "./session.js";
import { TEXT_METHODS } from "./text-methods.js";
import {
  type Callable,
  checkNotEscaped,
  Dict,
  isMarkup,
  isTuple,
  itemsOf,
  type Keywords,
  keepMarkup,
  PyObject,
  Series,
  typeName,
  Undefined,
  type Value,
  wrongType,
} from "./values.js";

const METHODS: Record<string, Table> = {
  str: TEXT_METHODS,
  list: LIST_METHODS,
  dict: DICT_METHODS,
  tuple: TUPLE_METHODS,
};

/** Python has these, so calling them undefined would be a different result. */
const MISSING: Record<string, RegExp> = {
  str: /^(casefold|encode|expandtabs|format_map|is(ascii|identifier|printable|title)|maketrans|rindex|swapcase|translate)$/,
  dict: /^(clear|fromkeys|popitem)$/,
  int: /^(real|imag|numerator|denominator|bit_length|conjugate|to_bytes)$/,
  float: /^(real|imag|is_integer|hex|conjugate)$/,
  range: /^(start|stop|step|index|count)$/,
};

/** The methods of `Markup` that HTML-escape their arguments. */
const ESCAPING = /^(replace|join|[lr]just|center|[lr]?strip|r?partition|remove(pre|suf)fix)$/;

function bound(method: Callable, owner: Value, name: string): PyObject {
  const call: Callable = (args, keywords) => {
    if (isMarkup(owner) && ESCAPING.test(name)) for (const arg of args.flat()) checkNotEscaped(owner, str(arg));
    return keepMarkup(owner, method([owner, ...args], keywords));
  };
  return new PyObject("method", { call });
}

function attributeOf(owner: Value, name: string): Value | undefined {
  if (owner instanceof Undefined) owner.fail();
  if (owner instanceof PyObject) return owner.parts.attribute?.(name);
  if (owner instanceof Series && owner.fields?.includes(name)) return owner.items[owner.fields.indexOf(name)];
  if (/^__\w+__$/.test(name) && !(owner instanceof Dict)) unsupported(`Python's ${name}`);
  const type = typeName(owner);
  const method = METHODS[type]?.get(name);
  if (method) return bound(method, owner, name);
  return MISSING[type]?.test(name) ? unsupported(`${type}.${name}`) : undefined;
}

function elementOf(owner: Value, key: Value): Value | undefined {
  if (owner instanceof Undefined) owner.fail();
  if (key instanceof Undefined && !key.lenient) key.fail();
  if (owner instanceof Dict)
    return typeof key !== "object" || key === null || isTuple(key) ? owner.get(key) : undefined;
  if ((typeof key !== "bigint" && typeof key !== "boolean") || !isIndexable(owner)) return undefined;
  return (Array.isArray(owner) ? owner : owner instanceof Series ? owner.items : itemsOf(owner)).at(Number(key));
}

function orMissing(value: Value | undefined, owner: Value, key: Value): Value {
  if (value !== undefined) return value;
  return new Undefined(`This ${typeName(owner)} has no ${typeof key === "object" ? "such item" : repr(key)}.`);
}

/** `owner.name`: an attribute first, then an item. */
export function getAttribute(owner: Value, name: string): Value {
  const value = attributeOf(owner, name);
  return value === undefined ? orMissing(elementOf(owner, name), owner, name) : value;
}

/** `owner[key]`: an item first, then an attribute. */
export function getItem(owner: Value, key: Value): Value {
  const value = elementOf(owner, key);
  return orMissing(value === undefined && typeof key === "string" ? attributeOf(owner, key) : value, owner, key);
}

export function call(callee: Value, args: Value[], keywords: Keywords): Value {
  return callee instanceof PyObject && callee.parts.call
    ? callee.parts.call(args, keywords)
    : wrongType(callee, "a macro or function to call");
}
