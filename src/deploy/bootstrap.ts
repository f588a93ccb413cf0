import { sleep } from "../common/wait.js";
import type { Deployment, Recorded, Staged, Step } from "./context.js";
import { afterScript, enabling } from "./install-plan.js";
import { platformOf } from "./platform/index.js";
import type { ServiceAction } from "./platform/platform.js";
import { watchForStart } from "./restart.js";
import { mendOurPackages, runPreflight, runScript } from "./run-script.js";
import { removeUploads } from "./upload.js";
import { assertInstalled } from "./versions.js";

/** Ending a script in the middle of a package install can leave the host worse off, so it gets some time. */
const EARLIER_SCRIPT_S = 300;

/** Clears away the uploads of a run that was killed, once its script has ended. */
export async function outwaitEarlierRun(context: Recorded): Promise<void> {
  const { spec, record, report, signal } = context;
  const { uploads } = record.value;
  if (!uploads) return;
  const end = performance.now() + Math.min(spec.settings.script_timeout, EARLIER_SCRIPT_S) * 1000;
  for (let round = 0; performance.now() < end && (await platformOf(context).isInstalling(uploads)); round++) {
    if (round === 0) report({ type: "notice", machine: spec.name, message: "Waiting for an earlier run's script." });
    await sleep(Math.min(200 * (round + 1), 3000), signal);
  }
  await removeUploads.run(context);
}

/** Gives the version of Salt. */
async function configure(deployment: Deployment, { dir }: Staged): Promise<string | undefined> {
  const { spec, before, output, report } = deployment;
  const message = `The host has Salt ${before.saltVersion} already, so it is only configured and started.`;
  report({ type: "notice", machine: spec.name, message });
  // An image's minion may have started since the probe, with the id and key that were baked in.
  const stop: ServiceAction[] = [[before.ports.length > 0 ? "stop" : "kill", "minion"]];
  const start: ServiceAction[] = [["grant", "minion"], ["start", "minion"], ...enabling(spec, before)];
  await platformOf(deployment).configure(dir, stop, start);
  output.salt_preinstalled = true;
  return before.saltVersion;
}

/** Gives the version of Salt, if the host has any and anything is to be proved of it. */
async function install(deployment: Deployment, staged: Staged): Promise<string | undefined> {
  const { spec, before, script } = deployment;
  const platform = platformOf(deployment);
  await runScript(deployment, before, { ...staged, path: script.path });
  deployment.scriptRan = true;
  const untouched = before.pids.minion === undefined && !before.hasPrivateKey && !spec.settings.minion.user;
  if (spec.settings.verify === "none" && untouched && !staged.version && !staged.weStart) return undefined;
  const after = await platform.probe({ version: true, logFrom: before.logSize });
  // That there is no Salt at all is for the verification to say. `verify: none` lets it pass, unless a version is set.
  const unverified = spec.settings.verify === "none" && spec.settings.salt_version !== undefined;
  if (after.has.has("salt-call") || unverified) assertInstalled(spec, after.saltVersion, staged.version);
  const actions = afterScript(spec, staged, before, after);
  if (actions.length > 0) await platform.service("starting Salt's services", actions);
  else deployment.afterScript = after;
  return after.saltVersion;
}

export const bootstrap: Step<Deployment> = {
  name: "bootstrap",
  async run(deployment) {
    const { spec, record, before, staged, output, announce } = deployment;
    if (!staged) throw new Error("The bootstrap step needs the upload step before it.");
    await mendOurPackages(deployment, before);
    await runPreflight(deployment);
    deployment.watches = await watchForStart(deployment);
    await record.confirm();
    const saltVersion = await (staged.configureOnly ? configure : install)(deployment, staged);
    deployment.saltVersion = saltVersion;
    if (saltVersion) output.salt_version = saltVersion;
    if (spec.settings.keep_tmp) output.tmp_dir = staged.dir;
    await record.save({ step: "verify", uploads: undefined, saltVersion });
    const host = record.value.login?.host;
    announce("deploy_script", `${spec.name} has been deployed at ${host}`, { name: spec.name, host });
  },
};
