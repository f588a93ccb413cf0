import { dirname, join, resolve, sep } from "node:path";
import type { Position } from "../../common/problem.js";
import { readTextFile } from "../text-file.js";
import { loadJson } from "./json.js";
import { Tokens, type Whitespace } from "./lexer.js";
import { Output } from "./output.js";
import { Parser, type Tag, type Template } from "./parser.js";
import { Scope } from "./scope.js";
import { fail, nested, session, spend, spendText } from "./session.js";
import { TAGS } from "./tags.js";
import { asText, itemsOf, Thing, Undefined, type Value } from "./values.js";
import { loadYaml } from "./yaml-load.js";

interface Module {
  text: string;
  out: Output;
  exported(name: string): Value | undefined;
}

function contextClause({ tokens }: Parser, fallback: boolean): boolean {
  return tokens.skip("with", "context") || (!tokens.skip("without", "context") && fallback);
}

/** Compiles templates, and gives them the tags that reach other files. */
export class Loader {
  readonly #templates = new Map<string, Template | undefined>();
  /** A module imported without context runs once, so that all its importers share its lists and dicts. */
  readonly #modules = new Map<Template, Module>();
  readonly #tags = new Map<string, Tag>(
    Object.entries({
      ...TAGS,
      include: (parser) => this.#include(parser),
      from: (parser) => this.#from(parser),
      import: this.#importAs(({ text, exported }) => new Thing("module", { text, attribute: exported }), true),
      import_text: this.#importAs(({ text }) => text),
      import_json: this.#importAs(({ text }) => loadJson(text)),
      import_yaml: this.#importAs(({ text, out }, at) => loadYaml(text, (line) => out.positionOf(line) ?? at)),
    } satisfies Record<string, Tag>),
  );

  constructor(
    private readonly folders: readonly string[],
    private readonly globals: Scope,
    private readonly whitespace: Whitespace,
  ) {}

  compile(source: string, file: string): Template {
    spendText(source.length);
    return new Parser(new Tokens(source, file, this.whitespace), this.#tags).template();
  }

  #read(file: string): Template | undefined {
    if (!this.#templates.has(file)) {
      spend(500);
      const { at } = session;
      const source = readTextFile(file);
      this.#templates.set(file, source === undefined ? undefined : this.compile(source, file));
      session.at = at;
    }
    return this.#templates.get(file);
  }

  #find(name: string): Template | undefined {
    spend(30 + name.length);
    const starts = /^\.\.?\//.test(name) ? [dirname(session.at.file)] : this.folders;
    for (const start of starts) {
      const file = join(start, name);
      const inside = (folder: string): boolean => resolve(file).startsWith(join(resolve(folder), sep));
      if (name.includes("\0") || !this.folders.some(inside)) {
        fail(
          `"${name}" is not inside ${this.folders.join(" or ")}.`,
          "Move the file there, or link to it from there.",
          "template-not-found",
        );
      }
      const template = this.#read(file);
      if (template) return template;
    }
    return undefined;
  }

  #notFound(names: string[]): never {
    return fail(
      `There is no file "${names.join('" or "')}" in ${this.folders.join(" or ")}.`,
      "Give its path from that folder.",
      "template-not-found",
    );
  }

  #module(name: Value, importer: Scope | undefined): Module {
    const template = this.#find(asText(name)) ?? this.#notFound([asText(name)]);
    const known = importer ? undefined : this.#modules.get(template);
    if (known) return known;
    const { at } = session;
    const [scope, out] = [new Scope(importer ?? this.globals), new Output()];
    nested(() => template.run(scope, out));
    session.at = at;
    const exported = (key: string): Value | undefined =>
      key.startsWith("_") || template.imported.has(key) ? undefined : scope.own.get(key);
    const module = { text: out.text(), out, exported };
    if (!importer) this.#modules.set(template, module);
    return module;
  }

  #include(parser: Parser): ReturnType<Tag> {
    const expression = parser.expression();
    const optional = parser.tokens.skip("ignore", "missing");
    const withContext = contextClause(parser, true);
    return (scope, out) => {
      const value = expression(scope);
      const names = (typeof value === "string" ? [value] : itemsOf(value)).map(asText);
      for (const name of names) {
        const template = this.#find(name);
        if (template) return nested(() => template.run(new Scope(withContext ? scope : this.globals), out));
      }
      return optional ? undefined : this.#notFound(names);
    };
  }

  #importAs(convert: (module: Module, at: Position) => Value, hidden = false): Tag {
    return (parser, at) => {
      const file = parser.expression();
      parser.tokens.expect("as");
      const name = parser.variableName();
      if (hidden) parser.imported.add(name);
      const withContext = contextClause(parser, false);
      return (scope) => scope.set(name, convert(this.#module(file(scope), withContext ? scope : undefined), at));
    };
  }

  #from(parser: Parser): ReturnType<Tag> {
    const { tokens } = parser;
    const file = parser.expression();
    tokens.expect("import");
    const names: [name: string, alias: string][] = [];
    do {
      const name = parser.variableName();
      const alias = tokens.skip("as") ? parser.variableName() : name;
      names.push([name, alias]);
      parser.imported.add(alias);
    } while (tokens.skip(",") && tokens.peek(1).text !== "context");
    const withContext = contextClause(parser, false);
    return (scope) => {
      const module = this.#module(file(scope), withContext ? scope : undefined);
      for (const [name, alias] of names) {
        const value = module.exported(name);
        scope.set(alias, value === undefined ? new Undefined(`The imported file does not set "${name}".`) : value);
      }
    };
  }
}
