import { type ParseArgsConfig, parseArgs } from "node:util";
import { isMapping, type Mapping } from "../../common/data.js";
import { messageOf } from "../../common/errors.js";
import { Exit } from "../exit.js";
import { parseYaml } from "../yaml.js";

type Flags = NonNullable<ParseArgsConfig["options"]>;

const SHARED = {
  "config-dir": { type: "string", short: "c" },
  "log-level": { type: "string", short: "l" },
  "log-file-level": { type: "string" },
  out: { type: "string" },
  output: { type: "string" },
  "out-indent": { type: "string" },
  "no-color": { type: "boolean" },
} as const;

type Parsed<Own extends Flags> = ReturnType<typeof parseArgs<{ options: typeof SHARED & Own; allowPositionals: true }>>;

/** Reads a command's own flags, and those that all of Salt's commands take. */
export function parseFlags<const Own extends Flags>(args: string[], own: Own): Parsed<Own> {
  try {
    const joined = args.join("\0").replace("--out-indent\0", "--out-indent=");
    return parseArgs({
      args: joined ? joined.split("\0") : [],
      options: { ...SHARED, ...own },
      allowPositionals: true,
    });
  } catch (error) {
    throw new Exit(2, `The stand-in cannot read this command line: ${messageOf(error)}`);
  }
}

/** A word is YAML only if it is a scalar, or is written as a flow mapping or list. */
function typed(word: string): unknown {
  if (word === "None") return null;
  if (word.trim() === "" || (/[#\n]/.test(word) && !/^["'[{]/.test(word))) return word;
  try {
    const value = parseYaml(word);
    if (isMapping(value)) return word.startsWith("{") ? value : word;
    if (Array.isArray(value)) return word.startsWith("[") ? value : word;
    return (value === null && !/^(null|~)$/i.test(word)) || /^[|>]/.test(word) ? word : value;
  } catch {
    // Salt takes what is not YAML as text.
    return word;
  }
}

/** A function's arguments, from the words of a command line, in the form of a job's `arg`. */
export function jobArguments(words: string[]): unknown[] {
  const args: unknown[] = [];
  const kwargs: Mapping = {};
  for (const word of words) {
    const [, key, value = ""] = /^([^\d\W][\w.-]*)=(?!=)(.*)$/s.exec(word) ?? [];
    if (key) kwargs[key] = typed(value);
    else args.push(typed(word));
  }
  return Object.keys(kwargs).length > 0 ? [...args, { ...kwargs, __kwarg__: true }] : args;
}
