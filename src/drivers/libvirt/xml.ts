import { DOMParser, type Document, type Element, onErrorStopParsing, XMLSerializer } from "@xmldom/xmldom";

export type { Element };

type Attributes = Record<string, string | number | undefined>;

export function parse(xml: string): Element {
  return new DOMParser({ onError: onErrorStopParsing }).parseFromString(xml, "text/xml").documentElement as Element;
}

export const serialize = (element: Element): string => new XMLSerializer().serializeToString(element);

export const childrenOf = (parent: Element | undefined): Element[] =>
  [...(parent?.childNodes ?? [])].filter((node): node is Element => node.nodeType === node.ELEMENT_NODE);

/** The elements at a path such as `devices/disk`. Prefixes are not compared. */
export function all(root: Element | undefined, path: string): Element[] {
  let found = root ? [root] : [];
  for (const name of path.split("/")) found = found.flatMap(childrenOf).filter(({ localName }) => localName === name);
  return found;
}

export const first = (root: Element | undefined, path: string): Element | undefined => all(root, path)[0];

/** The text at `os/type`, or the attribute at `source@file`. */
export function textAt(root: Element | undefined, place: string): string | undefined {
  const [path, attribute] = place.split("@");
  const element = path ? first(root, path) : root;
  return (attribute ? element?.getAttribute(attribute) : element?.textContent) || undefined;
}

export function drop(root: Element, ...paths: string[]): void {
  for (const element of paths.flatMap((path) => all(root, path))) element.parentNode?.removeChild(element);
}

export const escaped = (text: string | number): string =>
  `${text}`.replace(/[&<>"'\t\n\r]/g, (character) => `&#${character.charCodeAt(0)};`);

/** `content` is XML. Attributes that are `undefined` are left out. */
export function tag(name: string, attributes: Attributes = {}, ...content: string[]): string {
  const pairs = Object.entries(attributes).map(([key, value]) =>
    value === undefined ? "" : ` ${key}="${escaped(value)}"`,
  );
  return `<${name}${pairs.join("")}>${content.join("")}</${name}>`;
}

export function append(parent: Element, ...xml: string[]): void {
  for (const one of xml) parent.appendChild((parent.ownerDocument as Document).importNode(parse(one), true));
}
