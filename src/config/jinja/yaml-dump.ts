import { hexEscape } from "../../common/escapes.js";
import { floatText, repr, substitute } from "./print.js";
import { joinText, nested, spend, spendText, unsupported } from "./session.js";
import { Dict, isTuple, itemsOf, lengthOf, sorted, typeName, type Value, wrongType } from "./values.js";

// Templates put this text in scripts and compare it, so it follows Salt's to the character: quotes, folds and anchors.

const WIDTH = 80;
const NAMED_ESCAPES = new Map(
  [...'\0\x07\b\t\n\v\f\r\x1b"\\\x85\xa0\u2028\u2029'].map((char, at) => [char, '0abtnvfre"\\N_LP'[at]]),
);
const NOT_TEXT = new RegExp(
  `^(?:${[
    "|~|null|Null|NULL|<<|=|yes|Yes|YES|no|No|NO|true|True|TRUE|false|False|FALSE|on|On|ON|off|Off|OFF",
    "[-+]?(?:0b[01_]+|0[0-7_]*|[1-9][\\d_]*(?::[0-5]?\\d)*|0x[\\da-fA-F_]+)",
    "(?:[-+]?\\d[\\d_]*\\.[\\d_]*|\\.\\d[\\d_]*)(?:[eE][-+]\\d+)?|[-+]?\\d[\\d_]*(?::[0-5]?\\d)+\\.[\\d_]*",
    "[-+]?\\.(?:inf|Inf|INF)|\\.(?:nan|NaN|NAN)|\\d{4}-\\d\\d-\\d\\d",
    "\\d{4}-\\d\\d?-\\d\\d?(?:[Tt]| +)\\d\\d?:\\d\\d:\\d\\d(?:\\.\\d*)?(?: *(?:Z|[-+]\\d\\d?(?::\\d\\d)?))?",
  ].join("|")})$`,
);

export function doubleQuoted(text: string, keepUnicode: boolean): string {
  const special = keepUnicode ? /["\\\u2028\u2029\ufeff]|[^ -~\xa0-\ud7ff\ue000-\ufffd]/gu : /["\\]|[^ -~]/gu;
  return `"${substitute(text, special, (char) => (NAMED_ESCAPES.has(char) ? `\\${NAMED_ESCAPES.get(char)}` : hexEscape(char, true)))}"`;
}

export function encodeScalar(value: Value): string {
  if (typeof value === "string") return doubleQuoted(value, false);
  if (typeof value === "number")
    return floatText(value)
      .replace(/^(-?\d)e/, "$1.0e")
      .replace(/inf|nan/, ".$&");
  if (typeof value === "bigint") return repr(value);
  return typeof value === "boolean" || value === null
    ? String(value)
    : wrongType(value, "a text, number, boolean or None");
}

