import { SalternError, sentence } from "../../common/errors.js";
import { tailOf } from "../../common/lines.js";
import type { RunResult } from "../../ssh/host.js";
import { sh } from "../../ssh/quote.js";
import { outputOf, type Ran, runShown } from "../shell.js";
import type { SaltHost } from "./context.js";

export interface CommandOptions {
  /** What is run, for errors, in lower case. */
  subject: string;
  env?: Record<string, string>;
  /** In seconds. Default: `script_timeout`. */
  timeout?: number;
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

export async function runShell(target: SaltHost, script: string, options: CommandOptions, quiet = false): Promise<Ran> {
  return runShown(target, await target.host(), withEnvironment(script, options.env), { ...options, quiet });
}

export function commandFailed(subject: string, { code, stdout, stderr }: RunResult): SalternError {
  return new SalternError("command-failed", `${sentence(subject)} ended with exit code ${code}.`, {
    output: tailOf(`${stdout}\n${stderr}`),
  });
}
