import { codeOf, SalternError, withAdvice } from "../../../common/errors.js";
import { fingerprint, sameKey } from "../../../common/salt-keys.js";
import { restoreHost } from "../../../deploy/backup.js";
import { inspectMinion, isUnusedInstall } from "../../../deploy/existing-minion.js";
import { type HostState, probe } from "../../../deploy/probe.js";
import { powerLater, removeMinion, removeMinionThrough } from "../../../deploy/remove.js";
import { removeUploads } from "../../../deploy/uploads.js";
import type { SaltifySettings } from "../../../drivers/saltify/index.js";
import type { Master } from "../../../master/master.js";
import { grainsOf, runsOn } from "../../find/evidence.js";
import { forgetAdvice } from "../../identity.js";
import type { MachineRun } from "../run.js";
import type { MachineKind, Released } from "./index.js";

const ANSWER_MS = 30_000;

function otherMinion({ target: { name } }: MachineRun, message: string): SalternError {
  const fix = `Nothing was done to it. If it is ${name}, apply its profile or map again first. ${forgetAdvice(name)}`;
  return new SalternError("other-minion", message, { fix });
}

/** A host that cannot be reached, or shows another host key, may be dead or re-imaged. */
async function connect(run: MachineRun): Promise<void> {
  await run.host(run.signal).catch((error) => {
    const mayBeGone = error instanceof SalternError && /^ssh-(?!no-login|config-)/.test(error.code);
    if (!mayBeGone || !run.target.record || run.signal.aborted) throw error;
    throw withAdvice(error, forgetAdvice(run.target.name));
  });
}

/** Whose minion the host at the address has: `ours`, `none`, one of `another-id`, or a `namesake` with another key. */
async function minionAt(run: MachineRun, state: HostState): Promise<"ours" | "none" | "another-id" | "namesake"> {
  const { target, minionId, masters, signal } = run;
  const { id, publicKey } = state;
  if (id === undefined && !publicKey) return "none";
  if (id !== undefined && id !== minionId) return "another-id";
  const recorded = target.record?.fingerprints ?? [];
  if (recorded.length > 0) return !publicKey || recorded.includes(fingerprint(publicKey)) ? "ours" : "namesake";
  if (target.record) return "ours";
  const accepted = (await Promise.all(masters.map((master) => master.key(minionId, signal)))).flatMap(
    (key) => key.accepted ?? [],
  );
  if (accepted.length > 0) return accepted.some((key) => sameKey(key, publicKey)) ? "ours" : "namesake";
  // With no key to go by, it must at least name our master.
  if (isUnusedInstall(state)) return "namesake";
  const claim = { record: undefined, replaceKey: false, ownMachine: false };
  return inspectMinion(run, state, claim).then(
    () => "ours",
    (error) => (codeOf(error) === "foreign-minion" ? "namesake" : Promise.reject(error)),
  );
}

/** Throws unless the minion that the master knows by this id is this host. Gives its key. */
async function identifyThrough(master: Master, run: MachineRun): Promise<string> {
  const { workspace, target, minionId, signal } = run;
  const { accepted } = await master.key(minionId, signal);
  if (accepted === undefined) {
    const message = `There is no login to ${target.name}, and no key for "${minionId}" is accepted on ${master.label}.`;
    throw new SalternError("key-missing", message, {
      fix: `Give its profile a key or a password. ${forgetAdvice(target.name)}`,
    });
  }
  const print = fingerprint(accepted);
  if (target.record?.fingerprints.length) {
    if (target.record.fingerprints.includes(print)) return accepted;
    throw otherMinion(run, `"${minionId}" on ${master.label} is now another minion, with the key ${print}.`);
  }
  const owner = (await workspace.records()).records.find(({ fingerprints }) => fingerprints.includes(print));
  if (owner)
    throw otherMinion(
      run,
      `"${minionId}" is the minion of ${owner.name} under ${owner.provider}:${owner.driver}, in ${owner.project ?? "another configuration"}.`,
    );
  const grains = target.machine ? undefined : await grainsOf(run, ANSWER_MS);
  if (target.machine || (grains && runsOn(grains, target))) return accepted;
  throw otherMinion(run, `Nothing shows that the minion "${minionId}" runs on ${run.login.access().host}.`);
}

