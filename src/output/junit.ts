import { formatProblem } from "../common/problem.js";
import type { MachineResult } from "../fleet/api.js";
import type { RunRecord } from "./record.js";
import { failureText } from "./summary.js";
import { firstLine, oneLine, printable } from "./text.js";

interface Case {
  name: string;
  ms: number;
  verdict?: { tag: "failure" | "error" | "skipped"; type?: string; message: string; text: string };
}

const ENTITIES: Record<string, string> = { "&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;" };

function xml(text: string): string {
  return printable(text)
    .replace(/[&<>"]/g, (character) => ENTITIES[character] ?? character)
    .replace(/[\ufffe\uffff]/g, "?");
}

function attributes(values: Record<string, string | number | undefined>): string {
  return Object.entries(values)
    .map(([name, value]) => (value === undefined ? "" : ` ${name}="${xml(oneLine(printable(String(value))))}"`))
    .join("");
}

function machineCase(machine: MachineResult): Case {
  const { name, ms, ok, outcome, code, summary } = machine;
  if (ok) return { name, ms };
  const tag = outcome === "skipped" ? "skipped" : "failure";
  return {
    name,
    ms,
    verdict: { tag, type: tag === "failure" ? code : undefined, message: summary, text: failureText(machine) },
  };
}

function errorCase(name: string, text: string, type?: string): Case {
  return { name, ms: 0, verdict: { tag: "error", type, message: firstLine(text), text } };
}

function casesOf(record: RunRecord, exitCode: number): Case[] {
  const numbered = (name: string, index: number): string => (index === 0 ? name : `${name} ${index + 1}`);
  const cases = [
    ...record.machines.map(machineCase),
    ...record.problems.map((each, index) =>
      errorCase(numbered("configuration", index), formatProblem(each), each.code),
    ),
    ...record.errors.map((error, index) => errorCase(numbered("run", index), error)),
  ];
  // A report must never be all green for a command that failed, nor empty for one that did not.
  const looksGreen = cases.every(({ verdict }) => !verdict || verdict.tag === "skipped");
  if (looksGreen && exitCode !== 0 && exitCode !== 2) cases.push(errorCase("run", `saltern exited with ${exitCode}.`));
  return cases.length > 0 ? cases : [{ name: "run", ms: 0 }];
}

function caseXml({ name, ms, verdict }: Case): string {
  const start = `    <testcase${attributes({ classname: "saltern", name, time: (ms / 1000).toFixed(3) })}`;
  if (!verdict) return `${start}/>`;
  const { tag, type, message, text } = verdict;
  return `${start}>\n      <${tag}${attributes({ message, type })}>${xml(text)}</${tag}>\n    </testcase>`;
}

/** One test case a machine, and one for each fault that belongs to no machine. */
export function junit(record: RunRecord, exitCode: number): string {
  const cases = casesOf(record, exitCode);
  const count = (tag: string): number => cases.filter(({ verdict }) => verdict?.tag === tag).length;
  const time = ((Date.now() - record.startedAt.getTime()) / 1000).toFixed(3);
  const totals = { tests: cases.length, failures: count("failure"), errors: count("error"), time };
  const timestamp = record.startedAt.toISOString().slice(0, 19);
  return [
    '<?xml version="1.0" encoding="UTF-8"?>',
    `<testsuites${attributes({ name: "saltern", ...totals })}>`,
    `  <testsuite${attributes({ name: record.command, ...totals, skipped: count("skipped"), timestamp })}>`,
    ...cases.map(caseXml),
    "  </testsuite>",
    "</testsuites>\n",
  ].join("\n");
}
