import { ConfigError, SalternError } from "../../common/errors.js";
import { minionIdFault } from "../../common/salt-keys.js";
import { setMinionId } from "../../deploy/minion-files.js";
import { keyTaken, refuseRejected } from "../../deploy/preseed.js";
import type { Arguments } from "../../drivers/driver.js";
import { badArgument, required } from "../../drivers/kit/arguments.js";
import { listCloud } from "../find/survey.js";
import { currentRecord } from "../machine/record.js";
import { type MachineRun, withRun } from "../machine/run.js";
import { restartAndVerify } from "../machine/steps/recover.js";
import { asDeployed, type Found, keyOf, type Target } from "../machine/target.js";
import type { LockedTurn } from "../run/run.js";
import type { Workspace } from "../workspace.js";

/** Throws unless `newname` is a name that these machines can be given. */
export function checkRename(args: Arguments, machines: Found[]): void {
  const { newname } = required(args, "newname");
  const fault = minionIdFault(newname);
  if (fault) throw new ConfigError({ code: "bad-name", message: `"${newname}" cannot be a machine's name: ${fault}.` });
  if (machines.length > 1)
    throw badArgument(`${machines.length} machines cannot all be called ${newname}.`, "Rename one at a time.");
  if (machines[0]?.name === newname) throw badArgument(`It is called ${newname} already.`);
}

async function refuseTaken(workspace: Workspace, target: Target, name: string, signal: AbortSignal): Promise<void> {
  const { cloud, machine } = target;
  const record = await (await workspace.store()).get({ ...(target.record ?? keyOf(target)), name }, signal);
  const listed = await listCloud(workspace, cloud, [machine?.location]);
  // The machine itself has the new name if an earlier rename was cut short.
  if (record || listed.some((other) => other.name === name && other.phase !== "gone" && other.id !== machine?.id))
    throw new SalternError("name-taken", `${cloud.label} has a machine called ${name} already.`);
}

/** The key that can follow the machine to its new name. Moving it without telling the minion would lock that out. */
async function movableKey({ name }: Target, run: MachineRun, newName: string): Promise<string | undefined> {
  const { masters, minionId, signal } = run;
  if (minionId !== name || masters.length === 0 || masters.some(({ takesKeys }) => !takesKeys)) return undefined;
  if (!(await run.login.isPossible())) return undefined;
  for (const master of masters) {
    const state = await master.key(newName, signal);
    refuseRejected(master, newName, state);
    if (state.accepted !== undefined) throw await keyTaken(master, newName, signal);
  }
  return (await masters[0]?.key(minionId, signal))?.accepted;
}

async function moveMinion(run: MachineRun, newName: string, publicKey: string): Promise<void> {
  const { masters, minionId, signal } = run;
  for (const master of masters) await master.accept(newName, publicKey, signal);
  await setMinionId(run, newName);
  await restartAndVerify({ ...run, minionId: newName }, publicKey);
  for (const master of masters) await master.remove(minionId, ["accepted"], signal);
}

/** A runner with no record finds the key by this label, and without it by the machine's name. */
async function labelWithId(
  workspace: Workspace,
  { cloud, machine, name }: Target,
  { newName, minionId }: { newName: string; minionId: string },
  turn: LockedTurn,
): Promise<void> {
  if (!machine || machine.labels.minionId === minionId) return;
  if (cloud.driver.relabel) {
    turn.track.resources = () => [`the accepted key ${minionId}, which the tags of ${machine.id} do not name`];
    await cloud.driver.relabel(machine, { minionId }, turn.signal);
  } else if ((machine.labels.minionId ?? newName) !== minionId) {
    const message = `${cloud.label} cannot label ${newName} with its minion id, so a destroy that has no record of it would leave the key of "${minionId}".`;
    const fix = "After such a destroy, delete that key with salt-key, or add relabel to the driver.";
    workspace.report({ type: "warning", machine: name, problem: { code: "minion-id-unlabelled", message, fix } });
  }
}

/** `-a rename`: the cloud's own action, and then the record, the minion and its key. */
export async function rename(
  workspace: Workspace,
  planned: Target,
  args: Arguments,
  turn: LockedTurn,
  renameMachine: () => Promise<unknown>,
): Promise<unknown> {
  const { track, signal } = turn;
  const { newname: newName } = required(args, "newname");
  const target = { ...planned, record: await currentRecord(workspace, planned, signal) };
  const lock = await (await workspace.store()).tryLock(newName, track.jid, signal);
  if ("heldBy" in lock) throw new SalternError("locked", `The name ${newName} is held by ${lock.heldBy}.`);
  try {
    await refuseTaken(workspace, target, newName, signal);
    return await withRun(workspace, asDeployed(target), { turn }, async (run) => {
      const key = await movableKey(target, run, newName);
      const output = await renameMachine();
      const record = target.record && { ...target.record, name: newName, jid: track.jid };
      if (record) await lock.save(record).then(() => turn.lock.remove({ ...record, name: target.name }));
      if (key) {
        track.resources = () => [`perhaps both accepted keys, ${run.minionId} and ${newName}`];
        await moveMinion(run, newName, key);
        if (record) await lock.save({ ...record, minionId: newName });
      } else if (run.masters.length > 0) {
        workspace.report({
          type: "notice",
          machine: target.name,
          message: `Its minion id and key stay "${run.minionId}".`,
        });
      }
      const minionId = key ? newName : run.minionId;
      if (run.masters.length > 0) await labelWithId(workspace, target, { newName, minionId }, turn);
      return output;
    });
  } finally {
    await lock.release();
  }
}
