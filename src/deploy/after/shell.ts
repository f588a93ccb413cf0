import { SalternError, sentence } from "../../common/errors.js";
import { OutputLines, tailOf } from "../../common/lines.js";
import type { RunOptions, RunResult } from "../../ssh/host.js";
import { sh } from "../../ssh/quote.js";
import type { SaltHost } from "./context.js";

export interface CommandOptions {
  /** What is run, for errors, in lower case. */
  subject: string;
  env?: Record<string, string>;
  /** In seconds. Default: `script_timeout`. */
  timeout?: number;
}

export function asRoot({ spec, signal }: SaltHost, subject: string, timeout?: number): RunOptions {
  return { subject, root: true, timeoutMs: (timeout ?? spec.settings.script_timeout) * 1000, signal };
}

function outputOf({ spec, report }: SaltHost): OutputLines {
  const display = spec.settings.display_ssh_output;
  return new OutputLines((lines) => report({ type: "output", machine: spec.name, lines, display }));
}

/** Shows output that was held back. */
export function show(target: SaltHost, text: string): void {
  const lines = outputOf(target);
  lines.write(text);
  lines.end();
}

/** The shell's own `export` keeps the values off every command line. */
export function withEnvironment(script: string, env: CommandOptions["env"] = {}): string {
  return [...Object.entries(env).map(([name, value]) => sh`export ${`${name}=${value}`}`), script].join("\n");
}

/** A user's command. Under `eval` its syntax is its own affair, and unlike `sh -c` it shows in no process list. */
export function userCommand(command: string): string {
  return sh`eval ${command}`;
}

export interface Ran extends RunResult {
  /** `stdout` is only the end of what was written. */
  cut: boolean;
}

/** Runs shell text as root, and shows its output as it comes, unless `quiet`. */
export async function runShell(target: SaltHost, script: string, options: CommandOptions, quiet = false): Promise<Ran> {
  const lines = { stdout: outputOf(target), stderr: outputOf(target) };
  const written = { stdout: 0, stderr: 0 };
  const onOutput: RunOptions["onOutput"] = (chunk, stream) => {
    written[stream] += chunk.length;
    if (!quiet) lines[stream].write(chunk);
  };
  try {
    const host = await target.host();
    const run = { ...asRoot(target, options.subject, options.timeout), onOutput };
    const result = await host.run(withEnvironment(script, options.env), run);
    const isCut = (stream: "stdout" | "stderr"): boolean => written[stream] >= 64 * 1024;
    // A line that has lost its start may hold the end of a secret, which masking would not know.
    const whole = (stream: "stdout" | "stderr"): string => result[stream].replace(isCut(stream) ? /^.*\n?/ : "", "");
    return { code: result.code, stdout: whole("stdout"), stderr: whole("stderr"), cut: isCut("stdout") };
  } finally {
    lines.stdout.end();
    lines.stderr.end();
  }
}

export function commandFailed(subject: string, { code, stdout, stderr }: RunResult): SalternError {
  return new SalternError("command-failed", `${sentence(subject)} ended with exit code ${code}.`, {
    output: tailOf(`${stdout}\n${stderr}`),
  });
}
