import { findSaltPython } from "../../src/config/salt-python.js";
import { succeed } from "./capture.mjs";

/** Runs a Python file with the interpreter of the real Salt on PATH, giving it JSON and reading JSON back. */
export async function askSalt(script: string, input: unknown) {
  const python = findSaltPython();
  if (!python) throw new Error("No Python was found for the Salt on PATH.");
  return JSON.parse(await succeed(python, [script], { input: JSON.stringify(input) }));
}
