import { table } from "./builtin.js";
import { braceFormat, pad } from "./format.js";
import { slice } from "./operators.js";
import { repr, substitute } from "./print.js";
import { fail, joinText, spend, unsupported } from "./session.js";
import { asInt, asText, isTrue, isTuple, itemsOf, lengthOf, tuple, type Value } from "./values.js";

/** Python's white space, which is not JavaScript's. */
export const SPACE = "\\t-\\r\\x1c-\\x20\\x85\\xa0\\u1680\\u2000-\\u200a\\u2028\\u2029\\u202f\\u205f\\u3000";
const ONE_SPACE = new RegExp(`[${SPACE}]`);
const WORD = new RegExp(`[^${SPACE}]+`, "g");
const LINE_BREAK = "\\r\\n|[\\n-\\r\\x1c-\\x1e\\x85\\u2028\\u2029]";

export function strip(text: string, sides: "left" | "right" | "both", chars: Value = null): string {
  const set = chars === null ? undefined : new Set(itemsOf(asText(chars)));
  if (set && /[\ud800-\udfff]/.test(asText(chars))) unsupported("Stripping a character beyond U+FFFF");
  const goes = (at: number): boolean => {
    spend(1);
    return set ? set.has(text.charAt(at)) : ONE_SPACE.test(text.charAt(at));
  };
  let [start, end] = [0, text.length];
  while (sides !== "right" && start < end && goes(start)) start++;
  while (sides !== "left" && end > start && goes(end - 1)) end--;
  return text.slice(start, end);
}

function split(text: string, separator: Value, limit: number): string[] {
  spend(text.length);
  if (separator === null) {
    const words: string[] = [];
    for (const match of text.matchAll(WORD)) {
      spend(3);
      if (words.length === limit) return [...words, text.slice(match.index)];
      words.push(match[0]);
    }
    return words;
  }
  const by = asText(separator) || fail("Cannot split at an empty text.", "Use `| list` to get the characters.");
  const parts = text.split(by);
  spend(parts.length);
  return limit < 0 || parts.length <= limit ? parts : [...parts.slice(0, limit), parts.slice(limit).join(by)];
}

export const reversed = (text: string): string => itemsOf(text).reverse().join("");

function splitFromRight(text: string, separator: Value, limit: number): string[] {
  return split(reversed(text), separator === null ? null : reversed(asText(separator)), limit)
    .map(reversed)
    .reverse();
}

export function splitLines(text: string, keepEnds = false): string[] {
  spend(text.length);
  const parts = text.split(new RegExp(`(${LINE_BREAK})`));
  spend(parts.length);
  const lines = parts.flatMap((part, at) => (at % 2 ? [] : [keepEnds ? part + (parts[at + 1] ?? "") : part]));
  return parts.at(-1) === "" ? lines.slice(0, -1) : lines;
}

export function replace(text: string, old: string, replacement: string, count: number): string {
  if (old !== "") return joinText(split(text, old, count), replacement);
  const parts = ["", ...itemsOf(text).map(asText), ""];
  const end = count < 0 ? parts.length : count + 1;
  return joinText(parts.slice(0, end), replacement) + parts.slice(end).join("");
}

export function capitalize(text: string): string {
  const [first = ""] = text;
  return first.toUpperCase() + text.slice(first.length).toLowerCase();
}

export function center(text: string, width: number, fill = " "): string {
  const missing = width - lengthOf(text);
  // With an odd gap, Python puts the extra character on the left only if the width is odd.
  const shifted = missing > 0 && missing % 2 && width % 2 ? fill + text : text;
  return pad(shifted, { fill, align: "^", width });
}

const oneChar = (fill: Value): string =>
  lengthOf(asText(fill)) === 1 ? asText(fill) : fail("The fill must be one character.");
const affixes = (value: Value): string[] => (isTuple(value) ? itemsOf(value) : [value]).map(asText);

function find(text: string, part: string, start: Value, last: boolean): bigint {
  if (start !== null && asInt(start) > lengthOf(text)) return -1n;
  const rest = start === null ? text : asText(slice(text, start, null));
  if (last) spend((rest.length * part.length) >> 4);
  const at = last ? rest.lastIndexOf(part) : rest.indexOf(part);
  return at < 0 ? -1n : BigInt(lengthOf(text) - lengthOf(rest.slice(at)));
}

function partition(parts: string[], separator: Value, whenAbsent: Value[]): Value {
  return tuple(parts.length === 2 ? [parts[0] ?? "", separator, parts[1] ?? ""] : whenAbsent);
}

