import { filesLeft, restoreHost } from "../../../deploy/backup.js";
import { afterScript, enabling } from "../../../deploy/install-plan.js";
import { platformOf } from "../../../deploy/platform/index.js";
import type { ServiceAction } from "../../../deploy/platform/platform.js";
import { watchForStart } from "../../../deploy/restart.js";
import { mendOurPackages, runPreflight, runScript } from "../../../deploy/run-script.js";
import { assertInstalled } from "../../../deploy/versions.js";
import { hostBefore, type MachineRun, needsInstall } from "../run.js";
import type { Step } from "../step.js";

type Staged = NonNullable<MachineRun["staged"]>;

/** Gives the version of Salt. */
async function configure(run: MachineRun, { dir }: Staged): Promise<string | undefined> {
  const { spec, output, report } = run;
  const before = hostBefore(run);
  const message = `The host has Salt ${before.saltVersion} already, so it is only configured and started.`;
  report({ type: "notice", machine: spec.name, message });
  // An image's minion may have started since the probe, with the id and key that were baked in.
  const stop: ServiceAction[] = [[before.ports.length > 0 ? "stop" : "kill", "minion"]];
  const start: ServiceAction[] = [["grant", "minion"], ["start", "minion"], ...enabling(spec, before)];
  await platformOf(run).configure(dir, stop, start);
  output.salt_preinstalled = true;
  return before.saltVersion;
}

/** Gives the version of Salt, if the host has any and anything is to be proved of it. */
async function install(run: MachineRun, staged: Staged): Promise<string | undefined> {
  const { workspace, spec, signal } = run;
  const [before, script] = [hostBefore(run), await workspace.scripts.get(spec, signal)];
  const platform = platformOf(run);
  await runScript(run, before, { ...staged, path: script.path });
  run.scriptRan = true;
  const untouched = before.pids.minion === undefined && !before.hasPrivateKey && !spec.settings.minion.user;
  if (spec.settings.verify === "none" && untouched && !staged.version && !staged.weStart) return undefined;
  const after = await platform.probe({ version: true, logFrom: before.logSize });
  // That there is no Salt at all is for the verification to say. `verify: none` lets it pass, unless a version is set.
  const unverified = spec.settings.verify === "none" && spec.settings.salt_version !== undefined;
  if (after.has.has("salt-call") || unverified) assertInstalled(spec, after.saltVersion, staged.version);
  const actions = afterScript(spec, staged, before, after);
  if (actions.length > 0) await platform.service("starting Salt's services", actions);
  else run.afterScript = after;
  return after.saltVersion;
}

/** Runs the deploy script or, if the host has the wanted Salt, only puts the files in place. Starts the minion. */
export const bootstrap: Step = {
  name: "bootstrap",
  needed: needsInstall,
  async run(run) {
    const { spec, record, staged, output, announce } = run;
    if (!staged) throw new Error("The bootstrap step needs the upload step before it.");
    await mendOurPackages(run, hostBefore(run));
    await runPreflight(run);
    run.watches = await watchForStart(run);
    await record.confirm();
    const saltVersion = await (staged.configureOnly ? configure : install)(run, staged);
    run.saltVersion = saltVersion;
    if (saltVersion) output.salt_version = saltVersion;
    if (spec.settings.keep_tmp) output.tmp_dir = staged.dir;
    await record.save({ step: "verify", uploads: undefined, saltVersion });
    const host = record.value.login?.host;
    announce("deploy_script", `${spec.name} has been deployed at ${host}`, { name: spec.name, host });
  },
  inMachine: true,
  leaves: filesLeft,
  undo: restoreHost,
};
