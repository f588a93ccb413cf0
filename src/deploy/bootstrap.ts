import { codeOf, SalternError, sentence } from "../common/errors.js";
import { OutputLines } from "../common/lines.js";
import { sleep } from "../common/wait.js";
import { sh } from "../ssh/quote.js";
import type { Deployment, HostContext, Recorded, Step } from "./context.js";
import { controlScript } from "./daemons.js";
import { needsKey, startsNoMinion } from "./intent.js";
import { layoutOf } from "./layout.js";
import { probe } from "./probe.js";
import { isScriptRunning, noteScript } from "./script-process.js";
import { ask, chore, runShown } from "./shell.js";
import { removeUploads } from "./upload.js";

/** Ending a script in the middle of a package install can leave the host worse off, so it gets some time. */
const EARLIER_SCRIPT_S = 300;

export async function restartMinion(site: HostContext): Promise<void> {
  await chore(
    site,
    "restarting the minion",
    controlScript(layoutOf(site.spec), ["stop", "minion"], ["start", "minion"]),
  );
}

/** Clears away the uploads of a run that was killed, once its script has ended. */
export async function outwaitEarlierRun(context: Recorded): Promise<void> {
  const { spec, record, report, signal } = context;
  const { uploads } = record.value;
  if (!uploads) return;
  const end = performance.now() + Math.min(spec.settings.script_timeout, EARLIER_SCRIPT_S) * 1000;
  for (let round = 0; performance.now() < end; round++) {
    if ((await ask(context, "looking for an earlier script", isScriptRunning(uploads))).code !== 0) break;
    if (round === 0) report({ type: "notice", machine: spec.name, message: "Waiting for an earlier run's script." });
    await sleep(Math.min(200 * (round + 1), 3000), signal);
  }
  await removeUploads.run(context);
}

/** A daemon that was there before the script still has the old id and key, unless the script restarted it. */
async function restartOldMinion(deployment: Deployment): Promise<void> {
  const { spec, before } = deployment;
  const wasThere = before.pids.minion !== undefined || before.hasPrivateKey;
  if (!wasThere || !needsKey(spec) || (startsNoMinion(spec) && before.pids.minion === undefined)) return;
  const { pids, has } = await probe(deployment);
  if (has.has("salt-minion") && (pids.minion ?? before.pids.minion) === before.pids.minion)
    await restartMinion(deployment);
}

/** Every failure quotes the last lines of output. `kind` starts its code. */
async function runOrFail(
  site: HostContext,
  script: string,
  { subject, kind, fix }: { subject: string; kind: "preflight" | "script"; fix: string },
): Promise<void> {
  const last = new OutputLines();
  const failure = (code: string, what: string, advice: string, cause?: unknown): SalternError =>
    new SalternError(code, `${sentence(subject)} ${what}.`, { output: last.tail, fix: advice, cause });
  const host = await site.host(site.signal);
  const { code } = await runShown(site, host, script, { subject, last }).catch((error) => {
    if (codeOf(error) === "timeout") {
      const what = `did not end within script_timeout (${site.spec.settings.script_timeout} s)`;
      throw failure(`${kind}-timeout`, what, "See what it waits for, or raise script_timeout.", error);
    }
    if (codeOf(error) !== "ssh-connection-lost") throw error;
    const advice = "It must not reboot the host, or restart its network. If it does neither, run again.";
    throw failure(error.code, `lost its connection to ${host.label} before it ended`, advice, error);
  });
  if (code !== 0) throw failure(`${kind}-failed`, `exited with code ${code}`, fix);
}

export const bootstrap: Step<Deployment> = {
  name: "bootstrap",
  async run(deployment) {
    const { spec, masters, minionId, record, script, output, announce, signal } = deployment;
    const { preflight_cmds, keep_tmp, verify } = spec.settings;
    const { uploads = "", login } = record.value;
    for (const [index, command] of preflight_cmds.entries()) {
      const subject = `command ${index + 1} of preflight_cmds`;
      await runOrFail(deployment, command, { subject, kind: "preflight", fix: "Correct it, and run again." });
    }
    const listening = (verify ?? "ping") === "ping" ? masters : [];
    deployment.watches = await Promise.all(listening.map((master) => master.watch(minionId, signal)));
    await record.confirm();
    // The uploads go in the same command, which saves a round trip and happens even if we do not live to see it.
    const tidy = keep_tmp ? sh`rm -f ${uploads}/.process` : sh`rm -rf ${uploads}`;
    const command = `${noteScript(uploads)}\n(\n${deployment.command}\n)\ncode=$?\n${tidy} || [ $code != 0 ] || exit\nexit $code`;
    await runOrFail(deployment, command, {
      subject: `the deploy script (${script.path})`,
      kind: "script",
      fix: "Correct the script or script_args. To look around on the host, run again with --on-error keep --keep-tmp.",
    });
    deployment.scriptRan = true;
    if (keep_tmp) output.tmp_dir = uploads;
    await restartOldMinion(deployment);
    await record.save({ step: "verify", uploads: undefined });
    announce("deploy_script", `${spec.name} has been deployed at ${login?.host}`, {
      name: spec.name,
      host: login?.host,
    });
  },
};
