import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import type { Mapping } from "../common/data.js";
import { ConfigError } from "../common/errors.js";
import { expandHome } from "../common/files.js";
import type { Position } from "../common/problem.js";
import { lineOfExcessMachine, type MachineFile } from "./machine-count.js";
import { tooManyMachines } from "./map.js";
import type { Warn } from "./problems.js";
import { parseTable } from "./salt-yaml.js";
import { readTextFile } from "./text-file.js";
import type { Table } from "./tree.js";

const EXAMPLES = { map: "PROFILE: [NAME, NAME]", roster: "NAME: {host: ADDRESS}" };

/** A map or a roster: Jinja, then YAML. Each value knows the line of the template that made it. */
export async function readTemplateFile(
  kind: MachineFile,
  path: string,
  { dir, opts }: { dir: string; opts: Mapping },
  warn: Warn,
): Promise<Table> {
  const file = resolve(expandHome(path));
  const source = readTextFile(file);
  if (source === undefined) {
    const near = [join(dir, path), join(dir, "cloud.maps.d", path)].find(existsSync);
    const fix = near ? `Did you mean ${near}?` : "Give its path from the working directory.";
    throw new ConfigError({ code: "missing-file", at: { file }, message: `There is no such ${kind}.`, fix });
  }
  if (!usesJinja(source, file, opts) || !/\{[{%#]/.test(source)) {
    return parse(kind, source, (line) => ({ file, line }), file);
  }
  const { renderTemplate } = await import("./jinja/render.js");
  const rendered = renderTemplate(source, { file, context: { opts } });
  rendered.warnings.forEach(warn);
  return parse(kind, rendered.text, rendered.positionOf, file);
}

function parse(kind: MachineFile, text: string, lineOf: (line: number) => Position, file: string): Table {
  const excess = lineOfExcessMachine(kind, text);
  if (excess !== undefined) throw tooManyMachines(lineOf(excess));
  const positionOf = (line: number, column: number): Position => {
    const at = lineOf(line);
    return { file: at.file, line: at.line, column };
  };
  return parseTable(text, { file, layer: "map", positionOf }, EXAMPLES[kind]);
}

/** A first line such as `#!jinja|yaml` picks the renderers. One with a path is for the shell. */
function usesJinja(source: string, file: string, opts: Mapping): boolean {
  const named = /^#!(?!\/)(.*)/.exec(source)?.[1];
  const renderers = (named ?? String(opts.renderer ?? "jinja|yaml")).trim();
  if (/^(?:(?:jinja *\| *)?(?:yaml|json)|(?:yaml|json)_jinja)$/.test(renderers)) return renderers.includes("jinja");
  throw new ConfigError({
    code: "unsupported-renderer",
    at: { file, line: 1, column: 1 },
    message: `${named ? "This line" : "The setting `renderer`"} asks for "${renderers}", and saltern renders only Jinja and YAML, not Mako or others.`,
    fix: "Write the file in Jinja or plain YAML, with `#!jinja|yaml` as its first line.",
  });
}
