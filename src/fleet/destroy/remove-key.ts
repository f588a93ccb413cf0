import { messageOf } from "../../common/errors.js";
import { needsKey } from "../../deploy/intent.js";
import { isRecordedKey, removeKeys, withdrawKey } from "../../deploy/preseed.js";
import { isNoVerdict } from "../../deploy/verify.js";
import type { MachineRecord } from "../../store/record.js";
import { LockedRecord } from "../machines/saved-record.js";
import type { OpenSite } from "../machines/site.js";
import { isOwnHead, keyOf, keyText, type Subject } from "../machines/subject.js";
import { knownIn, liveMachine, type Survey } from "../machines/survey.js";
import type { Workspace } from "../workspace.js";

export interface KeyRemoval {
  /** What became of the key, for the result. Absent if the machine had none. */
  said?: string;
  error?: unknown;
  leftBehind?: string[];
}

/** Why a key that no record claims may be another machine's, if it may. */
async function otherClaim(
  subject: Subject,
  id: string,
  everything: () => Promise<Survey>,
): Promise<string | undefined> {
  const surveyed = await everything();
  const own = keyText(keyOf(subject));
  const record = [...surveyed.records.values()].find(
    (one) => one.minionId === id && !(keyText(one) === own && one.machineId === subject.machine?.id),
  );
  if (record) return `${record.name} under ${record.provider}:${record.driver} has that id too`;
  const rival = knownIn(surveyed).find((known) => {
    const machine = liveMachine(known);
    if (!machine || known.record || machine.id === subject.machine?.id) return false;
    const { token, minionId } = machine.labels;
    return (minionId ?? (token ? undefined : machine.name)) === id;
  });
  if (rival) return `${rival.machine?.id} under ${rival.cloud.label} has that id too`;
  const [unasked] = surveyed.unasked.keys();
  return unasked && `${unasked} could not be asked whether it has a machine with that id`;
}

async function remove(
  subject: Subject,
  site: OpenSite,
  record: MachineRecord,
  everything: () => Promise<Survey>,
): Promise<KeyRemoval> {
  const { masters, minionId, signal } = site;
  const isProven = subject.record !== undefined || record.fingerprints.length > 0;
  const accepted = (await Promise.all(masters.map((master) => master.key(minionId, signal)))).some(
    (state) => state.accepted,
  );
  const rival = isProven || !accepted ? undefined : await otherClaim(subject, minionId, everything);
  if (rival) return { said: `kept, since ${rival}` };
  const halfUndone = record.status === "destroying" && Object.keys(record.replacedKeys ?? {}).length > 0;
  if ((record.status === "unfinished" || halfUndone) && subject.record) {
    // A key that its deploy replaced goes back.
    for (const master of masters)
      await withdrawKey(master).run({ ...site, record: new LockedRecord(record, undefined) });
    return { said: accepted ? "withdrawn" : "none was accepted" };
  }
  const isOurs = (key: string): boolean => (isProven ? isRecordedKey(record, key) : accepted);
  const outcomes = await Promise.all(masters.map((master) => removeKeys(master, minionId, isOurs, signal)));
  if (outcomes.includes("another"))
    return { said: `kept, since the accepted key of "${minionId}" is not this machine's` };
  return { said: outcomes.includes("removed") ? "removed" : "none was accepted" };
}

/** Removes the minion key of a destroyed machine, but only if it is that machine's. */
export async function removeOwnKey(
  workspace: Workspace,
  subject: Subject,
  site: OpenSite,
  record: MachineRecord,
  everything: () => Promise<Survey>,
): Promise<KeyRemoval> {
  const warn = (code: string, message: string): void =>
    workspace.report({ type: "warning", machine: subject.name, problem: { code, message } });
  if (!needsKey(site.spec)) return {};
  if (isOwnHead(subject) && !subject.cloud.existingHosts) return { said: "gone with its own master" };
  if (site.masters.length === 0)
    return { said: subject.record?.master ? "gone with its master" : "left to whoever manages the master" };
  try {
    const removal = await remove(subject, site, record, everything);
    const elsewhere = record.masters?.filter((label) => !site.masters.some((master) => master.label === label)) ?? [];
    if (removal.said?.startsWith("kept")) warn("key-kept", `The key of "${site.minionId}" was ${removal.said}.`);
    if (removal.said === "none was accepted" && elsewhere.length > 0) {
      warn(
        "key-elsewhere",
        `Its key was put on ${elsewhere.join(", ")}, which its settings no longer name. It may still be there.`,
      );
    }
    return removal;
  } catch (error) {
    if (subject.record || subject.head || !isNoVerdict(error) || !workspace.masters.isUnconfigured(site.spec))
      throw error;
    warn("no-master", `If a master has a key for "${site.minionId}", it is still there. ${messageOf(error)}`);
    return { said: "not looked for, since no master is set up here" };
  }
}
