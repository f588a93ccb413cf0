import { readFileSync } from "node:fs";
import { join } from "node:path";
import { isMapping, type Mapping } from "../../common/data.js";
import { makeKeyPair } from "../../common/salt-keys.js";
import { cannot } from "../exit.js";
import { KEY_LISTS, KeyDirectory } from "../master/keys.js";
import type { Options } from "../options.js";

async function generate(keys: KeyDirectory, { id_, keysize = 2048, force = false }: Mapping): Promise<Mapping> {
  if (id_ === undefined) throw new Error("gen_accept takes at least 1 argument (0 given)");
  const id = String(id_)
    .replace(/[^A-Za-z0-9.-]/g, "")
    .replace(/^\.+|\.+$/g, "");
  if (keys.read("minions", id) !== undefined && !force) return {};
  const { publicKey, privateKey } = await makeKeyPair(Number(keysize), new AbortController().signal);
  keys.write("minions", id, publicKey);
  return { priv: privateKey, pub: publicKey };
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
    case "key.gen_accept":
      return generate(keys, args);
    case "key.delete_dict":
      return deleteExactly(keys, args.match);
    default:
      throw new Error(cannot(`run the wheel function ${fun}`));
  }
}
