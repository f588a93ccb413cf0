import { isMapping, type Mapping } from "../common/data.js";
import { pythonEscape } from "../common/escapes.js";

const WIDTH = 80;

/** A mapping's entries in Python's order, which is by code point. */
export function sortedEntries(data: Mapping): [string, unknown][] {
  return Object.entries(data)
    .map((entry) => ({ entry, bytes: Buffer.from(entry[0]) }))
    .sort((a, b) => Buffer.compare(a.bytes, b.bytes))
    .map(({ entry }) => entry);
}

/** As Python's `str.splitlines`. */
export function splitLines(text: string): string[] {
  // biome-ignore lint/suspicious/noControlCharactersInRegex: Python ends a line at each of these
  const lines = text.split(/\r\n|[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]/);
  return lines.at(-1) === "" ? lines.slice(0, -1) : lines;
}

function stringRepr(text: string): string {
  const escaped = text.replace(/(?! )[\\\p{C}\p{Z}]/gu, pythonEscape);
  return text.includes("'") && !text.includes('"') ? `"${escaped}"` : `'${escaped.replaceAll("'", "\\'")}'`;
}

/** As Python's `repr`. */
export function repr(value: unknown, entriesOf: typeof sortedEntries = Object.entries): string {
  if (typeof value === "string") return stringRepr(value);
  if (typeof value === "boolean") return value ? "True" : "False";
  if (Array.isArray(value)) return `[${value.map((item) => repr(item, entriesOf)).join(", ")}]`;
  if (!isMapping(value)) return value === null ? "None" : String(value);
  const pairs = entriesOf(value).map(([key, item]) => `${stringRepr(key)}: ${repr(item, entriesOf)}`);
  return `{${pairs.join(", ")}}`;
}

/** Where a value starts, and how many columns must stay free after it. */
interface Room {
  column: number;
  reserved: number;
}

/** One line of a long string, as the fewest literals that fit. */
function wrapLine(line: string, { column, reserved }: Room): string[] {
  const pieces: string[] = [];
  const words = line.match(/\S+\s*|\s+/g) ?? [];
  let piece = "";
  for (const [index, word] of words.entries()) {
    const width = WIDTH - column - (index === words.length - 1 ? reserved : 0);
    if (piece !== "" && stringRepr(piece + word).length > width) {
      pieces.push(piece);
      piece = "";
    }
    piece += word;
  }
  return [...pieces, piece].map(stringRepr);
}

function wrapString(text: string, { column, reserved }: Room): string {
  const lines = text.split(/(?<=\n|\r(?!\n))/);
  return lines
    .flatMap((line, index) => wrapLine(line, { column, reserved: index === lines.length - 1 ? reserved : 0 }))
    .join(`\n${" ".repeat(column)}`);
}

/** As Python's `pprint.pformat`. */
export function pformat(value: unknown, step: number, room: Room = { column: 0, reserved: 0 }): string {
  const flat = repr(value, sortedEntries);
  if (flat.length <= WIDTH - room.column - room.reserved) return flat;
  if (typeof value === "string") return wrapString(value, room);
  if (!isMapping(value) && !Array.isArray(value)) return flat;
  const items: [string, unknown][] = isMapping(value)
    ? sortedEntries(value).map(([key, item]) => [`${stringRepr(key)}: `, item])
    : value.map((item) => ["", item]);
  const column = room.column + step;
  const lines = items.map(([label, item], index) => {
    const reserved = index === items.length - 1 ? room.reserved + 1 : 1;
    return label + pformat(item, step, { column: column + label.length, reserved });
  });
  return `${flat[0]}${" ".repeat(Math.max(step - 1, 0))}${lines.join(`,\n${" ".repeat(column)}`)}${flat.at(-1)}`;
}
