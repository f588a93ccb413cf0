import { unicodeEscape } from "../common/escapes.js";
import { mask } from "../common/secrets.js";

// biome-ignore lint/suspicious/noControlCharactersInRegex: these are the characters to take out
const ESCAPE_SEQUENCE = /\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b\(B/g;
// Control characters but tab and newline, and those that reorder text or break a line unseen.
// biome-ignore lint/suspicious/noControlCharactersInRegex: these are the characters to take out
export const UNPRINTABLE = /[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g;

const COLORS = { red: "0;31", green: "0;32", yellow: "0;33", cyan: "0;36", brightYellow: "0;1;33", dim: "0;2" };

export type Color = keyof typeof COLORS;
export type Paint = (color: Color, text: string) => string;

export function painter(colored: boolean): Paint {
  return (color, text) => (colored ? `\x1b[${COLORS[color]}m${text}\x1b[0;0m` : text);
}

/** Text with no secret in it, and nothing that a terminal would act on. */
export function printable(text: string): string {
  const masked = mask(text);
  // A secret may come together only once the escapes inside it are gone.
  const bare = masked.includes("\x1b") ? mask(masked.replace(ESCAPE_SEQUENCE, "")) : masked;
  return bare.replace(/\r\n?/g, "\n").replace(UNPRINTABLE, "?");
}

/** A CI runner obeys a line that starts with `::`, and `##[` anywhere. */
export function withoutCiCommands(text: string): string {
  if (!text.includes("::") && !text.includes("##")) return text;
  return text.replace(/^([^\S\n]*):(?=:)/gm, "$1\\:").replace(/##(?=(?:vso)?\[)/g, "## ");
}

export function oneLine(text: string): string {
  return text.replace(/\s+/g, " ").trim();
}

export function firstLine(text: string): string {
  return text.split("\n", 1)[0] ?? "";
}

export function indented(text: string, prefix: string): string {
  return prefix + text.replaceAll("\n", `\n${prefix}`);
}

/** Cuts text to `width` characters, marking the cut. */
export function clip(text: string, width: number): string {
  if (text.length <= width) return text;
  const kept = [...text.slice(0, width * 2)];
  return kept.length <= width ? text : `${kept.slice(0, Math.max(width - 1, 0)).join("")}…`;
}

export function widest(texts: string[]): number {
  return texts.reduce((width, text) => Math.max(width, text.length), 0);
}

/** Rows as lines with their cells lined up. */
export function columns(rows: string[][]): string[] {
  const widths = (rows[0] ?? []).map((_, index) => widest(rows.map((row) => row[index] ?? "")));
  return rows.map((row) =>
    row
      .map((cell, index) => cell.padEnd(widths[index] ?? 0))
      .join("  ")
      .trimEnd(),
  );
}

export function elapsed(ms: number): string {
  if (ms < 59_950) return `${(ms / 1000).toFixed(1)}s`;
  const whole = Math.round(ms / 1000);
  return `${Math.floor(whole / 60)}m${String(whole % 60).padStart(2, "0")}s`;
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/** JSON text with the same meaning, in which neither a terminal nor a CI runner finds anything to act on. */
export function terminalSafeJson(json: string): string {
  return json.replace(UNPRINTABLE, unicodeEscape).replace(/#(?=#(?:vso)?\[)/g, unicodeEscape);
}
