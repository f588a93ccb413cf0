import { ConfigError } from "../common/errors.js";
import { nearest } from "../common/nearest.js";
import type { Problem } from "../common/problem.js";
import { usageError } from "./command.js";
import { FLAGS, type FlagName, type Flags, flagLabel, MODE_FLAGS } from "./flags.js";
import type { CommandLine } from "./parse.js";
import { type Entry, EXCLUSIVE, MODES, passesCommand, VERBS } from "./table.js";

export interface Choice {
  entry: Entry;
  /** The verb or the mode's flag, for messages. */
  label: string;
  /** The command line over the Saltfile, less what the command does not act on. */
  flags: Flags;
  words: string[];
  warnings: Problem[];
}

type Found = Pick<Choice, "entry" | "label" | "words"> & { own?: FlagName };

/** Another command passes over what a Saltfile sets for some, but to pass over these would make a trial real. */
const CHANGE_NOTHING: FlagName[] = ["dry-run", "detailed-exitcode", "explain"];

function findVerb({ flags, words: [first = "", ...words], leading }: CommandLine): Found | undefined {
  const entry = Object.hasOwn(VERBS, first) ? VERBS[first] : undefined;
  if (!entry) return undefined;
  // In `verify -m FILE` the map selects machines; in `-m FILE verify`, as in salt-cloud, "verify" is a machine.
  const selects = (name: FlagName): boolean =>
    entry.takes.includes(name) && !leading.includes(name) && (name === "map" || flags.roster !== undefined);
  const isMode = MODE_FLAGS.some((name) => name in flags && !selects(name));
  return isMode && !passesCommand(first, leading) ? undefined : { entry, label: `saltern ${first}`, words };
}

function findMode(flags: Flags, words: string[]): Found | undefined {
  for (const entry of MODES) {
    const own = entry.flags.find((name) => name in flags);
    // With no name to create, salt-cloud passes over -p and applies the map.
    if (own === "profile" && words.length === 0 && flags.map) continue;
    if (own) return { entry, label: flagLabel(own), words, own };
  }
  return undefined;
}

/** The command or mode that the line itself names. */
export function namedCommand(line: CommandLine): Found | undefined {
  return findVerb(line) ?? findMode(line.flags, line.words);
}

function nothingToDo([first]: string[]): ConfigError {
  const verb = first && nearest(first, Object.keys(VERBS));
  return usageError(
    first === undefined ? "Nothing to do." : `"${first}" is not a command, and no mode was given.`,
    verb ? `Did you mean "saltern ${verb}"?` : "Give a mode, such as -p PROFILE NAME or -Q. See saltern --help.",
  );
}

function conflicts(flags: Flags): Problem[] {
  return EXCLUSIVE.map((group) => group.filter((name) => name in flags))
    .filter((names) => names.length > 1)
    .map((names) => ({ code: "bad-usage", message: `${names.map(flagLabel).join(" and ")} exclude each other.` }));
}

/** Picks the command, and refuses flags that it would be harmful to ignore. `saved` is the Saltfile's. */
export function chooseCommand(line: CommandLine, saved: Flags): Choice {
  if (line.flags["set-password"]) {
    throw usageError("--set-password is not supported.", "Keep the password in an sdb:// value.");
  }
  const found = namedCommand(line) ?? findMode(saved, line.words);
  if (!found) throw nothingToDo(line.words);
  const { entry, label, words, own } = found;
  const flags = { ...saved, ...line.flags };
  // Names or a roster on the command line say which machines are meant, whatever map the Saltfile has.
  if (own !== "map" && !line.flags.map && (words.length > 0 || line.flags.roster)) delete flags.map;

  const problems: Problem[] = [];
  const warnings: Problem[] = [];
  for (const name of Object.keys(flags) as FlagName[]) {
    const { strict } = FLAGS[name];
    if (name === own || entry.takes.includes(name)) continue;
    if (!strict && name !== "hard" && !MODE_FLAGS.includes(name)) continue;
    const typed = name in line.flags;
    const message = `${flagLabel(name)}${typed ? "" : ", set in the Saltfile,"} does not go with ${label}.`;
    if (strict && (typed || CHANGE_NOTHING.includes(name) || entry.refuses?.includes(name))) {
      problems.push({ code: "bad-usage", message, fix: "Nothing was done." });
    } else if (typed) warnings.push({ code: "ignored-flag", message, fix: "It is ignored." });
    delete flags[name];
  }
  problems.push(...conflicts(line.flags));
  if (problems.length > 0) throw new ConfigError(problems);
  return { entry, label, words, flags, warnings };
}
