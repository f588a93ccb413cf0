import { SalternError } from "../../common/errors.js";
import { fingerprint } from "../../common/salt-keys.js";
import { needsKey } from "../../deploy/intent.js";
import { suppliedPair } from "../../deploy/key-pairs.js";
import { dropBackup, guardingKeys, replaceMinionFiles } from "../../deploy/minion-files.js";
import { seedKey } from "../../deploy/preseed.js";
import type { Result, RollingOptions } from "../api.js";
import { outputOf, summaryOf } from "../machine/result.js";
import type { MachineRun } from "../machine/run.js";
import { runSteps } from "../machine/runner.js";
import type { Step } from "../machine/step.js";
import { editMinion, recover, restartAndVerify } from "../machine/steps/recover.js";
import { verifyAgain } from "../machine/steps/verify-again.js";
import type { Ending } from "../run/track.js";
import type { Workspace } from "../workspace.js";
import { demandMinion, runInBatches } from "./rolling.js";

async function check(run: MachineRun): Promise<{ todo: boolean; reason: string }> {
  const { spec, target, masters, level } = run;
  const refuse = (message: string, fix: string): never => {
    throw new SalternError("cannot-rotate", message, { fix });
  };
  if (!needsKey(spec)) return { todo: false, reason: "it has no minion key" };
  await demandMinion(run);
  if (masters.length === 0)
    refuse(`There is no master on which a new key for ${target.name} could be accepted.`, "Set master_access.");
  if (level === "none" || level === "pending")
    refuse(`With verify: ${level}, nothing would show that a new key works.`, "Set verify to ping or connected.");
  if (suppliedPair(spec, "minion"))
    refuse(`The settings of ${target.name} give its key pair.`, "Remove pub_key and priv_key.");
  if (!target.record)
    refuse(
      `${target.name} has no record, so a rotation that is cut short could not be finished.`,
      "Saltify it first, which records a working minion as it is.",
    );
  return { todo: true, reason: "give its minion a new key" };
}

/** The daemon keeps its old key and session until it is restarted, so it answers while host and master are changed. */
const rotate: Step = {
  name: "rotate-key",
  needed: ({ spec }) => needsKey(spec),
  async run(run) {
    const { record, track, keys: old, output } = run;
    const keys = await run.newKeys();
    const [before, after] = [fingerprint(old?.publicKey ?? ""), fingerprint(keys.publicKey)];
    record.note({ fingerprints: [before, after] });
    run.proof = undefined;
    const swap = async (backup: string): Promise<void> => {
      await replaceMinionFiles(run, backup, { keys });
      await seedKey(run, keys.publicKey, false);
      await restartAndVerify(run, keys.publicKey, old?.publicKey);
      await dropBackup(run, backup);
    };
    await guardingKeys(run, track.jid, () => editMinion(run, swap));
    await record.save({ editing: undefined, fingerprints: [after], replacedKeys: undefined });
    output.previous_fingerprint = before;
  },
};

/** Verifying first shows that the host holds the accepted key, and that there is a working minion to go back to. */
const ROTATE = [recover, verifyAgain, rotate];

async function perform(run: MachineRun): Promise<Ending> {
  await runSteps(ROTATE, run);
  if (!needsKey(run.spec)) return { outcome: "unchanged", summary: "it has no minion key", output: outputOf(run) };
  return { outcome: "updated", summary: `has a new key; ${summaryOf(run)}`, output: outputOf(run) };
}

export function rotateKeys(workspace: Workspace, options: RollingOptions): Promise<Result> {
  return runInBatches(workspace, options, { fun: "cloud.rotate_key", check, perform });
}
