// vSphere's SOAP as plain data. vCenter refuses elements that are out of order, and fields are sent in the order in
// which they are written: do not sort them.
import { parseXML, XmlText } from "@aws-sdk/xml-builder";
import { isMapping, type Mapping } from "../kit/index.js";

/** A reference to one of vCenter's objects. */
export interface Ref {
  type: string;
  "#text": string;
}

export const TYPE = "xsi:type";

export const idOf = (ref: Ref | undefined): string | undefined => ref?.["#text"];
export const typed = (type: string, fields: Mapping = {}): Mapping => ({ [TYPE]: type, ...fields });
/** XML shows a list of one as that one, and an empty list not at all. */
export const many = <T>(value: T | T[] | undefined): T[] => (value === undefined ? [] : ([value].flat() as T[]));

function element(name: string, value: unknown): string {
  if (value === undefined) return "";
  if (Array.isArray(value)) return value.map((item) => element(name, item)).join("");
  if (!isMapping(value)) return `<${name}>${new XmlText(`${value}`)}</${name}>`;
  const { [TYPE]: type, "#text": text, ...fields } = value;
  const open = type ? `${name} ${TYPE}="${type}"` : name;
  if (text === undefined) return `<${open}>${elements(fields)}</${name}>`;
  return `<${open}${fields.type ? ` type="${fields.type}"` : ""}>${new XmlText(`${text}`)}</${name}>`;
}

const elements = (fields: Mapping): string =>
  Object.entries(fields)
    .map((field) => element(...field))
    .join("");

export function envelope(method: string, target: Ref, args: Mapping): string {
  return [
    '<?xml version="1.0" encoding="UTF-8"?><soapenv:Envelope xmlns:soapenv="http://schemas.xmlsoap.org/soap/envelope/"',
    ' xmlns:xsd="http://www.w3.org/2001/XMLSchema" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"><soapenv:Body>',
    `<${method} xmlns="urn:vim25">${elements({ _this: target, ...args })}</${method}></soapenv:Body></soapenv:Envelope>`,
  ].join("");
}

/** Drops the prefixes, which each server chooses for itself, and unwraps lists and plain values. */
function plain(node: unknown): unknown {
  if (Array.isArray(node)) return node.map(plain);
  if (!isMapping(node)) return node;
  const fields = Object.entries(node).filter(([key]) => !key.startsWith("xmlns"));
  const data = Object.fromEntries(
    fields.map(([key, value]) => [key.endsWith(":type") ? TYPE : key.replace(/.*:/, ""), plain(value)]),
  );
  const { [TYPE]: type, ...content } = data;
  if (`${type}`.startsWith("ArrayOf")) return Object.values(content).flat();
  const isValue = "#text" in content ? !content.type : `${type}`.startsWith("xsd:");
  return isValue ? (content["#text"] ?? "") : data;
}

/** The content of a reply's body, or `undefined` if it is not SOAP. */
export function bodyOf(reply: Buffer): Mapping | undefined {
  try {
    return (plain(parseXML(reply.toString())) as { Envelope?: { Body?: Mapping } }).Envelope?.Body;
  } catch {
    return undefined;
  }
}
