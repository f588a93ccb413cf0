import { fingerprint } from "../../../common/salt-keys.js";
import { displacedMinion } from "../../../deploy/existing-minion.js";
import { acceptOfferedKey } from "../../../deploy/offered-key.js";
import { type Proof, verifyHost } from "../../../deploy/verify.js";
import { askedVersion, warnIfNewer } from "../../../deploy/versions.js";
import { hostBefore, type MachineRun } from "../run.js";
import type { Step } from "../step.js";
import { withSettings } from "../target.js";

/** The labels of the masters that may hold the key. One that has left the settings stays, unless another took its place. */
function mastersWithKey({ record, masters }: MachineRun): string[] {
  const [recorded, labels] = [record.value.masters ?? [], masters.map(({ label }) => label)];
  const dropped = recorded.filter((label) => !labels.includes(label));
  const added = labels.filter((label) => !recorded.includes(label));
  return dropped.length > added.length ? [...recorded, ...added] : labels;
}

export function noteProof(run: MachineRun, proof: Proof): void {
  const { spec, record, minionId, keys, output } = run;
  run.proof = proof;
  const fingerprints = [...new Set([...record.value.fingerprints, ...(keys ? [fingerprint(keys.publicKey)] : [])])];
  const saltVersion = run.staged ? run.saltVersion : run.before?.saltVersion;
  if (saltVersion) output.salt_version = saltVersion;
  record.note({ saltVersion, minionId, verified: proof, fingerprints, masters: mastersWithKey(run) });
  // The backup may be that of an earlier run, which crashed before it could report it.
  if (record.value.previous?.backup) output.backup = record.value.previous.backup;
  if (proof !== "none") run.announce("verified", "verified minion", { name: spec.name, id: minionId, verified: proof });
}

/** A host whose own master is new has had nowhere to accept its key until now. */
async function joinOwnMaster(run: MachineRun): Promise<void> {
  const { spec, ownMaster, masters, servesItself, minionId, keys, signal } = run;
  if (!ownMaster || !servesItself || masters.includes(ownMaster) || !keys) return;
  await verifyHost(
    { ...run, spec: withSettings(spec, { make_minion: false }) },
    { level: "connected", publicKey: undefined },
  );
  await ownMaster.accept(minionId, keys.publicKey, signal);
  masters.push(ownMaster);
}

function warnOfOldKey({ before, minionId, target, report }: MachineRun): void {
  const old = target.cloud.existingHosts && before && displacedMinion(before, minionId);
  if (!old) return;
  const message = `The host was the minion "${old}", whose key may still be accepted on its master.`;
  const fix = "Remove it there with salt-key -d, or with saltern -d if saltern saltified it.";
  report({ type: "warning", machine: target.name, problem: { code: "old-key-stays", message, fix } });
}

/** Proves a minion that was started just now. */
export const verify: Step = {
  name: "verify",
  needed: ({ spec, proof }) => spec.settings.deploy && !proof,
  async run(run) {
    const { level, keys, afterScript: probed, watches = [] } = run;
    const before = hostBefore(run);
    await acceptOfferedKey(run, keys?.publicKey, before);
    if (level !== "none") await joinOwnMaster(run);
    const isNews = level !== "none" && run.saltVersion !== askedVersion(run.spec);
    const compared = isNews ? warnIfNewer(run, run.saltVersion) : undefined;
    const started = { logFrom: before.logSize, watches };
    noteProof(
      run,
      await verifyHost(run, { level, publicKey: keys?.publicKey, started, probed }).finally(() => compared),
    );
    warnOfOldKey(run);
  },
};
