import * as YAML from "yaml";
import { ConfigError } from "../common/errors.js";
import type { Position, Problem } from "../common/problem.js";
import type { Layer } from "./config.js";
import { lenientLexer } from "./lenient-lexer.js";
import { LIMITS, pastLimit } from "./limits.js";
import { asFloat, ExactNumber, type ScalarValue, typeScalar } from "./scalars.js";
import { type Entry, itemsOf, type Node, type Scalar, scalar, type Table, table, toData } from "./tree.js";
import { causeNear, controlFault, type Fault, scalarFault, syntaxFault } from "./yaml-faults.js";

interface YamlSource {
  file: string;
  layer: Layer;
  /** For the output of a template: where a line of it came from. */
  positionOf?(line: number, column: number): Position;
}

const STANDARD_TAG = "tag:yaml.org,2002:";
const MOST_FAULTS = 20;

/** Plain data from YAML, read as Salt reads it. Throws a `ConfigError` that names the place of each fault. */
export function parseSaltYaml(text: string, file: string): unknown {
  return toData(parseTree(text, { file, layer: "main" }));
}

export function parseTree(text: string, source: YamlSource): Node {
  checkSize(text, source);
  return new TreeBuilder(text, source).build();
}

/** Blank lines and comments count, since the `yaml` package keeps an object for each. */
function checkSize(text: string, { file }: YamlSource): void {
  const item = /[\n,]/g;
  for (let items = 0; item.test(text); items++) {
    if (items < LIMITS.fileItems) continue;
    throw pastLimit({ file }, LIMITS.fileItems, "lines and list items in one file", "Split it.");
  }
}

/** A file whose top level is a mapping, or empty. `example` shows what one of its lines looks like. */
export function parseTable(text: string, source: YamlSource, example = "name: value"): Table {
  const root = parseTree(text, source);
  if (root.kind === "table") return root;
  if (root.kind === "scalar" && root.value === null) return table([], root);
  throw new ConfigError({
    code: "not-a-mapping",
    at: root.at,
    message: `The top level of this file must be a mapping, and is ${root.kind === "list" ? "a list" : "plain text"}.`,
    fix: `Write it as \`${example}\`, with a space or a new line after each colon.`,
  });
}

/** The `yaml` package reads the syntax. Types, merge keys and aliases are ours, to match Salt and to stay linear. */
class TreeBuilder {
  readonly #text: string;
  readonly #source: YamlSource;
  readonly #lines = new YAML.LineCounter();
  readonly #anchors = new Map<string, { node: Node; values: number; height: number }>();
  readonly #problems: Problem[] = [];
  /** Counts that include what aliases stand for. */
  #values = 0;
  #aliased = 0;
  #deepest = 0;

  constructor(text: string, source: YamlSource) {
    this.#text = text;
    this.#source = source;
    this.#lines.addNewLine(0);
    let end = text.indexOf("\n");
    for (; end >= 0; end = text.indexOf("\n", end + 1)) this.#lines.addNewLine(end + 1);
  }

  build(): Node {
    this.#stopAt(controlFault(this.#text));
    const root = this.#node(this.#document(), 0, 0);
    if (this.#problems.length > 0) throw new ConfigError(this.#problems);
    return root;
  }

  #document(): YAML.ParsedNode | null {
    let { documents, error } = this.#compose(new YAML.Lexer());
    if (error) {
      // The strict reading goes first, since it points nearer to a quote or bracket that was left open.
      const mayBeIndentation = /sufficiently indented|Missing closing/.test(error.message);
      const lenient = mayBeIndentation ? this.#compose(lenientLexer()) : undefined;
      if (lenient && !lenient.error) documents = lenient.documents;
      else this.#stopAt(syntaxFault(this.#text, error));
    }
    const [first, second] = documents;
    if (second) {
      const message = "A second YAML document starts here, and a file may hold only one.";
      this.#stopAt({ code: "bad-yaml", offset: second.range[0], message, fix: "Remove the `---` line." });
    }
    return first?.contents ?? null;
  }

