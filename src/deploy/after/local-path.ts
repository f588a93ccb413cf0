import { existsSync } from "node:fs";
import { dirname, resolve } from "node:path";
import type { MachineSpec } from "../../config/config.js";

/** A relative path is looked for beside the file that holds `setting`, and then in the working directory. */
export function localPathOf(spec: MachineSpec, path: string, setting: (string | number)[]): string {
  const file = spec.positionOf(...setting)?.file;
  const beside = resolve(file ? dirname(file) : ".", path);
  return existsSync(beside) || !existsSync(path) ? beside : resolve(path);
}
