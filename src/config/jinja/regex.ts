import { createContext, Script } from "node:vm";
import { codeOf } from "../../common/errors.js";
import { fail, joinText, refuse, session, spend, unsupported } from "./session.js";
import { SPACE } from "./text-methods.js";
import { asText, isTrue, tuple, type Value } from "./values.js";

const MAX_REGEX_MS = 1000;
const CLASSES: Record<string, string> = { d: "\\p{Nd}", w: "\\p{L}\\p{N}_", s: SPACE };
const PIECE = /\\x[\da-fA-F]{2}|\\u[\da-fA-F]{4}|\\.|\(\?P<|\(\?<?[=!]|\(\?.|\[\^?\]?|\{\d*,?\d*\}|./gsu;
const literal = (char: string): string => `\\u{${char.codePointAt(0)?.toString(16)}}`;

function translateEscape(piece: string, inClass: boolean): string {
  const letter = piece.slice(1);
  if (/^([tnrfv]|x..|u....)$/.test(letter)) return piece;
  if (!/^[a-z\d]$/i.test(letter)) return literal(letter);
  const members = CLASSES[letter.toLowerCase()];
  const negated = letter < "a";
  if (members && !inClass) return `[${negated ? "^" : ""}${members}]`;
  if (members && !negated) return members;
  const word = `[${CLASSES.w}]`;
  const anchors: Record<string, string> = { A: "^", Z: "$", b: `(?:(?<=${word})(?!${word})|(?<!${word})(?=${word}))` };
  return (inClass ? undefined : anchors[letter]) ?? unsupported(`${piece} in a regular expression`);
}

/** Python's dialect in JavaScript's. */
function translate(pattern: string, multiline: boolean): string {
  const plain: Record<string, string> = {
    ".": "[^\\n]",
    "^": multiline ? "(?<![^\\n])" : "^",
    $: multiline ? "(?![^\\n])" : "(?=\\n?$)",
    "(?P<": "(?<",
  };
  let inClass = false;
  return pattern.replace(PIECE, (piece) => {
    if (piece.length > 1 && piece[0] === "\\") return translateEscape(piece, inClass);
    if (inClass) {
      inClass = !piece.endsWith("]");
      return piece.replace(/[[{}]/g, literal);
    }
    inClass = piece[0] === "[";
    if (inClass) return piece.replace("]", "\\]");
    if (/^([{}\]]|\{\})$/.test(piece)) return piece.replace(/./g, literal);
    if (/^\(\?[^:=!]$/.test(piece)) unsupported(`${piece} in a regular expression`);
    return plain[piece] ?? piece.replace("{,", "{0,");
  });
}

const compiled = new Map<string, RegExp>();

function compile(pattern: string, flags: string, multiline: boolean): RegExp {
  const key = `${flags} ${multiline} ${pattern}`;
  const known = compiled.get(key);
  if (known) return known;
  if (pattern.length > 2000) refuse("A regular expression is longer than 2,000 characters.");
  spend(500 + pattern.length * 300);
  const leading = pattern.startsWith("(?i)");
  const source = translate(leading ? pattern.slice(4) : pattern, multiline);
  if (compiled.size > 200) compiled.clear();
  try {
    const regex = new RegExp(source, leading && !flags.includes("i") ? `${flags}iu` : `${flags}u`);
    compiled.set(key, regex);
    return regex;
  } catch {
    return fail(`"${pattern}" is not a regular expression that can be read.`, "Check its brackets and escapes.");
  }
}

let guard: { script: Script; context: { work?: () => unknown } } | undefined;

/** Backtracking cannot be counted in steps, so it is timed, and a pattern that could run away gets a watchdog. */
function timed<T>(pattern: string, text: string, work: () => T): T {
  const tooSlow = (): never => refuse("The template's regular expressions take more than a second.");
  if (session.regexMs >= MAX_REGEX_MS) tooSlow();
  const choices = pattern.match(/[*+?{|]/g)?.length ?? 0;
  const harmless = !/\)[*+{]/.test(pattern) && (text.length + 2) ** (choices + 1) < 1e7;
  const measured = (): T => {
    const start = performance.now();
    const result = work();
    session.regexMs += performance.now() - start;
    return result;
  };
  spend(harmless ? 10 : 500);
  if (harmless) return measured();
  guard ??= { script: new Script("work()"), context: createContext({}) };
  guard.context.work = measured;
  try {
    return guard.script.runInContext(guard.context, { timeout: Math.ceil(MAX_REGEX_MS - session.regexMs) });
  } catch (error) {
    if (codeOf(error) === "ERR_SCRIPT_EXECUTION_TIMEOUT") tooSlow();
    throw error;
  }
}

/** JavaScript forgets a group at each repeat of the group around it, and Python does not. */
function checkGroups(pattern: string, groups: (string | undefined)[]): void {
  if (groups.includes(undefined) && /\).*\)[*+{]/.test(pattern)) {
    unsupported("An optional group inside a repeated group", "Capture the whole repeat.");
  }
}

/** The groups of the first match, or None. */
export function search(
  anchored: boolean,
  text: Value,
  pattern: Value,
  ignoreCase: Value = false,
  multiline: Value = false,
): Value {
  const regex = compile(asText(pattern), (anchored ? "y" : "") + (isTrue(ignoreCase) ? "i" : ""), isTrue(multiline));
  regex.lastIndex = 0;
  const match = timed(asText(pattern), asText(text), () => regex.exec(asText(text)));
  if (match) checkGroups(asText(pattern), match);
  return match && tuple(match.slice(1).map((group) => group ?? null));
}

const REPLACEMENT_ESCAPES: Record<string, string> = { n: "\n", t: "\t", r: "\r", "\\": "\\" };

function expand(replacement: string, match: RegExpExecArray): string {
  spend(replacement.length + 5);
  return replacement.replace(
    /\\(?:g<(\w+)>|([1-9]\d?)(?!\d)|(.?))/gs,
    (all, name?: string, digits?: string, char = "") => {
      const group = name ?? digits;
      if (group === undefined)
        return REPLACEMENT_ESCAPES[char] ?? (/^[^a-z\d]$/i.test(char) ? all : unsupported(`${all} in a replacement`));
      if (Number(group) < match.length) return asText(match[Number(group)] ?? "");
      if (match.groups && group in match.groups) return asText(match.groups[group] ?? "");
      return fail(`The pattern has no group ${group}.`, "Correct the replacement.");
    },
  );
}

export function regexReplace(
  value: Value,
  pattern: Value,
  replacement: Value,
  ignoreCase: Value = false,
  multiline: Value = false,
): Value {
  const [text, source, template] = [asText(value), asText(pattern), asText(replacement)];
  const regex = compile(source, isTrue(ignoreCase) ? "gi" : "g", isTrue(multiline));
  return timed(source, text, () => {
    const parts: string[] = [];
    let end = 0;
    for (const match of text.matchAll(regex)) {
      // After an empty match Python tries for a longer one at the same place, and JavaScript moves on.
      if (match[0] === "" && match.index < text.length && /[*?}]\?|\|/.test(source)) {
        unsupported(
          "Replacing an empty match of a pattern with | or a lazy repeat",
          "Make it match at least one character.",
        );
      }
      if (template.includes("\\")) checkGroups(source, match);
      parts.push(text.slice(end, match.index), expand(template, match));
      end = match.index + match[0].length;
    }
    return joinText([...parts, text.slice(end)]);
  });
}
