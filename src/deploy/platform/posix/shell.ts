// The ways to run shell text on a host, as root.
import { SalternError } from "../../../common/errors.js";
import { tailOf } from "../../../common/lines.js";
import { type RunOptions, type RunResult, TAIL_BYTES } from "../../../ssh/host.js";
import { sh } from "../../../ssh/quote.js";
import { outputOf } from "../../output.js";
import type { CommandOptions, CommandResult, HostAccess } from "../platform.js";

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

/** Runs shell text, and shows its output as it comes. Any exit code is a result. */
export async function runShown(access: HostAccess, script: string, options: CommandOptions): Promise<CommandResult> {
  const { subject, env, timeout, quiet, last } = options;
  const host = await access.host(access.signal);
  const lines = { stdout: outputOf(access, last), stderr: outputOf(access, last) };
  const written = { stdout: 0, stderr: 0 };
  const onOutput: RunOptions["onOutput"] = (chunk, stream) => {
    written[stream] += chunk.length;
    if (!quiet) lines[stream].write(chunk);
  };
  const running = host.run(withEnvironment(script, env), { ...asRoot(access, subject, timeout), onOutput });
  const result = await running.finally(() => {
    lines.stdout.end();
    lines.stderr.end();
  });
  const isCut = (stream: "stdout" | "stderr"): boolean => written[stream] >= TAIL_BYTES;
  // A line that has lost its start may hold the end of a secret, which masking would not know.
  const whole = (stream: "stdout" | "stderr"): string => result[stream].replace(isCut(stream) ? /^.*\n?/ : "", "");
  return { code: result.code, stdout: whole("stdout"), stderr: whole("stderr"), cut: isCut("stdout") };
}
