/** `\uNNNN` for one UTF-16 unit, as JSON has it. */
export function unicodeEscape(unit: string): string {
  return `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
}

/** `\xNN`, `\uNNNN` or `\UNNNNNNNN`, as Python and YAML have it. */
export function hexEscape(character: string, upper = false): string {
  const code = character.codePointAt(0) ?? 0;
  const [letter, width] = code < 0x100 ? ["x", 2] : code < 0x10000 ? ["u", 4] : ["U", 8];
  const digits = code.toString(16).padStart(width, "0");
  return `\\${letter}${upper ? digits.toUpperCase() : digits}`;
}

const NAMED: Record<string, string> = { "\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t" };

/** A backslash or an unprintable character, as Python's `repr` writes it. */
export function pythonEscape(character: string): string {
  return NAMED[character] ?? hexEscape(character);
}
