import type { Argv } from "yargs";
import yargs from "yargs";
import { columns } from "../output/text.js";
import type { Command } from "./command.js";
import { FLAG_GROUPS, FLAGS } from "./flags.js";
import { VERBS } from "./table.js";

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

function section(title: string, rows: string[][]): string {
  return [`${title}:`, ...columns(rows).map((row) => `  ${row}`)].join("\n");
}

/** yargs lays out help and completes. It takes as long to load as Node takes to start, so a run never loads it. */
function bareYargs(): Argv {
  return yargs().scriptName("saltern").detectLocale(false).help(false).version(false).exitProcess(false);
}

function flagsHelp(): Promise<string> {
  const parser = bareYargs().wrap(Math.min(process.stdout.columns || 100, 110));
  for (const [group, flags] of Object.entries(FLAG_GROUPS)) {
    for (const [name, { short, takes = [], about, choices }] of Object.entries(flags)) {
      const describe = choices ? `${about} (${choices.join(", ")})` : about;
      parser.option([name, ...takes].join(" "), { alias: short, describe, group: `${group}:` });
    }
  }
  return parser.getHelp();
}

export const help: Command = async ({ printText }) => {
  const verbs = Object.entries(VERBS).map(([name, { usage, about }]) => [`${name} ${usage}`, about]);
  const parts = [
    "Usage: saltern [FLAGS] MODE [NAME...]\n       saltern COMMAND [FLAGS]",
    "Creates machines, bootstraps Salt, and proves that the minion works.\nIt reads salt-cloud's files and takes its flags.",
    section("Commands", verbs),
    (await flagsHelp()).replace(/^.*?(?=Modes:)/s, ""),
    section("Examples", EXAMPLES),
    section("Exit codes", EXIT_CODES),
  ];
  await printText(parts.join("\n\n"));
  return undefined;
};

/** Answers the completion script, which passes the words typed so far. With no answer the shell offers files. */
export async function completions(typed: string[]): Promise<string[]> {
  const previous = typed.at(-2);
  const parser = bareYargs().parserConfiguration({ "boolean-negation": false });
  for (const [name, { short, takes, about, choices }] of Object.entries(FLAGS)) {
    const wantsValue = takes && (previous === `--${name}` || previous === `-${short}`);
    if (wantsValue) return [...(choices ?? [])];
    parser.option(name, { describe: about });
  }
  for (const [name, { about }] of Object.entries(VERBS)) parser.command(name, about);
  return [...(await parser.getCompletion(typed))];
}
