/**
 * A number that a JavaScript number would misrepresent on the way to a minion: a whole float such as `2.0`, or an
 * integer past 2^53. It counts as a number in arithmetic and in JSON, and its text is what Salt would print.
 */
export class ExactNumber extends Number {
  readonly #text: string;

  constructor(text: string) {
    super(Number(text));
    this.#text = text;
  }

  override toString(): string {
    return this.#text;
  }
}

export type ScalarValue = string | number | ExactNumber | boolean | null;

const TRUE = /^(?:yes|Yes|YES|true|True|TRUE|on|On|ON)$/;
const FALSE = /^(?:no|No|NO|false|False|FALSE|off|Off|OFF)$/;
const NULL = /^(?:~|null|Null|NULL|)$/;
const INTEGER = /^[-+]?(?:0b[01_]+|0x[\da-fA-F_]+|0[0-7_]*|[1-9][\d_]*(?::[0-5]?\d)*)$/;
const FLOAT = /^(?:(?:[-+]?\d[\d_]*\.[\d_]*|\.\d[\d_]*)(?:[eE][-+]\d+)?|[-+]?\d[\d_]*(?::[0-5]?\d)+\.[\d_]*)$/;
const INFINITY = /^[-+]?\.(?:inf|Inf|INF)$/;
const NOT_A_NUMBER = /^\.(?:nan|NaN|NAN)$/;
/** Python, too, refuses to read an integer of more digits than this. */
const LONGEST_NUMBER = 4300;

/** What Salt's loader makes of unquoted text. */
export function typeScalar(text: string): ScalarValue {
  if (NULL.test(text)) return null;
  if (TRUE.test(text)) return true;
  if (FALSE.test(text)) return false;
  if (text.length > LONGEST_NUMBER || !/^[-+.\d]/.test(text)) return text;
  if (INTEGER.test(text)) return integer(text) ?? text;
  if (FLOAT.test(text)) return float(text);
  if (INFINITY.test(text)) return text.startsWith("-") ? -Infinity : Infinity;
  return NOT_A_NUMBER.test(text) ? Number.NaN : text;
}

function integer(text: string): number | ExactNumber | undefined {
  const digits = text.replace(/^[-+]|_/g, "");
  if (digits === "0x" || digits === "0b") return undefined;
  // Salt drops leading zeros, so that 0644 is decimal, but overlooks a number with a sign.
  const parts = /^[-+]0[0-7_]/.test(text) ? [`0o${digits}`] : digits.split(":");
  const size = parts.reduce((sum, part) => sum * 60n + BigInt(part), 0n);
  const value = text.startsWith("-") ? -size : size;
  return size <= Number.MAX_SAFE_INTEGER ? Number(value) : new ExactNumber(String(value));
}

function float(text: string): number | ExactNumber {
  const parts = text.replace(/^[-+]|_/g, "").split(":");
  const size = parts.reduce((sum, part) => sum * 60 + Number(part), 0);
  return asFloat(text.startsWith("-") ? -size : size);
}

export function asFloat(value: number): number | ExactNumber {
  return Number.isInteger(value) ? new ExactNumber(floatText(value)) : value;
}

/** YAML 1.1 knows a float only by its dot. */
export function floatText(value: number): string {
  if (Number.isNaN(value)) return ".nan";
  if (!Number.isFinite(value)) return value > 0 ? ".inf" : "-.inf";
  return Object.is(value, -0) ? "-0.0" : String(value).replace(/^(-?\d+)(e|$)/, "$1.0$2");
}

/** For readers that expect JSON's types. An integer too big for a number keeps its digits, as text. */
export function plainScalar(value: ScalarValue): string | number | boolean | null {
  if (!(value instanceof ExactNumber)) return value;
  return String(value).includes(".") ? Number(value) : String(value);
}

/** The keys of a mapping that Salt reads as numbers or booleans, which an object can only hold as text. */
export const typedKeys = new WeakMap<object, Set<string>>();
