import type { Position } from "../common/problem.js";
import { readMainFile } from "./config-files.js";
import { Problems } from "./problems.js";
import { FLAG_OPTIONS } from "./salt-cloud-keys.js";
import { isEmpty, nodeAt, toData } from "./tree.js";

export interface WrittenFlag {
  key: string;
  value: unknown;
  at: Position | undefined;
}

/** The main file's defaults for the command line. Its faults are left for `loadConfig` to tell, with all the others. */
export function readMainFlags(configDir: string | undefined): WrittenFlag[] {
  const problems = new Problems(() => {});
  const main = problems.attempt(() => readMainFile(configDir, problems).main);
  return FLAG_OPTIONS.flatMap((key) => {
    const node = main && nodeAt(main, key);
    return !node || isEmpty(node) ? [] : { key, value: toData(node), at: node.at };
  });
}
