import { resolve } from "node:path";
import type { Mapping } from "../common/data.js";
import { isSecretName, MASK, mask } from "../common/secrets.js";
import type { Explanation } from "./config.js";
import { plainScalar } from "./scalars.js";
import { holdsSecret } from "./secret-names.js";
import type { Entry, Node, Scalar } from "./tree.js";

/** Typed settings as plain data, in the shape that they were written in. */
export function writtenData(entries: Iterable<Entry>, show = plainValue): Mapping {
  const dataOf = (node: Node, name: string): unknown => {
    if (node.kind === "scalar") return show(node, name);
    if (node.kind === "table") return writtenData(node.entries.values(), show);
    const items = node.items.map((item) => dataOf(item, name));
    return node.implied ? items[0] : items;
  };
  return Object.fromEntries(Array.from(entries, ({ key, value }) => [key.text, dataOf(value, key.text)]));
}

function plainValue({ text, value }: Scalar, _name: string): unknown {
  // A path that is taken from the working directory means the same as it was written.
  const isFromHere = typeof value === "string" && value !== text && value === resolve(text);
  return isFromHere ? text : plainScalar(value);
}

/** It often sets passwords. Its lines, such as `packages:`, are too common to mask in other output. */
const USER_DATA = /^user_?data$/;

function maskedValue(node: Scalar, name: string): unknown {
  const isSecret = node.secret || USER_DATA.test(name) || (isSecretName(name) && typeof node.value !== "boolean");
  if (node.sdb === "fetched" || (isSecret && holdsSecret(node))) return MASK;
  const value = plainValue(node, name);
  return typeof value === "string" ? mask(value) : value;
}

export function explainSettings(entries: Entry[]): Pick<Explanation, "settings" | "sources"> {
  const sources: [string, string][] = [];
  const trace = ({ key, value }: Entry, prefix: string): void => {
    const name = prefix + key.text;
    if (value.kind === "table" && value.entries.size > 0) {
      for (const entry of value.entries.values()) trace(entry, `${name}.`);
    } else sources.push([name, key.at ? `${key.at.file}:${key.at.line}` : "command line"]);
  };
  for (const entry of entries) trace(entry, "");
  return { settings: writtenData(entries, maskedValue), sources: Object.fromEntries(sources) };
}
