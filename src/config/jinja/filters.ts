import { createHash } from "node:crypto";
import { ADDRESS_FILTERS } from "./address-filters.js";
import { builtin, table } from "./builtin.js";
import { fixed, percentFormat, truncateToInt } from "./format.js";
import { dumpJson, escapeForHtml, loadJson } from "./json.js";
import { getter, LIST_FILTERS, PLAIN_LIST_FILTERS } from "./list-filters.js";
import { add, bounded, negate, slice } from "./operators.js";
import { str, substitute } from "./print.js";
import { regexReplace, search } from "./regex.js";
import { asMarkup, fail, joinText, repeatText, session, spend, unsupported } from "./session.js";
import { capitalize, center, replace, SPACE, splitLines, strip } from "./text-methods.js";
import {
  asFloat,
  asInt,
  asText,
  type Callable,
  Dict,
  DictView,
  generator,
  isNumeric,
  isTrue,
  itemsOf,
  keepMarkup,
  lengthOf,
  PyObject,
  tuple,
  Undefined,
  type Value,
  wrongType,
} from "./values.js";
import { doubleQuoted, dumpYaml, encodeScalar } from "./yaml-dump.js";
import { loadYaml } from "./yaml-load.js";

const textOf = (value: Value): string => asText(str(value));
const DECIMAL = /^[-+]?(\d+(_\d+)*(\.(\d+(_\d+)*)?)?|\.\d+(_\d+)*)(e[-+]?\d+)?$/i;
const TITLE_WORD = new RegExp(`[^-({[<${SPACE}]+`, "g");

function numeral(value: string): string {
  spend(value.length);
  if (/(?![0-9])\p{Nd}/u.test(value)) unsupported("Reading digits other than 0 to 9");
  return strip(value, "both");
}

function toFloat(value: Value): number | undefined {
  if (value instanceof Undefined) value.fail();
  if (typeof value !== "string") return isNumeric(value) ? Number(value) : undefined;
  const text = numeral(value);
  if (/^[-+]?(inf|infinity|nan)$/i.test(text)) return Number(text.replace(/inf.*/i, "Infinity"));
  return DECIMAL.test(text) ? Number(text.replaceAll("_", "")) : undefined;
}

const BASES: Record<number, [prefix: string, digit: string]> = {
  2: ["0b", "[01]"],
  8: ["0o", "[0-7]"],
  10: ["", "\\d"],
  16: ["0x", "[\\da-f]"],
};

function toInt(value: Value, fallback: Value = 0n, base: Value = 10n): Value {
  if (typeof value === "bigint") return value;
  if (typeof value === "string") {
    spend(10);
    const [prefix, digit] = BASES[asInt(base)] ?? unsupported("A base other than 2, 8, 10 or 16");
    const match = new RegExp(`^([-+]?)(?:${prefix})?(${digit}+(?:_${digit}+)*)$`, "i").exec(numeral(value));
    const digits = match?.[2]?.replaceAll("_", "").replace(/^0+(?=.)/, "");
    if (digits) return bounded(BigInt(prefix + digits.slice(0, 1100)) * (match?.[1] === "-" ? -1n : 1n));
  }
  const number = toFloat(value);
  return number === undefined || Number.isNaN(number) ? fallback : truncateToInt(number);
}

function round(value: Value, precision: Value = 0n, method: Value = "common"): Value {
  const [number, digits] = [asFloat(value), asInt(precision)];
  if (digits < 0 || digits > 20 || !Number.isFinite(number)) unsupported("Rounding at this precision");
  if (method === "ceil" || method === "floor") return Math[method](number * 10 ** digits) / 10 ** digits + 0;
  if (method !== "common") fail("The rounding method must be 'common', 'ceil' or 'floor'.");
  return typeof value === "number" ? Math.sign(value) * Number(fixed(Math.abs(value), digits)) : negate(negate(value));
}

