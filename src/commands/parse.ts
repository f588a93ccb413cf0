import type { Mapping } from "../common/data.js";
import { nearest } from "../common/nearest.js";
import type { Problem } from "../common/problem.js";
import { FLAG_NAMES, FLAGS, type FlagName, type Flags, flagLabel } from "./flags.js";
import { passesCommand } from "./table.js";

export interface CommandLine {
  flags: Flags;
  /** All that is not a flag or a flag's value, as typed. */
  words: string[];
  /** The flags that stood before the first word. */
  leading: FlagName[];
  /** The rest of the line is still read, so that its reports can tell of these. */
  problems: Problem[];
}

const SPELLINGS = new Map<string, FlagName>(
  FLAG_NAMES.flatMap((name) => [name, ...(FLAGS[name].aliases ?? [])].map((spelling) => [spelling, name] as const)),
);

/** The flags that a long name or prefix may mean. One that salt-cloud has beats those that we added. */
function meanings(typed: string): FlagName[] {
  const exact = SPELLINGS.get(typed);
  if (exact) return [exact];
  const matches = new Set([...SPELLINGS].filter(([spelling]) => spelling.startsWith(typed)).map(([, name]) => name));
  // Whoever types --force does not mean colour.
  if ("force".startsWith(typed)) matches.delete("force-color");
  const original = [...matches].filter((name) => !FLAGS[name].added);
  return original.length === 1 ? original : [...matches];
}

/** Whether a value is more likely a flag. A script may have flags like ours, so only a strict one counts in every form. */
function isFlag(value: string): boolean {
  const [, typed, attached] = /^--([\w-]+)(=\S*)?$/.exec(value) ?? [];
  if (typed === undefined) return false;
  const [name, ...others] = meanings(typed);
  return (
    (!attached && SPELLINGS.has(typed)) || (name !== undefined && others.length === 0 && FLAGS[name].strict === true)
  );
}

/** Stores a flag's values in `flags`, typed as the table says. Gives what is wrong with them, if anything. */
export function setFlag(flags: Flags, name: FlagName, values: string[]): string | undefined {
  const { takes = [], kind, choices, mayBeEmpty } = FLAGS[name];
  const [first = ""] = values;
  if (values.length !== takes.length || (!mayBeEmpty && values.includes(""))) return `needs ${takes.join(" and ")}.`;
  if (choices && !choices.includes(first)) return `takes one of ${choices.join(", ")}, not "${first}".`;
  if (kind === "integer" && !/^[-+]?\d{1,3}$/.test(first)) return `takes a whole number below 1000, not "${first}".`;
  if (kind === "count" && !/^0*[1-9]\d{0,14}$/.test(first)) return `takes a whole number from 1 up, not "${first}".`;
  const given: Mapping = flags;
  if (takes.length === 0) given[name] = true;
  else if (kind === "list") given[name] = [...((given[name] as string[] | undefined) ?? []), first];
  else if (kind) given[name] = Number(first);
  else given[name] = takes.length === 1 ? first : values;
  return undefined;
}

/** salt-cloud's grammar, which is that of Python's optparse. */
class Parser {
  readonly line: CommandLine = { flags: {}, words: [], leading: [], problems: [] };
  readonly #rest: string[];

  constructor(args: string[]) {
    this.#rest = [...args];
    for (let arg = this.#rest.shift(); arg !== undefined; arg = this.#rest.shift()) {
      if (arg === "--") this.line.words.push(...this.#rest.splice(0));
      else if (arg.startsWith("--")) this.#long(arg.slice(2));
      else if (/^-\D/.test(arg)) this.#cluster(arg.slice(1));
      else if (/^[\u2010-\u2015\u2212]/.test(arg)) this.#typographic(arg);
      else this.#word(arg);
    }
  }

  #word(word: string): void {
    const { words, leading } = this.line;
    const [verb = "", name] = words;
    if (name === undefined || !passesCommand(verb, leading)) return void words.push(word);
    // In `saltern ssh web1 ls -d /tmp`, the -d is meant for ls, so the rest is not read as our flags.
    this.#rest.length = 0;
    this.#fail("bad-usage", "The command must come after --.", `Write: saltern ${verb} NAME -- COMMAND`);
  }

  #long(text: string): void {
    const [typed = "", attached] = text.split(/=(.*)/s);
    const [name, ...others] = meanings(typed);
    if (typed === "force") {
      const fix = 'To drop the record and key of a machine that cannot be destroyed, run "saltern forget NAME".';
      this.#fail("unknown-flag", "There is no flag --force.", fix);
    } else if (name === undefined) this.#unknown(`--${typed}`, typed);
    else if (others.length > 0) {
      const all = [name, ...others].map((each) => `--${each}`).join(", ");
      this.#fail("ambiguous-flag", `--${typed} could be any of ${all}.`, "Type more of it.");
    } else if (attached !== undefined && !FLAGS[name].takes) this.#fail("bad-flag", `--${name} takes no value.`);
    else this.#take(name, attached);
  }

  #cluster(letters: string): void {
    // Read as a cluster, `-dry-run` would begin with -d, and `-provider` would name the profile "rovider".
    const [word = ""] = letters.split("=");
    const isLongFlag = word.length > 3 && SPELLINGS.has(word);
    for (const [index, letter] of [...letters].entries()) {
      const name = FLAG_NAMES.find((each) => FLAGS[each].short === letter);
      if (isLongFlag || name === undefined) {
        this.#unknown(`-${isLongFlag ? word : letter}`, word);
        return;
      }
      const takesRest = FLAGS[name].takes !== undefined;
      this.#take(name, (takesRest && letters.slice(index + 1).replace(/^=/, "")) || undefined);
      if (takesRest) return;
    }
  }

  #take(name: FlagName, attached: string | undefined): void {
    const values = attached === undefined ? [] : [attached];
    const following = this.#rest.splice(0, (FLAGS[name].takes?.length ?? 0) - values.length);
    // `--script-args $UNSET --dry-run` must not turn into a real run.
    // What follows an equals sign is not quoted back, as it may be a secret.
    const swallowed = following.find(isFlag)?.split("=")[0];
    if (following.includes("--help")) Object.assign(this.line.flags, { help: true, [name]: following });
    const fault = swallowed
      ? `needs a value, and ${swallowed} is a flag. If that is the value, join it on: --${name}=VALUE.`
      : setFlag(this.line.flags, name, [...values, ...following]);
    if (fault) this.#fail("bad-flag", `${flagLabel(name)} ${fault}`);
    if (this.line.words.length === 0) this.line.leading.push(name);
  }

  #unknown(flag: string, word: string): void {
    const near = word.length > 1 ? nearest(word, [...SPELLINGS.keys()]) : undefined;
    this.#fail("unknown-flag", `There is no flag ${flag}.`, near ? `Did you mean --${near}?` : "See saltern --help.");
  }

  #typographic(arg: string): void {
    this.#fail("unknown-flag", `"${arg}" starts with a typographic dash.`, "Type the flag again with plain hyphens.");
  }

  #fail(code: string, message: string, fix?: string): void {
    this.line.problems.push({ code, message, fix });
  }
}

export function parseCommandLine(args: string[]): CommandLine {
  return new Parser(args).line;
}
