import { realpathSync } from "node:fs";
import { expandHome } from "../common/files.js";
import type { MachineSpec } from "../config/config.js";
import type { CreateOptions, Result, Saltern } from "./api.js";
import { chooseSpecs, readSpecs } from "./find/select.js";
import { type Survey, surveyFor, unaskedIn } from "./find/survey.js";
import { isOfProject } from "./identity.js";
import { provision, provisionLeftOut } from "./machine/provision.js";
import { masterOfMap, type Target, targetOf } from "./machine/target.js";
import { checkSettings } from "./plan/checks.js";
import { entryOf } from "./plan/entries.js";
import { asLeftOut, awaited, refuseWaitingMaster, requiredBy } from "./plan/order.js";
import { Planner } from "./plan/planner.js";
import { checkPruning, planPruning } from "./plan/prune.js";
import { stopAtPlan } from "./results.js";
import { type LockedTurn, runTasks, type Task, type Work } from "./run/run.js";
import type { Workspace } from "./workspace.js";

const FAILED = { deployed: false };

function jobOf({ profile, map, roster, fleet, hard }: CreateOptions): Pick<Work, "fun" | "request"> {
  return { fun: map === undefined ? "cloud.profile" : "cloud.map_run", request: { profile, map, roster, fleet, hard } };
}

/** If a provider cannot be asked, no plan can be trusted. Each machine fails, and nothing is changed. */
function refuseAll(
  workspace: Workspace,
  targets: Target[],
  { unasked }: Survey,
  options: CreateOptions,
): Promise<Result> {
  const [first] = unasked.values();
  const tasks = targets.map(({ name, cloud }): Task => {
    const error = unasked.get(cloud.label) ?? first;
    return { name, path: [name], failure: FAILED, run: async () => ({ outcome: "refused", error }) };
  });
  return runTasks(workspace, { ...jobOf(options), tasks });
}

/** An entry that was moved to another provider is a new machine, and the old one runs on. */
function warnOfMovedEntries(
  workspace: Workspace,
  map: string | undefined,
  targets: Target[],
  planner: Planner,
  { records }: Survey,
): void {
  const byName = new Map(targets.map((target) => [target.name, target]));
  for (const record of records.filter((one) => map !== undefined && one.map === map && isOfProject(workspace, one))) {
    const { name, provider, driver } = record;
    const target = byName.get(name);
    if (!target || target.cloud.label === `${provider}:${driver}` || planner.decisionOf(target).record === record)
      continue;
    const message = `This map also made a ${name} under ${provider}:${driver}, which stays.`;
    const fix = `Destroy it with saltern -d ${name} --provider ${provider}`;
    workspace.report({ type: "warning", machine: name, problem: { code: "entry-moved", message, fix } });
  }
}

async function apply(workspace: Workspace, options: CreateOptions, all: MachineSpec[]): Promise<Result> {
  const { map, roster, fleet, dryRun, hard, onError, replaceKey, showDeployArgs } = options;
  const origin = {
    map: map && workspace.config.mapIdentity(map),
    roster: roster && realpathSync(expandHome(roster)),
    fleet,
  };
  const mapMaster = map === undefined ? undefined : masterOfMap(all);
  const toTarget = (spec: MachineSpec): Promise<Target> => targetOf(workspace, spec, mapMaster);
  if (hard) await checkPruning(workspace, options, origin, all);
  const whole = hard ? await Promise.all(all.map(toTarget)) : [];
  const pruning = hard ? await planPruning(workspace, options, origin, whole) : undefined;
  const chosen = await Promise.all(
    chooseSpecs(all, { ...options, exclude: pruning?.exclude ?? options.exclude }).map(toTarget),
  );
  const required = await requiredBy(chosen, all, toTarget);
  const byName = new Map([...required, ...chosen].map((target) => [target.name, target]));
  // Nothing is pruned until all that the map names is verified, whatever part of it is applied.
  const others = pruning?.tasks.length ? whole.filter(({ name }) => !byName.has(name)) : [];
  const targets = [...required, ...chosen, ...others];
  refuseWaitingMaster(mapMaster, targets);
  await checkSettings(workspace, chosen);

  const survey = await surveyFor(workspace, targets);
  if (survey.unasked.size > 0) {
    if (!dryRun) return refuseAll(workspace, chosen, survey, options);
    return (await stopAtPlan([], options, unaskedIn(survey))) as Result;
  }
  const request = {
    origin,
    targets: byName,
    onError,
    replaceKey,
    showDeployArgs,
    keysAhead: dryRun ? undefined : new Map(),
  };
  const planner = new Planner(workspace, request, survey);
  await planner.plan(targets, chosen);
  if (dryRun) await planner.inspectHosts(chosen);
  if (!hard) warnOfMovedEntries(workspace, origin.map, chosen, planner, survey);
  const leftOut = [...required, ...others].map((target) =>
    entryOf(target, asLeftOut(target, planner.decisionOf(target))),
  );
  const plan = [
    // A machine that was left out is shown only if it will stop the others.
    ...leftOut.filter(({ change }) => change === "refuse"),
    ...chosen.map((target) => entryOf(target, planner.decisionOf(target))),
    ...(pruning?.plan ?? []),
  ];
  const errors = pruning?.errors ?? [];
  const early = await stopAtPlan(plan, options, errors);
  if (early) return early;

  const tasks = new Map<string, Task>();
  const [isRequired, isOther] = [new Set(required), new Set(others)];
  for (const target of targets) {
    const { name } = target;
    const run = async (turn: LockedTurn) => {
      const decision = await planner.underLock(target, turn);
      const opening = { turn, request };
      if (isRequired.has(target) || isOther.has(target))
        return provisionLeftOut(workspace, target, asLeftOut(target, decision), opening, isRequired.has(target));
      return provision(workspace, target, decision, opening, (masters) => planner.checkWith(target, masters, decision));
    };
    tasks.set(name, { name, path: [name], lock: name, failure: FAILED, run });
  }
  for (const target of targets)
    (tasks.get(target.name) as Task).requires = awaited(target).flatMap((name) => tasks.get(name) ?? []);
  for (const task of pruning?.tasks ?? []) task.requires = [...(task.requires ?? []), ...tasks.values()];
  return runTasks(workspace, {
    ...jobOf(options),
    tasks: [...tasks.values(), ...(pruning?.tasks ?? [])],
    plan,
    errors,
  });
}

export async function create(workspace: Workspace, options: CreateOptions): Promise<Result> {
  return apply(workspace, options, await readSpecs(workspace.config, options));
}

export async function bootstrap(workspace: Workspace, request: Parameters<Saltern["bootstrap"]>[0]): Promise<Result> {
  const { host, id = host, settings, ...options } = request;
  return apply(workspace, options, [
    await workspace.config.withoutProfile(id, "saltify", { ...settings, ssh_host: host }),
  ]);
}
