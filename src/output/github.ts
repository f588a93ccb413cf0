import { isAbsolute, relative } from "node:path";
import { formatProblem, type Problem } from "../common/problem.js";
import type { RunRecord } from "./record.js";
import { failureText, tally } from "./summary.js";
import { elapsed, oneLine, printable } from "./text.js";

/** GitHub refuses a step summary of more than 1 MiB. */
const MOST_ROWS = 500;
const MOST_FAILURES = 30;

function encoded(text: string, special: RegExp): string {
  return printable(text).replace(special, encodeURIComponent);
}

/** GitHub finds a file by its path in the repository. */
function inWorkspace(file: string): string {
  const path = relative(process.env.GITHUB_WORKSPACE ?? ".", file);
  return path.startsWith("..") || isAbsolute(path) ? file : path;
}

/** The workflow command that marks a problem at its file and line. */
export function annotation(kind: "error" | "warning", { at, code, message, fix }: Problem): string {
  const properties = Object.entries({ file: at && inWorkspace(at.file), line: at?.line, col: at?.column, title: code })
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => `${name}=${encoded(String(value), /[%\n:,]/g)}`);
  return `::${kind} ${properties.join(",")}::${encoded(formatProblem({ code, message, fix }), /[%\n]/g)}\n`;
}

function markdown(text: string): string {
  return oneLine(printable(text)).replace(/[\\`*_[\]<>|&~$@#!]/g, "\\$&");
}

function codeBlock(text: string): string {
  const body = printable(text);
  const fence = (body.match(/`{3,}/g) ?? []).reduce(
    (longest, run) => (run.length < longest.length ? longest : `${run}\``),
    "```",
  );
  return `${fence}text\n${body}\n${fence}`;
}

/** Markdown for `$GITHUB_STEP_SUMMARY`, or nothing for a command with nothing to tell. */
export function stepSummary({ command, machines, problems, errors }: RunRecord, exitCode: number): string {
  if (machines.length + problems.length + errors.length === 0) return "";
  const failed = machines.filter(({ ok }) => !ok);
  const rows = [...failed, ...machines.filter(({ ok }) => ok)]
    .slice(0, MOST_ROWS)
    .map(({ name, outcome, ms, summary }) => `| ${[name, outcome, elapsed(ms), summary].map(markdown).join(" | ")} |`);
  const table = ["| Machine | Outcome | Time | Summary |", "|---|---|---|---|", ...rows].join("\n");
  const faults = [
    ...failed.map((each) => `${each.name}: ${failureText(each)}`),
    ...problems.map(formatProblem),
    ...errors,
  ];
  const blocks = [
    `### ${markdown(command)}: ${exitCode === 0 ? "succeeded" : `exit ${exitCode}`}`,
    ...(machines.length > 0 ? [tally(machines), table] : []),
    ...faults.slice(0, MOST_FAILURES).map(codeBlock),
    ...(faults.length > MOST_FAILURES ? [`The job's log has ${faults.length - MOST_FAILURES} more.`] : []),
  ];
  return `${blocks.join("\n\n")}\n\n`;
}
