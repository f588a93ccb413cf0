import { parseXML } from "@aws-sdk/xml-builder";
import { isMapping, type Mapping } from "../kit/index.js";

function withNulls(node: unknown): unknown {
  if (Array.isArray(node)) return node.map(withNulls);
  if (!isMapping(node)) return node === "" ? null : node;
  return Object.fromEntries(Object.entries(node).map(([name, child]) => [name, withNulls(child)]));
}

/** A reply as salt-cloud shows it: EC2's own names, text leaves, and sets as `{item: ...}`. */
export function treeOf({ xml }: { xml: string }): Mapping {
  const [root] = Object.values(parseXML(xml));
  const { xmlns: _, ...tree } = withNulls(isMapping(root) ? root : {}) as Mapping;
  return tree;
}

/** A set's members, be they none, one or many. */
export function itemsOf(set: unknown): Mapping[] {
  return isMapping(set) ? [set.item].flat().filter(isMapping) : [];
}

/** The members of the set of that name, over all pages. */
export function setOf(pages: { xml: string }[], name: string): Mapping[] {
  return pages.flatMap((page) => itemsOf(treeOf(page)[name]));
}

/** salt-cloud's shape for the functions that describe volumes, snapshots and key pairs: the members, then the URL. */
export function setWithUrl(pages: { xml: string; url: string }[], name: string): [Mapping[], string] {
  return [setOf(pages, name), pages[0]?.url ?? ""];
}
