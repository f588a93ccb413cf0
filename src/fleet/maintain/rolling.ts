import { codeOf, describeError, SalternError } from "../../common/errors.js";
import type { PlanEntry, Result, RollingOptions } from "../api.js";
import { findByTarget } from "../find/find.js";
import { recall } from "../find/recall.js";
import { currentRecord } from "../machine/record.js";
import { type MachineRun, withRun } from "../machine/run.js";
import { acceptedKey, demandRunning } from "../machine/steps/verify-again.js";
import { asDeployed, mastersFirst, type Target } from "../machine/target.js";
import { displayNamesOf, identifiedEntry, plainResult, stopAtPlan } from "../results.js";
import { type LockedTurn, runTasks, type Task } from "../run/run.js";
import type { Ending } from "../run/track.js";
import type { Workspace } from "../workspace.js";

/** Work on minions that exist, a batch at a time. */
export interface Operation {
  /** The job's function. */
  fun: string;
  /** Changes nothing. Says what is to be done, or throws why it cannot be. Asked for the plan, and again under the lock. */
  check(run: MachineRun): Promise<{ todo: boolean; reason: string }>;
  perform(run: MachineRun): Promise<Ending>;
}

/** Once one task has failed, no other starts. */
export function stoppingAtFailure(tasks: Task[], refused: Set<Task>): Task[] {
  let failed = [...refused][0]?.name;
  return tasks.map((task) => {
    const perform = task.run as (turn: LockedTurn) => Promise<Ending>;
    task.run = async (turn: LockedTurn): Promise<Ending> => {
      if (failed !== undefined && !refused.has(task))
        return {
          outcome: "skipped",
          error: new SalternError("skipped", `Not started, because ${failed} did not succeed.`),
        };
      const ending = await perform(turn).catch((error) => {
        failed ??= task.name;
        throw error;
      });
      if (ending.error !== undefined) failed ??= task.name;
      return ending;
    };
    return task;
  });
}

/** An account may hold machines that were never meant to be minions. A glob passes over those. */
function isBystander(
  { name, record, machine }: Target,
  { names = [], map, roster }: RollingOptions,
  error: unknown,
): boolean {
  return (
    !record &&
    !machine?.labels.token &&
    !names.includes(name) &&
    (map ?? roster) === undefined &&
    codeOf(error) === "key-missing"
  );
}

export async function runInBatches(
  workspace: Workspace,
  options: RollingOptions,
  operation: Operation,
): Promise<Result> {
  const { found, errors } = await findByTarget(workspace, options);
  if (found.length === 0 || errors.length > 0)
    return plainResult({}, [...errors, errors.length > 0 ? "Nothing was changed." : "There is no such machine."]);
  const all = await Promise.all(found.map(async (one) => asDeployed(await recall(workspace, one))));
  // A map's master must be at least as new as its minions.
  const [masters, minions] = mastersFirst(all);
  const refusals = new Map<Target, unknown>();
  const entries = new Map<Target, PlanEntry>();
  const planOne = async (target: Target): Promise<void> => {
    try {
      const { todo, reason } = await withRun(workspace, target, {}, operation.check);
      entries.set(target, await identifiedEntry(target, todo ? "act" : "keep", reason));
    } catch (error) {
      workspace.signal.throwIfAborted();
      if (!isBystander(target, options, error)) refusals.set(target, error);
      entries.set(
        target,
        await identifiedEntry(target, refusals.has(target) ? "refuse" : "stranger", describeError(error)),
      );
    }
  };
  for (const group of [masters, minions]) await Promise.all(group.map(planOne));
  const ordered = [...masters, ...minions];
  const plan = ordered.flatMap((target) => entries.get(target) ?? []);
  const early = await stopAtPlan(plan, refusals.size > 0 ? { dryRun: options.dryRun } : options, []);
  if (early) return early;

  const tasks = new Map<Target, Task>();
  for (const [planned, name] of displayNamesOf(
    ordered.filter((target) => entries.get(target)?.change !== "stranger"),
  )) {
    const run = async (turn: LockedTurn): Promise<Ending> => {
      if (refusals.has(planned)) return { outcome: "refused", error: refusals.get(planned) };
      const target = { ...planned, record: await currentRecord(workspace, planned, turn.signal) };
      return withRun(workspace, target, { turn }, async (machineRun) => {
        await operation.check(machineRun);
        return operation.perform(machineRun);
      });
    };
    const requires = planned.spec.settings.make_master ? [] : masters.flatMap((master) => tasks.get(master) ?? []);
    tasks.set(planned, { name, path: [name], lock: planned.name, requires, failure: { verified: false }, run });
  }
  const refused = new Set([...refusals.keys()].flatMap((target) => tasks.get(target) ?? []));
  const { map, roster, batch = 1 } = options;
  const work = { fun: operation.fun, request: { map, roster }, plan, poolSize: batch };
  return runTasks(workspace, { ...work, tasks: stoppingAtFailure([...tasks.values()], refused) });
}

/** Throws unless the machine is up, has a finished minion, and can be logged in to. */
export async function demandMinion(run: MachineRun): Promise<void> {
  const { target, login } = run;
  if (target.record && target.record.status !== "finished" && target.record.status !== "verified")
    throw new SalternError("unfinished", `The deploy of ${target.name} was never finished.`, {
      fix: "Apply its profile or map again.",
    });
  await demandRunning(run);
  if (target.record?.editing === undefined) await acceptedKey(run);
  if (!(await login.isPossible()))
    throw new SalternError("no-login", `There is no login to ${target.name}.`, {
      fix: "Give its profile or provider a key or a password.",
    });
}
