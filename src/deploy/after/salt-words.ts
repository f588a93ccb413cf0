// The arguments of a Salt function, as the lines that `salt-call --args-stdin` reads.
import { isMapping, type Mapping } from "../../common/data.js";
import { typedKeys } from "../../config/scalars.js";
import { dumpSaltYaml } from "../../config/yaml-writer.js";

export const FUNCTION_NAME = /^[\w-]+\.[\w.-]+$/;
export const KEYWORD = /^[A-Za-z_][\w.-]*$/;

/** Salt leaves the quotes on a word that has a `#`, and reads the line in the host's locale. */
function quoted(text: string): string {
  return JSON.stringify(text).replace(/[^ -~]|#/gu, (character) => {
    return `\\U${(character.codePointAt(0) ?? 0).toString(16).padStart(8, "0")}`;
  });
}

/** YAML on one line. */
function flow(value: unknown): string {
  if (typeof value === "string") return quoted(value);
  if (Array.isArray(value)) return `[${value.map(flow).join(", ")}]`;
  if (!isMapping(value) || value instanceof Date) return dumpSaltYaml(value).trimEnd();
  const key = (name: string): string => (typedKeys.get(value)?.has(name) ? name : quoted(name));
  const entries = Object.entries(value).map(([name, item]) => `${key(name)}: ${flow(item)}`);
  return `{${entries.join(", ")}}`;
}

/** Values that Salt is to receive with the types that they have. */
export function wordsOfValues(args: unknown[] = [], kwargs: Mapping = {}): string[] {
  return [...args.map(flow), ...Object.entries(kwargs).map(([name, value]) => `${name}=${flow(value)}`)];
}

/** Words as typed on a command line, for Salt to read as YAML. One with a line break is text to Salt. */
export function wordsAsTyped(words: string[]): string[] {
  return words.map((word) => (/[\r\n]/.test(word) ? quoted(word) : word));
}

/** Splits at spaces, minding quotes and backslashes as a shell does. `undefined` if a quote is left open. */
export function splitWords(text: string): string[] | undefined {
  const word = /(?:[^\s'"\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")+/gs;
  if (text.replace(word, "").trim() !== "") return undefined;
  const unquote = (_: string, escaped?: string, single?: string, double?: string): string =>
    escaped ?? single ?? String(double).replace(/\\(["\\$`])/g, "$1");
  return (text.match(word) ?? []).map((each) => each.replace(/\\(.)|'([^']*)'|"((?:[^"\\]|\\.)*)"/gs, unquote));
}
