import { ConfigError } from "../../common/errors.js";
import type { Position } from "../../common/problem.js";
import { parseTree } from "../salt-yaml.js";
import type { Node } from "../tree.js";
import { session, spend } from "./session.js";
import { Dict, fromData, type Value } from "./values.js";

/** Reads the tree rather than plain data, which would lose the order and the types of keys. */
export function loadYaml(text: string, positionOf?: (line: number) => Position): Value {
  spend(1000 + text.length * 6);
  const { at } = session;
  try {
    return convert(parseTree(text, { file: at.file, layer: "main", positionOf: positionOf ?? (() => at) }), new Map());
  } catch (error) {
    if (!(error instanceof ConfigError) || positionOf) throw error;
    throw new ConfigError(
      error.problems.map((one) => ({ ...one, message: `In the YAML loaded here: ${one.message}` })),
    );
  }
}

/** An alias is the same list or dict as its anchor, as in Python. */
function convert(node: Node, made: Map<Node, Value>): Value {
  if (node.kind === "scalar") return fromData(node.value);
  const value =
    made.get(node) ??
    (node.kind === "list"
      ? node.items.map((item) => convert(item, made))
      : new Dict([...node.entries.values()].map((entry) => [convert(entry.key, made), convert(entry.value, made)])));
  made.set(node, value);
  return value;
}
