import { codeOf } from "../common/errors.js";
import type { Result, Selection } from "./api.js";
import { findByTarget } from "./find/find.js";
import { recall } from "./find/recall.js";
import { isFromFile } from "./find/select.js";
import { VERIFY } from "./machine/pipelines.js";
import { ownership } from "./machine/record.js";
import { outputOf, summaryOf } from "./machine/result.js";
import { withRun } from "./machine/run.js";
import { runSteps } from "./machine/runner.js";
import { asDeployed, type Target } from "./machine/target.js";
import { plainResult } from "./results.js";
import { runTasks, type Turn } from "./run/run.js";
import type { Ending } from "./run/track.js";
import { unlockedTasks } from "./run/unlocked.js";
import type { Workspace } from "./workspace.js";

/** Checking changes no machine, so it goes side by side without being asked to. */
const AT_ONCE = 50;

/** A record of format 1 gains its project and account. If another run holds it, that run will see to it. */
async function completeRecord(workspace: Workspace, target: Target, { track, signal }: Turn): Promise<void> {
  if (!target.record || target.record.project !== undefined) return;
  const store = await workspace.store();
  const lock = await store.tryLock(target.name, track.jid, signal);
  if ("heldBy" in lock) return;
  try {
    const record = await store.get(target.record, signal);
    if (record?.token === target.record.token && record.project === undefined)
      await lock.save({ ...record, ...(await ownership(workspace, target)) });
  } finally {
    await lock.release();
  }
}

export async function verify(workspace: Workspace, selection: Selection): Promise<Result> {
  const { names = [], map, roster } = selection;
  const { found, errors } = await findByTarget(workspace, selection);
  const everyone = names.length === 0 && !isFromFile(selection);
  if (found.length === 0) return plainResult({}, errors.length > 0 ? errors : ["There is no machine to verify."]);

  const check = async (target: Target, turn: Turn): Promise<Ending> => {
    try {
      return await withRun(workspace, target, { turn }, async (run) => {
        await runSteps(VERIFY, run);
        await completeRecord(workspace, target, turn);
        return { outcome: "unchanged", summary: summaryOf(run), output: outputOf(run) };
      });
    } catch (error) {
      // An account may hold machines that were never meant to be minions.
      const isStranger = everyone && !target.record && !target.machine?.labels.token;
      if (!isStranger || codeOf(error) !== "key-missing") throw error;
      const Message = "Not made by saltern, and no key is accepted under its name.";
      return { outcome: "skipped", summary: Message, output: { verified: "none", Message } };
    }
  };
  const targets = await Promise.all(found.map(async (one) => asDeployed(await recall(workspace, one))));
  const tasks = unlockedTasks(targets, check, { verified: false });
  const poolSize = workspace.config.run.pool_size ?? AT_ONCE;
  return runTasks(workspace, { fun: "cloud.verify", request: { map, roster }, tasks, poolSize, errors });
}
