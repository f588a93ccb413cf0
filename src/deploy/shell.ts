import { SalternError } from "../common/errors.js";
import { OutputLines, tailOf } from "../common/lines.js";
import { type Host, type RunOptions, type RunResult, TAIL_BYTES } from "../ssh/host.js";
import type { HostContext } from "./context.js";

type Watched = Pick<HostContext, "spec" | "report" | "signal">;

/** The limit for our own short commands. */
const CHORE_MS = 120_000;

/** sudo and a login with no profile often leave out the places that Salt installs to. */
export const FIND_SALT = 'PATH="$PATH:/usr/local/bin:/usr/bin:/usr/sbin:/sbin:/opt/saltstack/salt"';

/** Runs a short script of ours as root. Any exit code is a result. */
export async function ask({ host, signal }: HostContext, subject: string, script: string): Promise<RunResult> {
  return (await host(signal)).run(`${FIND_SALT}\n${script}`, { subject, root: true, timeoutMs: CHORE_MS, signal });
}

/** Like `ask`, for a script that must succeed. `subject` follows "failed at". */
export async function chore(site: HostContext, subject: string, script: string): Promise<string> {
  const { code, stdout, stderr } = await ask(site, subject, script);
  if (code === 0) return stdout;
  throw new SalternError("host-command-failed", `The host failed at ${subject}, with exit code ${code}.`, {
    output: tailOf(stderr),
  });
}

export function asRoot({ spec, signal }: Watched, subject: string, timeout?: number): RunOptions {
  return { subject, root: true, timeoutMs: (timeout ?? spec.settings.script_timeout) * 1000, signal };
}

/** Reports what is written to it as the machine's output, and copies the last lines to `last`. */
export function outputOf({ spec, report }: Watched, last?: OutputLines): OutputLines {
  return new OutputLines((lines) => {
    last?.write(`${lines.join("\n")}\n`);
    report({ type: "output", machine: spec.name, lines, display: spec.settings.display_ssh_output });
  });
}

export interface ShownOptions {
  subject: string;
  /** In seconds. Default: `script_timeout`. */
  timeout?: number;
  /** Show nothing. */
  quiet?: boolean;
  /** Gets the last lines of both streams, which tell of a script that never ends too. */
  last?: OutputLines;
}

export interface Ran extends RunResult {
  /** `stdout` is only the end of what was written. */
  cut: boolean;
}

/** Runs the user's own shell text as root, and shows its output as it comes. Any exit code is a result. */
export async function runShown(target: Watched, host: Host, script: string, options: ShownOptions): Promise<Ran> {
  const { subject, timeout, quiet, last } = options;
  const lines = { stdout: outputOf(target, last), stderr: outputOf(target, last) };
  const written = { stdout: 0, stderr: 0 };
  const onOutput: RunOptions["onOutput"] = (chunk, stream) => {
    written[stream] += chunk.length;
    if (!quiet) lines[stream].write(chunk);
  };
  const result = await host.run(script, { ...asRoot(target, subject, timeout), onOutput }).finally(() => {
    lines.stdout.end();
    lines.stderr.end();
  });
  const isCut = (stream: "stdout" | "stderr"): boolean => written[stream] >= TAIL_BYTES;
  // A line that has lost its start may hold the end of a secret, which masking would not know.
  const whole = (stream: "stdout" | "stderr"): string => result[stream].replace(isCut(stream) ? /^.*\n?/ : "", "");
  return { code: result.code, stdout: whole("stdout"), stderr: whole("stderr"), cut: isCut("stdout") };
}
