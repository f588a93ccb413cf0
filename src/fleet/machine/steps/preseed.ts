import { needsKey } from "../../../deploy/intent.js";
import { prepareDeploy } from "../../../deploy/prepare.js";
import { preseed as seedKey, withdrawKey } from "../../../deploy/preseed.js";
import { kindOf } from "../kinds/index.js";
import { asDeployment, type MachineRun } from "../run.js";
import { deployArguments } from "../salt-events.js";
import type { Step } from "../step.js";

export function needsInstall({ spec, proof, restarted }: MachineRun): boolean {
  return spec.settings.deploy && !proof && !restarted;
}

/** Starts on what needs no host: the minion's keys, which take about as long as a login, and the masters' answers. */
export function prepareAhead(run: MachineRun): void {
  // A failure is thrown when the keys are asked for.
  if (needsKey(run.spec)) run.newKeys().catch(() => {});
  prepareDeploy(run);
}

/** From here on the host changes, so a finished host's record is that of an unfinished one until it is verified. */
function beginDeploy(run: MachineRun): void {
  const { spec, record, minionId, login, track, target } = run;
  const mapMaster = target.mapMaster && {
    name: target.mapMaster.name,
    provider: target.mapMaster.provider,
    driver: target.mapMaster.driver,
  };
  if (record.value.status !== "unfinished") {
    run.earlier = record.value;
    // Its present key must count as one that was there before, which an undo puts back.
    record.note({ status: "unfinished", step: "create", fingerprints: [], masters: undefined, verified: undefined });
    record.note({ previous: undefined, replacedKeys: undefined, master: mapMaster });
  }
  record.note({ minionId, jid: track.jid });
  run.deploying = true;
  run.announce("deploying", "executing deploy script", { kwargs: deployArguments(spec, login.access().host) });
}

export const preseed: Step = {
  name: "preseed",
  needed: needsInstall,
  async run(run) {
    beginDeploy(run);
    await seedKey.run(asDeployment(run));
  },
  undoneEvenIfKept: true,
  leaves: (run) => run.masters.flatMap((master) => withdrawKey(master).leaves(run)),
  async undo(run) {
    const goesWithMachine =
      run.request.onError !== "keep" && !kindOf(run).outlivesUndo(run) ? run.ownMaster : undefined;
    const undos = run.masters.filter((master) => master !== goesWithMachine).map(withdrawKey);
    // A master that cannot be asked must not keep the key on the others.
    const outcomes = await Promise.allSettled(
      undos.filter((undo) => undo.leaves(run).length > 0).map((undo) => undo.run(run)),
    );
    return outcomes.flatMap((outcome) => {
      if (outcome.status === "rejected") throw outcome.reason;
      return outcome.value;
    });
  },
};
