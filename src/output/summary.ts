import type { InFlight, MachineResult, PlanEntry, Result } from "../fleet/api.js";
import type { Screen } from "./screen.js";
import { columns, counted, elapsed, indented, oneLine } from "./text.js";

const CHANGES: Record<PlanEntry["change"], string> = {
  keep: "Existing, to be verified again",
  stranger: "Not made by this map, and left alone",
  refuse: "Refused",
  drift: "Drifted from how they were made, and left as they are",
  update: "To be updated",
  create: "To be created",
  resume: "To be resumed",
  act: "To be acted on",
  // Last, so that it is what stands next to the prompt.
  destroy: "To be DESTROYED",
};

function headOf({ name, provider, profile, id, reason }: PlanEntry): string[] {
  return [name, provider, [profile && `profile ${profile}`, id, reason && oneLine(reason)].filter(Boolean).join("  ")];
}

/** The lines under a machine's own: where it is, and what has changed. */
function detailsOf({ account, location, address, project, made_by_saltern, changes = [] }: PlanEntry): string[] {
  const stranger = made_by_saltern === false && "NOT made by saltern";
  const where = [
    account && `account ${account}`,
    location,
    address,
    project && `recorded for the project ${project}`,
    stranger,
  ]
    .filter(Boolean)
    .join(", ");
  const shown = (value: unknown): string => (value === null ? "(unset)" : JSON.stringify(value));
  const edits = changes.map(
    (one) => `${one.setting}: ${shown(one.old)} -> ${shown(one.new)}${one.by === "update" ? "" : ` (needs ${one.by})`}`,
  );
  return where ? [where, ...edits] : edits;
}

export function planText(plan: PlanEntry[]): string {
  const sections = Object.entries(CHANGES).flatMap(([change, title]) => {
    const entries = plan.filter((entry) => entry.change === change);
    const heads = columns(entries.map(headOf));
    const lines = entries.flatMap((entry, index) => [heads[index], ...detailsOf(entry).map((line) => `  ${line}`)]);
    return entries.length > 0 ? [`${title} (${entries.length}):`, indented(lines.join("\n"), "  ")] : [];
  });
  return sections.length > 0 ? sections.join("\n") : "There is nothing to do.";
}

export function dryRunText({ ok, plan = [] }: Result): string {
  const text = ok || plan.length > 0 ? planText(plan) : "No plan could be made.";
  return `${text}\nThis was a dry run. Nothing was changed.`;
}

/** All that is known of one machine's failure. */
export function failureText({ error, summary, leftBehind, logFile }: MachineResult): string {
  const left = leftBehind.map((thing) => `Left behind: ${thing}`);
  return [error ?? summary, ...left, ...(logFile ? [`Full log: ${logFile}`] : [])].join("\n");
}

export function inFlightText(machines: InFlight[]): string {
  const rows = machines.map(({ name, step, resources }) => [name, `at ${step}`, resources.join(", ") || "nothing yet"]);
  const advice = "Run the same command again to go on, or remove them with saltern -d.";
  return ["These machines are unfinished:", indented(columns(rows).join("\n"), "  "), advice].join("\n");
}

export function tally(machines: MachineResult[]): string {
  const counts = new Map<string, number>();
  for (const { outcome } of machines) counts.set(outcome, (counts.get(outcome) ?? 0) + 1);
  const parts = [...counts].map(([outcome, count]) => `${count} ${outcome}`);
  return `${counted(machines.length, "machine")}: ${parts.join(", ")}.`;
}

/** The end of a run: each failure in full, and then one line a machine. */
export function showMachines(screen: Screen, { machines, jid }: Result): void {
  for (const machine of machines.filter(({ ok, leftBehind }) => !ok || leftBehind.length > 0)) {
    const step = machine.failedStep ? ` at ${machine.failedStep}` : "";
    const what = machine.outcome === "skipped" ? "was skipped" : `${machine.ok ? machine.outcome : "failed"}${step}`;
    screen.say(`\n${machine.name} ${what}:`, machine.ok ? "yellow" : "red");
    screen.say(indented(failureText(machine), "  "));
  }
  // The plan has told of the others.
  const acted = machines.filter(({ outcome }) => outcome !== "planned");
  if (acted.length === 0) return;
  const rows = acted.map(({ name, outcome, ms, summary }) => [name, outcome, elapsed(ms), oneLine(summary)]);
  screen.progress("");
  for (const [index, line] of columns(rows).entries()) screen.progress(line, acted[index]?.ok ? "green" : "red");
  if (acted.length > 1) screen.progress(`${tally(machines)}${jid ? ` Job ${jid}.` : ""}`);
}
