import { stripVTControlCharacters } from "node:util";
import wrapAnsi from "wrap-ansi";

/** A host key is shown in order to be copied, so its line stays whole. */
const PUBLIC_KEY = / AAAA[\w+/]{40}/;
/** The first half of a key's fingerprint, which as a whole is wider than most terminals. */
const HALF_FINGERPRINT = /(?:[\da-f]{2}:){16}(?=[\da-f]{2}:)/;
const NARROWEST_COLUMN = 20;

/** Where the later parts of a long line start: under its last column if it is a table's row, or else under its text. */
function hangingIndent(line: string, width: number): number {
  const start = line.slice(0, Math.max(width - NARROWEST_COLUMN, 0));
  return (/^\s*(\S+: )?\| /.exec(start) ?? /^.* {2}(?=\S)/.exec(start))?.[0].length ?? 0;
}

/** Where the character that is shown in `column` stands, in a line that has colours. */
function indexOfColumn(line: string, column: number): number {
  let index = column;
  while (stripVTControlCharacters(line.slice(0, index)).length < column || isInsideColour(line, index)) index++;
  return index;
}

function isInsideColour(line: string, index: number): boolean {
  return line.lastIndexOf("\x1b", index - 1) > line.lastIndexOf("m", index - 1);
}

function wrapLine(line: string, width: number): string {
  const plain = stripVTControlCharacters(line);
  if (plain.length <= width || PUBLIC_KEY.test(plain)) return line;
  const indent = hangingIndent(plain, width);
  const split = indent === 0 ? 0 : indexOfColumn(line, indent);
  const parts = wrapAnsi(line.slice(split).replace(HALF_FINGERPRINT, "$&\n"), width - indent).split("\n");
  // A word too long for its column, such as a path, takes the room that it needs from the indent.
  const margin = (part: string): number => Math.max(Math.min(indent, width - stripVTControlCharacters(part).length), 0);
  const first = line.slice(0, split) + (margin(parts[0] ?? "") === indent ? parts.shift() : "");
  return [first.trimEnd(), ...parts.map((part) => " ".repeat(margin(part)) + part)].filter(Boolean).join("\n");
}

/** Breaks long lines between words. Without a width, as for a pipe, the text stays as it is. */
export function wrap(text: string, width: number | undefined): string {
  return width ? text.replace(/^.+$/gm, (line) => wrapLine(line, width)) : text;
}
