import { codeOf, SalternError } from "../common/errors.js";
import { fingerprint, sameKey } from "../common/salt-keys.js";
import type { KeyState, Master } from "../master/master.js";
import type { MachineRecord } from "../store/record.js";
import type { HostContext } from "./context.js";

const ANSWER_MS = 3000;

/** Whether the record shows that we gave the machine this key. */
export function isRecordedKey(record: MachineRecord | undefined, publicKey: string): boolean {
  return Boolean(record && (record.keyRequested || record.fingerprints.includes(fingerprint(publicKey))));
}

/** Also true of a key that an earlier run, which was then cut short, had leave to replace. */
export function mayReplace(record: MachineRecord | undefined, master: Master, publicKey: string): boolean {
  return isRecordedKey(record, publicKey) || sameKey(record?.replacedKeys?.[master.label], publicKey);
}

export function refuseRejected(master: Master, id: string, { rejected }: KeyState): void {
  if (rejected === undefined) return;
  throw new SalternError("key-rejected", `A key for "${id}" was rejected on ${master.label}, which blocks that id.`, {
    fix: `If that is no longer wanted, run there: salt-key -d ${id}`,
  });
}

export async function keyTaken(master: Master, id: string, signal: AbortSignal): Promise<SalternError> {
  const heard = await master.ping(id, { timeoutMs: ANSWER_MS, signal }).then(
    (answers) => (answers ? "its minion answers" : "its minion does not answer"),
    (error) => {
      if (!codeOf(error)?.startsWith("master-")) throw error;
      return "the master could not be asked whether its minion answers";
    },
  );
  return new SalternError("key-exists", `Another key for "${id}" is accepted on ${master.label}, and ${heard}.`, {
    fix: "Choose another name or minion.id, or pass --replace-key to take the id over.",
  });
}

export function acceptedKeys({ masters, minionId, signal }: HostContext): Promise<(string | undefined)[]> {
  return Promise.all(
    masters.map(async (master) => {
      const state = await master.key(minionId, signal);
      refuseRejected(master, minionId, state);
      return state.accepted;
    }),
  );
}

/**
 * Notes the key in the record, and has it accepted on each master that can be given one. The others accept it in
 * `acceptOfferedKey`. Throws `key-exists` if another machine's key is accepted, unless `replaceKey`.
 */
export async function seedKey(context: HostContext, publicKey: string, replaceKey: boolean): Promise<void> {
  const { masters, minionId, record, signal } = context;
  // Asked again now: the check may be many minutes ago.
  const accepted = await acceptedKeys(context);
  const replacedKeys = { ...record.value.replacedKeys };
  const ours = new Set(record.value.fingerprints);
  for (const [index, master] of masters.entries()) {
    const old = accepted[index];
    if (old !== undefined && isRecordedKey(record.value, old)) ours.add(fingerprint(old));
    if (old === undefined || mayReplace(record.value, master, old)) continue;
    if (!sameKey(old, publicKey) && !replaceKey) throw await keyTaken(master, minionId, signal);
    replacedKeys[master.label] ??= old;
  }
  const seeded = {
    fingerprints: [...ours.add(fingerprint(publicKey))],
    masters: [...new Set([...(record.value.masters ?? []), ...masters.map(({ label }) => label)])],
    keyRequested: undefined,
    replacedKeys,
  };
  // With no master to change, the upload's own save comes in time.
  if (masters.length === 0) return record.note(seeded);
  await record.save(seeded);
  for (const [index, master] of masters.entries()) {
    if (master.takesKeys && !sameKey(accepted[index], publicKey)) await master.accept(minionId, publicKey, signal);
  }
}

/** Removes the id's keys that `isOurs` knows, from every list but the rejected. Tells what became of the accepted one. */
export async function removeKeys(
  master: Master,
  id: string,
  isOurs: (publicKey: string) => boolean,
  signal: AbortSignal,
): Promise<"removed" | "absent" | "another"> {
  const state = await master.key(id, signal);
  const lists = (["accepted", "pending", "denied"] as const).filter((list) => state[list] && isOurs(state[list]));
  if (lists.length > 0) await master.remove(id, lists, signal);
  return lists.includes("accepted") ? "removed" : state.accepted === undefined ? "absent" : "another";
}

async function withdrawFrom(master: Master, { minionId, record, signal }: HostContext): Promise<string[]> {
  const replaced = record.value.replacedKeys?.[master.label];
  const isOurs = (key: string): boolean => isRecordedKey(record.value, key) && !sameKey(key, replaced);
  if ((await removeKeys(master, minionId, isOurs, signal)) === "another" || replaced === undefined) return [];
  return master.accept(minionId, replaced, signal).then(
    () => [],
    (error) => {
      if (codeOf(error) !== "key-not-offered") throw error;
      const fix = `restart the minion that has it, and accept ${fingerprint(replaced)}`;
      return [`no key for ${minionId} on ${master.label}: salt-api cannot put back the replaced one, so ${fix}`];
    },
  );
}

/** Takes our key off the master, and puts back the one that it replaced. Gives what it could not put right. */
export async function withdrawKey(context: HostContext, master: Master): Promise<string[]> {
  const lost = await withdrawFrom(master, context);
  const { masters = [], replacedKeys = {}, fingerprints } = context.record.value;
  const { [master.label]: restored, ...others } = replacedKeys;
  await context.record.save({
    masters: masters.filter((label) => label !== master.label),
    replacedKeys: others,
    keyRequested: undefined,
    // A key that was there before us must not pass for ours in a later run.
    fingerprints: fingerprints.filter((known) => !restored || known !== fingerprint(restored)),
  });
  return lost;
}
