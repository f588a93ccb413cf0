import { messageOf, SalternError } from "../../common/errors.js";
import { fingerprint, sameKey } from "../../common/salt-keys.js";
import { needsKey } from "../../deploy/intent.js";
import { isRecordedKey, removeKeys, withdrawKey } from "../../deploy/preseed.js";
import { probe } from "../../deploy/probe.js";
import { isNoVerdict } from "../../deploy/verify.js";
import { addressesIn, grainsOf, runsOn } from "../find/evidence.js";
import { allIn, type Survey } from "../find/survey.js";
import type { MachineRun } from "../machine/run.js";
import { liveMachine } from "../machine/target.js";

const ANSWER_MS = 8000;
const LOGIN_S = 10;

export interface KeyRemoval {
  /** What became of the key, for the result. Absent if the machine had none. */
  said?: string;
  error?: unknown;
  leftBehind?: string[];
}

/** Why an accepted key stays. Unless that is `settled`, it may be this machine's all the same. */
export interface KeptKey {
  reason: string;
  settled: boolean;
}

/** Another machine that may have the id. */
function rivalIn(survey: Survey, { target, minionId }: MachineRun): KeptKey | undefined {
  const record = survey.records.find((one) => one.minionId === minionId);
  if (record)
    return { reason: `${record.name} under ${record.provider}:${record.driver} has that id too`, settled: true };
  const rival = allIn(survey).find((found) => {
    const machine = liveMachine(found);
    if (!machine || found.record || machine.id === target.machine?.id) return false;
    return (machine.labels.minionId ?? (machine.labels.token ? undefined : machine.name)) === minionId;
  });
  if (rival) return { reason: `${rival.machine?.id} under ${rival.cloud.label} has that id too`, settled: true };
  const [unasked] = survey.unasked.keys();
  return unasked
    ? { reason: `${unasked} could not be asked whether it has a machine with that id`, settled: false }
    : undefined;
}

/** Whether the machine holds one of these keys, or `undefined` if there is no way in to see. */
async function holdsKey(run: MachineRun, keys: string[]): Promise<boolean | undefined> {
  if (liveMachine(run.target)?.phase !== "running") return undefined;
  run.login.timeout = LOGIN_S;
  try {
    if (!(await run.login.isPossible())) return undefined;
    const { publicKey } = await probe(run);
    return keys.some((key) => sameKey(key, publicKey));
  } catch (error) {
    if (!(error instanceof SalternError) || run.signal.aborted) throw error;
    run.report({
      type: "log",
      level: "info",
      machine: run.target.name,
      message: `Its key could not be read. ${error.message}`,
    });
    return undefined;
  }
}

async function doubtAbout(
  run: MachineRun,
  keys: string[],
  everything: () => Promise<Survey>,
): Promise<KeptKey | undefined> {
  const { target, minionId } = run;
  const survey = await everything();
  const owner = survey.records.find(({ fingerprints }) => keys.some((key) => fingerprints.includes(fingerprint(key))));
  if (owner) return { reason: `it is that of ${owner.name} under ${owner.provider}:${owner.driver}`, settled: true };
  const grains = await grainsOf(run, ANSWER_MS);
  if (grains && runsOn(grains, target)) return undefined;
  const holds = await holdsKey(run, keys);
  if (holds !== undefined) return holds ? undefined : { reason: "this machine does not hold it", settled: true };
  if (grains)
    return { reason: `its minion answers from another machine (${addressesIn(grains).join(", ")})`, settled: true };
  const rival = rivalIn(survey, run);
  // Our own label says that the machine was given this id, and no other minion answers to it.
  if (rival || target.machine?.labels.minionId === minionId) return rival;
  return { reason: "its minion does not answer, and there is no login that could show whose it is", settled: false };
}

/** For a cloud machine with no record: notes the accepted key as its own, if that can be shown. */
export async function identifyKey(run: MachineRun, everything: () => Promise<Survey>): Promise<KeptKey | undefined> {
  const { target, masters, minionId, record, signal } = run;
  if (target.record || target.cloud.existingHosts || run.servesItself) return undefined;
  const keys = (await Promise.all(masters.map((master) => master.key(minionId, signal)))).flatMap(
    ({ accepted }) => accepted ?? [],
  );
  const doubt = keys.length > 0 ? await doubtAbout(run, keys, everything) : undefined;
  if (!doubt) record.note({ fingerprints: keys.map((key) => fingerprint(key)) });
  return doubt;
}

