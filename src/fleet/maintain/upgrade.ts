import { SalternError } from "../../common/errors.js";
import { sameKey } from "../../common/salt-keys.js";
import { probe } from "../../deploy/probe.js";
import { upgradeSalt } from "../../deploy/upgrade.js";
import { removeUploads, uploadsLeft } from "../../deploy/uploads.js";
import { verifyHost } from "../../deploy/verify.js";
import { askedVersion, checkSaltVersion, isNewer, masterVersions, wantedVersion } from "../../deploy/versions.js";
import type { Result, RollingOptions } from "../api.js";
import { outputOf, summaryOf } from "../machine/result.js";
import type { MachineRun } from "../machine/run.js";
import { runSteps, undoSteps } from "../machine/runner.js";
import type { Step } from "../machine/step.js";
import { recover } from "../machine/steps/recover.js";
import { acceptedKey, verifyAgain } from "../machine/steps/verify-again.js";
import type { Ending } from "../run/track.js";
import type { Workspace } from "../workspace.js";
import { demandMinion, runInBatches } from "./rolling.js";

/** What the minion is to have. Throws if that could be newer than a master. */
async function versionFor(run: MachineRun): Promise<string> {
  const { spec, target } = run;
  const asked = askedVersion(spec);
  const wanted = await wantedVersion(run, asked);
  if (wanted === undefined) {
    const message = `The settings of ${target.name} leave the version of Salt to its script.`;
    throw new SalternError("no-salt-version", message, { fix: "Set salt_version to the one that it is to have." });
  }
  let version = wanted;
  for (const master of await masterVersions(run)) {
    // The newest release of the master's own line may be newer than the master.
    if (master.version.startsWith(`${version}.`)) version = master.version;
    if (version !== "latest" && !isNewer(version, master.version)) continue;
    const message = `salt_version is ${wanted}, which would pass the ${master.version} of ${master.label}.`;
    throw new SalternError("passes-master", message, { fix: "Upgrade the master first, or set salt_version: master." });
  }
  await checkSaltVersion(run, version);
  return version;
}

async function check(run: MachineRun): Promise<{ todo: boolean; reason: string }> {
  const { spec, target, record, track } = run;
  if (!spec.settings.deploy) return { todo: false, reason: "it has no Salt" };
  await demandMinion(run);
  // A map's master that is upgraded first will by then have another version.
  const isEarly = target.mapMaster !== undefined && !run.servesItself && track.jid === "";
  const version = isEarly ? (askedVersion(spec) ?? "") : await versionFor(run);
  const { saltVersion, upgrading } = record.value;
  if (saltVersion === version && !upgrading) return { todo: false, reason: `it has Salt ${version}` };
  const verb = saltVersion && version.includes(".") && isNewer(saltVersion, version) ? "DOWNGRADE" : "upgrade";
  return {
    todo: true,
    reason: `${verb} Salt${saltVersion ? ` from ${saltVersion}` : ""} to ${version === "master" ? "its master's" : version}`,
  };
}

const upgrade: Step = {
  name: "upgrade",
  needed: ({ spec }) => spec.settings.deploy,
  async run(run) {
    const { workspace, spec, record, level, minionId, login, output, signal } = run;
    const [version, publicKey] = [await versionFor(run), await acceptedKey(run)];
    const state = await probe(run, { version: true });
    if (spec.settings.make_minion && (state.id !== minionId || (publicKey && !sameKey(publicKey, state.publicKey))))
      throw new SalternError("other-minion", `${login.label} does not have the id and key of "${minionId}".`);
    output.salt_version = state.saltVersion;
    // A run that was killed may have installed the packages, and left the old minion running.
    if (state.saltVersion !== version || record.value.upgrading) {
      await record.save({ upgrading: true });
      const script = await workspace.scripts.get(spec, signal);
      const { from, to, started } = await upgradeSalt(run, script, version);
      Object.assign(output, { salt_version: to, previous_salt_version: from });
      Object.assign(run, {
        saltVersion: to,
        watches: started.watches,
        keys: publicKey && { publicKey },
        restarted: true,
      });
      run.proof = await run.track.step("verify", () => verifyHost(run, { level, publicKey, started }));
    }
    const { applied } = record.value;
    const salt_version = spec.settings.salt_version ?? null;
    const saltVersion = run.saltVersion ?? state.saltVersion;
    await record.saveIfChanged({
      upgrading: undefined,
      saltVersion,
      applied: applied && "salt_version" in applied ? { ...applied, salt_version } : applied,
    });
  },
  leaves: uploadsLeft,
  undo: removeUploads,
};

const UPGRADE = [recover, upgrade, verifyAgain];

async function perform(run: MachineRun): Promise<Ending> {
  try {
    await runSteps(UPGRADE, run);
  } catch (error) {
    return { outcome: "failed", error, output: outputOf(run), leftBehind: (await undoSteps(UPGRADE, run)).left };
  }
  const summary = run.restarted ? `has Salt ${run.saltVersion}; ${summaryOf(run)}` : summaryOf(run);
  return { outcome: run.restarted ? "updated" : "unchanged", summary, output: outputOf(run) };
}

export function upgradeMinions(workspace: Workspace, options: RollingOptions): Promise<Result> {
  return runInBatches(workspace, options, { fun: "cloud.upgrade", check, perform });
}
