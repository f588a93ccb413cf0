import { dirname, join, relative, resolve, sep } from "node:path";
import type { Position } from "../../common/problem.js";
import type { FileRoots } from "../file-roots.js";
import { readTextFile } from "../text-file.js";
import { loadJson } from "./json.js";
import { Tokens, type Whitespace } from "./lexer.js";
import { Output } from "./output.js";
import { Parser, type Tag, type Template } from "./parser.js";
import { Scope } from "./scope.js";
import { fail, nested, session, spend, spendText, unsupported } from "./session.js";
import { TAGS } from "./tags.js";
import { asText, itemsOf, PyObject, Undefined, type Value } from "./values.js";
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
  readonly #compared = new Set<string>();
  readonly #tags = new Map<string, Tag>(
    Object.entries({
      ...TAGS,
      include: (parser) => this.#include(parser),
      from: (parser) => this.#from(parser),
      import: this.#importAs(({ text, exported }) => new PyObject("module", { text, attribute: exported }), true),
      import_text: this.#importAs(({ text }) => text),
      import_json: this.#importAs(({ text }) => loadJson(text)),
      import_yaml: this.#importAs(({ text, out }, at) => loadYaml(text, (line) => out.positionOf(line) ?? at)),
    } satisfies Record<string, Tag>),
  );

  constructor(
    /** A template that need not lie in `roots`, such as a map. Its folder is the last place to look. */
    private readonly mainFile: string | undefined,
    private readonly roots: FileRoots,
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

  get #folders(): string[] {
    return [...this.roots.folders, ...(this.mainFile ? [dirname(this.mainFile)] : [])].map((path) => resolve(path));
  }

  /** In `file_roots`, which is where salt-cloud looks, and then beside the template that is being rendered. */
  #find(name: string): Template | undefined {
    spend(30 + name.length);
    const { folders, otherBackend } = this.roots;
    const path = this.#fromTop(name);
    const beside = this.mainFile && join(dirname(this.mainFile), path);
    const served = folders.map((folder) => join(folder, path)).find((file) => this.#read(file));
    if (served) {
      if (beside && !this.#compared.has(served)) this.#warnIfHidden(served, beside);
      return this.#read(served);
    }
    if (otherBackend) unsupported(`Looking for "${name}" in ${otherBackend}`, "Put the file in file_roots.");
    return beside ? this.#read(beside) : undefined;
  }

  /** The path from the top of a folder. As in Salt, `./` means the importer's own folder only in an imported file. */
  #fromTop(name: string): string {
    const importer = resolve(session.at.file);
    const isRelative = /^\.\.?\//.test(name) && session.at.file !== this.mainFile;
    const top = isRelative && this.#folders.find((folder) => importer.startsWith(join(folder, sep)));
    const path = join(top ? relative(top, dirname(importer)) : ".", name);
    if (!name.includes("\0") && path.split(sep)[0] !== "..") return path;
    const fix = "Move the file there, or link to it from there.";
    return fail(`"${name}" is not inside ${this.#folders.join(" or ")}.`, fix, "template-not-found");
  }

  #warnIfHidden(served: string, beside: string): void {
    this.#compared.add(served);
    const hidden = readTextFile(beside);
    if (hidden === undefined || hidden === readTextFile(served)) return;
    const at = { ...session.at };
    const message = `This reads ${served}, as salt-cloud does, and not ${beside}, which differs.`;
    session.warnings.set(at, { code: "hidden-import", at, message, fix: "Remove or rename one of the two." });
  }

  #notFound(names: string[]): never {
    return fail(
      `There is no file "${names.join('" or "')}" in ${this.#folders.join(" or ")}.`,
      "Give its path from one of those folders.",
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