/** Removes the keys that the record has the fingerprints of. Gives the labels of the masters that had one. */
export async function removeRecordedKeys(run: MachineRun): Promise<{ said: string; from: string[]; kept?: true }> {
  const { target, masters, minionId, record, signal } = run;
  const { status, replacedKeys = {} } = record.value;
  const halfUndone = status === "destroying" && Object.keys(replacedKeys).length > 0;
  if (target.record && (status === "unfinished" || halfUndone)) {
    const states = await Promise.all(masters.map((master) => master.key(minionId, signal)));
    // A key that its deploy replaced goes back.
    for (const master of masters) await withdrawKey(run, master);
    const from = masters.filter((_, index) => states[index]?.accepted).map(({ label }) => label);
    return { said: from.length > 0 ? "withdrawn" : "none was accepted", from };
  }
  const isOurs = (key: string): boolean => isRecordedKey(record.value, key);
  const outcomes = await Promise.all(masters.map((master) => removeKeys(master, minionId, isOurs, signal)));
  const from = masters.filter((_, index) => outcomes[index] === "removed").map(({ label }) => label);
  if (outcomes.includes("another"))
    return { said: `kept, since the accepted key of "${minionId}" is not this machine's`, from, kept: true };
  return { said: from.length > 0 ? "removed" : "none was accepted", from };
}

/** The recorded masters that the settings no longer name. One that had the key under a new name was among them. */
export function droppedMasters({ masters }: MachineRun, recorded: string[], hadKey: string[]): string[] {
  const dropped = recorded.filter((label) => !masters.some((master) => master.label === label));
  return dropped.length > hadKey.filter((label) => !recorded.includes(label)).length ? dropped : [];
}

/** Removes the minion key of a destroyed machine, but only if it is that machine's. */
export async function removeOwnKey(
  run: MachineRun,
  identified: PromiseSettledResult<KeptKey | undefined>,
): Promise<KeyRemoval> {
  const { workspace, target, spec, masters, minionId, record } = run;
  const warn = (code: string, message: string): void =>
    run.report({ type: "warning", machine: target.name, problem: { code, message } });
  const recorded = record.value.masters ?? [];
  if (run.servesItself && !target.cloud.existingHosts) return { said: "gone with its own master" };
  if (recorded.length === 0 && !needsKey(spec)) return {};
  if (recorded.length === 0 && masters.length === 0)
    return { said: target.record?.master ? "gone with its master" : "left to whoever manages the master" };
  try {
    if (identified.status === "rejected") throw identified.reason;
    const doubt = identified.value;
    const { said, from, kept } = doubt
      ? { said: `kept, since ${doubt.reason}`, from: [], kept: true }
      : await removeRecordedKeys(run);
    if (doubt && !doubt.settled) {
      const error = new SalternError(
        "key-unidentified",
        `The key of "${minionId}" was ${said}. If it was this machine's, run: salt-key -d ${minionId}`,
      );
      return { said, error, leftBehind: masters.map(({ label }) => `accepted key ${minionId} on ${label}`) };
    }
    if (kept) warn("key-kept", `The key of "${minionId}" was ${said}.`);
    const dropped = droppedMasters(run, recorded, from);
    if (dropped.length === 0) return { said };
    await record.save({ masters: dropped });
    const error = new SalternError(
      "key-elsewhere",
      `Its key was put on ${dropped.join(", ")}, which master_access no longer names. Name it there again.`,
    );
    return {
      said: `not removed from ${dropped.join(", ")}`,
      error,
      leftBehind: dropped.map((label) => `accepted key ${minionId} on ${label}`),
    };
  } catch (error) {
    if (target.record || target.mapMaster || !isNoVerdict(error) || !workspace.masters.isUnconfigured(spec))
      throw error;
    warn("no-master", `If a master has a key for "${minionId}", it is still there. ${messageOf(error)}`);
    return { said: "not looked for, since no master is set up here" };
  }
}
