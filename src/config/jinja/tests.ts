import { table } from "./builtin.js";
import { isIndexable, OPERATORS } from "./operators.js";
import { str } from "./print.js";
import { search } from "./regex.js";
import { unsupported } from "./session.js";
import { isLower, isUpper } from "./text-methods.js";
import { asText, type Callable, Dict, equals, isNumeric, PyObject, Series, Undefined, type Value } from "./values.js";

const leaves = (value: Value, divisor: Value, rest: bigint): boolean => equals(OPERATORS["%"](value, divisor), rest);
const isEmptyUndefined = (value: Value): boolean => value instanceof Undefined && value.lenient;

const TESTS = table({
  "defined(value)": (value) => !(value instanceof Undefined),
  "undefined(value)": (value) => value instanceof Undefined,
  "none(value)": (value) => value === null,
  "true(value)": (value) => value === true,
  "false(value)": (value) => value === false,
  "boolean(value)": (value) => typeof value === "boolean",
  "integer(value)": (value) => typeof value === "bigint",
  "float(value)": (value) => typeof value === "number",
  "number(value)": isNumeric,
  "string(value)": (value) => typeof value === "string",
  "mapping(value)": (value) => value instanceof Dict,
  "list(value)": (value) => Array.isArray(value),
  "sequence(value)": (value) => isIndexable(value) || value instanceof Dict || isEmptyUndefined(value),
  "iterable(value)": (value) => {
    if (value instanceof Undefined) return value.lenient || value.fail();
    return isIndexable(value) || value instanceof Dict || value instanceof Series;
  },
  "callable(value)": (value) =>
    value instanceof Undefined || (value instanceof PyObject && value.parts.call !== undefined),
  "odd(value)": (value) => leaves(value, 2n, 1n),
  "even(value)": (value) => leaves(value, 2n, 0n),
  "divisibleby(value, num)": (value, divisor) => leaves(value, divisor, 0n),
  "lower(value)": (value) => isLower(asText(str(value))),
  "upper(value)": (value) => isUpper(asText(str(value))),
  "sameas(value, other)": (value, other) =>
    typeof other === "object" || typeof other === "boolean"
      ? value === other
      : unsupported("`sameas` with a text or number", "Use ==."),
  "in(value, seq)": OPERATORS.in,
  "==|eq|equalto(value, other)": OPERATORS["=="],
  "!=|ne(value, other)": OPERATORS["!="],
  "<|lt|lessthan(value, other)": OPERATORS["<"],
  "<=|le(value, other)": OPERATORS["<="],
  ">|gt|greaterthan(value, other)": OPERATORS[">"],
  ">=|ge(value, other)": OPERATORS[">="],
  "match(txt, rgx, ignorecase?, multiline?)": (text, pattern, ...flags) =>
    search(true, text, pattern, ...flags) !== null,
});

export function findTest(name: string): Callable {
  return TESTS.get(name) ?? unsupported(`The test "${name}"`);
}
