import { describeError, SalternError } from "../../common/errors.js";
import type { PlanEntry, Result, RollingOptions } from "../api.js";
import { findByTarget, oursIn } from "../find/find.js";
import { recall } from "../find/recall.js";
import type { Survey } from "../find/survey.js";
import { provision } from "../machine/provision.js";
import { successorBlocked } from "../machine/steps/retire.js";
import { isAdopted, type Target } from "../machine/target.js";
import { changesOf } from "../plan/changes.js";
import { checkSettings } from "../plan/checks.js";
import type { Decision } from "../plan/decide.js";
import { awaited } from "../plan/order.js";
import { Planner } from "../plan/planner.js";
import { identifiedEntry, plainResult, stopAtPlan } from "../results.js";
import { type LockedTurn, runTasks, type Task } from "../run/run.js";
import type { Workspace } from "../workspace.js";
import { stoppingAtFailure } from "./rolling.js";

function whyNot(target: Target): SalternError | undefined {
  const { name, cloud, spec, record } = target;
  const refusal = (why: string, fix: string): SalternError =>
    new SalternError("cannot-replace", `${name} cannot be replaced: ${why}.`, { fix });
  const byHand = `Destroy it with saltern -d ${name}, and make it again.`;
  if (cloud.existingHosts)
    return refusal("it is an existing host, which saltern cannot build", "Saltify it again to repair it.");
  if (isAdopted(target) || cloud.driver.adopts?.(spec))
    return refusal("it was adopted, and is not saltern's to destroy", byHand);
  if (!record && !target.machine) return refusal("it does not exist", "Apply its map to make it.");
  if (!record) return refusal("it has no record here", byHand);
  if (spec.profile === undefined)
    return refusal(`its profile, ${record.profile}, is no longer defined`, "Put it back.");
  if (spec.settings.make_master) return refusal("it is a master, and its minions' keys would go with it", byHand);
  return undefined;
}

function entryOf(target: Target, { change, error, record }: Decision): Promise<PlanEntry> {
  if (change === "refuse") return identifiedEntry(target, "refuse", describeError(error));
  if (change !== "replace")
    return identifiedEntry(target, change === "keep" ? "resume" : change, record?.predecessor && "finish replacing it");
  const blocked = successorBlocked(target);
  const order = blocked
    ? `it is destroyed BEFORE the new one is made, since ${blocked}`
    : "it goes once the new one is verified";
  return identifiedEntry(target, "destroy", `replace it: ${order}; data volumes stay`).then((entry) => ({
    ...entry,
    changes: changesOf(target),
  }));
}

/** The targets and all that they require, whose exported values their follow-ups may need. */
async function withRequired(workspace: Workspace, targets: Target[], survey: Survey): Promise<Map<string, Target>> {
  const byName = new Map(targets.map((target) => [target.name, target]));
  const recorded = oursIn(workspace, survey).filter(({ record, refusal }) => record && !refusal);
  for (const { spec, record } of byName.values()) {
    for (const name of spec.requires.filter((one) => !byName.has(one))) {
      const found = recorded.find((one) => one.name === name && one.record?.map === record?.map);
      if (found) byName.set(name, await recall(workspace, found));
    }
  }
  return byName;
}

export async function replace(workspace: Workspace, options: RollingOptions): Promise<Result> {
  const { found, errors, survey } = await findByTarget(workspace, options);
  const targets = await Promise.all(found.map((one) => recall(workspace, one)));
  errors.push(...targets.flatMap((target) => whyNot(target) ?? []).map(describeError));
  if (targets.length === 0 || errors.length > 0)
    return plainResult({}, [...errors, errors.length > 0 ? "Nothing was changed." : "There is no such machine."]);
  await checkSettings(workspace, targets);
  const request = { origin: {}, replace: true, targets: await withRequired(workspace, targets, survey) };
  const planner = new Planner(workspace, request, survey);
  await planner.plan(targets, targets);
  const plan = await Promise.all(targets.map((target) => entryOf(target, planner.decisionOf(target))));
  const isRefused = (target: Target): boolean => planner.decisionOf(target).change === "refuse";
  const early = await stopAtPlan(plan, targets.some(isRefused) ? { dryRun: options.dryRun } : options, []);
  if (early) return early;

  const tasks = new Map<string, Task>();
  for (const target of targets) {
    const { name, record: planned } = target;
    const origin = { map: planned?.map, roster: planned?.roster, fleet: planned?.fleet };
    const run = async (turn: LockedTurn) => {
      const decision = await planner.underLock(target, turn);
      // Another run has replaced it meanwhile, and its successor was not in the plan.
      const isDone = decision.change === "replace" && decision.record?.token !== planned?.token;
      const start = { turn, request: { ...request, origin } };
      return provision(workspace, target, isDone ? { ...decision, change: "keep" } : decision, start, (masters) =>
        planner.checkWith(target, masters, decision),
      );
    };
    tasks.set(name, { name, path: [name], lock: name, failure: { deployed: false }, run });
  }
  for (const target of targets)
    (tasks.get(target.name) as Task).requires = awaited(target).flatMap((name) => tasks.get(name) ?? []);
  const refused = new Set(targets.filter(isRefused).flatMap(({ name }) => tasks.get(name) ?? []));
  const work = { fun: "cloud.replace", request: { map: options.map }, plan, poolSize: options.batch ?? 1 };
  return runTasks(workspace, { ...work, tasks: stoppingAtFailure([...tasks.values()], refused) });
}