export const isLower = (text: string): boolean => /\p{Lowercase}/u.test(text) && !/[\p{Uppercase}\p{Lt}]/u.test(text);
export const isUpper = (text: string): boolean => /\p{Uppercase}/u.test(text) && !/[\p{Lowercase}\p{Lt}]/u.test(text);
const hasNo = (pattern: RegExp) => (text: Value) => text !== "" && !pattern.test(asText(text));

export const TEXT_METHODS = table(
  {
    "lower(self)": (text) => asText(text).toLowerCase(),
    "upper(self)": (text) => asText(text).toUpperCase(),
    "capitalize(self)": (text) => capitalize(asText(text)),
    "title(self)": (text) => substitute(asText(text), /\p{Cased}+/gu, capitalize),
    "strip(self, chars?)": (text, chars) => strip(asText(text), "both", chars),
    "lstrip(self, chars?)": (text, chars) => strip(asText(text), "left", chars),
    "rstrip(self, chars?)": (text, chars) => strip(asText(text), "right", chars),
    "split(self, sep?, maxsplit?)": (text, by = null, limit = -1n) => split(asText(text), by, asInt(limit)),
    "rsplit(self, sep?, maxsplit?)": (text, by = null, limit = -1n) => splitFromRight(asText(text), by, asInt(limit)),
    "splitlines(self, keepends?)": (text, keep = false) => splitLines(asText(text), isTrue(keep)),
    "partition(self, sep)": (text, by) => partition(split(asText(text), asText(by), 1), by, [text, "", ""]),
    "rpartition(self, sep)": (text, by) => partition(splitFromRight(asText(text), asText(by), 1), by, ["", "", text]),
    "join(self, items)": (text, items) => joinText(itemsOf(items).map(asText), asText(text)),
    "replace(self, old, new, count?)": (text, old, by, count = -1n) =>
      replace(asText(text), asText(old), asText(by), asInt(count)),
    "startswith(self, prefix)": (text, prefix) => affixes(prefix).some((one) => asText(text).startsWith(one)),
    "endswith(self, suffix)": (text, suffix) => affixes(suffix).some((one) => asText(text).endsWith(one)),
    "removeprefix(self, prefix)": (text, prefix) =>
      asText(text).startsWith(asText(prefix)) ? slice(text, BigInt(lengthOf(prefix)), null) : text,
    "removesuffix(self, suffix)": (text, suffix) =>
      asText(text).endsWith(asText(suffix)) ? slice(text, 0n, BigInt(lengthOf(text) - lengthOf(suffix))) : text,
    "find(self, sub, start?)": (text, part, start = null) => find(asText(text), asText(part), start, false),
    "rfind(self, sub, start?)": (text, part, start = null) => find(asText(text), asText(part), start, true),
    "index(self, sub, start?)": (text, part, start = null) => {
      const at = find(asText(text), asText(part), start, false);
      return at < 0 ? fail(`The text does not contain ${repr(part)}.`, "Use find(), which gives -1.") : at;
    },
    "count(self, sub)": (text, part) =>
      BigInt(part === "" ? lengthOf(text) + 1 : split(asText(text), asText(part), -1).length - 1),
    "zfill(self, width)": (text, width) => {
      const sign = /^[-+]?/.exec(asText(text))?.[0] ?? "";
      return sign + pad(asText(text).slice(sign.length), { fill: "0", align: ">", width: asInt(width) - sign.length });
    },
    "ljust(self, width, fill?)": (text, width, fill = " ") =>
      pad(asText(text), { fill: oneChar(fill), align: "<", width: asInt(width) }),
    "rjust(self, width, fill?)": (text, width, fill = " ") =>
      pad(asText(text), { fill: oneChar(fill), align: ">", width: asInt(width) }),
    "center(self, width, fill?)": (text, width, fill = " ") => center(asText(text), asInt(width), oneChar(fill)),
    "isdigit|isdecimal|isnumeric(self)": (text) =>
      /[\p{No}\p{Nl}]/u.test(asText(text)) ? unsupported(`Testing ${repr(text)} for digits`) : hasNo(/\P{Nd}/u)(text),
    "isalpha(self)": hasNo(/\P{L}/u),
    "isalnum(self)": hasNo(/[^\p{L}\p{N}]/u),
    "isspace(self)": hasNo(new RegExp(`[^${SPACE}]`)),
    "islower(self)": (text) => isLower(asText(text)),
    "isupper(self)": (text) => isUpper(asText(text)),
  },
  { format: ([text = null, ...args], keywords) => braceFormat(asText(text), args, keywords) },
);
