/** What a shell takes as the name of a variable. */
export const VARIABLE = /^[A-Za-z_]\w*$/;

/** `text` as one word of a POSIX shell command. */
export function quote(text: string): string {
  if (text.includes("\0")) throw new RangeError("A shell command cannot hold a NUL character.");
  return `'${text.replaceAll("'", "'\\''")}'`;
}

/** A shell script in which every interpolated value is quoted, and a list becomes several words. */
export function sh(parts: TemplateStringsArray, ...values: (string | number | readonly string[])[]): string {
  return parts.reduce((script, part, index) => {
    const value = values[index - 1] ?? "";
    return script + (typeof value === "object" ? value.map(quote).join(" ") : quote(String(value))) + part;
  });
}
