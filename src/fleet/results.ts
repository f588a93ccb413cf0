import { isMapping, type Mapping } from "../common/data.js";
import { maskDeep } from "../common/secrets.js";
import type { PlanEntry, Planned, Result } from "./api.js";
import type { Known } from "./machines/subject.js";
import type { Cloud } from "./workspace.js";

/** A result that concerns no machine's life. */
export function plainResult(output: Mapping, errors: string[] = []): Result {
  return {
    ok: errors.length === 0,
    output: maskDeep(output),
    machines: [],
    errors: maskDeep(errors),
    changesPending: false,
  };
}

/** Sets a value deep in a result. A machine may be called `__proto__`, or anything else. */
export function put(output: Mapping, path: readonly string[], value: unknown): void {
  let place = output;
  for (const [index, key] of path.entries()) {
    const old = Object.hasOwn(place, key) ? place[key] : undefined;
    const next = index === path.length - 1 ? value : isMapping(old) ? old : {};
    Object.defineProperty(place, key, { value: next, enumerable: true, writable: true, configurable: true });
    place = next as Mapping;
  }
}

export function pathOf({ provider }: Cloud, ...rest: string[]): string[] {
  return [provider.alias, provider.driver, ...rest];
}

/** Each machine's name or, where several share one, the name with what tells them apart. */
export function labelsOf<T extends Known>(machines: readonly T[]): Map<T, string> {
  const counts = new Map<string, number>();
  for (const { name } of machines) counts.set(name, (counts.get(name) ?? 0) + 1);
  const mark = ({ cloud, machine }: T): string => (machine && !cloud.existingHosts ? machine.id : cloud.provider.alias);
  return new Map(machines.map((one) => [one, counts.get(one.name) === 1 ? one.name : `${one.name} (${mark(one)})`]));
}

export function planEntry(known: Known, change: PlanEntry["change"], reason?: string): PlanEntry {
  const { name, cloud, machine, record } = known;
  const id = cloud.existingHosts ? undefined : (machine?.id ?? record?.machineId);
  return { name, provider: cloud.label, profile: record?.profile ?? machine?.labels.profile, id, change, reason };
}

function hasChanges(plan: PlanEntry[]): boolean {
  return plan.some(({ change }) => ["create", "resume", "destroy", "act"].includes(change));
}

/** The result if the run is to stop at its plan: for a dry run, or when the answer is no. */
export async function stopAtPlan(
  plan: PlanEntry[],
  { dryRun, confirm }: Planned,
  errors: string[],
): Promise<Result | undefined> {
  const safe = maskDeep(plan);
  const changesPending = hasChanges(safe);
  if (!dryRun && (!changesPending || !confirm || (await confirm(safe)))) return undefined;
  if (!dryRun) return { ...plainResult({}, ["Declined. Nothing was changed."]), plan: safe };
  const output: Mapping = {};
  for (const { name, ...entry } of safe)
    put(output, [Object.hasOwn(output, name) ? `${name} (${entry.id ?? entry.provider})` : name], entry);
  const machines = safe.map(({ name, change, reason }) => {
    const common = { name, leftBehind: [], ms: 0 };
    if (change !== "refuse") return { ...common, ok: true, outcome: "planned" as const, summary: change };
    const summary = reason?.split("\n")[0] ?? "";
    return { ...common, ok: false, outcome: "refused" as const, summary, error: reason, failedStep: "check" };
  });
  const result = plainResult(output, errors);
  return { ...result, ok: result.ok && machines.every(({ ok }) => ok), machines, plan: safe, changesPending };
}

const PROOFS: Record<string, string> = {
  ping: "verified: it answers its master's ping",
  connected: "verified: it is connected to its master",
  pending: "verified: it has reached its master, where its key may await acceptance",
  local: "verified: salt-call --local works",
  master: "verified: its master takes commands",
  none: "not verified, as asked",
};

/** A machine's entry in the result, in one line. */
export function summaryOf({ deployed, verified, host_checked }: Mapping): string {
  if (!deployed) return "not deployed, as asked";
  return `${PROOFS[String(verified)]}${host_checked === false ? " (there is no login to check the host)" : ""}`;
}
