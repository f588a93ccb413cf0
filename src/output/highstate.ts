// Salt's highstate outputter, with its default settings.
import { isMapping, type Mapping } from "../common/data.js";
import { nested } from "./nested.js";
import { repr } from "./python.js";
import { type Color, type Paint, printable } from "./text.js";
import { wrap } from "./wrap.js";

const RULE = "----------";
/** Where a field's value starts. */
const MARGIN = 14;

/** A state's key is `module_|-id_|-name_|-function`. */
type State = [key: string, result: Mapping];

function statesIn(answer: unknown): State[] | undefined {
  const entries = isMapping(answer) ? Object.entries(answer) : undefined;
  if (!entries?.every(([key, state]) => key.includes("_|-") && isMapping(state))) return undefined;
  return (entries as State[]).sort(([, a], [, b]) => Number(a.__run_num__ ?? 0) - Number(b.__run_num__ ?? 0));
}

function hasChanges({ changes }: Mapping): boolean {
  return isMapping(changes) ? Object.keys(changes).length > 0 : Boolean(changes);
}

function colorOf(state: Mapping): Color {
  if (state.result === false) return "red";
  if (state.result === null) return "brightYellow";
  return hasChanges(state) ? "cyan" : "green";
}

function field(label: string, value: unknown): string {
  const text = printable(typeof value === "string" ? value : repr(value)).trim();
  return `${label}: `.padStart(MARGIN) + text.replaceAll("\n", `\n${" ".repeat(MARGIN)}`);
}

function stateText([key, state]: State, paint: Paint): string {
  const [module, id, name, fun] = key.split("_|-");
  const lines = [
    RULE,
    field("ID", id),
    field("Function", `${module}.${fun}`),
    ...(name === id ? [] : [field("Name", name)]),
    field("Result", state.result),
    field("Comment", state.comment ?? ""),
    ...("start_time" in state ? [field("Started", state.start_time), field("Duration", `${state.duration} ms`)] : []),
    `${field("Changes", "")}  `,
  ].map((line) => paint(colorOf(state), line));
  if (hasChanges(state)) lines.push(nested(state.changes, paint, MARGIN));
  if (state.warnings) lines.push(paint("red", wrap(field("Warnings", [state.warnings].flat().join(" ")), 80)));
  return lines.join("\n");
}

function runTime(states: Mapping[], width: number): string {
  const durations = (parallel: boolean): number[] =>
    states.filter((state) => "__parallel__" in state === parallel).map(({ duration }) => Number(duration) || 0);
  const ms = durations(false).reduce((sum, each) => sum + each, Math.max(0, ...durations(true)));
  const [amount, unit] = ms > 999 ? [ms / 1000, "s"] : [ms, "ms"];
  return `Total run time: ${amount.toFixed(3).padStart(width - 5)} ${unit}`;
}

function summary(name: string, states: Mapping[], paint: Paint): string {
  const count = (holds: (state: Mapping) => unknown): number => states.filter(holds).length;
  const [good = 0, failed = 0, pending = 0] = [true, false, null].map((is) => count(({ result }) => result === is));
  const warnings = count((state) => state.warnings);
  const width = "Succeeded: ".length + (states.length > 0 ? `${Math.max(good, failed, pending, warnings)}`.length : 0);
  const row = (label: string, number: number): string => `${label}: ${`${number}`.padStart(width - label.length - 2)}`;
  const notes = [
    ...(pending > 0 ? [paint("brightYellow", `unchanged=${pending}`)] : []),
    ...(count(hasChanges) > 0 ? [paint("green", `changed=${count(hasChanges)}`)] : []),
  ];
  return [
    paint("cyan", `\nSummary for ${name}\n${"-".repeat(width)}`),
    paint("green", row("Succeeded", good + pending)) + (notes.length > 0 ? ` (${notes.join(", ")})` : ""),
    paint(failed > 0 ? "red" : "cyan", row("Failed", failed)),
    ...(warnings > 0 ? [paint("red", row("Warnings", warnings))] : []),
    paint("cyan", `${"-".repeat(width)}\nTotal states run: ${`${states.length}`.padStart(width - 7)}`),
    paint("cyan", runTime(states, width)),
  ].join("\n");
}

function machineText([machine, entry]: [string, unknown], paint: Paint): string {
  const name = printable(machine);
  // The entry of a machine that failed has Salt's answer, if there was one, beside the error.
  const answer = isMapping(entry) && "Error" in entry ? entry.ret : entry;
  if (Array.isArray(answer)) {
    const errors = answer.map((error) => `${RULE}\n    ${printable(typeof error === "string" ? error : repr(error))}`);
    return paint("red", [`${name}:`, "    Data failed to compile:", ...errors].join("\n"));
  }
  const states = statesIn(answer);
  if (!states) return nested({ [machine]: entry }, paint);
  const results = states.map(([, state]) => state);
  const title = paint(results.some(({ result }) => result === false) ? "red" : "green", `${name}:`);
  return [title, ...states.map((state) => stateText(state, paint)), summary(name, results, paint)].join("\n");
}

/** Each machine's states in the order in which they ran, and a summary. Any other data is shown nested. */
export function highstate(data: unknown, paint: Paint): string {
  if (!isMapping(data)) return nested(data, paint);
  return Object.entries(data)
    .map((machine) => machineText(machine, paint))
    .join("\n");
}