/**
 * The master to go through, if there is no login to this very host. Otherwise the login is identified, and open.
 * A host of salt-cloud's is known only by its minion, so its profile's `ssh_host` may well be another host's.
 */
export async function routeTo(run: MachineRun): Promise<Master | undefined> {
  const { target, masters, login } = run;
  const [master] = masters;
  const hasLogin = !master || (await login.isPossible());
  const failure = hasLogin
    ? await existingHost.logIn(run).then(
        () => undefined,
        (error) => error,
      )
    : undefined;
  if (hasLogin && !failure) return undefined;
  if (!master || (failure && (target.record || codeOf(failure) !== "other-minion"))) throw failure;
  await identifyThrough(master, run);
  return master;
}

function claimKey({ record }: MachineRun, publicKey: string | undefined): Promise<void> | undefined {
  if (publicKey === undefined) return undefined;
  return record.saveIfChanged({ fingerprints: [...new Set([...record.value.fingerprints, fingerprint(publicKey)])] });
}

/** Takes our minion off the host, which itself always stays. */
async function release(run: MachineRun): Promise<Released> {
  const { target, spec, record, masters, minionId, login } = run;
  const { remove_config_on_destroy: config, shutdown_on_destroy: shutdown } =
    spec.settings as unknown as SaltifySettings;
  const removed = (more = {}): Released => ({
    output: { Destroyed: `${target.name} was destroyed.`, ...more },
    leftBehind: [],
  });
  const withCopy = (backup: string | undefined): Released => removed(backup && { backup });
  const onCopy = (dir: string): void =>
    run.report({ type: "notice", machine: target.name, message: `Its configuration and keys were copied to ${dir}` });
  const removal = { config, shutdown, onCopy };
  const [master] = masters;
  const throughMaster = async (master: Master): Promise<Released> => {
    await claimKey(run, await identifyThrough(master, run));
    return withCopy(await removeMinionThrough(master, run, removal));
  };
  if (target.record && target.record.minionId === undefined) return removed();
  if (master && !(await login.isPossible())) return throughMaster(master);
  await connect(run);
  if (record.value.uploads) await removeUploads(run);
  if (record.value.status === "unfinished" && record.value.previous) return restoreHost(run).then(() => removed());

  const state = await probe(run);
  const minion = await minionAt(run, state);
  if (minion !== "ours" && !target.record) {
    if (master && target.machine) return throughMaster(master);
    return { output: { Message: `${target.name} has no such minion.` }, leftBehind: [], untouched: true };
  }
  if (minion === "another-id")
    return removed({ Comment: `The host is now the minion "${state.id}", and was left alone.` });
  // A deploy that never reached the host left whatever minion it has.
  if (record.value.status === "unfinished" && target.record) return removed();
  if (minion === "namesake")
    throw otherMinion(run, `The minion "${minionId}" on ${login.label} has a key that its record does not know.`);
  if (minion === "ours") await claimKey(run, state.publicKey);
  const backup = await removeMinion(run, removal);
  if (shutdown) await powerLater(run, "poweroff");
  return withCopy(backup);
}

export const existingHost: MachineKind = {
  outlivesUndo: () => true,
  async logIn(run) {
    const { target, minionId, login } = run;
    await connect(run);
    // A host that only a map or roster names is whichever that file says, and one with no minion has only its host key.
    if (
      !target.machine ||
      (target.record && (target.record.minionId === undefined || target.record.status === "unfinished"))
    )
      return;
    const state = await probe(run);
    const minion = await minionAt(run, state);
    if (minion === "ours" || (minion === "none" && target.record)) return;
    const has =
      state.id === undefined
        ? "has no minion"
        : `is the minion "${state.id}"${minion === "namesake" ? ", with another key" : ""}`;
    throw otherMinion(run, `${login.label} ${has}, so it is not the host of "${minionId}".`);
  },
  release,
};
