import { dirname } from "node:path";
import { isMapping, type Mapping } from "../../common/data.js";
import type { Position, Problem } from "../../common/problem.js";
import { globalScope } from "./globals.js";
import type { Whitespace } from "./lexer.js";
import { Loader } from "./loader.js";
import { Output } from "./output.js";
import { Scope } from "./scope.js";
import { inSession, session, unsupported } from "./session.js";

export interface RenderOptions {
  file: string;
  /** The template's variables, as JSON-like data. */
  context: Mapping;
  /** Where includes and imports are looked for. The default is the folder of `file`. */
  searchPath?: string | readonly string[];
  /** Jinja's own defaults, as salt-cloud has for deploy scripts: no `opts.jinja_env`, and undefined means empty. */
  plain?: boolean;
}

export interface Rendered {
  text: string;
  /** Where an undefined value was written as nothing. */
  warnings: Problem[];
  /** The template file and line that made a line of `text`. Lines count from 1. */
  positionOf(outputLine: number): Position;
}

/** Renders Jinja as Salt does, or throws a `ConfigError` that names the file and line. */
export function renderTemplate(source: string, { file, context, searchPath, plain }: RenderOptions): Rendered {
  if (!/\{[{%#]|\r/.test(source)) return { text: source, warnings: [], positionOf: (line) => ({ file, line }) };
  return inSession(file, () => {
    const globals = globalScope(context);
    const opts = !plain && isMapping(context.opts) ? context.opts : {};
    session.plain = Boolean(plain);
    session.lenient = Boolean(plain || opts.allow_undefined);
    const out = new Output();
    new Loader([searchPath ?? dirname(file)].flat(), globals, whitespaceOf(opts))
      .compile(source, file)
      .run(new Scope(globals), out);
    // Jinja drops the last newline, and Salt puts it back.
    const text = out.text() + (source.endsWith("\n") ? "\n" : "");
    return {
      text,
      warnings: [...session.warnings.values()],
      positionOf: (line) => out.positionOf(line) ?? { file, line: 1 },
    };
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
