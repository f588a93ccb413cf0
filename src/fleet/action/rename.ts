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
import { sh } from "../../ssh/quote.js";
import { type OpenSite, withSite } from "../machines/site.js";
import { asDeployed, keyOf, type Subject } from "../machines/subject.js";
import type { LockedTurn } from "../run/run.js";
import type { Workspace } from "../workspace.js";

/** The key that can follow the machine to its new name. Moving it without telling the minion would lock that out. */
async function movableKey({ name }: Subject, site: OpenSite, newName: string): Promise<string | undefined> {
  const { masters, minionId, signal } = site;
  if (minionId !== name || masters.length === 0 || masters.some(({ makesKeys }) => makesKeys)) return undefined;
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

/** `-a rename`: the cloud's own action, and then the record, the minion and its key. */
export async function rename(
  workspace: Workspace,
  subject: Subject,
  newName: string,
  turn: LockedTurn,
  renameMachine: () => Promise<unknown>,
): Promise<unknown> {
  const { track, signal } = turn;
  const fault = minionIdFault(newName);
  if (fault) throw new ConfigError({ code: "bad-name", message: `"${newName}" cannot be a machine's name: ${fault}.` });
  const store = await workspace.store();
  const lock = await store.tryLock(newName, track.jid, signal);
  if ("heldBy" in lock) throw new SalternError("locked", `The name ${newName} is held by ${lock.heldBy}.`);
  try {
    if (await store.get({ ...keyOf(subject), name: newName }, signal)) {
      throw new SalternError("name-taken", `${subject.cloud.label} has a machine called ${newName} already.`);
    }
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
      return output;
    });
  } finally {
    await lock.release();
  }
}
