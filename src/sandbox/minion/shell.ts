import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { constants, homedir } from "node:os";
import { text } from "node:stream/consumers";
import { isMapping } from "../../common/data.js";

export interface Ran {
  pid: number | undefined;
  retcode: number;
  stdout: string;
  stderr: string;
}

export interface RunSettings {
  cwd?: unknown;
  /** A mapping, or a list of them. */
  env?: unknown;
  stdin?: unknown;
}

export async function runProgram(program: string, args: string[], { cwd, env, stdin }: RunSettings): Promise<Ran> {
  const added = [env].flat().filter(isMapping).flatMap(Object.entries);
  const child = spawn(program, args, {
    cwd: String(cwd ?? (existsSync(homedir()) ? homedir() : "/")),
    env: { ...process.env, ...Object.fromEntries(added.map(([name, value]) => [name, String(value)])) },
  });
  // A program need not read its input.
  child.stdin.on("error", () => child.stdin.destroy()).end(String(stdin ?? ""));
  const [stdout, stderr, [code, signal]] = await Promise.all([
    text(child.stdout),
    text(child.stderr),
    once(child, "close"),
  ]);
  const retcode = signal ? -constants.signals[signal as NodeJS.Signals] : Number(code);
  return { pid: child.pid, retcode, stdout: stdout.trimEnd(), stderr: stderr.trimEnd() };
}

export function runShell(command: unknown, settings: RunSettings): Promise<Ran> {
  return runProgram("/bin/sh", ["-c", String(command)], settings);
}
