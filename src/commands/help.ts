import yargs from "yargs";
import { columns, indented } from "../output/text.js";
import { wrap } from "../output/wrap.js";
import { namedCommand } from "./choose.js";
import { FLAG_GROUPS, FLAGS, type FlagName, type FlagSpec } from "./flags.js";
import type { CommandLine } from "./parse.js";
import { type Entry, VERBS } from "./table.js";

/** Where the right-hand column starts. */
const LEFT_WIDTH = 28;
const WIDTH = { piped: 80, most: 110 };
const ALWAYS: FlagName[] = ["config-dir", "out", "log-level"];

const EXAMPLES = [
  ["saltern -p web web1 web2", "Create two verified minions"],
  ["saltern -p web web1 --explain", "Show settings and their sources"],
  ["saltern -m fleet.map --dry-run", "Show what a map would change"],
  ["saltern -m fleet.map -Py", "Apply it in parallel, unasked"],
  ["saltern -Q --out json", "List machines as JSON"],
  ["saltern call 'web*' test.version", "Run a Salt function over SSH"],
  ["saltern -d web1", "Destroy a machine and remove its key"],
];

const EXIT_CODES = [
  ["0", "All that was asked for is true"],
  ["1", "A machine or an operation failed"],
  ["2", "With --detailed-exitcode: changes are pending"],
  ["64", "Bad usage or configuration; nothing was touched"],
  ["129, 130, 143", "Interrupted, after cleaning up"],
];

function section(title: string, lines: string[]): string[] {
  return lines.length > 0 ? [`${title}:\n${indented(lines.join("\n"), "  ")}`] : [];
}

/** A term that is too long for its column has its description on the next line. */
function described(term: string, about: string): string {
  return (term.length + 2 > LEFT_WIDTH ? `${term}\n${" ".repeat(LEFT_WIDTH)}` : term.padEnd(LEFT_WIDTH)) + about;
}

function flagLine([name, { short, takes = [], about, choices }]: [string, FlagSpec]): string {
  const term = [`${short ? `-${short},` : "   "} --${name}`, ...takes].join(" ");
  return described(term, choices ? `${about} (${choices.join(", ")})` : about);
}

function overview(): string[] {
  const verbs = Object.entries(VERBS).map(([name, { usage, about }]) => described(`${name} ${usage}`.trim(), about));
  return [
    "Usage: saltern [FLAGS] MODE [NAME...]\n       saltern COMMAND [FLAGS]",
    "Creates machines, bootstraps Salt, and proves that the minion works. It reads salt-cloud's files and takes its " +
      "flags. Each command and mode has a help of its own, such as saltern jobs --help.",
    ...section("Commands", verbs),
    ...Object.entries(FLAG_GROUPS).flatMap(([title, flags]) => section(title, Object.entries(flags).map(flagLine))),
    ...section("Examples", columns(EXAMPLES)),
    ...section("Exit codes", columns(EXIT_CODES)),
  ];
}

function helpOn(entry: Entry, typed: string, about: string): string[] {
  const flags = [...entry.takes, ...(entry.standalone ? [] : ALWAYS)].map((name) => flagLine([name, FLAGS[name]]));
  return [
    ["Usage: saltern", typed, entry.usage, flags.length > 0 && "[FLAGS]"].filter(Boolean).join(" "),
    `${about}.${entry.details ? ` ${entry.details}` : ""}`,
    ...section("Flags", flags),
    ...section("Examples", columns(entry.examples ?? [])),
    "saltern --help has all the commands and flags.",
  ];
}

/** The help on the command or mode that the line names, or else on all of them. */
export function helpText(line: CommandLine): string {
  const found = namedCommand(line);
  const [verb = ""] = line.words;
  const mode = found?.own && FLAGS[found.own];
  const typed = mode ? [`--${found.own}`, ...(mode.takes ?? [])].join(" ") : verb;
  const parts = found ? helpOn(found.entry, typed, (mode ?? VERBS[verb])?.about ?? "") : overview();
  return wrap(parts.join("\n\n"), Math.min(process.stdout.columns || WIDTH.piped, WIDTH.most));
}

/** Answers the completion script, which passes the words typed so far. With no answer the shell offers files. */
export async function completions(typed: string[]): Promise<string[]> {
  const previous = typed.at(-2);
  const parser = yargs().scriptName("saltern").detectLocale(false).help(false).version(false).exitProcess(false);
  parser.parserConfiguration({ "boolean-negation": false });
  for (const [name, { short, takes, about, choices }] of Object.entries(FLAGS)) {
    const wantsValue = takes && (previous === `--${name}` || previous === `-${short}`);
    if (wantsValue) return [...(choices ?? [])];
    parser.option(name, { describe: about });
  }
  for (const [name, { about }] of Object.entries(VERBS)) parser.command(name, about);
  return [...(await parser.getCompletion(typed))];
}