function indent(text: Value, width: Value = 4n, first: Value = false, blank: Value = false): string {
  const margin = typeof width === "string" ? width : repeatText(" ", asInt(width));
  const [atFirst, atBlank] = [isTrue(first), isTrue(blank)];
  const lines = splitLines(`${asText(text)}\n`);
  return joinText(
    lines.map((line, at) => ((at === 0 ? atFirst : line || atBlank) ? margin + line : line)),
    "\n",
  );
}

function truncate(
  text: Value,
  length: Value = 255n,
  midWord: Value = false,
  end: Value = "...",
  leeway: Value = null,
): Value {
  const [room, spare] = [asInt(length) - lengthOf(asText(end)), asInt(leeway ?? 5n)];
  if (room < 0 || spare < 0) fail("`truncate` needs a length that holds its ending, and a leeway of 0 or more.");
  if (lengthOf(asText(text)) <= asInt(length) + spare) return text;
  const start = asText(slice(text, 0n, BigInt(room)));
  return add(isTrue(midWord) || !start.includes(" ") ? start : start.slice(0, start.lastIndexOf(" ")), end);
}

function decodeBase64(value: Value): string {
  const text = Buffer.from(asText(value), "base64").toString();
  const isExact = Buffer.from(text).toString("base64") === asText(value).replace(/\s/g, "");
  return isExact ? text : unsupported("`base64_decode` of anything but UTF-8 text in padded base64");
}

function toBool(value: Value): boolean {
  if (typeof value === "string") return /^(yes|1|true)$/i.test(value);
  if (typeof value === "bigint" || typeof value === "boolean") return Number(value) > 0;
  if (value instanceof DictView) unsupported("`to_bool` on a dict view", "Add `| list`.");
  return (Array.isArray(value) || value instanceof Dict || value instanceof Undefined) && isTrue(value);
}

function traverse(data: Value, path: Value, fallback: Value = null, delimiter: Value = ":"): Value {
  let current: Value | undefined = data;
  for (const key of asText(path).split(asText(delimiter), 1000)) {
    if (current instanceof Undefined) current.fail();
    if (Array.isArray(current)) unsupported("`traverse` through a list", "Use [index] for that step.");
    if (!(current instanceof Dict)) return fallback;
    const found: Value | undefined = current.get(key);
    // Salt tries a missing key again as YAML, so that "1" finds 1.
    current = found === undefined && /^[-\w.]+$/.test(key) ? current.get(loadYaml(key)) : found;
  }
  return current === undefined ? fallback : current;
}

const digest = (algorithm: string) => (text: Value) => {
  spend(30);
  return createHash(algorithm).update(asText(text)).digest("hex");
};
const sourceOf = (value: Value): string => (value instanceof PyObject ? str(value) : asText(value));
const pickAttribute = builtin("map(value, attribute, default?)", (items, path, fallback) =>
  itemsOf(items).map(getter(path, fallback)),
);

