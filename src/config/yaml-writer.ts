import { isMapping, type Mapping } from "../common/data.js";
import { hexEscape, unicodeEscape } from "../common/escapes.js";
import { ExactNumber, floatText, typedKeys, typeScalar } from "./scalars.js";

const WORDS = /^[A-Za-z_/][\w./@+-]*(?:[ :][\w./@+-]+)*$/;
const IPV4 = /^\d+(?:\.\d+){3}$/;
/** Text to Salt, but a boolean or a number to other readers of YAML 1.1. */
const AMBIGUOUS = /^(?:[yn]|e[-+]?\d+)$/i;
/** YAML allows a key without a leading `?` only up to 1,024 characters. */
const LONGEST_SIMPLE_KEY = 250;

/** YAML in block style with sorted keys, which Salt's loader reads back as the same data. */
export function dumpSaltYaml(data: unknown): string {
  return `${(block(data) ?? [inline(data)]).join("\n")}\n`;
}

/** The lines of a list or mapping, or `undefined` for what fits on one line. */
function block(data: unknown): string[] | undefined {
  if (data instanceof Date) return undefined;
  const lines = Array.isArray(data) ? data.flatMap(itemLines) : isMapping(data) ? mappingLines(data) : [];
  return lines.length > 0 ? lines : undefined;
}

function itemLines(item: unknown): string[] {
  return (block(item) ?? [inline(item)]).map((line, index) => `${index === 0 ? "-" : " "} ${line}`);
}

function mappingLines(mapping: Mapping): string[] {
  const names = Object.keys(mapping).filter((name) => mapping[name] !== undefined);
  return names.sort().flatMap((name) => {
    const key = typedKeys.get(mapping)?.has(name) ? name : quoted(name);
    const head = key.length > LONGEST_SIMPLE_KEY ? `? ${key}` : undefined;
    const value = mapping[name];
    const nested = block(value)?.map((line) => (Array.isArray(value) ? line : `  ${line}`));
    const first = `${head ? "" : key}:${nested ? "" : ` ${inline(value)}`}`;
    return [...(head ? [head] : []), first].concat(nested ?? []);
  });
}

function inline(value: unknown): string {
  if (value === null || value === undefined) return "null";
  if (typeof value === "string") return quoted(value);
  if (typeof value === "number") return Number.isSafeInteger(value) ? String(value) : floatText(value);
  if (value instanceof Date) return quoted(value.toISOString());
  if (value instanceof Uint8Array) return quoted(Buffer.from(value).toString());
  if (value instanceof ExactNumber || typeof value !== "object") return String(value);
  return Array.isArray(value) ? "[]" : "{}";
}

function quoted(text: string): string {
  const safe = text.length < 1000 && (WORDS.test(text) || IPV4.test(text));
  if (safe && !AMBIGUOUS.test(text) && typeScalar(text) === text) return text;
  // JSON's quoting is YAML's too. With all but ASCII escaped, the host's locale cannot matter.
  return JSON.stringify(text).replace(/[^ -~]/gu, (one) => (one.length > 1 ? hexEscape(one) : unicodeEscape(one)));
}
