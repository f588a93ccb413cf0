import { percentFormat } from "./format.js";
import { str } from "./print.js";
import { checkTextLength, fail, refuse, repeatText, spend, spendText, unsupported } from "./session.js";
import {
  asInt,
  asText,
  checkNotEscaped,
  compare,
  Dict,
  equals,
  isNumeric,
  isTuple,
  itemsOf,
  keepMarkup,
  mismatch,
  Series,
  tuple,
  type Value,
  wrongType,
} from "./values.js";

type Operator = (a: Value, b: Value) => Value;
const MAX_BITS = 1024;
const MAX_INT = 2n ** BigInt(MAX_BITS - 1);
const tooLarge = (): never => refuse(`A number has more than ${MAX_BITS} bits.`);

export function bounded(value: bigint): bigint {
  if (value < 0x7fffffffffffn && value > -0x7fffffffffffn) return value;
  spend(8);
  return value > MAX_INT || value < -MAX_INT ? tooLarge() : value;
}

/** Without `ints`, `floats` serves for both, and is then handed bigints. */
function arithmetic(
  verb: string,
  floats: (a: number, b: number) => number,
  ints = floats as unknown as (a: bigint, b: bigint) => bigint | number,
): Operator {
  return (a, b) => {
    if (!isNumeric(a) || !isNumeric(b)) return mismatch(verb, a, b);
    if (typeof a === "number" || typeof b === "number") return floats(Number(a), Number(b));
    const result = ints(BigInt(a), BigInt(b));
    return typeof result === "bigint" ? bounded(result) : result;
  };
}

function divisor<T extends bigint | number>(value: T): T {
  return Number(value) === 0 ? fail("Division by zero.", "Test the divisor with `if` first.") : value;
}

const intModulo = (a: bigint, b: bigint): bigint => ((a % divisor(b)) + b) % b;

function floatModulo(a: number, b: number): number {
  const rest = a % divisor(b);
  if (rest === 0) return b < 0 ? -0 : 0;
  return rest < 0 !== b < 0 ? rest + b : rest;
}

function floatPower(a: number, b: number): number {
  const result = a ** b;
  return Number.isFinite(result) ? result : fail("This power has no real, finite value.");
}

function intPower(a: bigint, b: bigint): bigint | number {
  // Reading the decimal form rounds correctly where V8's `**` is a digit off.
  if (b < 0) return a === 10n ? Number(`1e${b}`) : floatPower(Number(a), Number(b));
  return (a > 1 || a < -1) && Math.log2(Math.abs(Number(a))) * Number(b) > MAX_BITS ? tooLarge() : a ** b;
}

const sum = arithmetic("add", (a, b) => a + b);
const product = arithmetic("multiply", (a, b) => a * b);
const modulo = arithmetic("divide", floatModulo, intModulo);

function concatenate(a: string, b: string): string {
  checkTextLength(a.length + b.length);
  // V8 copies nothing until the result is read, and reading is paid for.
  spendText(Math.min(a.length, b.length));
  return a + b;
}

export function add(a: Value, b: Value): Value {
  if (typeof a === "string" && typeof b === "string") {
    checkNotEscaped(a, b);
    checkNotEscaped(b, a);
    return keepMarkup(a, keepMarkup(b, concatenate(a, b)));
  }
  if (Array.isArray(a) && Array.isArray(b)) {
    spend((a.length + b.length) >> 1);
    return a.concat(b);
  }
  return isTuple(a) && isTuple(b) ? tuple(itemsOf(a).concat(itemsOf(b))) : sum(a, b);
}

function multiply(a: Value, b: Value): Value {
  const [sequence, times] = isNumeric(a) ? [b, a] : [a, b];
  if (typeof sequence === "string") return repeatText(sequence, asInt(times));
  if (!Array.isArray(sequence) && !isTuple(sequence)) return product(a, b);
  const items = itemsOf(sequence);
  const length = items.length * Math.max(0, asInt(times));
  spend(length * 3);
  const repeated = Array.from({ length }, (_, index) => items[index % items.length] ?? null);
  return Array.isArray(sequence) ? repeated : tuple(repeated);
}

export function contains(container: Value, item: Value): boolean {
  if (typeof container === "string") return asText(container).includes(asText(item));
  if (container instanceof Dict) return container.get(item) !== undefined;
  return itemsOf(container).some((candidate) => equals(candidate, item));
}

export const OPERATORS = {
  "+": add,
  "-": arithmetic("subtract", (a, b) => a - b),
  "*": multiply,
  "/": arithmetic("divide", (a, b) => Number(a) / Number(divisor(b))),
  "//": arithmetic(
    "divide",
    (a, b) => Math.round((a - floatModulo(a, b)) / b) || 0 * (a / b),
    (a, b) => (a - intModulo(a, b)) / b,
  ),
  "%": (a, b) => (typeof a === "string" ? percentFormat(a, b) : modulo(a, b)),
  "**": arithmetic("raise", floatPower, intPower),
  "~": (a, b) => concatenate(str(a), str(b)),
  "==": equals,
  "!=": (a, b) => !equals(a, b),
  "<": (a, b) => compare(a, b) < 0,
  "<=": (a, b) => compare(a, b) <= 0,
  ">": (a, b) => compare(a, b) > 0,
  ">=": (a, b) => compare(a, b) >= 0,
  in: (a, b) => contains(b, a),
  "not in": (a, b) => !contains(b, a),
} satisfies Record<string, Operator>;

export function negate(value: Value): Value {
  if (!isNumeric(value)) return wrongType(value, "a number");
  return typeof value === "number" ? -value : -BigInt(value);
}

export function isIndexable(value: Value): boolean {
  if (value instanceof Series) return value.kind === "tuple" || value.kind === "range";
  return typeof value === "string" || Array.isArray(value);
}

export function slice(value: Value, from: Value, to: Value, by: Value = null): Value {
  if (!isIndexable(value)) return wrongType(value, "a list or a text to slice");
  const items = Array.isArray(value) ? value : itemsOf(value);
  const step = by === null ? 1 : asInt(by);
  if (step === 0) unsupported("A slice with a step of 0", "Use another step.");
  const [low, high] = step > 0 ? [0, items.length] : [-1, items.length - 1];
  const clamp = (index: number): number => Math.min(high, Math.max(low, index < 0 ? index + items.length : index));
  const start = from === null ? (step > 0 ? low : high) : clamp(asInt(from));
  const stop = to === null ? (step > 0 ? high : low) : clamp(asInt(to));
  const picked: Value[] = [];
  for (let at = start; step > 0 ? at < stop : at > stop; at += step) picked.push(items[at] ?? null);
  spend(picked.length);
  if (value instanceof Series) return new Series(value.kind, picked);
  return typeof value === "string" ? keepMarkup(value, picked.join("")) : picked;
}
