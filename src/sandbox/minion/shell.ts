import { spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { constants, homedir } from "node:os";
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

export function runProgram(program: string, args: string[], { cwd, env, stdin }: RunSettings): Promise<Ran> {
  const added = [env].flat().filter(isMapping).flatMap(Object.entries);
  const child = spawn(program, args, {
    cwd: String(cwd ?? (existsSync(homedir()) ? homedir() : "/")),
    env: { ...process.env, ...Object.fromEntries(added.map(([name, value]) => [name, String(value)])) },
  });
  const output = { stdout: "", stderr: "" };
  for (const stream of ["stdout", "stderr"] as const) {
    child[stream].setEncoding("utf8").on("data", (text: string) => {
      output[stream] += text;
    });
  }
  // A program need not read its input.
  child.stdin.on("error", () => child.stdin.destroy()).end(String(stdin ?? ""));
  return new Promise((resolve, reject) => {
    child.once("error", reject).once("close", (code, signal) => {
      const retcode = signal ? -constants.signals[signal] : Number(code);
      resolve({ pid: child.pid, retcode, stdout: output.stdout.trimEnd(), stderr: output.stderr.trimEnd() });
    });
  });
}

export function runShell(command: unknown, settings: RunSettings): Promise<Ran> {
  return runProgram("/bin/sh", ["-c", String(command)], settings);
}
