import { messageOf } from "../../../common/errors.js";
import { fingerprint, sameKey } from "../../../common/salt-keys.js";
import { needsKey } from "../../../deploy/intent.js";
import { seedKey, withdrawKey } from "../../../deploy/preseed.js";
import type { Master } from "../../../master/master.js";
import { kindOf } from "../kinds/index.js";
import { type MachineRun, needsInstall } from "../run.js";
import { deployArguments } from "../salt-events.js";
import type { Step } from "../step.js";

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

function seededMasters({ masters, record }: MachineRun): Master[] {
  return masters.filter(({ label }) => record.value.masters?.includes(label));
}

/** The minion runs on for a moment after its key is withdrawn. If it signs in then, the master files the key again. */
async function removeOfferedKeys(run: MachineRun): Promise<string[]> {
  const { masters, ownMaster, minionId, keys, staged, signal } = run;
  if (!staged || !keys?.privateKey) return [];
  const stillSeeded = seededMasters(run);
  const clear = async (master: Master): Promise<[]> => {
    const state = await master.key(minionId, signal);
    const lists = (["pending", "denied"] as const).filter((list) => sameKey(keys.publicKey, state[list]));
    if (lists.length > 0) await master.remove(minionId, lists, signal);
    return [];
  };
  const left = masters
    .filter((master) => master !== ownMaster && !stillSeeded.includes(master))
    .map((master) =>
      clear(master).catch((error) => `perhaps a pending key ${minionId} on ${master.label} (${messageOf(error)})`),
    );
  return (await Promise.all(left)).flat();
}

/** Has the minion's key accepted on its masters, before the minion exists. */
export const preseed: Step = {
  name: "preseed",
  needed: needsInstall,
  async run(run) {
    const { workspace, spec, record, masters, minionId, servesItself, output, report, signal } = run;
    // A script that cannot be had is to fail before anything is changed.
    await workspace.scripts.get(spec, signal);
    beginDeploy(run);
    if (!needsKey(spec)) return;
    run.keys ??= await run.newKeys();
    const { publicKey } = run.keys;
    record.note({ step: "preseed" });
    await seedKey(run, publicKey, run.replaceKey);
    if (masters.length > 0 || servesItself) return;
    output.public_key = publicKey;
    const message = `Accept this key for "${minionId}" on the master. Its fingerprint is ${fingerprint(publicKey)}`;
    report({ type: "notice", machine: spec.name, message: `${message}\n${publicKey.trimEnd()}` });
  },
  undoneEvenIfKept: true,
  leaves: (run) => seededMasters(run).map(({ label }) => `accepted key ${run.minionId} on ${label}`),
  async undo(run) {
    const goesWithMachine =
      run.request.onError !== "keep" && !kindOf(run).outlivesUndo(run) ? run.ownMaster : undefined;
    const masters = seededMasters(run).filter((master) => master !== goesWithMachine);
    const withdrawals = masters.map((master) => withdrawKey(run, master));
    // A master that cannot be asked must not keep the key on the others.
    await Promise.allSettled(withdrawals);
    return (await Promise.all(withdrawals)).flat();
  },
  afterUndo: removeOfferedKeys,
};
