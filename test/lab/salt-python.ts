import { readFileSync } from "node:fs";
import { succeed } from "./capture.mjs";

/** Runs a Python file with the interpreter of the real Salt on PATH, giving it JSON and reading JSON back. */
export async function askSalt(script: string, input: unknown) {
  const saltCall = (await succeed("sh", ["-c", "command -v salt-call"])).trim();
  const [python = "", ...options] = (/^#!\s*(.*)/.exec(readFileSync(saltCall, "utf8"))?.[1] ?? "python3").split(/\s+/);
  return JSON.parse(await succeed(python, [...options, script], { input: JSON.stringify(input) }));
}