  /** Gives only the first syntax error, since what follows one is mostly its echo. */
  #compose(lexer: YAML.Lexer): { documents: YAML.Document.Parsed[]; error?: YAML.YAMLError } {
    const composer = new YAML.Composer({ schema: "failsafe", uniqueKeys: false, resolveKnownTags: false });
    const documents: YAML.Document.Parsed[] = [];
    for (const document of composer.compose(this.#tokens(lexer), true, this.#text.length)) {
      // Salt takes a comment that touches a closing quote or bracket.
      const errors = document.errors.filter(({ message }) => !message.startsWith("Comments must be separated"));
      const [error] = errors.sort((a, b) => a.pos[0] - b.pos[0]);
      if (error) return { documents: [], error: atOpeningQuote(error, document) };
      const { contents } = document;
      if (contents && contents.range[0] < contents.range[1] && documents.push(document) > 1) break;
    }
    return { documents };
  }

  /** Depth is checked while parsing, before the composer's recursion could overflow the stack. */
  *#tokens(lexer: YAML.Lexer): Generator<YAML.CST.Token> {
    const parser = new YAML.Parser();
    let properties = 0;
    for (const lexeme of lexer.lex(this.#text)) {
      // A node has one anchor and one tag at most, and the parser is slow to find out.
      if (lexeme.trim()) properties = /^[&!]/.test(lexeme) ? properties + 1 : 0;
      if (properties > MOST_FAULTS) break;
      for (const token of parser.next(lexeme)) {
        yield token;
        if (token.type === "error") return;
      }
      this.#checkDepth(parser.stack.length - 2, parser.offset);
    }
    yield* parser.end();
  }

