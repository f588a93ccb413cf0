import { SalternError } from "../../../common/errors.js";
import { fingerprint, sameKey } from "../../../common/salt-keys.js";
import { activeMasters } from "../../../deploy/master-links.js";
import { acceptedKeys } from "../../../deploy/preseed.js";
import { verifyHost } from "../../../deploy/verify.js";
import { silentMasters } from "../../../deploy/verify-minion.js";
import type { MachineRecord } from "../../../store/record.js";
import { addressesIn, grainsOf, runsOn } from "../../find/evidence.js";
import type { MachineRun } from "../run.js";
import type { Step } from "../step.js";
import { liveMachine } from "../target.js";

const PING_MS = 15_000;
const REPAIR = "To repair it, saltify it. To start again, destroy it with saltern -d.";

export async function demandRunning(run: MachineRun): Promise<void> {
  const { name, cloud, record } = run.target;
  const machine = liveMachine(run.target);
  if (machine && machine.phase !== "running") {
    const fix = machine.phase === "stopped" ? `Start it with saltern -a start ${name}` : "Run again once it is up.";
    throw new SalternError("machine-not-running", `${name} (${machine.id}) is ${machine.phase}.`, { fix });
  }
  if (machine || cloud.existingHosts) return;
  const still = (await acceptedKeys(run)).some(Boolean) ? `, but the key of "${run.minionId}" is still accepted` : "";
  const existed = record !== undefined || run.target.machine !== undefined;
  const fix = existed ? `saltern -d ${name} clears away what is left of it.` : "Apply its map to make it.";
  throw new SalternError("machine-gone", `${name} ${existed ? "is gone" : "does not exist"}${still}.`, { fix });
}

/** The key that its masters accept, which must be one that we know of if we gave it any. */
export async function acceptedKey(run: MachineRun): Promise<string | undefined> {
  const { workspace, masters, minionId, record } = run;
  const keys = await acceptedKeys(run);
  for (const [index, key] of keys.entries()) {
    const where = masters[index]?.label;
    if (key === undefined) {
      throw new SalternError("key-missing", `No key for "${minionId}" is accepted on ${where}.`, { fix: REPAIR });
    }
    const isOurs = ({ fingerprints }: MachineRecord): boolean => fingerprints.includes(fingerprint(key));
    // A repair by saltify leaves its key in a record of its own. The login then shows that it is this host's.
    const isRepair = async (): Promise<boolean> =>
      (await run.login.isPossible()) &&
      (await workspace.records()).records.some((one) => one.minionId === minionId && isOurs(one));
    if (sameKey(key, keys[0]) && (record.value.fingerprints.length === 0 || isOurs(record.value) || (await isRepair())))
      continue;
    const message = `The key of "${minionId}" on ${where} has changed: it is now ${fingerprint(key)}.`;
    throw new SalternError("key-changed", message, { fix: `Find out who replaced it. ${REPAIR}` });
  }
  return keys[0];
}

/** With no login and no recorded key, the minion that answers must show that it runs on this machine. */
async function verifyThroughMaster(run: MachineRun): Promise<void> {
  const { spec, target, minionId, record } = run;
  const timeoutMs = Math.min(spec.settings.verify_timeout * 1000, PING_MS);
  const fix = "Give its profile a key or a password, and saltern can look at the host.";
  const silent = new SalternError("no-ping", `"${minionId}" does not answer test.ping.`, { fix });
  if ((await silentMasters(run, activeMasters(spec.settings.minion), timeoutMs)).length > 0) throw silent;
  if (record.value.fingerprints.length > 0) return;
  const grains = await grainsOf(run, timeoutMs);
  if (!grains) throw silent;
  if (runsOn(grains, target)) return;
  const message = `The minion "${minionId}" answers from ${addressesIn(grains).join(", ") || "no known address"}, and nothing shows that it runs on ${target.machine?.id ?? run.login.access().host}.`;
  throw new SalternError("other-minion", message, { fix });
}

/** Proves, now, that a machine that exists works. Changes nothing. */
export const verifyAgain: Step = {
  name: "verify",
  // A machine that was made just now, with no minion, has nothing to prove.
  needed: ({ proof, spec, login }) => !proof && (spec.settings.deploy || !login.booting),
  async run(run) {
    const { spec, level, login, target } = run;
    if (!spec.settings.deploy && liveMachine(target)?.phase === "stopped" && target.cloud.driver.staysOff?.(spec))
      return;
    await demandRunning(run);
    if (!spec.settings.deploy) return;
    const publicKey = level === "none" ? undefined : await acceptedKey(run);
    if (publicKey) run.keys = { publicKey };
    run.hostNotChecked = publicKey !== undefined && !(await login.isPossible());
    if (run.hostNotChecked) await verifyThroughMaster(run);
    run.proof = run.hostNotChecked ? "ping" : await verifyHost(run, { level, publicKey });
    const saltVersion = run.saltVersion ?? run.record.value.saltVersion;
    if (saltVersion) run.output.salt_version ??= saltVersion;
  },
};
