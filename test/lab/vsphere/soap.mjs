// The fake vCenter's side of SOAP. A reference is `{type, "#text"}`, and "xsi:type" names an element's type.
import { parseXML } from "@aws-sdk/xml-builder";

export const many = (value) => [value ?? []].flat();
export const idOf = (reference) => reference?.["#text"];
export const typed = (type, fields) => ({ "xsi:type": type, ...fields });

const escaped = (text) => `${text}`.replace(/[&<>]/g, (sign) => `&#${sign.charCodeAt(0)};`);

function element(name, value) {
  if (value === undefined) return "";
  if (Array.isArray(value)) return value.map((item) => element(name, item)).join("");
  if (typeof value !== "object") return `<${name}>${escaped(value)}</${name}>`;
  const { "xsi:type": type, "#text": text, ...fields } = value;
  const open = `${name}${type ? ` xsi:type="${type}"` : ""}`;
  if (text !== undefined) return `<${open}${fields.type ? ` type="${fields.type}"` : ""}>${escaped(text)}</${name}>`;
  const children = Object.entries(fields).map((field) => element(...field));
  return `<${open}>${children.join("")}</${name}>`;
}

const NAMESPACES = [
  'xmlns:soapenv="http://schemas.xmlsoap.org/soap/envelope/"',
  'xmlns:xsd="http://www.w3.org/2001/XMLSchema"',
  'xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"',
].join(" ");
const envelope = (body) => `<soapenv:Envelope ${NAMESPACES}><soapenv:Body>${body}</soapenv:Body></soapenv:Envelope>`;

export const response = (method, value) =>
  envelope(`<${method}Response xmlns="urn:vim25">${element("returnval", value)}</${method}Response>`);

export function fault(kind, message, details) {
  const detail = element(`${kind}Fault`, typed(kind, details)).replace(" ", ' xmlns="urn:vim25" ');
  const words = `<faultcode>ServerFaultCode</faultcode>${element("faultstring", message)}`;
  return envelope(`<soapenv:Fault>${words}<detail>${detail}</detail></soapenv:Fault>`);
}

/** A request's method and its arguments. */
export const callIn = (xml) => Object.entries(parseXML(xml)["soapenv:Envelope"]["soapenv:Body"])[0];

/** The type of each property that is a list, or whose type its value does not show. */
const LISTS = {
  info: "CustomizationSpecInfo",
  recentTask: "ManagedObjectReference",
  "config.hardware.device": "VirtualDevice",
  "config.extraConfig": "OptionValue",
  "config.storageDevice.hostBusAdapter": "HostHostBusAdapter",
  "guest.net": "GuestNicInfo",
  "layoutEx.file": "VirtualMachineFileLayoutExFileInfo",
  "snapshot.rootSnapshotList": "VirtualMachineSnapshotTree",
};
const OTHERS = { info: "TaskInfo", "runtime.powerState": "VirtualMachinePowerState", "summary.freeSpace": "xsd:long" };

export function property(name, value) {
  const item = Array.isArray(value) && LISTS[name];
  if (item) return { name, val: typed(`ArrayOf${item}`, { [item]: value }) };
  if (typeof value === "object") return { name, val: typed(OTHERS[name] ?? "ManagedObjectReference", value) };
  const type = OTHERS[name] ?? { string: "xsd:string", number: "xsd:int", boolean: "xsd:boolean" }[typeof value];
  return { name, val: typed(type, { "#text": value }) };
}
