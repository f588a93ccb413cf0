import { isMapping, type Mapping } from "../../common/data.js";
import type { Problem } from "../../common/problem.js";
import type { FileRoots } from "../file-roots.js";
import type { RenderedFile } from "../renderer.js";
import { globalScope } from "./globals.js";
import type { Whitespace } from "./lexer.js";
import { Loader } from "./loader.js";
import { Output } from "./output.js";
import { Scope } from "./scope.js";
import { inSession, session, unsupported } from "./session.js";
import { Dict, type Value } from "./values.js";

export interface RenderOptions {
  file: string;
  /** The template's variables, as JSON-like data. */
  context: Mapping;
  /** Where includes and imports are looked for before the folder of `file`. */
  fileRoots?: FileRoots;
  /** For an SLS file: the folders of its environment, which hold it, and outside of which nothing is looked for. */
  searchPath?: string[];
  /** Jinja's own defaults, as salt-cloud has for deploy scripts: no `opts.jinja_env`, and undefined means empty. */
  plain?: boolean;
}

export interface Rendered extends RenderedFile {
  /** Where an undefined value was written as nothing, or an import had two files to choose from. */
  warnings: Problem[];
}

/** Renders Jinja as Salt does, or throws a `ConfigError` that names the file and line. */
export function renderTemplate(
  source: string,
  { file, context, fileRoots, searchPath, plain }: RenderOptions,
): Rendered {
  if (!/\{[{%#]|\r/.test(source)) {
    const environment = { read: [], unset: [] };
    return { text: source, warnings: [], environment, optsRead: [], positionOf: (line) => ({ file, line }) };
  }
  return inSession(file, () => {
    const globals = globalScope(context);
    const opts = !plain && isMapping(context.opts) ? context.opts : {};
    session.plain = Boolean(plain);
    session.lenient = Boolean(plain || opts.allow_undefined);
    const [optsValue, optsRead] = [globals.own.get("opts"), new Set<Value>()];
    if (optsValue instanceof Dict) optsValue.reads = optsRead;
    const out = new Output();
    new Loader(searchPath ? undefined : file, fileRoots ?? { folders: searchPath ?? [] }, globals, whitespaceOf(opts))
      .compile(source, file)
      .run(new Scope(globals), out);
    // Jinja drops the last newline, and Salt puts it back.
    const text = out.text() + (source.endsWith("\n") ? "\n" : "");
    return {
      text,
      warnings: [...session.warnings.values()],
      environment: { read: [...session.variablesRead], unset: [...session.variablesUnset] },
      optsRead: [...optsRead].filter((key) => typeof key === "string"),
      positionOf: (line) => out.positionOf(line) ?? { file, line: 1 },
    };
  });
}

/** Those of `jinja_env`'s defaults that are not false or empty. */
const JINJA_DEFAULTS: Mapping = {
  block_start_string: "{%",
  block_end_string: "%}",
  variable_start_string: "{{",
  variable_end_string: "}}",
  comment_start_string: "{#",
  comment_end_string: "#}",
  newline_sequence: "\n",
  optimized: true,
  auto_reload: true,
  cache_size: 400,
};

function whitespaceOf(opts: Mapping): Whitespace {
  const settings = isMapping(opts.jinja_env) ? opts.jinja_env : {};
  for (const [name, value] of Object.entries(settings)) {
    if (value && value !== JINJA_DEFAULTS[name] && name !== "trim_blocks" && name !== "lstrip_blocks") {
      unsupported(`The setting jinja_env.${name}`, "Remove it: only trim_blocks and lstrip_blocks are.");
    }
  }
  return {
    trimBlocks: Boolean(opts.jinja_trim_blocks || settings.trim_blocks),
    lstripBlocks: Boolean(opts.jinja_lstrip_blocks || settings.lstrip_blocks),
  };
}
