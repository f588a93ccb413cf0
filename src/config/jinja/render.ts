import { dirname } from "node:path";
import { isMapping, type Mapping } from "../../common/data.js";
import type { Position } from "../../common/problem.js";
import { globalScope } from "./globals.js";
import type { Whitespace } from "./lexer.js";
import { Loader } from "./loader.js";
import { Output } from "./output.js";
import { Scope } from "./scope.js";
import { inSession, unsupported } from "./session.js";

export interface RenderOptions {
  file: string;
  /** The template's variables, as JSON-like data. */
  context: Mapping;
  /** Where includes and imports are looked for. The default is the folder of `file`. */
  searchPath?: string | readonly string[];
  /** Ignore `opts.jinja_env`, as salt-cloud does for deploy scripts. */
  plain?: boolean;
}

export interface Rendered {
  text: string;
  /** The template file and line that made a line of `text`. Lines count from 1. */
  positionOf(outputLine: number): Position;
}

/** Renders Jinja as Salt does, or throws a `ConfigError` that names the file and line. */
export function renderTemplate(source: string, { file, context, searchPath, plain }: RenderOptions): Rendered {
  if (!/\{[{%#]|\r/.test(source)) return { text: source, positionOf: (line) => ({ file, line }) };
  return inSession(file, () => {
    const globals = globalScope(context);
    const whitespace = whitespaceOf(!plain && isMapping(context.opts) ? context.opts : {});
    const out = new Output();
    new Loader([searchPath ?? dirname(file)].flat(), globals, whitespace)
      .compile(source, file)
      .run(new Scope(globals), out);
    // Jinja drops the last newline, and Salt puts it back.
    const text = out.text() + (source.endsWith("\n") ? "\n" : "");
    return { text, positionOf: (line) => out.positionOf(line) ?? { file, line: 1 } };
  });
}

function whitespaceOf(opts: Mapping): Whitespace {
  const settings = isMapping(opts.jinja_env) ? opts.jinja_env : {};
  for (const [name, value] of Object.entries(settings)) {
    if (value && name !== "trim_blocks" && name !== "lstrip_blocks") {
      unsupported(`The setting jinja_env.${name}`, "Remove it: only trim_blocks and lstrip_blocks are.");
    }
  }
  return {
    trimBlocks: Boolean(opts.jinja_trim_blocks || settings.trim_blocks),
    lstripBlocks: Boolean(opts.jinja_lstrip_blocks || settings.lstrip_blocks),
  };
}
