import { codeOf } from "../../common/errors.js";
import type { Master } from "../../master/master.js";
import { recall } from "../find/recall.js";
import type { Decision } from "../plan/decide.js";
import { changesFor } from "../plan/entries.js";
import type { Ending } from "../run/track.js";
import type { Workspace } from "../workspace.js";
import { CLOUD, EXISTING, HOST, REQUIRED, VERIFY } from "./pipelines.js";
import { newRecord } from "./record.js";
import { createdEnding, existingEnding, hostEnding } from "./result.js";
import { type MachineRun, type Opening, withRun } from "./run.js";
import { leftBehind, runSteps, settleFailure } from "./runner.js";
import type { Step } from "./step.js";
import { isOwnMaster, type Target } from "./target.js";

// Takes one machine from the plan's decision to its ending, through one of the lists in pipelines.ts.

/** What `inspect` may find on an existing host. Nothing has been changed by then. */
const REFUSALS = ["foreign-minion", "other-host", "duplicate-host", "key-exists", "key-rejected"];

type Start = Required<Pick<Opening, "turn" | "request">>;

/** Runs `steps`, and applies `--on-error` if one fails. */
export async function attempt(steps: Step[], run: MachineRun, ending: (run: MachineRun) => Ending): Promise<Ending> {
  const { target, track, record } = run;
  const life = target.cloud.existingHosts ? HOST : CLOUD;
  const earlierEnds = track.resources;
  track.resources = () =>
    record.value.status !== "finished" && (record.written || run.resumed) ? leftBehind(life, run) : earlierEnds();
  try {
    await runSteps(steps, run);
    return ending(run);
  } catch (error) {
    if (!target.cloud.existingHosts || run.deploying || !REFUSALS.includes(codeOf(error) ?? ""))
      return await settleFailure(life, run, error);
    track.failedStep = "check";
    // The run may have claimed the record for its project and map.
    if (record.written && target.record?.token === record.value.token) await record.restore(target.record);
    return { outcome: "refused", error };
  } finally {
    // The machines that require this one read its exports there.
    if (record.written) target.record = record.value;
  }
}

async function keepMachine(
  workspace: Workspace,
  target: Target,
  decision: Decision,
  start: Start,
  steps: Step[],
): Promise<Ending> {
  const { machine, record, baseline } = decision;
  Object.assign(target, { machine, record });
  const changes = steps === EXISTING ? changesFor(target, decision) : [];
  const resumed = record !== undefined && steps !== VERIFY && !target.cloud.existingHosts;
  return withRun(workspace, await recall(workspace, target), { ...start, changes, resumed }, async (run) => {
    run.record.note({ ...baseline });
    Object.assign(run.output, machine?.summary);
    const ending = await attempt(steps, run, () =>
      existingEnding(run, "It exists already.", steps !== VERIFY && record?.status === "verified"),
    );
    target.record = run.target.record;
    return ending;
  });
}

function refused(error: unknown, { turn }: Start): Ending {
  return { outcome: "refused", error, leftBehind: turn.track.resources() };
}

export async function provisionLeftOut(
  workspace: Workspace,
  target: Target,
  decision: Decision,
  start: Start,
  isRequired: boolean,
): Promise<Ending> {
  if (decision.change === "refuse") return refused(decision.error, start);
  return keepMachine(workspace, target, decision, start, isRequired ? REQUIRED : VERIFY);
}

/** `checkWith` throws a refusal. It is for a map's own master, which can be asked only once it is up. */
export async function provision(
  workspace: Workspace,
  target: Target,
  decision: Decision,
  start: Start,
  checkWith: (masters: Master[]) => Promise<void>,
): Promise<Ending> {
  const { change, machine, record: old, key, baseline } = decision;
  const { existingHosts } = target.cloud;
  if (change === "refuse") return refused(decision.error, start);
  if (change === "keep" && !existingHosts) return keepMachine(workspace, target, decision, start, EXISTING);

  Object.assign(target, { machine: change === "replace" ? undefined : machine, record: old });
  const fresh = {
    ...newRecord(target, start.turn.track.jid, start.request.origin),
    ...key,
    ...(change === "replace" && { predecessor: old }),
  };
  const record =
    !old || change === "create" || change === "replace"
      ? fresh
      : change === "resume"
        ? { ...old, minionId: fresh.minionId }
        : old;
  const resumed = change === "resume" && machine !== undefined;
  const earlier = existingHosts && !resumed ? old : undefined;
  return withRun(
    workspace,
    target,
    { ...start, record, resumed, earlier, changes: changesFor(target, decision) },
    async (run) => {
      run.record.note({ ...baseline });
      const error =
        target.mapMaster && !isOwnMaster(target) && (await checkWith(run.masters).catch((thrown) => thrown));
      if (error) return refused(error, start);
      return existingHosts ? attempt(HOST, run, hostEnding) : attempt(CLOUD, run, createdEnding);
    },
  );
}
