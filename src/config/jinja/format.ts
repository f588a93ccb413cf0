import { floatText, repr, str } from "./print.js";
import { fail, joinText, repeatText, spend, unsupported } from "./session.js";
import {
  asDict,
  asFloat,
  asInt,
  asText,
  checkNotEscaped,
  Dict,
  isNumeric,
  isTuple,
  itemsOf,
  type Keywords,
  lengthOf,
  Undefined,
  type Value,
  wrongType,
} from "./values.js";

interface Layout {
  fill: string;
  align: string;
  width: number;
}

interface NumberStyle {
  type: string;
  sign: string;
  alternate: boolean;
  precision: number | undefined;
  grouping?: string | undefined;
}

export function pad(text: string, { fill, align, width }: Layout): string {
  const missing = width - lengthOf(text);
  if (missing <= 0) return text;
  const left = align === "<" ? 0 : align === "^" ? Math.floor(missing / 2) : missing;
  const prefix = align === "=" ? (/^[-+ ]?(0[xXob])?/.exec(text)?.[0] ?? "") : "";
  return prefix + repeatText(fill, left) + text.slice(prefix.length) + repeatText(fill, missing - left);
}

/** Like `toFixed`, but an exact tie goes to the even digit, as in Python. */
export function fixed(size: number, digits: number): string {
  if (digits > 40) unsupported("A precision over 40");
  spend(30);
  if (size >= 1e21) return `${BigInt(size)}${digits ? "." : ""}${"0".repeat(digits)}`;
  const exact = size.toFixed(100);
  const cut = exact.indexOf(".") + 1 + digits;
  const kept = exact.slice(0, cut).replace(/\.$/, "");
  return /^50*$/.test(exact.slice(cut)) && /[02468]$/.test(kept) ? kept : size.toFixed(digits);
}

const RADIX: Record<string, number> = { d: 10, x: 16, X: 16, o: 8, b: 2 };

function digitsOf(value: bigint | number, { type, precision, alternate }: NumberStyle): string {
  const radix = RADIX[type];
  if (radix) {
    if (typeof value !== "bigint") return wrongType(value, "a whole number");
    const digits = pad((value < 0 ? -value : value).toString(radix), { fill: "0", align: ">", width: precision ?? 0 });
    const text = (alternate && radix !== 10 ? `0${type}` : "") + digits;
    return type === "X" ? text.toUpperCase() : text;
  }
  const size = Math.abs(Number(value));
  if (!alternate && Number.isFinite(size)) {
    if (type === "f" || type === "F") return fixed(size, precision ?? 6);
    if (type === "%") return `${fixed(size * 100, precision ?? 6)}%`;
    if (type === "" && precision === undefined) return floatText(size);
  }
  return unsupported(`The format "${type}" for ${repr(value)}`, "Use d, x, o, b, f or s.");
}

function numberText(value: bigint | number, style: NumberStyle): string {
  let digits = digitsOf(value, style);
  spend(digits.length);
  const { grouping } = style;
  if (grouping) digits = digits.replace(/^\d+/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, grouping));
  return (value < 0 || Object.is(value, -0) ? "-" : style.sign.replace("-", "")) + digits;
}

const truncate = (text: string, length?: number): string =>
  length === undefined ? text : itemsOf(text).slice(0, length).join("");

function asNumber(value: Value): bigint | number {
  if (!isNumeric(value)) return wrongType(value, "a number");
  return typeof value === "boolean" ? BigInt(value) : value;
}

export function truncateToInt(value: number): bigint {
  return Number.isFinite(value) ? BigInt(Math.trunc(value)) : fail(`${floatText(value)} is not a whole number.`);
}

function percentField(value: Value, type: string, flags: string, width: number, precision?: number): string {
  const layout = { fill: " ", align: flags.includes("-") ? "<" : ">", width };
  if (type === "s" || type === "r") return pad(truncate(type === "s" ? str(value) : repr(value), precision), layout);
  if (type === "c") return pad(typeof value === "string" && lengthOf(value) === 1 ? value : character(value), layout);
  if (!/^[diuxXofF]$/.test(type))
    unsupported(`The format "%${type}"`, "Use %s, %d, %x, %o or %f, or %% for a percent sign.");
  let number = asNumber(value);
  const decimal = "diu".includes(type);
  if (decimal && typeof number === "number") number = truncateToInt(number);
  const sign = flags.includes("+") ? "+" : flags.includes(" ") ? " " : "";
  const text = numberText(number, { type: decimal ? "d" : type, sign, alternate: flags.includes("#"), precision });
  return pad(text, flags.includes("0") && !flags.includes("-") ? { fill: "0", align: "=", width } : layout);
}

function character(value: Value): string {
  const code = asInt(value);
  return code >= 0 && code <= 0x10ffff ? String.fromCodePoint(code) : fail(`${code} is not a character code.`);
}

