import yargs, { type Argv } from "yargs";
import { columns } from "../output/text.js";
import type { Command } from "./command.js";
import { FLAG_GROUPS } from "./flags.js";
import { VERBS } from "./table.js";

const EXAMPLES = [
  ["saltern -p web web1 web2", "Create two verified minions"],
  ["saltern -p web web1 --explain", "Show settings and their sources"],
  ["saltern -m fleet.map --dry-run", "Show what a map would change"],
  ["saltern -m fleet.map -Py", "Apply it in parallel, unasked"],
  ["saltern -Q --out json", "List machines as JSON"],
  ["saltern call 'web*' test.version", "Run a Salt function over SSH"],
  ["saltern -d web1", "Destroy a machine and remove its key"],
] as const;

const EXIT_CODES = [
  ["0", "All that was asked for is true"],
  ["1", "A machine or an operation failed"],
  ["2", "With --detailed-exitcode: changes are pending"],
  ["64", "Bad usage or configuration; nothing was touched"],
  ["130, 143", "Interrupted, after cleaning up"],
];

function section(title: string, rows: string[][]): string {
  return [`${title}:`, ...columns(rows).map((row) => `  ${row}`)].join("\n");
}

/** yargs lays out help and completes. It takes longer to load than Node takes to start, so a run never loads it. */
function describeFlags(): Argv {
  const parser = yargs().scriptName("saltern").detectLocale(false).help(false).version(false).exitProcess(false);
  for (const [group, flags] of Object.entries(FLAG_GROUPS)) {
    for (const [name, { short, takes, about, choices }] of Object.entries(flags)) {
      const describe = takes ? `${takes.join(" ")}: ${about}` : about;
      parser.option(name, { alias: short, describe, choices, group: `${group}:`, type: takes ? "string" : "boolean" });
    }
  }
  return parser;
}

export const help: Command = async ({ printText }) => {
  const verbs = Object.entries(VERBS).map(([name, { usage, about }]) => [`${name} ${usage}`, about]);
  const usage = [
    "Usage: saltern [FLAGS] MODE [NAME...]\n       saltern COMMAND [FLAGS]",
    "Creates machines, bootstraps Salt, and proves that the minion works.\nIt reads salt-cloud's files and takes its flags.",
    section("Commands", verbs),
  ];
  const parser = describeFlags().wrap(Math.min(process.stdout.columns || 100, 110));
  // The one way to keep yargs from tagging each flag with its type.
  parser.usage("").updateStrings({ boolean: "", string: "" });
  const flags = (await parser.getHelp()).replace(/ *\[\]/g, "").replace(/\n *(?=\n {2})/g, "");
  const examples = EXAMPLES.map((example) => [...example]);
  await printText(
    [...usage, flags.trim(), section("Examples", examples), section("Exit codes", EXIT_CODES)].join("\n\n"),
  );
  return undefined;
};

/** Answers the completion script, which passes the words typed so far. */
export async function complete(typed: string[]): Promise<void> {
  const parser = describeFlags().parserConfiguration({ "boolean-negation": false });
  for (const [name, { about }] of Object.entries(VERBS)) parser.command(name, about);
  const words = await parser.getCompletion(typed);
  process.stdout.write(words.map((word) => `${word}\n`).join(""));
}
