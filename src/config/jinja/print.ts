import { pythonEscape } from "../../common/escapes.js";
import { joinText, nested, session, spend, spendText, unsupported } from "./session.js";
import { Dict, NO_ELSE, PyObject, Series, typeName, Undefined, type Value } from "./values.js";

const MOST_WARNINGS = 20;

/** Python's `str()`. */
export function str(value: Value): string {
  if (typeof value === "string") return value;
  if (value instanceof Undefined) return value.lenient ? nothingFor(value) : value.fail();
  return (value instanceof PyObject ? value.parts.text : undefined) ?? repr(value);
}

function nothingFor({ reason }: Undefined): string {
  const { at, warnings } = session;
  if (reason !== NO_ELSE && warnings.size < MOST_WARNINGS) {
    const fix = "Check the spelling, or add `| default('')`.";
    warnings.set(at, { code: "template-undefined", at, message: `${reason} Nothing is put in its place.`, fix });
  }
  return "";
}

/** Python's `repr()`. */
export function repr(value: Value): string {
  spend(2);
  if (value === null) return "None";
  if (typeof value === "boolean") return value ? "True" : "False";
  if (typeof value === "bigint") return intText(value);
  if (typeof value === "number") return floatText(value);
  if (typeof value === "string") return quoted(value);
  if (value instanceof Undefined) return value.fail();
  if (Array.isArray(value)) return `[${listed(value)}]`;
  if (value instanceof Dict) {
    const pairs = nested(() => value.entries().map(([key, item]) => `${repr(key)}: ${repr(item)}`));
    return `{${joinText(pairs, ", ")}}`;
  }
  if (value instanceof Series) {
    if (value.kind === "tuple") return `(${listed(value.items)}${value.items.length === 1 ? "," : ""})`;
    if (value.kind.startsWith("dict_")) return `${value.kind}([${listed(value.items)}])`;
  }
  const fix =
    value instanceof Series ? "Add `| list` or `| join`." : "Call it with (), or print one of its attributes.";
  return unsupported(`Printing a ${typeName(value)}`, fix);
}

const listed = (items: Value[]): string =>
  joinText(
    nested(() => items.map(repr)),
    ", ",
  );

function intText(value: bigint): string {
  const text = String(value);
  spend(text.length >> 1);
  return text;
}

export function floatText(value: number): string {
  spend(4);
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "nan" : value > 0 ? "inf" : "-inf";
  if (value === 0) return Object.is(value, -0) ? "-0.0" : "0.0";
  const size = Math.abs(value);
  if (size >= 1e16 || size < 1e-4) return value.toExponential().replace(/e([+-])(\d)$/, "e$10$2");
  return Number.isInteger(value) ? `${value}.0` : String(value);
}

/** `replace`, paying for each match. */
export function substitute(text: string, pattern: RegExp, replacement: (match: string) => string): string {
  // V8 collects every match before the first callback, so the worst case is paid for in advance.
  spend(text.length);
  const result = text.replace(pattern, (match) => {
    spend(3);
    return replacement(match);
  });
  spendText(result.length);
  return result;
}

function quoted(text: string): string {
  const quote = text.includes("'") && !text.includes('"') ? '"' : "'";
  const body = substitute(text, /['\\]|(?! )[\p{C}\p{Z}]/gu, (char) => {
    if (char === "'") return quote === "'" ? "\\'" : char;
    return pythonEscape(char);
  });
  return quote + body + quote;
}