const FILTERS = table(
  {
    "d|default(value, default_value?, boolean?)": (value, fallback = "", whenFalse = false) =>
      value instanceof Undefined || (isTrue(whenFalse) && !isTrue(value)) ? fallback : value,
    "string(value)": str,
    "safe(value)": (value) => asMarkup(textOf(value)),
    "lower(value)": (value) => keepMarkup(value, textOf(value).toLowerCase()),
    "upper(value)": (value) => keepMarkup(value, textOf(value).toUpperCase()),
    "capitalize(value)": (value) => keepMarkup(value, capitalize(textOf(value))),
    "title(value)": (value) => substitute(textOf(value), TITLE_WORD, capitalize),
    "trim(value, chars?)": (value, chars) => keepMarkup(value, strip(textOf(value), "both", chars)),
    "center(value, width?)": (value, width = 80n) => keepMarkup(value, center(textOf(value), asInt(width))),
    "replace(value, old, new, count?)": (value, old, by, count = null) =>
      replace(textOf(value), textOf(old), textOf(by), asInt(count ?? -1n)),
    "indent(value, width?, first?, blank?)": (value, ...options) => keepMarkup(value, indent(value, ...options)),
    "truncate(s, length?, killwords?, end?, leeway?)": (value, ...options) =>
      keepMarkup(value, truncate(value, ...options)),
    "int(value, default?, base?)": toInt,
    "float(value, default?)": (value, fallback = 0) => toFloat(value) ?? fallback,
    "abs(value)": (value) =>
      typeof value === "number" ? Math.abs(value) : negate(asFloat(value) < 0 ? value : negate(value)),
    "round(value, precision?, method?)": round,
    "json(value, sort_keys?, indent?)": (value, sort = true, margin = null) =>
      asMarkup(dumpJson(value, isTrue(sort), margin)),
    "tojson(value, indent?, sort_keys?)": (value, margin = null, sort = session.plain) => {
      const json = escapeForHtml(dumpJson(value, isTrue(sort), margin));
      return session.plain ? asMarkup(json) : json;
    },
    "yaml(value, flow_style?)": (value, flow = true) =>
      asMarkup(dumpYaml(value, typeof flow === "boolean" ? flow : wrongType(flow, "True or False"))),
    "yaml_encode(value)": encodeScalar,
    "yaml_dquote(value)": (value) => doubleQuoted(textOf(value), false),
    "yaml_squote(value)": (value) =>
      /[\n\x85\u2028\u2029]/.test(textOf(value))
        ? unsupported("`yaml_squote` on several lines", "Use yaml_dquote.")
        : `'${replace(textOf(value), "'", "''", -1)}'`,
    "load_yaml(value)": (value) => loadYaml(sourceOf(value)),
    "load_json(value)": (value) => loadJson(sourceOf(value)),
    "load_text(value)": (value) => (value instanceof PyObject ? str(value) : value),
    "to_bool(value)": toBool,
    "traverse(data, key, default?, delimiter?)": traverse,
    "quote(value)": (value) =>
      value !== "" && !/[^\w@%+=:,./-]/.test(asText(value)) ? value : `'${replace(asText(value), "'", `'"'"'`, -1)}'`,
    "regex_escape(value)": (value) =>
      substitute(asText(value), /[()[\]{}?*+\-|^$\\.&~# \t-\r]/g, (char) => `\\${char}`),
    "regex_search(txt, rgx, ignorecase?, multiline?)": (text, pattern, ...flags) =>
      search(false, text, pattern, ...flags),
    "regex_match(txt, rgx, ignorecase?, multiline?)": (text, pattern, ...flags) =>
      search(true, text, pattern, ...flags),
    "regex_replace(txt, rgx, val, ignorecase?, multiline?)": regexReplace,
    "base64_encode(value)": (value) => asText(Buffer.from(asText(value)).toString("base64")),
    "base64_decode(value)": decodeBase64,
    "md5(value)": digest("md5"),
    "sha1(value)": digest("sha1"),
    "sha256(value)": digest("sha256"),
    "sha512(value)": digest("sha512"),
  },
  {
    format: ([template = null, ...args], keywords) => {
      if (args.length > 0 && keywords.size > 0) fail("`format` takes values by position or by name, not both.");
      return percentFormat(str(template), keywords.size > 0 ? new Dict(keywords) : tuple(args));
    },
    map: ([items = null, name, ...args], keywords) =>
      generator(() => {
        if (!isTrue(items)) return [];
        if (name === undefined) return itemsOf(pickAttribute([items], keywords));
        const filter = findFilter(asText(name));
        return itemsOf(items).map((item) => filter([item, ...args], keywords));
      }),
  },
);

export function findFilter(name: string): Callable {
  const own = session.plain ? PLAIN_LIST_FILTERS.get(name) : undefined;
  return (
    own ??
    FILTERS.get(name) ??
    LIST_FILTERS.get(name) ??
    ADDRESS_FILTERS.get(name) ??
    unsupported(`The filter "${name}"`)
  );
}