/** Replaces each match with a field, paying as it goes. */
function fillIn(template: string, pattern: RegExp, field: (match: RegExpExecArray) => string): string {
  const parts: string[] = [];
  let end = 0;
  for (const match of asText(template).matchAll(pattern)) {
    spend(6);
    const text = field(match);
    checkNotEscaped(template, text);
    parts.push(template.slice(end, match.index), text);
    end = match.index + match[0].length;
  }
  return joinText([...parts, template.slice(end)]);
}

const PERCENT_FIELD = /%(?:\(([^()]*)\))?([-+ #0]*)(\*|\d*)(?:\.(\*|\d*))?[hlL]?(.?)/gs;

/** `template % values`. */
export function percentFormat(template: string, values: Value): string {
  const queue = isTuple(values) ? values.items : [values];
  const miscount = (problem: string): never =>
    fail(`${problem} values for the format ${repr(template)}.`, "Give one for each %, as in '%s%d' % (a, b).");
  let used = 0;
  const next = (): Value => (used < queue.length ? (queue[used++] ?? null) : miscount("Too few"));
  const text = fillIn(template, PERCENT_FIELD, ([all, key, flags = "", width, precision, type = ""]) => {
    if (all === "%%") return "%";
    const size = width === "*" ? asInt(next()) : Number(width);
    const digits = precision === "*" ? Math.max(0, asInt(next())) : precision === undefined ? undefined : +precision;
    if (key !== undefined) used = queue.length;
    const value = key === undefined ? next() : asDict(values).get(key);
    if (value === undefined) return fail(`The format needs the key ${repr(key ?? "")}.`, "Add it to the dict.");
    return percentField(value, type, size < 0 ? `${flags}-` : flags, Math.abs(size), digits);
  });
  if (used < queue.length && !(values instanceof Dict) && !Array.isArray(values)) miscount("Too many");
  return text;
}

const SPEC = /^(?:(.)?([<>=^]))?([-+ ])?(#)?(0)?(\d*)([,_])?(?:\.(\d+))?([a-zA-Z%]?)$/su;

function braceField(value: Value, spec: string): string {
  if (spec === "") return str(value);
  const invalid = (): never => unsupported(`The format "${spec}" for ${repr(value)}`);
  const [, fill, align, sign = "", alternate, zero, width, grouping, digits, type = ""] = SPEC.exec(spec) ?? invalid();
  const precision = digits === undefined ? undefined : Number(digits);
  const layout = { fill: fill ?? (zero ? "0" : " "), width: Number(width) };
  if (typeof value === "string") {
    if (sign || alternate || grouping || (zero && !align) || align === "=" || (type && type !== "s")) invalid();
    return pad(truncate(value, precision), { ...layout, align: align ?? "<" });
  }
  const number = asNumber(value);
  const kind = type || (typeof number === "bigint" ? "d" : "");
  if ((RADIX[kind] && digits) || (grouping && (layout.fill === "0" || (RADIX[kind] ?? 10) !== 10))) invalid();
  const style = { type: kind, sign, alternate: Boolean(alternate), precision, grouping };
  return pad(numberText(RADIX[kind] ? number : asFloat(number), style), {
    ...layout,
    align: align ?? (zero ? "=" : ">"),
  });
}

const BRACE_FIELD = /\{\{|\}\}|\{(\w*)((?:\.\w+|\[[^\]{}]+\])*)(?:!([rs]))?(?::((?:[^{}]|\{\w*\})*))?\}|[{}]/g;

/** `template.format(...)`. */
export function braceFormat(template: string, args: Value[], keywords: Keywords): Value {
  let automatic = 0;
  let manual = false;
  const field = ([all, name, path = "", conversion, spec = ""]: RegExpExecArray): string => {
    if (all === "{{" || all === "}}") return all.charAt(0);
    if (name === undefined) return fail(`A brace in ${repr(template)} starts no field.`, "Write {{ or }} for a brace.");
    manual ||= /^\d+$/.test(name);
    let value = /^\d*$/.test(name) ? args[name ? Number(name) : automatic++] : keywords.get(name);
    if (manual && automatic) fail("A format cannot mix {} with {0}.", "Number all of the fields or none.");
    for (const [, dotted, key = ""] of path.matchAll(/\.(\w+)|\[(.+?)\]/g)) {
      const index = /^\d+$/.test(key) ? BigInt(key) : key;
      if (value === undefined || value instanceof Undefined) break;
      value = value instanceof Dict ? value.get(dotted ?? index) : itemsOf(value)[asInt(index)];
    }
    if (value === undefined) return fail(`The format has no value for ${all}.`, "Pass one to format().");
    const shown = conversion === "r" ? repr(value) : conversion ? str(value) : value;
    return braceField(shown, spec.includes("{") ? fillIn(spec, BRACE_FIELD, field) : spec);
  };
  return fillIn(template, BRACE_FIELD, field);
}
