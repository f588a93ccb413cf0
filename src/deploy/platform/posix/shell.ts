// Running our own short scripts on a host, as root.
import { SalternError } from "../../../common/errors.js";
import { tailOf } from "../../../common/lines.js";
import type { RunOptions, RunResult } from "../../../ssh/host.js";
import { sh } from "../../../ssh/quote.js";
import type { CommandOptions, HostAccess } from "../platform.js";

/** The limit for our own short scripts. systemd alone may take 90 s to stop a daemon. */
const OWN_SCRIPT_S = 120;

/** sudo and a login with no profile often leave out the places that Salt installs to. */
export const FIND_SALT = 'PATH="$PATH:/usr/local/bin:/usr/bin:/usr/sbin:/sbin:/opt/saltstack/salt"';

/** A shell function. `digest` prints the SHA-256 of its input, or nothing on a host that has no tool for that. */
export const DIGEST = "digest() { { sha256sum || shasum -a 256 || sha256; } 2>/dev/null | cut -c 1-64; }";

/** `timeout` is in seconds. */
export function asRoot({ spec, signal }: HostAccess, subject: string, timeout?: number): RunOptions {
  return { subject, root: true, timeoutMs: (timeout ?? spec.settings.script_timeout) * 1000, signal };
}

/** Runs a short script of ours. Any exit code is a result. */
export async function run(
  access: HostAccess,
  subject: string,
  script: string,
  timeout = OWN_SCRIPT_S,
): Promise<RunResult> {
  return (await access.host(access.signal)).run(`${FIND_SALT}\n${script}`, asRoot(access, subject, timeout));
}

/** Like `run`, for a script that must succeed. Gives its stdout. `subject` follows "failed at". */
export async function mustRun(access: HostAccess, subject: string, script: string, timeout?: number): Promise<string> {
  const { code, stdout, stderr } = await run(access, subject, script, timeout);
  if (code === 0) return stdout;
  throw new SalternError("host-command-failed", `The host failed at ${subject}, with exit code ${code}.`, {
    output: tailOf(stderr),
  });
}

/** The shell's own `export` keeps the values off every command line. */
export function withEnvironment(script: string, env: CommandOptions["env"] = {}): string {
  return [...Object.entries(env).map(([name, value]) => sh`export ${`${name}=${value}`}`), script].join("\n");
}
