import type { MachineStatus, Status } from "../fleet/api.js";
import { columns, indented } from "./text.js";

const HEADINGS = ["NAME", "PROVIDER", "ADDRESS", "STATE", "SALT", "PING", "KEY", "DRIFT", "TTL"];
const UNITS = [
  [86_400, "d"],
  [3600, "h"],
  [60, "m"],
] as const;

function answer(answers: MachineStatus["answers"]): string {
  return answers === true ? "yes" : answers === false ? "no" : (answers ?? "-");
}

/** In the plan's words: an `update` is applied by the next run, and `drift` is not. */
function driftText(drift: MachineStatus["drift"]): string {
  if (!Array.isArray(drift)) return drift ?? "-";
  const kinds = new Set(drift.map(({ by }) => (by === "update" ? "update" : "drift")));
  return [...kinds].sort().join(",") || "none";
}

function timeLeft(expires: string | null, now: number): string {
  if (expires === null) return "-";
  const seconds = (Date.parse(expires) - now) / 1000;
  const [size, unit] = UNITS.find(([each]) => seconds >= 2 * each) ?? UNITS[2];
  return seconds <= 0 ? "expired" : `${Math.round(seconds / size)}${unit}`;
}

export function statusText({ machines, keys_without_machine: keys }: Status, now = Date.now()): string {
  const rows = machines.map((one) => [
    ...[one.name, one.provider.replace(/:.*/, ""), one.address ?? "-", one.state, one.salt_version ?? "-"],
    ...[answer(one.answers), one.key ?? "-", driftText(one.drift), timeLeft(one.expires, now)],
  ]);
  const table = rows.length > 0 ? columns([HEADINGS, ...rows]).join("\n") : "There is no machine.";
  if (keys.length === 0) return table;
  const strays = keys.map(({ id, key, answers, master }) => [id, key, answer(answers), master]);
  return `${table}\n\nKeys with no machine:\n${indented(columns([["ID", "KEY", "PING", "MASTER"], ...strays]).join("\n"), "  ")}`;
}
