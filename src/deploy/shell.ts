import { SalternError, sentence } from "../common/errors.js";
import { OutputLines, tailOf } from "../common/lines.js";
import type { RunResult } from "../ssh/host.js";
import type { Site } from "./context.js";

/** The limit for our own short commands. */
const CHORE_MS = 120_000;

/** sudo and a login with no profile often leave out the places that Salt installs to. */
export const FIND_SALT = 'PATH="$PATH:/usr/local/bin:/usr/bin:/usr/sbin:/sbin:/opt/saltstack/salt"';

/** Runs a short script of ours as root. Any exit code is a result. */
export async function ask({ host, signal }: Site, subject: string, script: string): Promise<RunResult> {
  return (await host(signal)).run(`${FIND_SALT}\n${script}`, { subject, root: true, timeoutMs: CHORE_MS, signal });
}

/** Like `ask`, for a script that must succeed. `subject` follows "failed at". */
export async function chore(site: Site, subject: string, script: string): Promise<string> {
  const { code, stdout, stderr } = await ask(site, subject, script);
  if (code === 0) return stdout;
  throw new SalternError("host-command-failed", `The host failed at ${subject}, with exit code ${code}.`, {
    output: tailOf(stderr),
  });
}

/** Runs the user's own shell text as root, shows its output as it comes, and fails unless it exits 0. */
export async function runShown(
  { spec, host, report, signal }: Site,
  script: string,
  { subject, code: kind, fix }: { subject: string; code: string; fix: string },
): Promise<void> {
  const { script_timeout, display_ssh_output: display } = spec.settings;
  const last = new OutputLines();
  const stream = (): OutputLines =>
    new OutputLines((lines) => {
      last.write(`${lines.slice(-20).join("\n")}\n`);
      report({ type: "output", machine: spec.name, lines, display });
    });
  const streams = { stdout: stream(), stderr: stream() };
  const failure = (code: string, what: string, advice: string, cause?: unknown): SalternError => {
    const message = `${sentence(subject)} ${what}.`;
    return new SalternError(code, message, { output: last.tail, fix: advice, cause });
  };
  const onOutput = (chunk: Buffer, name: keyof typeof streams): void => streams[name].write(chunk);
  const connected = await host(signal);
  const { code } = await connected
    .run(script, { subject, root: true, onOutput, timeoutMs: script_timeout * 1000, signal })
    .finally(() => {
      for (const each of Object.values(streams)) each.end();
    })
    .catch((error) => {
      if (error?.code === "timeout") {
        const advice = "See what it waits for, or raise script_timeout.";
        throw failure(`${kind}-timeout`, `did not end within script_timeout (${script_timeout} s)`, advice, error);
      }
      if (error?.code !== "ssh-connection-lost") throw error;
      const advice = "It must not reboot the host, or restart its network. If it does neither, run again.";
      throw failure(error.code, `lost its connection to ${connected.label} before it ended`, advice, error);
    });
  if (code !== 0) throw failure(`${kind}-failed`, `exited with code ${code}`, fix);
}
