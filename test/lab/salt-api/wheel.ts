import { readFileSync } from "node:fs";
import { join } from "node:path";
import { isMapping, type Mapping } from "../../../src/common/data.js";
import { cannot } from "../../../src/sandbox/exit.js";
import { KEY_LISTS, KeyDirectory, requestRotation } from "../../../src/sandbox/master/keys.js";
import type { Options } from "../../../src/sandbox/options.js";

function acceptExactly(keys: KeyDirectory, { match, include_denied }: Mapping): Mapping {
  for (const list of ["minions_pre", ...(include_denied ? ["minions_denied" as const] : [])] as const) {
    const ids = isMapping(match) ? match[list] : undefined;
    for (const id of Array.isArray(ids) ? ids : []) {
      if (keys.read(list, id) !== undefined) keys.move(id, list, "minions");
    }
  }
  return {};
}

function deleteExactly(keys: KeyDirectory, match: unknown): Mapping {
  for (const list of KEY_LISTS) {
    const ids = isMapping(match) ? match[list] : undefined;
    for (const id of Array.isArray(ids) ? ids : []) keys.remove(list, String(id));
  }
  return {};
}

/** The `key` functions of Salt's wheel. */
export async function runWheel(options: Options, fun: string, args: Mapping): Promise<unknown> {
  const keys = new KeyDirectory(options.pki_dir);
  if (/^key\.(print|\w+_dict)$/.test(fun) && args.match === undefined)
    throw new Error(`${fun} takes at least 1 argument (0 given)`);
  switch (fun) {
    case "key.list_all":
      return {
        local: ["master.pem", "master.pub"],
        ...Object.fromEntries(KEY_LISTS.map((list) => [list, keys.ids(list)])),
      };
    case "key.print":
      return keys.describe(String(args.match), String);
    case "key.master_key_str":
      return { local: { "master.pub": readFileSync(join(options.pki_dir, "master.pub"), "utf8") } };
    case "key.accept_dict":
      return acceptExactly(keys, args);
    case "key.delete_dict":
      requestRotation(options);
      return deleteExactly(keys, args.match);
    default:
      throw new Error(cannot(`run the wheel function ${fun}`));
  }
}