  #node(node: YAML.ParsedNode | null, depth: number, near: number): Node {
    if (node === null) return scalar(null, { at: this.#at(near), layer: this.#source.layer });
    if (YAML.isAlias(node)) return this.#alias(node, depth);
    if (!node.anchor) return this.#content(node, depth);
    const [valuesBefore, deepestBefore] = [this.#values, this.#deepest];
    this.#deepest = depth;
    const built = this.#content(node, depth);
    this.#anchors.set(node.anchor, { node: built, values: this.#values - valuesBefore, height: this.#deepest - depth });
    this.#deepest = Math.max(this.#deepest, deepestBefore);
    return built;
  }

  #alias(alias: YAML.Alias.Parsed, depth: number): Node {
    const offset = alias.range[0];
    const anchor = this.#anchors.get(alias.source);
    if (!anchor) {
      const message = "A value that starts with * is an alias, and no finished anchor of this name comes before it.";
      this.#add({ code: "unknown-alias", offset, message, fix: "Define the anchor first, or quote the value." });
      return this.#node(null, depth, offset);
    }
    this.#values += anchor.values;
    this.#aliased += anchor.values;
    this.#reach(depth + anchor.height, offset);
    const fix = "Use fewer aliases inside one another.";
    if (anchor.values > LIMITS.aliasValues) {
      throw pastLimit(this.#at(offset), LIMITS.aliasValues, "values behind one alias", fix);
    }
    if (this.#aliased > LIMITS.allAliasValues) {
      throw pastLimit(this.#at(offset), LIMITS.allAliasValues, "values behind the aliases of one file", fix);
    }
    return anchor.node;
  }

  #content(node: Exclude<YAML.ParsedNode, YAML.Alias.Parsed>, depth: number): Node {
    this.#values += 1;
    if (YAML.isScalar(node)) return this.#scalar(node);
    const offset = node.range[0];
    this.#reach(depth + 1, offset);
    if (node.tag && !/^tag:yaml.org,2002:(?:map|seq)$/.test(node.tag)) this.#badTag(offset);
    if (YAML.isMap(node)) return this.#table(node, depth + 1);
    const items = node.items.map((item) => this.#node(item as YAML.ParsedNode, depth + 1, offset));
    return { kind: "list", items, at: this.#at(offset), layer: this.#source.layer };
  }

  #scalar(node: YAML.Scalar.Parsed): Scalar {
    const [start, end] = node.range;
    const text = node.source;
    const bare = node.type === "PLAIN" && !node.tag;
    // A long text weighs as many values, or aliases could multiply it without bound.
    this.#values += text.length >> 8;
    const fault = scalarFault(this.#text.slice(start, end), bare, start);
    if (fault) this.#add(fault);
    const value = node.tag ? tagged(node.tag, text) : bare ? typeScalar(text) : text;
    if (value === undefined) this.#badTag(start);
    return { kind: "scalar", text, value: value ?? null, bare, at: this.#at(start), layer: this.#source.layer };
  }

  #table(node: YAML.YAMLMap.Parsed, depth: number): Table {
    const own = new Map<string, Entry>();
    const merged: Node[] = [];
    for (const pair of node.items) {
      const offset = pair.key?.range[0] ?? node.range[0];
      const key = this.#node(pair.key, depth, offset);
      const value = this.#node(pair.value, depth, offset);
      if (key.kind !== "scalar") {
        const fix = "Put the text in quotes.";
        this.#add(causeNear(this.#text, offset) ?? { code: "bad-yaml", offset, message: "A key must be text.", fix });
      } else if (key.bare && key.text === "<<") merged.push(...itemsOf(value));
      else this.#put(own, { key, value });
    }
    const entries = merged.length === 0 ? own : new Map([...this.#inherited(merged, own), ...own]);
    return { kind: "table", entries, at: this.#at(node.range[0]), layer: this.#source.layer };
  }

  /** Salt's `<<`: own keys win, and a key that two merged mappings both bring is a repeated key. */
  #inherited(sources: Node[], own: Map<string, Entry>): Map<string, Entry> {
    const inherited = new Map<string, Entry>();
    for (const source of sources) {
      if (source.kind === "table") {
        for (const [name, entry] of source.entries) if (!own.has(name)) this.#put(inherited, entry);
      } else {
        const message = "`<<` merges mappings, and this is not one.";
        this.#report({ code: "bad-yaml", at: source.at, message, fix: "Write `<<: *anchor`." });
      }
    }
    return inherited;
  }

  #put(entries: Map<string, Entry>, entry: Entry): void {
    const { text, at } = entry.key;
    const first = entries.get(text);
    if (!first) return void entries.set(text, entry);
    const message = `The key "${text}" is repeated. It is first set on line ${first.key.at?.line}.`;
    this.#report({ code: "repeated-key", at, message, fix: "Remove or rename one of the two." });
  }

  #badTag(offset: number): void {
    const message = "A value that starts with ! has a YAML tag, and this one is unknown or does not fit the value.";
    this.#add({ code: "bad-tag", offset, message, fix: "If it is text, put it in quotes." });
  }

  #reach(depth: number, offset: number): void {
    this.#deepest = Math.max(this.#deepest, depth);
    this.#checkDepth(depth, offset);
  }

  #checkDepth(depth: number, offset: number): void {
    if (depth > LIMITS.nesting) throw pastLimit(this.#at(offset), LIMITS.nesting, "levels of nesting", "Flatten it.");
  }

  #at(offset: number): Position {
    const { line, col } = this.#lines.linePos(offset);
    return this.#source.positionOf?.(line, col) ?? { file: this.#source.file, line, column: col };
  }

  #add({ offset, ...problem }: Fault): void {
    this.#report({ ...problem, at: this.#at(offset) });
  }

  #report(problem: Problem): void {
    if (this.#problems.push(problem) >= MOST_FAULTS) throw new ConfigError(this.#problems);
  }

  #stopAt(fault: Fault | undefined): void {
    if (!fault) return;
    this.#add(fault);
    throw new ConfigError(this.#problems);
  }
}

/** The parser places a missing quote where it gave up, which may be the end of the file. */
function atOpeningQuote(error: YAML.YAMLError, document: YAML.Document): YAML.YAMLError {
  if (!error.message.startsWith("Missing closing")) return error;
  YAML.visit(document, {
    Scalar(_, { range, type }) {
      if (range?.[1] === error.pos[0] && type?.startsWith("QUOTE")) error.pos = [range[0], range[1]];
    },
  });
  return error;
}

/** `undefined` for a tag that Salt lacks, or that does not fit the text. */
function tagged(tag: string, text: string): ScalarValue | undefined {
  const type = tag.replace(STANDARD_TAG, "");
  if (type === "str" || type === "python/unicode" || type === "timestamp") return text;
  if (type === "null") return null;
  const value = typeScalar(text);
  if (type === "bool") return typeof value === "boolean" ? value : undefined;
  if (typeof value !== "number" && !(value instanceof ExactNumber)) return undefined;
  if (type === "float") return asFloat(Number(value));
  return type === "int" && !text.includes(".") ? value : undefined;
}
