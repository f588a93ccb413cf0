import { existsSync, realpathSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import type { Mapping } from "../common/data.js";
import { ConfigError } from "../common/errors.js";
import { expandHome } from "../common/files.js";
import type { Position } from "../common/problem.js";
import type { Config } from "./config.js";
import { fileRoots } from "./file-roots.js";
import { lineOfExcessMachine, type MachineFile } from "./machine-count.js";
import { tooManyMachines } from "./map.js";
import type { RenderedFile, Renderer } from "./renderer.js";
import { parseTable } from "./salt-yaml.js";
import { isAbsent, readTextFile, statOf, unreadable } from "./text-file.js";
import type { Table } from "./tree.js";

const EXAMPLES = { map: "PROFILE: [NAME, NAME]", roster: "NAME: {host: ADDRESS}" };
const SALT_URL = "salt://";

function parseUrl(url: string): { path: string; saltenv: string } {
  const [path = "", query] = url.slice(SALT_URL.length).split("?");
  return { path: join("/", path).slice(1), saltenv: new URLSearchParams(query).get("saltenv") ?? "base" };
}

/** The local file that `name` stands for. A `salt://` address that is in none of the `file_roots` stays one. */
function locate(name: string, { dir, opts }: Config): string {
  if (!name.startsWith(SALT_URL)) return resolve(expandHome(name));
  const { path, saltenv } = parseUrl(name);
  const files = fileRoots(opts, dir, saltenv).folders.map((folder) => join(folder, path));
  return files.find((file) => statOf(file)) ?? `${SALT_URL}${path}${saltenv === "base" ? "" : `?saltenv=${saltenv}`}`;
}

export function identityOf(name: string, config: Config): string {
  const file = locate(name, config);
  try {
    return file.startsWith(SALT_URL) ? file : realpathSync(file);
  } catch (error) {
    if (isAbsent(error)) return file;
    throw unreadable(file, error);
  }
}

/** A map or a roster: rendered, then parsed. Each value knows the line of the template that made it. */
export async function readTemplateFile(
  kind: MachineFile,
  name: string,
  config: Config,
  renderer: Renderer,
  overlay: Mapping,
): Promise<RenderedFile & { root: Table; source: string }> {
  const file = locate(name, config);
  const source = file.startsWith(SALT_URL)
    ? await fetchSource(kind, file, config, renderer)
    : readSource(kind, name, file, config);
  const variables = { tpldir: ".", tplfile: basename(file), tplpath: file, slspath: "" };
  const renderers = String(config.opts.renderer ?? "jinja|yaml").trim();
  const rendered = await renderer.yaml({ source, file, renderers, overlay, variables });
  const excess = lineOfExcessMachine(kind, rendered.text);
  if (excess !== undefined) throw tooManyMachines(rendered.positionOf(excess));
  const positionOf = (line: number, column: number): Position => {
    const at = rendered.positionOf(line);
    return at.line === undefined ? at : { file: at.file, line: at.line, column };
  };
  return { ...rendered, source, root: parseTable(rendered.text, { file, layer: "map", positionOf }, EXAMPLES[kind]) };
}

function readSource(kind: MachineFile, name: string, file: string, { dir }: Config): string {
  const source = readTextFile(file);
  if (source !== undefined) return source;
  const near = [join(dir, name), join(dir, "cloud.maps.d", name)].find(existsSync);
  throw missing(kind, file, near ? `Did you mean ${near}?` : "Give its path from the working directory.");
}

async function fetchSource(kind: MachineFile, url: string, config: Config, renderer: Renderer): Promise<string> {
  const { saltenv } = parseUrl(url);
  const { folders, otherBackend } = fileRoots(config.opts, config.dir, saltenv);
  if (otherBackend) {
    const message = `This ${kind} may be in the file server's backend ${otherBackend}, which saltern cannot read.`;
    const fix = "Give the path of a local copy.";
    const source = await renderer.fetch(url, { code: "missing-file", at: { file: url }, message, fix });
    if (source !== undefined) return source;
  }
  const places = [...folders, otherBackend ?? []].flat().join(", ") || "no folder";
  throw missing(kind, url, `Check its path: the environment ${saltenv} is served from ${places}.`);
}

function missing(kind: MachineFile, file: string, fix: string): ConfigError {
  return new ConfigError({ code: "missing-file", at: { file }, message: `There is no such ${kind}.`, fix });
}
