import type { Planned, Result, Saltern, Selection } from "../api.js";
import { type Found, findByName, type Search } from "../machines/find.js";
import { recall } from "../machines/recall.js";
import type { Subject } from "../machines/subject.js";
import { damagedIn, isCurrent, knownIn, type Survey, surveyAll, unaskedIn } from "../machines/survey.js";
import { labelsOf, pathOf, plainResult, planEntry, stopAtPlan } from "../results.js";
import { type LockedTurn, runTasks, type Task } from "../run/run.js";
import type { Workspace } from "../workspace.js";
import { dismantle } from "./dismantle.js";

/** In the reverse of the order that they are made in: a machine goes after all that required it or answered to it. */
export async function destroyTasks(
  workspace: Workspace,
  machines: Found[],
  surveyed: Survey,
  place: (subject: Subject, label: string) => string[] = ({ cloud }, label) => pathOf(cloud, label),
): Promise<Task[]> {
  const subjects = await Promise.all(machines.map((known) => recall(workspace, known)));
  let whole: Promise<Survey> | undefined;
  const isPartial = workspace.config.providerNames().length > surveyed.listings.size;
  const everything = (): Promise<Survey> =>
    (whole ??= isPartial ? surveyAll(workspace, undefined) : Promise.resolve(surveyed));
  const tasks = new Map<Subject, Task>();
  for (const [subject, name] of labelsOf(subjects.reverse())) {
    const run = (turn: LockedTurn) => dismantle(workspace, subject, turn, everything);
    tasks.set(subject, { name, path: place(subject, name), lock: subject.name, requires: [], run });
  }
  const byName = new Map(subjects.map((subject) => [subject.name, tasks.get(subject) as Task]));
  for (const [{ name, spec, head }, task] of tasks) {
    for (const needed of new Set([...spec.requires, head?.name ?? name])) {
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

async function destroyAll(
  workspace: Workspace,
  { found, errors, survey }: Omit<Search, "missing">,
  options: Planned & Selection,
  fun: string,
): Promise<Result> {
  const plan = found.map((known) =>
    planEntry(known, "destroy", known.record && !known.machine ? "it is gone; its key and record are left" : undefined),
  );
  const tasks = await destroyTasks(workspace, found, survey);
  const early = await stopAtPlan(plan, options, errors);
  if (early) return early;
  if (tasks.length > 0) return runTasks(workspace, { fun, request: { map: options.map }, tasks, plan, errors });
  if (errors.length === 0) workspace.report({ type: "notice", message: "There is nothing to destroy." });
  return plainResult({}, errors);
}

export async function destroy(workspace: Workspace, options: Selection & Planned): Promise<Result> {
  const search = await findByName(workspace, options);
  for (const name of search.missing) {
    workspace.report({
      type: "warning",
      problem: { code: "no-such-machine", message: `There is no machine called ${name}.` },
    });
  }
  // A host has no tags, so with its record lost only a look at it can tell whether it has a minion.
  const found = search.found.filter((one) => isCurrent(one) || (one.cloud.existingHosts && one.spec?.settings.deploy));
  return destroyAll(workspace, { ...search, found }, options, "cloud.destroy");
}

export async function reap(
  workspace: Workspace,
  options: NonNullable<Parameters<Saltern["reap"]>[0]>,
): Promise<Result> {
  const survey = await surveyAll(workspace, options.provider);
  const now = Date.now() / 1000;
  const all = knownIn(survey);
  const found = all.filter((known) => {
    const expires = known.machine ? known.machine.labels.expires : known.record?.expires;
    return isCurrent(known) && expires !== undefined && expires <= now;
  });
  // With no machine listed, only the record could tell whether its time is up.
  const untold = damagedIn(survey, (name) => !all.some((known) => known.name === name && known.machine));
  const errors = [...unaskedIn(survey), ...untold.values()];
  return destroyAll(workspace, { found, errors, survey }, options, "cloud.reap");
}
