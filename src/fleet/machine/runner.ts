import { codeOf, describeError, messageOf, withAdvice } from "../../common/errors.js";
import { isNoVerdict } from "../../deploy/verify.js";
import type { Ending } from "../run/track.js";
import { kindOf } from "./kinds/index.js";
import { type Response, respondTo } from "./policy.js";
import { outputOf, undoneOutput } from "./result.js";
import type { MachineRun } from "./run.js";
import type { Step } from "./step.js";

export async function runSteps(steps: readonly Step[], run: MachineRun): Promise<void> {
  for (const step of steps) {
    if (step.needed?.(run) === false) continue;
    await (step.silent ? step.run(run) : run.track.step(step.name, () => step.run(run)));
  }
}

/**
 * The order of undoing is the list's, so that the key is withdrawn before the host is restored: a minion that is put
 * back must find its own key accepted again. Only the machine itself goes last.
 */
function undoOrder(steps: readonly Step[]): Step[] {
  const undoable = steps.filter(({ leaves }) => leaves);
  return [...undoable.filter(({ name }) => name !== "create"), ...undoable.filter(({ name }) => name === "create")];
}

/** All that the record shows to exist. What a cloud machine holds is not listed beside it, unless it is a secret. */
export function leftBehind(steps: readonly Step[], run: MachineRun): string[] {
  const { existingHosts } = run.target.cloud;
  const listed = steps.filter(({ inMachine, undoneEvenIfKept }) => existingHosts || undoneEvenIfKept || !inMachine);
  return listed.flatMap((step) => step.leaves?.(run) ?? []);
}

/** Undoes the steps one by one. One that fails stops none of the others. `whole`: the record is no longer needed. */
export async function undoSteps(
  steps: readonly Step[],
  failed: MachineRun,
): Promise<{ left: string[]; whole: boolean }> {
  const run = { ...failed, signal: failed.undoSignal };
  const { name: machine } = run.target;
  const left: string[] = [];
  let whole = true;
  for (const { name: step, leaves, undo } of undoOrder(steps)) {
    if (!leaves?.(run).length || !undo) continue;
    run.track.current = `undo ${step}`;
    try {
      const remains = await undo(run);
      left.push(...remains);
      if (step === "create" && remains.length > 0) whole = false;
      run.report({ type: "step-undone", machine, step });
    } catch (error) {
      const remains = leaves(run).map((thing) => `${thing} (${messageOf(error)})`);
      left.push(...remains);
      whole = false;
      run.report({ type: "undo-failed", machine, step, error: describeError(error), leftBehind: remains });
    }
  }
  return { left, whole };
}

async function undo(steps: readonly Step[], run: MachineRun): Promise<Ending> {
  const { record } = run;
  const stays = kindOf(run).outlivesUndo(run);
  const { left, whole } = await undoSteps(
    steps.filter(({ inMachine }) => stays || !inMachine),
    run,
  );
  for (const { afterUndo } of steps) left.push(...((await afterUndo?.({ ...run, signal: run.undoSignal })) ?? []));
  const earlier = record.value.predecessor ?? run.earlier;
  // With the old machine destroyed too, the record stays, so that the same command can make a new one.
  if (whole && (earlier || !run.replaced))
    await (earlier ? record.restore(earlier) : record.remove()).catch(record.onFault);
  return { outcome: whole ? "rolled-back" : "failed", leftBehind: left, output: undoneOutput(run, stays, whole) };
}

async function keep(steps: readonly Step[], run: MachineRun): Promise<Ending> {
  const { left } = await undoSteps(
    steps.filter(({ undoneEvenIfKept }) => undoneEvenIfKept),
    run,
  );
  // The script has to run again, since what it left could not be verified.
  if (run.record.value.step === "verify") await run.record.save({ step: "bootstrap" });
  const kept = leftBehind(
    steps.filter(({ undoneEvenIfKept }) => !undoneEvenIfKept),
    run,
  );
  return { outcome: "kept", leftBehind: [...kept, ...left], output: outputOf(run) };
}

async function chooseResponse(run: MachineRun, error: unknown): Promise<Response> {
  const { record, target, track, request } = run;
  const lockLost = await record.confirm().then(
    () => false,
    () => true,
  );
  const failure = {
    status: record.value.status,
    existingHost: target.cloud.existingHosts,
    resumed: run.resumed ?? false,
    recorded: record.written,
    deploying: run.deploying ?? false,
    proved: run.proof !== undefined,
    masterUnreachable: track.failedStep === "verify" && isNoVerdict(error),
    lockLost,
  };
  return respondTo(failure, request.onError ?? "rollback");
}

/** Applies `--on-error` to a machine that failed. `steps` are all that any run may have done to it. */
export async function settleFailure(steps: readonly Step[], run: MachineRun, error: unknown): Promise<Ending> {
  const { record, track, target } = run;
  track.failedStep ??= track.current;
  record.onFault = (fault) => {
    if (codeOf(fault) === "lock-lost") throw fault;
    const message = `Its record could not be brought up to date: ${messageOf(fault)}`;
    run.report({ type: "warning", machine: target.name, problem: { code: "record-not-written", message } });
  };
  const asItIs = async (outcome: Ending["outcome"]): Promise<Ending> => ({
    outcome,
    output: outputOf(run),
    leftBehind: leftBehind(steps, run),
  });
  const responses: Record<Response, () => Promise<Ending>> = {
    report: async () => ({ outcome: "failed", output: outputOf(run), leftBehind: track.resources() }),
    abandon: () => asItIs("failed"),
    keepAll: () => asItIs("kept"),
    keepMachine: () => keep(steps, run),
    undo: () => undo(steps, run),
  };
  // Only a lost lock ends a response early, and `error` is that loss too, or else came first.
  const ending = await responses[await chooseResponse(run, error)]().catch(() => asItIs("failed"));
  const facts = { name: target.name, step: track.failedStep, error: messageOf(error), outcome: ending.outcome };
  run.announce("failed", "failed create", facts);
  if (ending.outcome !== "rolled-back" || !run.replaced) return { ...ending, error };
  const gone = `The old ${target.name} (${run.replaced}) was destroyed first, so now there is none. Run the same command again to make it, or drop its record with saltern -d.`;
  return { ...ending, outcome: "failed", error: withAdvice(error, gone) };
}
