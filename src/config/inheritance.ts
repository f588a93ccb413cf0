import type { Problem } from "../common/problem.js";
import { pastedCharacters } from "./likely-mistakes.js";
import { LIMITS, limitProblem } from "./limits.js";
import { MergeBudget } from "./merge-budget.js";
import type { Warn } from "./problems.js";
import { respell } from "./salt-cloud-keys.js";
import { isEmpty, merge, type Node, nodeAt, type Scalar, type Table, table, without } from "./tree.js";

/** A provider or a profile. */
export interface Definition {
  name: string;
  /** Such as `Profile "web"`. */
  label: string;
  key: Scalar;
  /** Once `inherit` has run, with all that it extends. */
  settings: Table;
  /** What makes it unusable, whatever its settings are. */
  errors: Problem[];
  /** To be told when it is used. */
  warnings: Problem[];
}

export function define(kind: "Provider" | "Profile", key: Scalar, body: Node): Definition {
  const label = `${kind} "${key.text}"`;
  const warnings: Problem[] = [];
  const warn: Warn = (problem) => warnings.push(problem);
  const errors = [pastedCharacters(key, label) ?? []].flat();
  if (body.kind !== "table") {
    const message = `${label} must be a mapping of settings, and is ${isEmpty(body) ? "empty" : "not one"}.`;
    errors.push({ code: "wrong-type", at: key.at, message, fix: "Indent its settings under it, as `name: value`." });
  }
  const settings = body.kind === "table" ? respell(body, warn) : table([], body);
  return { name: key.text, label, key, settings, errors, warnings };
}

/** The name that `setting` gives, such as a profile's `provider`, or the problem with it. */
export function nameIn(settings: Table, setting: string): Scalar | Problem | undefined {
  const node = nodeAt(settings, setting);
  if (!node || isEmpty(node)) return undefined;
  if (node.kind === "scalar") return pastedCharacters(node, setting) ?? node;
  return {
    code: "wrong-type",
    at: node.at,
    message: `${setting} must be one name.`,
    fix: `Write \`${setting}: NAME\`.`,
  };
}

/** Lays each definition over the one that it extends, in any order. `find` gives that one, or says why not. */
export function inherit<Kind extends Definition>(
  all: Kind[],
  find: (name: Scalar, child: Kind) => Kind | Problem,
): void {
  const budget = new MergeBudget();
  const depths = new Map<Kind, number>();

  function parentOf(child: Kind): Kind | undefined {
    const name = nameIn(child.settings, "extends");
    const found = name && "kind" in name ? find(name, child) : name;
    if (!found || "settings" in found) return found;
    child.errors.push(found);
    return undefined;
  }

  for (const start of all) {
    const chain = new Set<Kind>();
    let parent: Kind | undefined = start;
    for (; parent && !depths.has(parent) && !chain.has(parent); parent = parentOf(parent)) chain.add(parent);
    const links = [...chain];
    if (parent && chain.has(parent)) {
      links.at(-1)?.errors.push(loopProblem(parent, links.slice(links.indexOf(parent))));
      parent = undefined;
    }
    for (const child of links.reverse()) {
      const depth = parent ? (depths.get(parent) ?? 0) + 1 : 0;
      if (depth === LIMITS.extendsChain + 1) {
        child.errors.push(limitProblem(child.key.at, LIMITS.extendsChain, "links of extends", "Shorten the chain."));
      }
      child.settings = without(child.settings, "extends");
      if (parent?.errors.length) child.errors.push(...parent.errors.slice(0, 10));
      else if (parent) {
        budget.spend(child.key.at, parent.settings);
        child.settings = merge(parent.settings, child.settings);
      }
      child.warnings.push(...(parent?.warnings.slice(0, 10) ?? []));
      depths.set(child, depth);
      parent = child;
    }
  }
}

function loopProblem(first: Definition, loop: Definition[]): Problem {
  const message = `extends goes round in a loop: ${describeLoop(loop.map(({ name }) => name))}.`;
  const at = nodeAt(first.settings, "extends")?.at;
  return { code: "extends-loop", at, message, fix: "Remove `extends` from one of them." };
}

export function describeLoop(names: string[]): string {
  const shown = names.length > 20 ? [...names.slice(0, 20), `(${names.length - 20} more)`] : names;
  return [...shown, names[0]].join(" -> ");
}
