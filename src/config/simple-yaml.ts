import type { Position } from "../common/problem.js";
import { LIMITS } from "./limits.js";
import { typeScalar } from "./scalars.js";
import type { Entry, List, Node, Scalar, Table, YamlSource } from "./tree.js";

// A short cut through the YAML that most files keep to: mappings, lists, and one-line scalars with no escapes. The
// `yaml` package takes 1.5 GB for a map of 100,000 machines. Anything else, and every fault, is left to that package.

/** `inside` is a character class of all that a plain scalar may hold, but colons and spaces. */
function plainOf(inside: string): RegExp {
  return new RegExp(`(?:[\\w/~$(]|[-+.](?=[\\w/]))(?:(?: {1,9}(?!#))?:{0,2}[${inside}\\u00C0-\\u1FFF]){0,900}`, "y");
}
const IN_BLOCK = plainOf("!-9;-~");
const IN_FLOW = plainOf("!-+\\--9;-Z\\\\^-z|~");
const QUOTED = /'[ -&(-~\u00C0-\u1FFF]{0,900}'|"[ !#-[\]-~\u00C0-\u1FFF]{0,900}"/y;
const NOT_SIMPLE = new Error("not simple YAML");

/** The same tree as the full reader gives, or `undefined` if the text needs that one. */
export function parseSimpleYaml(text: string, source: YamlSource): Node | undefined {
  try {
    return text.includes("\r") ? undefined : new SimpleReader(text, source).document();
  } catch (error) {
    if (error === NOT_SIMPLE) return undefined;
    throw error;
  }
}

function need(condition: unknown): asserts condition {
  if (!condition) throw NOT_SIMPLE;
}

/** Each method that reads a block leaves off at the first character of the next line that holds something. */
class SimpleReader {
  readonly #text: string;
  readonly #source: YamlSource;
  #offset = 0;
  #line = 1;
  #lineStart = 0;

  constructor(text: string, source: YamlSource) {
    this.#text = text;
    this.#source = source;
  }

  document(): Node {
    this.#skip();
    if (this.#indent === 0 && this.#text.startsWith("---\n", this.#offset)) this.#offset += 3;
    this.#skip();
    const root = this.#block(-1, 1);
    need(this.#indent < 0);
    return root;
  }

  /** -1 at the end of the text. */
  get #indent(): number {
    return this.#offset < this.#text.length ? this.#offset - this.#lineStart : -1;
  }

  #block(outer: number, depth: number): Node {
    need(depth < LIMITS.nesting);
    if (this.#isAt("-")) return this.#list(depth);
    const indent = this.#indent;
    const first = this.#inline(IN_BLOCK, outer, depth);
    return first.kind === "scalar" && this.#isAt(":") ? this.#table(first, indent, depth) : this.#lastOnLine(first);
  }

  #list(depth: number): List {
    const [indent, at] = [this.#indent, this.#at()];
    const items: Node[] = [];
    while (this.#indent === indent && this.#isAt("-")) items.push(this.#value("-", indent, depth));
    need(this.#indent <= indent);
    return { kind: "list", items, at, layer: this.#source.layer };
  }

  #table(first: Scalar, indent: number, depth: number): Table {
    const entries = new Map<string, Entry>();
    for (let key = first; ; key = this.#scalar(IN_BLOCK)) {
      need(this.#isAt(":") && !entries.has(key.text));
      entries.set(key.text, { key, value: this.#value(":", indent, depth) });
      if (this.#indent < indent) return { kind: "table", entries, at: first.at, layer: first.layer };
      need(this.#indent === indent);
    }
  }

  /** What follows the dash of an item or the colon of a key. */
  #value(after: "-" | ":", indent: number, depth: number): Node {
    do this.#offset++;
    while (this.#text[this.#offset] === " ");
    const [line, column] = [this.#line, this.#offset - this.#lineStart + 1];
    this.#skip();
    if (after === ":" && this.#line === line && this.#indent >= 0) {
      return this.#lastOnLine(this.#inline(IN_BLOCK, indent, depth + 1));
    }
    const isLevelList = after === ":" && this.#indent === indent && this.#isAt("-");
    if (this.#indent > indent || isLevelList) return this.#block(indent, depth + 1);
    return { kind: "scalar", text: "", value: null, bare: true, at: this.#at(line, column), layer: this.#source.layer };
  }

  #lastOnLine(node: Node): Node {
    const line = this.#line;
    this.#skip();
    need(this.#line > line || this.#indent < 0);
    return node;
  }

  /** A scalar, or a list or mapping in brackets, whose further lines are indented more than `outer`. */
  #inline(plain: RegExp, outer: number, depth: number): Node {
    const opening = this.#text[this.#offset];
    if (opening !== "[" && opening !== "{") return this.#scalar(plain);
    need(depth < LIMITS.nesting);
    const [at, closing, { layer }] = [this.#at(), opening === "[" ? "]" : "}", this.#source];
    const node: List | Table =
      opening === "[" ? { kind: "list", items: [], at, layer } : { kind: "table", entries: new Map(), at, layer };
    const next = (step: number): string | undefined => {
      this.#offset += step;
      this.#skip();
      need(this.#indent > outer);
      return this.#text[this.#offset];
    };
    while (next(1) !== closing) {
      if (node.kind === "list") node.items.push(this.#inline(IN_FLOW, outer, depth + 1));
      else {
        const key = this.#scalar(IN_FLOW);
        need((key.bare ? this.#isAt(":") : this.#text[this.#offset] === ":") && !node.entries.has(key.text));
        next(1);
        node.entries.set(key.text, { key, value: this.#inline(IN_FLOW, outer, depth + 1) });
      }
      const separator = next(0);
      if (separator === closing) break;
      need(separator === ",");
    }
    this.#offset++;
    return node;
  }

  #scalar(plain: RegExp): Scalar {
    const [start, at] = [this.#offset, this.#at()];
    const bare = this.#text[start] !== "'" && this.#text[start] !== '"';
    const pattern = bare ? plain : QUOTED;
    pattern.lastIndex = start;
    need(pattern.test(this.#text));
    this.#offset = pattern.lastIndex;
    const text = bare ? this.#text.slice(start, this.#offset) : this.#text.slice(start + 1, this.#offset - 1);
    return { kind: "scalar", text, value: bare ? typeScalar(text) : text, bare, at, layer: this.#source.layer };
  }

  #isAt(indicator: "-" | ":"): boolean {
    const following = this.#text[this.#offset + 1] ?? " ";
    return this.#text[this.#offset] === indicator && (following === " " || following === "\n");
  }

  /** Passes over spaces, comments and line ends. */
  #skip(): void {
    for (const text = this.#text; ; this.#offset++) {
      const character = text[this.#offset];
      if (character === "\n") {
        this.#line++;
        this.#lineStart = this.#offset + 1;
      } else if (character === "#" && (this.#offset === this.#lineStart || text[this.#offset - 1] === " ")) {
        const end = text.indexOf("\n", this.#offset);
        this.#offset = (end < 0 ? text.length : end) - 1;
      } else if (character !== " ") return;
    }
  }

  #at(line = this.#line, column = this.#offset - this.#lineStart + 1): Position {
    return this.#source.positionOf?.(line, column) ?? { file: this.#source.file, line, column };
  }
}
