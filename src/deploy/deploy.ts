import { codeOf } from "../common/errors.js";
import { fingerprint } from "../common/salt-keys.js";
import type { VerifyLevel } from "../config/settings.js";
import { bootstrap, restartMinion } from "./bootstrap.js";
import type { Deployment, Step } from "./context.js";
import type { ExistingMinion } from "./existing-minion.js";
import { isMasterless, needsKey } from "./intent.js";
import { acceptOfferedKey } from "./offered-key.js";
import { preseed } from "./preseed.js";
import { upload } from "./upload.js";
import { type Proof, verifyHost } from "./verify.js";
import { warnIfNewer } from "./versions.js";

const INSTALL: Step<Deployment>[] = [preseed, upload, bootstrap];

/** How long a minion that is in place has to answer before it is repaired. */
const GLANCE_MS = 15_000;
/** What a restart or the script may mend. */
const MINION_FAULT = /^(minion-|wrong-|salt-|no-ping$|master-not-|syndic-not-)/;

export type RunStep = <T>(name: string, work: () => Promise<T>) => Promise<T>;

/** A host whose own master is new has had nowhere to accept its key until now. */
async function joinOwnMaster(deployment: Deployment): Promise<void> {
  const { ownMaster, masters, servesItself, minionId, keys, signal } = deployment;
  if (!ownMaster || !servesItself || masters.includes(ownMaster) || !keys) return;
  await verifyHost({ ...deployment, spec: withoutMinion(deployment) }, { level: "connected", publicKey: undefined });
  await ownMaster.accept(minionId, keys.publicKey, signal);
  masters.push(ownMaster);
}

function withoutMinion({ spec }: Deployment): Deployment["spec"] {
  return { ...spec, settings: { ...spec.settings, make_minion: false } };
}

async function verifyStarted(deployment: Deployment, level: VerifyLevel): Promise<Proof> {
  await acceptOfferedKey(deployment);
  if (level === "none") return level;
  await joinOwnMaster(deployment);
  const { keys, before, watches = [], masters } = deployment;
  const compared = masters.length > 0 ? warnIfNewer(deployment) : undefined;
  const started = { logFrom: before.logSize, watches };
  return verifyHost(deployment, { level, publicKey: keys?.publicKey, started }).finally(() => compared);
}

/** Proves a minion that is in place, after a restart if need be. `undefined` if it takes the script. */
async function verifyInPlace(deployment: Deployment, level: VerifyLevel, step: RunStep): Promise<Outcome | undefined> {
  const { spec, before, keys, record } = deployment;
  const timeoutMs = Math.min(spec.settings.verify_timeout * 1000, GLANCE_MS);
  const glance = (): Promise<Proof | undefined> =>
    verifyHost(deployment, { level, publicKey: keys?.publicKey, timeoutMs }).catch((error) => {
      if (!MINION_FAULT.test(codeOf(error) ?? "")) throw error;
      deployment.report({ type: "notice", machine: spec.name, message: `${error.message} Repairing it.` });
      return undefined;
    });
  const proof = await step("verify", glance);
  if (proof) return { proof, changed: false };
  const restartable = before.has.has("salt-minion") && needsKey(spec) && !spec.settings.make_master;
  if (!restartable || record.value.previous) return undefined;
  await step("restart", () => restartMinion(deployment));
  return { proof: await step("verify", () => verifyStarted(deployment, level)), changed: true };
}

export interface Outcome {
  proof: Proof;
  /** Whether anything was done to the host. */
  changed: boolean;
}

/** Turns a host that we are logged in to into a verified minion. `onChange` is called before the first change. */
export async function deploy(
  deployment: Deployment,
  {
    level,
    existing,
    step,
    onChange,
  }: { level: VerifyLevel; existing: ExistingMinion; step: RunStep; onChange(): void },
): Promise<Outcome> {
  const { spec, record, output } = deployment;
  if (existing.heldKey) deployment.keys = { publicKey: existing.heldKey };
  // An earlier run that did not see its script end may have left the files in place, and the rest undone.
  const cutShort = record.value.previous !== undefined && record.value.step !== "verify";
  const installed = deployment.before.has.has(isMasterless(spec) ? "salt-call" : "salt-minion") || !needsKey(spec);
  try {
    let outcome = existing.inPlace && installed && !cutShort ? await verifyInPlace(deployment, level, step) : undefined;
    if (!outcome) {
      onChange();
      for (const { name, run } of INSTALL) await step(name, () => run(deployment));
      outcome = { proof: await step("verify", () => verifyStarted(deployment, level)), changed: true };
    }
    const saltVersion = deployment.staged ? deployment.saltVersion : deployment.before.saltVersion;
    if (saltVersion) output.salt_version = saltVersion;
    record.note({ saltVersion });
    if (deployment.keys) output.fingerprint = fingerprint(deployment.keys.publicKey);
    // An earlier run may have made it, and not lived to say so.
    if (record.value.previous?.backup) output.backup = record.value.previous.backup;
    return outcome;
  } finally {
    for (const watch of deployment.watches ?? []) watch.close();
  }
}
