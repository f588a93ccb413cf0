import { isMapping } from "../common/data.js";
import { mask } from "../common/secrets.js";
import { nested } from "./nested.js";
import { pformat, repr, splitLines } from "./python.js";
import { type Paint, printable, terminalSafeJson } from "./text.js";

export interface Style {
  indent?: number;
  paint: Paint;
}

type Format = (data: unknown, style: Style) => string | Promise<string>;

/** Laid out as Python does it: a space after each comma on one line, and line breaks even with no indent. */
function json(data: unknown, indent = 4): string {
  const text = terminalSafeJson(JSON.stringify(data, null, 1));
  if (indent < 0) return text.replace(/,\n */g, ", ").replace(/\n */g, "");
  return text.replace(/^ +/gm, (depth) => depth.repeat(indent));
}

function txt(data: unknown): string {
  if (!isMapping(data)) return printable(typeof data === "string" ? data : pformat(data, 1));
  const lines = Object.entries(data).flatMap(([key, value]) =>
    (typeof value === "string" ? splitLines(value) : [repr(value)]).map((line) => `${key}: ${line}`),
  );
  return printable(lines.join("\n"));
}

export const FORMATS = {
  nested: (data, { paint }) => nested(data, paint),
  highstate: async (data, { paint }) => (await import("./highstate.js")).highstate(data, paint),
  json: (data, { indent }) => json(data, indent),
  yaml: async (data, { indent }) => (await import("./yaml.js")).yaml(data, indent),
  raw: (data) => (typeof data === "string" ? printable(data) : repr(data)),
  pprint: (data, { indent = 1 }) => pformat(data, indent < 0 ? 1 : indent),
  txt,
  quiet: () => "",
} satisfies Record<string, Format>;

export type FormatName = keyof typeof FORMATS;

export function isFormat(name: string): name is FormatName {
  return Object.hasOwn(FORMATS, name);
}

/** Only what JSON can hold. Masking comes before the layout, which would hide a secret by escaping or wrapping it. */
export function plainData(value: unknown): unknown {
  if (typeof value === "string") return mask(value);
  if (value instanceof Uint8Array) return mask(Buffer.from(value).toString());
  if (value instanceof Date) return value.toJSON();
  if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
  if (Array.isArray(value)) return value.map(plainData);
  if (!isMapping(value)) return value ?? null;
  const entries = Object.entries(value).filter(([, item]) => item !== undefined);
  return Object.fromEntries(entries.map(([key, item]) => [key, plainData(item)]));
}

/** The result's text, with no final newline. */
export async function format(name: FormatName, data: unknown, style: Style): Promise<string> {
  return (await FORMATS[name](plainData(data), style)).trimEnd();
}
