import type { Mapping } from "../../common/data.js";
import { SalternError } from "../../common/errors.js";
import { fingerprint, sameKey } from "../../common/salt-keys.js";
import { answersPing } from "../../deploy/ping.js";
import { acceptedKeys } from "../../deploy/preseed.js";
import { verifyHost } from "../../deploy/verify.js";
import type { MachineRecord } from "../../store/record.js";
import { levelAt, type OpenSite } from "./site.js";
import type { Subject } from "./subject.js";
import { liveMachine } from "./survey.js";

const PING_MS = 15_000;
const REPAIR = "To repair it, saltify it. To start again, destroy it with saltern -d.";

async function gone({ name, record, machine }: Subject, site: OpenSite): Promise<SalternError> {
  const keys = await acceptedKeys(site);
  const still = keys.some(Boolean) ? `, but the key of "${site.minionId}" is still accepted` : "";
  const existed = record !== undefined || machine !== undefined;
  const fix = existed ? `saltern -d ${name} clears away what is left of it.` : "Apply its map to make it.";
  return new SalternError("machine-gone", `${name} ${existed ? "is gone" : "does not exist"}${still}.`, { fix });
}

/** The key that its masters accept, which must be one that we know of if we gave it any. */
async function acceptedKey({ record }: Subject, site: OpenSite, records: MachineRecord[]): Promise<string | undefined> {
  const { masters, minionId } = site;
  const keys = await acceptedKeys(site);
  for (const [index, key] of keys.entries()) {
    const where = masters[index]?.label;
    if (key === undefined) {
      throw new SalternError("key-missing", `No key for "${minionId}" is accepted on ${where}.`, { fix: REPAIR });
    }
    // A repair by saltify leaves its key in a record of its own.
    const isOurs = (one: MachineRecord): boolean =>
      one.minionId === minionId && one.fingerprints.includes(fingerprint(key));
    if (sameKey(key, keys[0]) && (!record?.fingerprints.length || isOurs(record) || records.some(isOurs))) continue;
    const message = `The key of "${minionId}" on ${where} has changed: it is now ${fingerprint(key)}.`;
    throw new SalternError("key-changed", message, { fix: `Find out who replaced it. ${REPAIR}` });
  }
  return keys[0];
}

async function pingOnly(site: OpenSite): Promise<Mapping> {
  const timeoutMs = Math.min(site.spec.settings.verify_timeout * 1000, PING_MS);
  if (await answersPing(site, timeoutMs)) return { verified: "ping", host_checked: false };
  throw new SalternError("no-ping", `"${site.minionId}" does not answer test.ping.`, {
    fix: "Give its profile a key or a password, and saltern can look at the host.",
  });
}

/** Proves again, now, that a machine that exists works. Changes nothing. Gives its fields for the result. */
export async function reverify(subject: Subject, site: OpenSite, records: MachineRecord[]): Promise<Mapping> {
  const { name, cloud } = subject;
  const machine = liveMachine(subject);
  if (!machine && !cloud.existingHosts) throw await gone(subject, site);
  if (machine && machine.phase !== "running") {
    const fix = machine.phase === "stopped" ? `Start it with saltern -a start ${name}` : "Run again once it is up.";
    throw new SalternError("machine-not-running", `${name} (${machine.id}) is ${machine.phase}.`, { fix });
  }
  if (!site.spec.settings.deploy) return { deployed: false, verified: "none" };
  const level = levelAt(subject, site);
  const facts = { deployed: true, minion_id: site.minionId };
  if (level === "none") return { ...facts, verified: level };
  const publicKey = await acceptedKey(subject, site, records);
  const key = publicKey ? { fingerprint: fingerprint(publicKey) } : {};
  if (publicKey && !(await site.login.isPossible())) return { ...facts, ...key, ...(await pingOnly(site)) };
  return { ...facts, ...key, verified: await verifyHost(site, { level, publicKey }) };
}
