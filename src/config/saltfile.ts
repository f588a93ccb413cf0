import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { ConfigError } from "../common/errors.js";
import { expandHome } from "../common/files.js";
import { parseTable } from "./salt-yaml.js";
import { readTextFile } from "./text-file.js";
import { type Entry, isEmpty, mapScalars, merge, nodeAt, type Table, table } from "./tree.js";

/** The first of `path`, `$SALT_SALTFILE`, `./Saltfile` and `~/.salt/Saltfile`. One that was asked for must exist. */
export function readSaltfile(path?: string): Entry[] {
  const named = path ?? (process.env.SALT_SALTFILE || undefined);
  for (const candidate of named === undefined ? ["Saltfile", "~/.salt/Saltfile"] : [named]) {
    const file = resolve(expandHome(candidate));
    // After `sudo -u`, the working directory or the home may be one that this user cannot look into.
    const text = named !== undefined || existsSync(file) ? readTextFile(file) : undefined;
    if (text !== undefined) return optionsIn(text, file);
  }
  if (named === undefined) return [];
  const fix = "Correct --saltfile or SALT_SALTFILE.";
  throw new ConfigError({ code: "missing-file", at: { file: named }, message: "There is no such Saltfile.", fix });
}

/** The `salt-cloud:` section, with any `saltern:` section over it. Names have underscores, as written. */
function optionsIn(text: string, file: string): Entry[] {
  const root = parseTable(text, { file, layer: "command line" }, "salt-cloud: {config_dir: DIR}");
  let options = table([], root);
  for (const name of ["salt-cloud", "saltern"]) {
    const section = nodeAt(root, name);
    if (section?.kind === "table") options = merge(options, section);
    else if (!isEmpty(section)) {
      const message = `${name} must be a mapping of options.`;
      throw new ConfigError({ code: "wrong-type", at: section?.at, message, fix: "Write `config_dir: DIR` under it." });
    }
  }
  // A number that would not print as it was written, such as 3006.10, is meant as text.
  const asWritten = mapScalars(options, (node) => {
    const changed = node.value !== null && typeof node.value !== "boolean" && String(Number(node.value)) !== node.text;
    return changed ? { ...node, value: node.text } : node;
  });
  return [...(asWritten as Table).entries.values()];
}
