import { isMapping, type Mapping } from "../common/data.js";
import { maskDeep } from "../common/secrets.js";
import type { PlanEntry, Planned, Result } from "./api.js";
import { type Found, isMadeByUs, type Target } from "./machine/target.js";
import type { Cloud } from "./workspace.js";

/** The result of a command that changes no machine. */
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
export function displayNamesOf<T extends Found>(machines: readonly T[]): Map<T, string> {
  const counts = new Map<string, number>();
  for (const { name } of machines) counts.set(name, (counts.get(name) ?? 0) + 1);
  const mark = ({ cloud, machine }: T): string => (machine && !cloud.existingHosts ? machine.id : cloud.provider.alias);
  return new Map(machines.map((one) => [one, counts.get(one.name) === 1 ? one.name : `${one.name} (${mark(one)})`]));
}

export function planEntry(found: Found, change: PlanEntry["change"], reason?: string): PlanEntry {
  const { name, cloud, machine, record } = found;
  const id = cloud.existingHosts ? undefined : (machine?.id ?? record?.machineId);
  const entry = {
    name,
    provider: cloud.label,
    profile: record?.profile ?? machine?.labels.profile,
    id,
    change,
    reason,
  };
  return record?.project === undefined || record.project === cloud.project
    ? entry
    : { ...entry, project: record.project };
}

/** For a plan that destroys or changes a machine that exists: it also says just which machine that is. */
export async function identifiedEntry(
  found: Found & Partial<Target>,
  change: PlanEntry["change"],
  reason?: string,
): Promise<PlanEntry> {
  const { name, cloud, machine, record, spec } = found;
  const addresses = [...(machine?.publicIps ?? []), ...(machine?.privateIps ?? [])];
  const listed = addresses.find((address) => address === record?.login?.host) ?? addresses[0];
  const place = cloud.existingHosts
    ? { address: record?.login?.host ?? listed ?? spec?.settings.ssh_host ?? name }
    : { account: await cloud.account(), location: machine?.location ?? record?.location, address: listed };
  return { ...planEntry(found, change, reason), ...place, made_by_saltern: isMadeByUs(found) };
}

const WORK: PlanEntry["change"][] = ["create", "resume", "update", "destroy", "act"];

/** The result if the run is to stop at its plan: for a dry run, or when the answer is no. */
export async function stopAtPlan(
  plan: PlanEntry[],
  { dryRun, confirm }: Planned,
  errors: string[],
): Promise<Result | undefined> {
  const safe = maskDeep(plan);
  const hasWork = safe.some(({ change }) => WORK.includes(change));
  const changesPending = hasWork || safe.some(({ change }) => change === "drift");
  if (!dryRun && (!hasWork || !confirm || (await confirm(safe)))) return undefined;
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
