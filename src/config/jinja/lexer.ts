import type { Position } from "../../common/problem.js";
import { bounded } from "./operators.js";
import { fail, session, spend, unsupported } from "./session.js";
import { SPACE, strip } from "./text-methods.js";
import type { Value } from "./values.js";

export interface Token {
  kind: "text" | "name" | "symbol" | "literal" | "eof";
  /** Symbols include `{{`, `}}`, `{%` and `%}`. */
  text: string;
  value?: Value;
  at: Position;
}

export interface Whitespace {
  trimBlocks: boolean;
  lstripBlocks: boolean;
}

export const syntaxError = (message: string, fix: string): never => fail(message, fix, "template-syntax");

const KEEP_AS_TEXT = "If it is meant as text, put it between {% raw %} and {% endraw %}.";
const OPENER = /\{([{%#])([-+]?)/g;
const RAW = /\s*raw\s*(-?)%\}/y;
const END_RAW = /\{%([-+]?)\s*endraw\s*([-+]?)%\}/g;
const BLANK = new RegExp(`[${SPACE}]*`, "y");
const CLOSERS = { "%}": /([-+]?)%\}/y, "}}": /(-?)\}\}/y };
const FLOAT = /(?<!\.)\d+(?:_\d+)*(?:(?:\.\d+(?:_\d+)*)?e[-+]?\d+|\.\d+(?:_\d+)*)/iy;
const INTEGER = /0b(?:_?[01])+|0o(?:_?[0-7])+|0x(?:_?[\da-f])+|[1-9](?:_?\d)*|0(?:_?0)*/iy;
const NAME = /[\p{ID_Start}_]\p{ID_Continue}*/uy;
const STRING = /'[^'\\]*(?:\\.[^'\\]*)*'|"[^"\\]*(?:\\.[^"\\]*)*"/sy;
const SYMBOL = /\/\/|\*\*|[=!<>]=|[-+/*%~[\](){}<>=.:|,]/y;
const ESCAPES = new Map([..."\n\\'\"abfnrtv"].map((char, at) => [char, ["", ..."\\'\"\x07\b\f\n\r\t\v"][at]]));

function unquote(source: string): string {
  if (source.includes("\\")) spend(source.length * 2);
  return source
    .slice(1, -1)
    .replace(/\\(x[\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8}|[0-7]{1,3}|.)/gs, (all, body: string) => {
      const code = /^[0-7]/.test(body) ? Number.parseInt(body, 8) : Number.parseInt(body.slice(1), 16);
      if (code <= 0x10ffff) return String.fromCodePoint(code);
      if (/^[xuUN\x80-\uffff]/.test(body)) unsupported(`The escape ${all}`, "For a backslash, write two.");
      return ESCAPES.get(body) ?? all;
    });
}

class Lexer {
  readonly tokens: Token[] = [];
  #offset = 0;
  #line = 1;
  #nextNewline: number;

  constructor(
    private readonly source: string,
    private readonly file: string,
    private readonly whitespace: Whitespace,
  ) {
    this.#nextNewline = source.indexOf("\n");
  }

  run(): void {
    for (let opener = this.#find(OPENER); opener; opener = this.#find(OPENER)) {
      const [all, kind, sign = ""] = opener;
      this.#text(opener.index, sign, kind !== "{");
      this.#here();
      this.#offset += all.length;
      const raw = kind === "%" && this.#take(RAW);
      if (raw) this.#raw(raw[1] === "-");
      else if (kind === "#") this.#comment();
      else this.#tag(`{${kind}`, kind === "%" ? "%}" : "}}");
    }
    this.#text(this.source.length, "", false);
    this.#push("eof", "");
  }

  #here(): Position {
    while (this.#nextNewline >= 0 && this.#nextNewline < this.#offset) {
      this.#line++;
      this.#nextNewline = this.source.indexOf("\n", this.#nextNewline + 1);
    }
    if (session.at.line !== this.#line || session.at.file !== this.file)
      session.at = { file: this.file, line: this.#line };
    return session.at;
  }

  #push(kind: Token["kind"], text: string, value?: Value): void {
    spend(20);
    this.tokens.push({ kind, text, value, at: this.#here() });
  }

  #find(pattern: RegExp): RegExpExecArray | null {
    pattern.lastIndex = this.#offset;
    return pattern.exec(this.source);
  }

  #take(pattern: RegExp): RegExpExecArray | null {
    const match = this.#find(pattern);
    if (match) this.#offset = pattern.lastIndex;
    return match;
  }

  /** The text up to a tag that opens with `sign`. */
  #text(end: number, sign: string, beforeBlock: boolean): void {
    let text = this.source.slice(this.#offset, end);
    if (sign === "-") text = strip(text, "right");
    else if (sign === "" && beforeBlock && this.whitespace.lstripBlocks) {
      const start = text.lastIndexOf("\n") + 1;
      const startsLine = start > 0 || this.#offset === 0 || this.source[this.#offset - 1] === "\n";
      if (startsLine && strip(text.slice(start), "left") === "") text = text.slice(0, start);
    }
    if (text) this.#push("text", text);
    this.#offset = end;
  }

  #afterTag(sign: string | undefined, block: boolean): void {
    if (sign === "-") this.#take(BLANK);
    else if (sign !== "+" && block && this.whitespace.trimBlocks && this.source[this.#offset] === "\n") this.#offset++;
  }

  #raw(stripStart: boolean): void {
    spend(10);
    if (stripStart) this.#take(BLANK);
    const end = this.#find(END_RAW) ?? syntaxError("This {% raw %} is never closed.", "Add {% endraw %}.");
    this.#text(end.index, end[1] ?? "", true);
    this.#offset += end[0].length;
    this.#afterTag(end[2], true);
  }

  #comment(): void {
    spend(10);
    const end = this.source.indexOf("#}", this.#offset);
    if (end < 0) syntaxError("{# starts a comment, and no #} ends it.", KEEP_AS_TEXT);
    const sign = end > this.#offset ? this.source[end - 1] : "";
    this.#offset = end + 2;
    this.#afterTag(sign, true);
  }

  #tag(opener: string, closer: keyof typeof CLOSERS): void {
    this.#push("symbol", opener);
    const { at } = session;
    for (let braces = 0; ; ) {
      this.#take(BLANK);
      const end = braces <= 0 && this.#take(CLOSERS[closer]);
      if (end) {
        this.#push("symbol", closer);
        this.#afterTag(end[1], closer === "%}");
        return;
      }
      const start = this.#offset;
      if (!this.#token()) {
        session.at = at;
        const found = this.source[start];
        const problem = found ? `holds a stray ${found}` : "is never closed";
        syntaxError(`This ${opener} tag ${problem}.`, `Check its quotes and its closing ${closer}. ${KEEP_AS_TEXT}`);
      }
      braces += Number(this.source[start] === "{") - Number(this.source[start] === "}");
    }
  }

  #token(): boolean {
    for (const pattern of [NAME, SYMBOL, STRING, FLOAT, INTEGER]) {
      const text = this.#take(pattern)?.[0];
      if (!text) continue;
      if (pattern === NAME || pattern === SYMBOL) this.#push(pattern === NAME ? "name" : "symbol", text);
      else if (pattern === STRING) this.#push("literal", text, unquote(text));
      else {
        const digits = text.replaceAll("_", "");
        this.#push("literal", text, pattern === FLOAT ? Number(digits) : bounded(BigInt(digits.slice(0, 1100))));
      }
      return true;
    }
    return false;
  }
}

/** A template's tokens, read one at a time. */
export class Tokens {
  readonly #tokens: Token[];
  #index = 0;

  constructor(source: string, file: string, whitespace: Whitespace) {
    const lexer = new Lexer(source.replace(/\r\n?/g, "\n").replace(/\n$/, ""), file, whitespace);
    lexer.run();
    this.#tokens = lexer.tokens;
  }

  peek(ahead = 0): Token {
    return this.#tokens[Math.min(this.#index + ahead, this.#tokens.length - 1)] as Token;
  }

  next(): Token {
    const token = this.peek();
    this.#index++;
    session.at = token.at;
    return token;
  }

  /** Whether these names or symbols come next. */
  sees(...texts: string[]): boolean {
    return texts.every((text, ahead) => this.peek(ahead).text === text && this.peek(ahead).kind !== "text");
  }

  skip(...texts: string[]): boolean {
    return this.sees(...texts) && texts.every(() => this.next());
  }

  expect(text: string): void {
    if (!this.skip(text)) this.unexpected(`"${text}"`);
  }

  name(): string {
    return this.peek().kind === "name" ? this.next().text : this.unexpected("a name");
  }

  unexpected(wanted: string): never {
    // A quoted text is not shown, since it could be a password.
    const { text, value } = this.next();
    return syntaxError(
      `Expected ${wanted}, but found ${typeof value === "string" ? "a quoted text" : `"${text}"`}.`,
      `Correct the tag. ${KEEP_AS_TEXT}`,
    );
  }

  /** Items separated by commas, up to and including `closer`. */
  list<T>(closer: string, item: () => T): T[] {
    const items: T[] = [];
    while (!this.skip(closer)) {
      items.push(item());
      if (!this.skip(",") && !this.sees(closer)) this.unexpected(`"," or "${closer}"`);
    }
    return items;
  }
}
