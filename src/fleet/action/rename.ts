import { posix } from "node:path";
import { ConfigError, SalternError } from "../../common/errors.js";
import { minionIdFault } from "../../common/salt-keys.js";
import { dumpSaltYaml } from "../../config/yaml-writer.js";
import { controlScript } from "../../deploy/daemons.js";
import { levelOf } from "../../deploy/intent.js";
import { layoutOf } from "../../deploy/layout.js";
import { keyTaken, refuseRejected } from "../../deploy/preseed.js";
import { probe } from "../../deploy/probe.js";
import { chore } from "../../deploy/shell.js";
import { verifyHost } from "../../deploy/verify.js";
import type { Arguments } from "../../drivers/driver.js";
import { badArgument, required } from "../../drivers/kit/arguments.js";
import { sh } from "../../ssh/quote.js";
import { type OpenSite, withSite } from "../machines/site.js";
import { asDeployed, type Known, keyOf, type Subject } from "../machines/subject.js";
import { currentRecord, listCloud } from "../machines/survey.js";
import type { LockedTurn } from "../run/run.js";
import type { Workspace } from "../workspace.js";

/** Throws unless `newname` is a name that these machines can be given. */
export function checkRename(args: Arguments, machines: Known[]): void {
  const { newname } = required(args, "newname");
  const fault = minionIdFault(newname);
  if (fault) throw new ConfigError({ code: "bad-name", message: `"${newname}" cannot be a machine's name: ${fault}.` });
  if (machines.length > 1)
    throw badArgument(`${machines.length} machines cannot all be called ${newname}.`, "Rename one at a time.");
  if (machines[0]?.name === newname) throw badArgument(`It is called ${newname} already.`);
}

async function refuseTaken(workspace: Workspace, subject: Subject, name: string, signal: AbortSignal): Promise<void> {
  const { cloud, machine } = subject;
  const record = await (await workspace.store()).get({ ...keyOf(subject), name }, signal);
  const listed = await listCloud(workspace, cloud, [machine?.location]);
  // The machine itself has the new name if an earlier rename was cut short.
  if (record || listed.some((other) => other.name === name && other.phase !== "gone" && other.id !== machine?.id))
    throw new SalternError("name-taken", `${cloud.label} has a machine called ${name} already.`);
}

/** The key that can follow the machine to its new name. Moving it without telling the minion would lock that out. */
async function movableKey({ name }: Subject, site: OpenSite, newName: string): Promise<string | undefined> {
  const { masters, minionId, signal } = site;
  if (minionId !== name || masters.length === 0 || masters.some(({ takesKeys }) => !takesKeys)) return undefined;
  if (!(await site.login.isPossible())) return undefined;
  for (const master of masters) {
    const state = await master.key(newName, signal);
    refuseRejected(master, newName, state);
    if (state.accepted !== undefined) throw await keyTaken(master, newName, signal);
  }
  return (await masters[0]?.key(minionId, signal))?.accepted;
}

async function moveMinion(site: OpenSite, newName: string, publicKey: string): Promise<void> {
  const { spec, masters, minionId, signal } = site;
  const layout = layoutOf(spec);
  const { logSize } = await probe(site);
  const [folder, file] = [
    posix.join(layout.configDir, "minion.d"),
    posix.join(layout.configDir, "minion.d/zz-saltern-id.conf"),
  ];
  for (const master of masters) await master.accept(newName, publicKey, signal);
  const write = sh`mkdir -p ${folder}; printf %s ${dumpSaltYaml({ id: newName })} >${file}`;
  await chore(site, "renaming the minion", controlScript(layout, write, ["stop", "minion"], ["start", "minion"]));
  const started = { logFrom: logSize, watches: [] };
  await verifyHost({ ...site, minionId: newName }, { level: levelOf(spec, true), publicKey, started });
  for (const master of masters) await master.remove(minionId, ["accepted"], signal);
}

/** A runner with no record finds the key by this label, and without it by the machine's name. */
async function labelWithId(
  workspace: Workspace,
  { cloud, machine, name }: Subject,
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
  planned: Subject,
  args: Arguments,
  turn: LockedTurn,
  renameMachine: () => Promise<unknown>,
): Promise<unknown> {
  const { track, signal } = turn;
  const { newname: newName } = required(args, "newname");
  const subject = { ...planned, record: await currentRecord(workspace, planned, signal) };
  const lock = await (await workspace.store()).tryLock(newName, track.jid, signal);
  if ("heldBy" in lock) throw new SalternError("locked", `The name ${newName} is held by ${lock.heldBy}.`);
  try {
    await refuseTaken(workspace, subject, newName, signal);
    return await withSite(workspace, asDeployed(subject), signal, async (site) => {
      const key = await movableKey(subject, site, newName);
      const output = await renameMachine();
      const record = subject.record && { ...subject.record, name: newName, jid: track.jid };
      if (record) await lock.save(record).then(() => turn.lock.remove(keyOf(subject)));
      if (key) {
        track.resources = () => [`perhaps both accepted keys, ${site.minionId} and ${newName}`];
        await moveMinion(site, newName, key);
        if (record) await lock.save({ ...record, minionId: newName });
      } else if (site.masters.length > 0) {
        workspace.report({
          type: "notice",
          machine: subject.name,
          message: `Its minion id and key stay "${site.minionId}".`,
        });
      }
      const minionId = key ? newName : site.minionId;
      if (site.masters.length > 0) await labelWithId(workspace, subject, { newName, minionId }, turn);
      return output;
    });
  } finally {
    await lock.release();
  }
}
