// Runs the deploy script, or the commands before it, and names the cause when one fails.
import { codeOf, SalternError, sentence } from "../common/errors.js";
import { OutputLines } from "../common/lines.js";
import type { HostContext } from "./context.js";
import type { HostState } from "./platform/host-state.js";
import { platformOf } from "./platform/index.js";
import type { CommandOptions, CommandResult } from "./platform/platform.js";

const MEND_BY_HAND = "On the host, run dpkg --configure -a, and then apt-get --fix-broken install.";

interface Failure {
  subject: string;
  /** Starts the error's code. */
  kind: "preflight" | "script" | "packages";
  fix: string;
}

/** Every failure quotes the last lines of output. */
async function runOrFail(
  context: HostContext,
  { subject, kind, fix }: Failure,
  work: (options: CommandOptions) => Promise<CommandResult>,
): Promise<void> {
  const last = new OutputLines();
  const failure = (code: string, what: string, advice: string, cause?: unknown): SalternError =>
    new SalternError(code, `${sentence(subject)} ${what}.`, { output: last.tail, fix: advice, cause });
  const { label } = await context.host(context.signal);
  const { code } = await work({ subject, last }).catch((error) => {
    if (codeOf(error) === "timeout") {
      const what = `did not end within script_timeout (${context.spec.settings.script_timeout} s)`;
      throw failure(`${kind}-timeout`, what, "See what it waits for, or raise script_timeout.", error);
    }
    if (codeOf(error) !== "ssh-connection-lost") throw error;
    const advice = "It must not reboot the host, or restart its network. If it does neither, run again.";
    throw failure(error.code, `lost its connection to ${label} before it ended`, advice, error);
  });
  if (code !== 0) throw failure(`${kind}-failed`, `exited with code ${code}`, fix);
}

export async function runPreflight(context: HostContext): Promise<void> {
  for (const [index, command] of context.spec.settings.preflight_cmds.entries()) {
    const subject = `command ${index + 1} of preflight_cmds`;
    await runOrFail(context, { subject, kind: "preflight", fix: "Correct it, and run again." }, (options) =>
      platformOf(context).runCommand(command, options),
    );
  }
}

/** Finishes the installs that an earlier deploy cut short. What someone else broke is not ours to touch. */
export async function mendOurPackages(context: HostContext, { brokenPackages }: HostState): Promise<void> {
  if (!brokenPackages?.ours) return;
  const names = brokenPackages.names.join(", ");
  const message = `An earlier deploy was cut short, and left packages half installed. Mending ${names}.`;
  context.report({ type: "notice", machine: context.spec.name, message });
  await runOrFail(context, { subject: `the mending of ${names}`, kind: "packages", fix: MEND_BY_HAND }, (options) =>
    platformOf(context).mendPackages(options),
  );
}

/** The script is not to blame for packages that were broken before it ran, and still are. */
async function blameOfPackages(context: HostContext, error: SalternError): Promise<SalternError> {
  const { brokenPackages } = await platformOf(context).probe({ busy: true });
  if (!brokenPackages) return error;
  const names = brokenPackages.names.join(", ");
  const message = `The deploy script failed on a host where an install that was not saltern's is unfinished: ${names}.`;
  return new SalternError("packages-broken", message, { output: error.output, fix: MEND_BY_HAND, cause: error });
}

export async function runScript(
  context: HostContext,
  before: HostState,
  { path, dir, command }: { path: string; dir: string; command: string },
): Promise<void> {
  const subject = `the deploy script (${path})`;
  const fix =
    "Correct the script or script_args. To look around on the host, run again with --on-error keep --keep-tmp.";
  await runOrFail(context, { subject, kind: "script", fix }, (options) =>
    platformOf(context).install(dir, command, options),
  ).catch(async (error) => {
    const wasBroken = before.brokenPackages?.ours === false && codeOf(error) === "script-failed";
    throw wasBroken ? await blameOfPackages(context, error) : error;
  });
}
