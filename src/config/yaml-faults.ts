import type { YAMLError } from "yaml";
import type { Problem } from "../common/problem.js";

/** A problem and how far into the text it lies. */
export interface Fault extends Omit<Problem, "at"> {
  offset: number;
}

const ODD_SPACE = "[\\u00A0\\u2000-\\u200B\\u202F\\u2060\\u3000\\uFEFF]";
export const HAS_ODD_SPACE = new RegExp(ODD_SPACE);
const ODD_SPACE_AS_SYNTAX = new RegExp(`^${ODD_SPACE}|(?<=[:-] ?)${ODD_SPACE}|${ODD_SPACE}(?:$|#)`);

export const NO_BREAK_SPACE = {
  code: "no-break-space",
  message: "There is a no-break or invisible space here, as text copied from a web page has.",
  fix: "Retype it as an ordinary space.",
};
export const CURLY_QUOTES = {
  code: "curly-quotes",
  message: "There are curly quotes here, as text copied from a web page has. They do not quote anything.",
  fix: `Retype them as straight quotes (' or "), or put straight quotes around the value if they belong to it.`,
};
export const JINJA = {
  code: "jinja-not-rendered",
  message: "This looks like Jinja, which is rendered in maps and rosters but not in this file.",
  fix: "Write the value out, share it with `extends` or a YAML anchor, or move the template to a map.",
};
const TAB = {
  code: "tab-indent",
  message: "This line is indented with a tab, which YAML does not allow.",
  fix: "Indent it with spaces.",
};
const MAKO = {
  code: "unsupported-renderer",
  message: "This looks like a Mako template, which saltern does not render.",
  fix: "Write it in plain YAML or, in a map, in Jinja.",
};
const FENCE = {
  code: "markdown-fence",
  message: "This line is a Markdown code fence, copied along with the YAML.",
  fix: "Remove the lines that start with three backticks.",
};
const NOT_UTF8 = {
  code: "bad-encoding",
  message: "This value has bytes that are not UTF-8. The file may be in Latin-1 or Windows-1252.",
  fix: "Save the file as UTF-8.",
};

/** The usual reasons why a file does not parse. They say more than the parser's own complaint. */
const CAUSES: [RegExp, Omit<Fault, "offset">][] = [
  [/^ *```/, FENCE],
  [/^ *(?:<%|% *(?:for|if) )/, MAKO],
  [/^ *\{[%#]|(?<=^ *(?:- +)?(?:[^\s#'"]{1,200}: +)?)\{[{%]/, JINJA],
  [/(?<=^ *)\t(?=\s*[^\s#])/, TAB],
  [new RegExp(`(?<=^ *(?:- *)?(?:[^\\s#]{1,200}: ?)?)${ODD_SPACE}`), NO_BREAK_SPACE],
  [/(?<=^ *(?:- +)?(?:[^\s#]{1,200}: +)?)[‘’“”„]/, CURLY_QUOTES],
];

/** The first line that shows a usual cause, from a little before `offset` to a little after it. */
export function causeNear(text: string, offset: number): Fault | undefined {
  const lineStart = (from: number): number => (from <= 0 ? 0 : text.lastIndexOf("\n", from - 1) + 1);
  let start = lineStart(lineStart(offset) - 1);
  for (const line of text.slice(start, offset + 2000).split("\n", 4)) {
    for (const [pattern, cause] of CAUSES) {
      const match = pattern.exec(line.slice(0, 300));
      if (match) return { ...cause, offset: start + match.index };
    }
    start += line.length + 1;
  }
  return undefined;
}

const COLON_FIX = 'Line up the indentation with the lines around it, and quote any value that holds ": ".';
const FIXES: Partial<Record<YAMLError["code"], string>> = {
  BAD_DQ_ESCAPE: "Use single quotes, inside which a backslash is only a backslash.",
  BAD_SCALAR_START: "Put the value in quotes.",
  BLOCK_AS_IMPLICIT_KEY: COLON_FIX,
  MULTILINE_IMPLICIT_KEY: "Check for a missing colon, or a missing space after one, and for uneven indentation.",
  MISSING_CHAR: "Check for an unclosed quote or bracket, a missing colon or dash, and uneven indentation.",
};

export function syntaxFault(text: string, error: YAMLError): Fault {
  const offset = error.pos[0];
  // The parser quotes the text that surprised it, which may be a password.
  const complaint = error.message.replace(/(?<=\w)(: .*|(?<=escape sequence) .*)$/s, "");
  const fix = FIXES[error.code] ?? "Check the indentation here, and quote any value that starts with punctuation.";
  return causeNear(text, offset) ?? { code: "bad-yaml", offset, message: `This is not valid YAML: ${complaint}.`, fix };
}

/** What makes a scalar that did parse unfit to use. `source` is its text in the file, quotes and all. */
export function scalarFault(source: string, bare: boolean, offset: number): Fault | undefined {
  if (!/[^\n -~]/.test(source)) return undefined;
  if (source.includes("\uFFFD")) return { ...NOT_UTF8, offset: offset + source.indexOf("\uFFFD") };
  const space = bare ? ODD_SPACE_AS_SYNTAX.exec(source) : null;
  return space ? { ...NO_BREAK_SPACE, offset: offset + space.index } : undefined;
}

export function controlFault(text: string): Fault | undefined {
  const offset = text.search(/[^\t\n\r -~\u0080-\uFFFF]/);
  if (offset < 0) return undefined;
  const message = `There is a control character here (code ${text.charCodeAt(offset)}), so this is not a text file that saltern can read.`;
  return { code: "bad-encoding", offset, message, fix: "Remove it, and save the file as UTF-8." };
}