function styled(text: string, flow: boolean): string {
  spend(text.length + 5);
  if (/[\u2028\u2029]/.test(text)) unsupported("`yaml` on a Unicode line separator", "Use `json`.");
  if (/[^\n -~\xa0-\ud7ff\ue000-\ufffd]|\ufeff| \n|\n /.test(text)) return doubleQuoted(text, true);
  const indicator = /^(---|\.\.\.|[-?]( |$)|[ #,[\]{}&*!|>'"%@`])|:( |$)| #| $|\n/.test(text);
  if (!indicator && !(flow && /[,?[\]{}:]/.test(text)) && !NOT_TEXT.test(text)) return text;
  return `'${text.replaceAll("'", "''")}'`;
}

const isList = (value: Value): boolean => Array.isArray(value) || isTuple(value);
const childrenOf = (value: Value): Value[] =>
  value instanceof Dict ? sorted(value.entries(), ([key]) => key).flat() : itemsOf(value);

/** A list or dict that occurs twice is written once, with an anchor. */
function findAnchors(root: Value): Map<Value, string> {
  const seen = new Set<Value>();
  const anchors = new Map<Value, string>();
  const visit = (value: Value): void => {
    if (!(value instanceof Dict) && !isList(value)) return;
    if (!seen.has(value)) {
      seen.add(value);
      nested(() => childrenOf(value).forEach(visit));
    } else if (!anchors.has(value)) anchors.set(value, `id${String(anchors.size + 1).padStart(3, "0")}`);
  };
  visit(root);
  return anchors;
}

class Emitter {
  readonly parts: string[] = [];
  #column = 0;
  readonly #written = new Set<Value>();
  constructor(
    private readonly flow: boolean,
    private readonly anchors: Map<Value, string>,
  ) {}

  #write(text: string): void {
    spend(3);
    spendText(text.length);
    this.parts.push(text);
    this.#column += lengthOf(text);
  }

  #newLine(indent: number, breaks = 1): void {
    this.#write("\n".repeat(breaks) + " ".repeat(indent));
    this.#column = indent;
  }

  #text(text: string, indent: number): void {
    const source = styled(text, this.flow);
    const quote = source === text ? "" : source.charAt(0);
    let at = 0;
    for (const piece of source.split(/( +|\n+)/)) {
      const atEdge = at === quote.length || at + 1 === source.length - quote.length;
      const folds = piece[0] === " " && this.#column > WIDTH && !atEdge && (piece === " " || quote === '"');
      if (piece[0] === "\n") this.#newLine(indent, piece.length + 1);
      else if (!folds) this.#write(piece);
      else {
        this.#newLine(indent);
        if (piece !== " ") this.#write(`\\${piece.slice(1)}`);
      }
      at += piece.length;
    }
  }

  #key(key: Value): void {
    const complex = typeof key === "string" ? Buffer.byteLength(key) > 120 || /^$|[\n\r\x85]/.test(key) : isTuple(key);
    if (complex)
      unsupported(`\`yaml\` on a dict with an empty, long or compound key (${typeName(key)})`, "Use `json`.");
    this.#write(`${typeof key === "string" ? styled(key, this.flow) : encodeScalar(key)}:`);
  }

  /** `indent` is that of the enclosing collection, and `after` the indicator just written. */
  node(value: Value, indent: number, after: "" | "-" | ":"): void {
    const space = after ? " " : "";
    const inner = Math.max(indent, 0) + 2;
    if (!(value instanceof Dict) && !isList(value)) {
      this.#write(space);
      if (typeof value === "string") this.#text(value, inner);
      else this.#write(encodeScalar(value));
      return;
    }
    const anchor = this.anchors.get(value);
    const repeated = this.#written.has(value);
    if (anchor) this.#write(`${space}${repeated ? "*" : "&"}${anchor}`);
    if (repeated) return;
    this.#written.add(value);
    if (this.flow || lengthOf(value) === 0) {
      this.#write(anchor ? " " : space);
      nested(() => this.#flow(value, inner));
    } else {
      const margin = indent < 0 ? 0 : isList(value) && after === ":" ? indent : inner;
      if (after === ":" || anchor) this.#newLine(margin);
      else this.#write(space);
      nested(() => this.#members(value, margin, (at) => at > 0 && this.#newLine(margin)));
    }
  }

  #flow(value: Value, indent: number): void {
    this.#write(isList(value) ? "[" : "{");
    this.#members(value, indent, (at) => {
      if (at > 0) this.#write(",");
      if (this.#column > WIDTH) this.#newLine(indent);
      else if (at > 0) this.#write(" ");
    });
    this.#write(isList(value) ? "]" : "}");
  }

  #members(value: Value, indent: number, separate: (at: number) => void): void {
    const keyed = value instanceof Dict;
    for (const [at, child] of childrenOf(value).entries()) {
      if (keyed && at % 2) {
        this.node(child, indent, ":");
        continue;
      }
      separate(at);
      if (keyed) this.#key(child);
      else {
        this.#write(this.flow ? "" : "-");
        this.node(child, indent, this.flow ? "" : "-");
      }
    }
  }
}

export function dumpYaml(value: Value, flow: boolean): string {
  // Outside any collection a scalar follows the block rules.
  const emitter = new Emitter(flow && typeof value === "object", findAnchors(value));
  emitter.node(value, -1, "");
  return joinText(emitter.parts);
}
