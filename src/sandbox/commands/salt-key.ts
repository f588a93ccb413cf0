import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fingerprint } from "../../common/salt-keys.js";
import { cannot, Exit } from "../exit.js";
import { KEY_LISTS, KeyDirectory, type KeyList, requestRotation } from "../master/keys.js";
import { loadOptions } from "../options.js";
import { parseFlags } from "./arguments.js";
import { print } from "./print.js";

const LIST_PREFIXES: Record<KeyList, RegExp> = {
  minions: /^(all|acc)/,
  minions_pre: /^(all|pre|un)/,
  minions_rejected: /^(all|rej)/,
  minions_denied: /^(all|den)/,
};

function change(keys: KeyDirectory, verb: "accepted" | "rejected" | "deleted", globs: string): void {
  const found = keys.matching(verb === "deleted" ? KEY_LISTS : ["minions_pre"], globs);
  if (found.length === 0) throw new Exit(1, `The key glob '${globs}' does not match any keys that can be ${verb}.`);
  for (const [list, id] of found) {
    if (verb === "deleted") keys.remove(list, id);
    else keys.move(id, list, verb === "accepted" ? "minions" : "minions_rejected");
    console.log(`Key for minion ${id} ${verb}.`);
  }
}

export async function saltKeyCommand(args: string[]): Promise<void> {
  const { values } = parseFlags(
    args.map((arg) => (arg === "-l" ? "--list" : arg)),
    {
      list: { type: "string" },
      "list-all": { type: "boolean", short: "L" },
      accept: { type: "string", short: "a" },
      "accept-all": { type: "boolean", short: "A" },
      reject: { type: "string", short: "r" },
      delete: { type: "string", short: "d" },
      "delete-all": { type: "boolean", short: "D" },
      print: { type: "string", short: "p" },
      finger: { type: "string", short: "f" },
      "finger-all": { type: "boolean", short: "F" },
      yes: { type: "boolean", short: "y" },
    },
  );
  const options = loadOptions("master", values["config-dir"]);
  const keys = new KeyDirectory(options.pki_dir);
  const finger = (publicKey: string): string => fingerprint(publicKey, options.hash_type);
  for (const [verb, globs] of [
    ["accepted", values["accept-all"] ? "*" : values.accept],
    ["rejected", values.reject],
    ["deleted", values["delete-all"] ? "*" : values.delete],
  ] as const) {
    if (globs === undefined) continue;
    if (!values.yes) throw new Exit(1, cannot("ask before it changes a key: pass -y"));
    change(keys, verb, globs);
    if (verb !== "accepted") requestRotation(options);
    return;
  }
  if (values.print) return print(keys.describe(values.print, String), values);
  if (values.finger) return print(keys.describe(values.finger, finger), values);
  if (values["finger-all"]) {
    const local = { "master.pub": finger(readFileSync(join(options.pki_dir, "master.pub"), "utf8")) };
    return print({ local, ...keys.describe("*", finger) }, values);
  }
  const lists = KEY_LISTS.filter((list) => LIST_PREFIXES[list].test(values.list ?? "all"));
  print(Object.fromEntries(lists.map((list) => [list, keys.ids(list)])), values);
}
