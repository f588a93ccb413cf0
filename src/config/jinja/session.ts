import { ConfigError } from "../../common/errors.js";
import type { Position, Problem } from "../../common/problem.js";
import { LIMITS } from "../limits.js";

const MAX_TEXT = LIMITS.fileBytes;
const MAX_DEPTH = LIMITS.nesting;
/** Whatever takes time or memory is paid for in steps, so this one number bounds both. */
const MAX_STEPS = 15_000_000;

function newSession(file: string) {
  return {
    /** The tag being read or run, which an error names. */
    at: { file } as Position,
    steps: 0,
    depth: 0,
    regexMs: 0,
    /** Jinja with none of Salt's filters over its own, as for a deploy script. */
    plain: false,
    /** Whether an undefined value is empty and false rather than an error. */
    lenient: false,
    /** By place, so that a loop gives each once. */
    warnings: new Map<Position, Problem>(),
    /** The environment variables that were read, and those that were unset or empty and had no default. */
    variablesRead: new Set<string>(),
    variablesUnset: new Set<string>(),
    /** Texts that Python holds as `Markup`, which escapes whatever is added to it. */
    markup: new Set<string>(),
  };
}

/** Rendering is synchronous, so there is only ever one at a time. */
export let session = newSession("");

export function inSession<T>(file: string, work: () => T): T {
  const outer = session;
  session = newSession(file);
  try {
    return work();
  } catch (error) {
    // A chain of thousands of operators can exhaust the stack without being nested.
    if (error instanceof RangeError && error.message.includes("call stack"))
      refuse("The template is too long or too deep in one place.");
    throw error;
  } finally {
    session = outer;
  }
}

export function fail(message: string, fix = "Correct the expression.", code = "template-error"): never {
  throw new ConfigError({ code, message, fix, at: session.at });
}

export function unsupported(what: string, fix = "Write it another way: docs/templates.md lists what works."): never {
  return fail(`${what} is not supported in templates.`, fix, "template-unsupported");
}

export function refuse(message: string): never {
  return fail(message, "Look for a loop, macro or include that runs away, or split the file.", "template-limit");
}

export function spend(steps: number): void {
  session.steps += steps;
  if (session.steps > MAX_STEPS) refuse("The template does too much work (over 15 million steps).");
}

export function checkTextLength(length: number): void {
  if (length > MAX_TEXT) refuse("The template makes more than 16 MiB of text.");
}

/** Pays for reading or making a text. Call it before making one that could be large. */
export function spendText(length: number): void {
  checkTextLength(length);
  spend(length >> 3);
}

export function nested<T>(work: () => T): T {
  if (++session.depth > MAX_DEPTH) refuse(`The template or its data nests more than ${MAX_DEPTH} deep.`);
  spend(2);
  const result = work();
  session.depth--;
  return result;
}

export function joinText(parts: readonly string[], separator = ""): string {
  spendText(parts.reduce((length, part) => length + part.length + separator.length, 0));
  return parts.join(separator);
}

export function repeatText(text: string, count: number): string {
  if (count <= 0 || text === "") return "";
  spendText(text.length * count);
  return text.repeat(count);
}

export function asMarkup(text: string): string {
  session.markup.add(text);
  return text;
}
