import { describeError, SalternError, withAdvice } from "../../../common/errors.js";
import { fingerprint } from "../../../common/salt-keys.js";
import { needsKey } from "../../../deploy/intent.js";
import { dropBackup, guardingKeys, restoreMinionFiles } from "../../../deploy/minion-files.js";
import { acceptOfferedKey } from "../../../deploy/offered-key.js";
import { isRecordedKey, seedKey } from "../../../deploy/preseed.js";
import { probe } from "../../../deploy/probe.js";
import { restartAndWatch } from "../../../deploy/restart.js";
import { verifyHost } from "../../../deploy/verify.js";
import type { MachineRun } from "../run.js";
import type { Step } from "../step.js";
import { isMinionOf } from "./inspect.js";
import { demandRunning } from "./verify-again.js";

// An edit of a working minion's files is noted as `editing` before it begins, and either ends verified or is taken back.

/** Restarts the minion, which holds `publicKey`, and proves it. `formerKey` is the one that it ran with. */
export async function restartAndVerify(
  run: MachineRun,
  publicKey: string | undefined,
  formerKey = publicKey,
): Promise<void> {
  const { spec, level } = run;
  const started = needsKey(spec) ? await restartAndWatch(run) : undefined;
  run.watches = [...(run.watches ?? []), ...(started?.watches ?? [])];
  run.keys = publicKey === undefined || !started ? undefined : { publicKey };
  if (started) await acceptOfferedKey(run, publicKey, { publicKey: formerKey, logSize: started.logFrom });
  run.proof = await verifyHost(run, { level, publicKey: run.keys?.publicKey, started });
}

/** Puts back the files from before the edit, and has the masters accept the key that is among them. */
async function takeBack(run: MachineRun): Promise<void> {
  const { record, masters, minionId, login, signal } = run;
  const backup = record.value.editing as string;
  const former = await probe(run);
  await restoreMinionFiles(run, backup);
  const state = await probe(run);
  if (!isMinionOf(record.value, state))
    throw new SalternError("other-minion", `${login.label} is no longer the minion "${minionId}".`);
  const { publicKey } = state;
  if (publicKey && masters.length > 0) await seedKey(run, publicKey, false);
  await restartAndVerify(run, publicKey, former.publicKey);
  // The host may have tried both pairs.
  for (const master of masters) {
    const { denied } = await master.key(minionId, signal);
    if (denied && isRecordedKey(record.value, denied)) await master.remove(minionId, ["denied"], signal);
  }
  await dropBackup(run, backup);
  const fingerprints = publicKey && masters.length > 0 ? [fingerprint(publicKey)] : record.value.fingerprints;
  await record.save({ editing: undefined, fingerprints, replacedKeys: undefined });
}

/** Does `edit`, which replaces files under the backup name that it is given. If it fails, the old files go back. */
export async function editMinion(run: MachineRun, edit: (backup: string) => Promise<void>): Promise<void> {
  const { record, track, target } = run;
  await record.save({ editing: track.jid });
  try {
    await edit(track.jid);
  } catch (error) {
    const failure = await takeBack({ ...run, signal: run.undoSignal }).then(() => undefined, describeError);
    const then = failure
      ? `Putting its old files back failed too, and the next run on ${target.name} tries again. ${failure}`
      : "Its old files were put back, and it works as before.";
    if (failure) track.resources = () => [`half-changed minion files on ${run.login.label}`];
    throw withAdvice(error, then);
  }
}

/** Takes back an edit that a killed run began. */
export const recover: Step = {
  name: "recover",
  needed: ({ record }) => record.value.editing !== undefined,
  async run(run) {
    await demandRunning(run);
    await guardingKeys(run, run.record.value.editing as string, () => takeBack(run));
    run.recovered = true;
  },
};
