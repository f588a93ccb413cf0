import type { PlanEntry, Planned, Result, Selection } from "../api.js";
import { findByName, type Search } from "../find/find.js";
import { recall } from "../find/recall.js";
import { isFromFile } from "../find/select.js";
import { type Survey, surveyAll } from "../find/survey.js";
import { currentRecord } from "../machine/record.js";
import { type Found, isCurrent, type Target } from "../machine/target.js";
import { displayNamesOf, identifiedEntry, pathOf, plainResult, stopAtPlan } from "../results.js";
import { type LockedTurn, runTasks, type Task } from "../run/run.js";
import type { Ending } from "../run/track.js";
import type { Workspace } from "../workspace.js";
import { takeDown } from "./take-down.js";

export interface TaskOptions {
  label?(name: string, target: Target): string;
  /** Where its entry goes in the result. */
  place?(target: Target, label: string): string[];
  /** Asked again under the lock, for a machine that was not named but chosen by its record. */
  stillDue?(found: Found): boolean;
  /** For the plan: why it was chosen. */
  why?(found: Found): string;
}

/** In the reverse of the order that they are made in: a machine goes after all that required it or answered to it. */
export async function destroyTasks(
  workspace: Workspace,
  machines: Search["found"],
  surveyed: Survey,
  options: TaskOptions = {},
): Promise<Task[]> {
  const { label = (name) => name, place = ({ cloud }, name) => pathOf(cloud, name), stillDue } = options;
  const targets = await Promise.all(machines.map((found) => recall(workspace, found)));
  let whole: Promise<Survey> | undefined;
  const isPartial = workspace.config.providerNames().length > surveyed.machines.size;
  const everything = (): Promise<Survey> =>
    (whole ??= isPartial ? surveyAll(workspace, undefined) : Promise.resolve(surveyed));
  const tasks = new Map<Target, Task>();
  for (const [planned, distinct] of displayNamesOf(targets.reverse())) {
    const run = async (turn: LockedTurn): Promise<Ending> => {
      const target = { ...planned, record: await currentRecord(workspace, planned, turn.signal) };
      const Message = "Another run has since applied it, so it stays.";
      if (target.record && stillDue?.(target) === false)
        return { outcome: "unchanged", summary: Message, output: { Message } };
      return takeDown(workspace, target, turn, everything);
    };
    const name = label(distinct, planned);
    tasks.set(planned, { name, path: place(planned, name), lock: planned.name, requires: [], run });
  }
  const byName = new Map(targets.map((target) => [target.name, tasks.get(target) as Task]));
  for (const [{ name, spec, mapMaster }, task] of tasks) {
    for (const needed of new Set([...spec.requires, mapMaster?.name ?? name])) {
      const other = byName.get(needed);
      if (other && needed !== name && !waitsFor(task, other)) other.requires?.push(task);
    }
  }
  return [...tasks.values()];
}

/** Machines of different maps could require each other. */
function waitsFor(task: Task, other: Task): boolean {
  const seen = new Set([task]);
  for (const one of seen) for (const next of one.requires ?? []) seen.add(next);
  return seen.has(other);
}

function remarkOn({ record, machine }: Found): string | undefined {
  if (record?.adopted && record.step === "release") return "it was adopted, and stays; only its undo is finished";
  if (record?.predecessor) return `so is ${record.predecessor.machineId}, which it was to replace`;
  return record && !machine ? "it is gone; its key and record are left" : undefined;
}

export function destroyEntry(found: Found, why?: string): Promise<PlanEntry> {
  return identifiedEntry(found, "destroy", remarkOn(found) ?? why);
}

export async function destroyAll(
  workspace: Workspace,
  { found, errors, survey }: Omit<Search, "missing">,
  options: Planned & Selection & TaskOptions,
  fun: string,
): Promise<Result> {
  const plan = await Promise.all(found.map((one) => destroyEntry(one, options.why?.(one))));
  const tasks = await destroyTasks(workspace, found, survey, options);
  const early = await stopAtPlan(plan, options, errors);
  if (early) return early;
  if (tasks.length > 0) return runTasks(workspace, { fun, request: { map: options.map }, tasks, plan, errors });
  if (errors.length === 0) workspace.report({ type: "notice", message: "There is nothing to destroy." });
  return plainResult({}, errors);
}

export async function destroy(workspace: Workspace, options: Selection & Planned): Promise<Result> {
  const search = await findByName(workspace, options);
  for (const name of search.missing)
    workspace.report({
      type: "warning",
      problem: { code: "no-such-machine", message: `There is no machine called ${name}.` },
    });
  // A host has no tags, so with its record lost only the host itself can tell whether it has a minion.
  const found = search.found.filter((one) => isCurrent(one) || (one.cloud.existingHosts && one.spec?.settings.deploy));
  const copies = found.filter(({ machine }) => machine?.isCopy && isFromFile(options));
  for (const { name, machine } of copies) {
    const message = `${machine?.id} is a copy of a machine that saltern made, and not the map's ${name}. It stays.`;
    const problem = { code: "copy-stays", message, fix: `If it is to go too, run: saltern -d ${machine?.id}` };
    workspace.report({ type: "warning", machine: name, problem });
  }
  const meant = found.filter((one) => !copies.includes(one));
  return destroyAll(workspace, { ...search, found: meant }, options, "cloud.destroy");
}
