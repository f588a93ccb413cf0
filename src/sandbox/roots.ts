import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join, normalize } from "node:path";
import { isMapping, type Mapping, mergeDeep } from "../common/data.js";
import { messageOf } from "../common/errors.js";
import { cannot } from "./exit.js";
import { isTargeted, lookUp } from "./job.js";
import { parseYaml } from "./yaml.js";

/** The files at or under a path of the `base` environment, in base64, by their path from the root. */
export type FileServer = (path: string) => Promise<Record<string, string>>;

function filesUnder(root: string, path: string): string[] {
  const full = join(root, path);
  if (!existsSync(full)) return [];
  return statSync(full).isDirectory()
    ? readdirSync(full).flatMap((name) => filesUnder(root, join(path, name)))
    : [path];
}

/** Serves a `file_roots` or `pillar_roots` setting. Of two roots that hold a file, the first wins. */
export function serveRoots(roots: unknown): FileServer {
  const folders = [lookUp(roots, "base") ?? []].flat().map(String).reverse();
  return async (path) => {
    if (normalize(path).split("/").includes("..")) return {};
    const read = (root: string): string[][] =>
      filesUnder(root, path).map((file) => [file, readFileSync(join(root, file), "base64")]);
    return Object.fromEntries(folders.flatMap(read));
  };
}

const LOOKUP =
  /\{\{\s*(?:(pillar|grains)((?:\[['"][^'"]+['"]\]|\.\w+)+)|salt\[['"](pillar|grains)\.get['"]\]\(['"]([^'"]+)['"]\))\s*\}\}/g;

/** Of Jinja, only comments and plain look-ups such as `{{ pillar['a'] }}`. */
function fillIn(text: string, context: Mapping): string {
  const source = text.replace(/\{#.*?#\}/gs, "");
  if (/\{[{%]/.test(source.replace(LOOKUP, ""))) {
    throw new Error(cannot("render Jinja, beyond look-ups such as {{ pillar['key'] }}"));
  }
  return source.replace(LOOKUP, (found, name?: string, keys?: string, getter?: string, path?: string) => {
    const where = getter ? `${getter}:${path}` : name + String(keys).replace(/\[['"]([^'"]+)['"]\]|\.(\w+)/g, ":$1$2");
    const value = lookUp(context, where) ?? (getter ? "" : undefined);
    if (value === undefined) throw new Error(`Jinja variable is undefined: ${found}`);
    return typeof value === "string" ? value : JSON.stringify(value);
  });
}

/** The data of the SLS with this dotted name, or `undefined` if there is none. */
export async function readSls(files: FileServer, name: string, context: Mapping): Promise<Mapping | undefined> {
  const stem = name.replaceAll(".", "/");
  for (const path of [`${stem}.sls`, `${stem}/init.sls`]) {
    const content = (await files(path))[path];
    if (content === undefined) continue;
    try {
      const data = parseYaml(fillIn(Buffer.from(content, "base64").toString(), context)) ?? {};
      if (isMapping(data)) return data;
      throw new Error("it does not render to a dictionary");
    } catch (error) {
      throw new Error(`Rendering SLS 'base:${name}' failed: ${messageOf(error)}`);
    }
  }
  return undefined;
}

/** The SLS names that the top file gives this minion. */
export async function namesInTop(files: FileServer, id: string, grains: Mapping): Promise<string[]> {
  const base = (await readSls(files, "top", { grains }))?.base;
  return Object.entries(isMapping(base) ? base : {}).flatMap(([tgt, entry]) => {
    const items: unknown[] = [entry].flat();
    const tgt_type = items.find(isMapping)?.match ?? "glob";
    if ((tgt_type !== "glob" && tgt_type !== "list" && tgt_type !== "grain") || /^\w@| (and|or) /.test(tgt)) {
      throw new Error(cannot(`match "${tgt}" in a top file: it knows globs, lists and grains`));
    }
    return isTargeted({ tgt, tgt_type }, id, grains) ? items.filter((item) => typeof item === "string") : [];
  });
}

/** As in Salt, a fault is listed under `_errors`, and fails only the states that are applied. */
export async function compilePillar(roots: unknown, id: string, grains: Mapping): Promise<Mapping> {
  const files = serveRoots(roots);
  let pillar: Mapping = {};
  try {
    for (const name of await namesInTop(files, id, grains)) {
      const data = await readSls(files, name, { grains });
      if (!data) throw new Error(`Specified SLS '${name}' in environment 'base' is not available on the salt master`);
      if (data.include) throw new Error(cannot(`follow the include in the pillar SLS '${name}'`));
      pillar = mergeDeep(pillar, data);
    }
    return pillar;
  } catch (error) {
    return { ...pillar, _errors: [messageOf(error)] };
  }
}
