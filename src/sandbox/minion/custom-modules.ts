import { existsSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { Mapping } from "../../common/data.js";
import { codeOf } from "../../common/errors.js";
import { writeAtomic } from "../../common/files.js";
import { cannot } from "../exit.js";
import { serveRoots } from "../roots.js";
import type { Minion, Outcome } from "./minion.js";
import { PYTHON_RUNNER } from "./python-runner.js";
import { runProgram } from "./shell.js";

/** The kinds that `saltutil.sync_all` reports. */
export const SYNC_KINDS = [
  ...["beacons", "clouds", "engines", "executors", "grains", "log_handlers", "matchers", "modules", "output"],
  ...["pillar", "proxymodules", "renderers", "returners", "sdb", "serializers", "states", "thorium", "utils"],
];

function cacheOf({ options }: Minion, kind: string): string {
  return join(options.cachedir, "extmods", kind);
}

/** Makes the cache of one kind equal to its `_` folder, and names what was new or changed. */
export async function sync(minion: Minion, syncKind: string): Promise<string[]> {
  const kind = syncKind === "proxymodules" ? "proxy" : syncKind;
  const cache = cacheOf(minion, kind);
  const stale = new Map(Object.entries(await serveRoots({ base: [cache] })(".")));
  const changed: string[] = [];
  for (const [source, content] of Object.entries(await minion.files(`_${kind}`))) {
    if (!/\.(py|pyx|so|zip)$/.test(source)) continue;
    const path = source.slice(kind.length + 2);
    if (stale.get(path) !== content) {
      await writeAtomic(join(cache, path), Buffer.from(content, "base64"));
      changed.push(`${kind}.${path.replace(/\.\w+$/, "").replaceAll("/", ".")}`);
    }
    stale.delete(path);
  }
  for (const path of stale.keys()) rmSync(join(cache, path), { force: true });
  return changed.sort();
}

export async function syncAll(minion: Minion): Promise<Mapping> {
  return Object.fromEntries(await Promise.all(SYNC_KINDS.map(async (kind) => [kind, await sync(minion, kind)])));
}

function moduleFiles(minion: Minion): string[] {
  return [cacheOf(minion, "modules"), minion.options.module_dirs ?? []]
    .flat()
    .map(String)
    .filter((folder) => existsSync(folder))
    .flatMap((folder) => readdirSync(folder).map((name) => join(folder, name)))
    .filter((file) => file.endsWith(".py"));
}

async function askPython(minion: Minion, call: Mapping): Promise<Outcome> {
  const { id, grains, options } = minion;
  const [files, utils] = [moduleFiles(minion), cacheOf(minion, "utils")];
  const stdin = JSON.stringify({
    ...call,
    files,
    utils,
    grains,
    pillar: await minion.pillar(),
    opts: { ...options, id },
  });
  // With no bytecode cache, an edit that keeps a file's size and time is still seen.
  const ran = await runProgram("python3", ["-B", "-c", PYTHON_RUNNER], { stdin, cwd: "/" }).catch((error) => {
    throw codeOf(error) === "ENOENT" ? new Error(cannot("run custom modules without python3 on PATH")) : error;
  });
  if (ran.retcode !== 0 || !ran.stdout) throw new Error(`python3 ended with exit code ${ran.retcode}: ${ran.stderr}`);
  return JSON.parse(ran.stdout) as Outcome;
}

export async function callCustom(minion: Minion, fun: string, args: unknown[], kwargs: Mapping): Promise<Outcome> {
  const outcome = moduleFiles(minion).length > 0 ? await askPython(minion, { fun, args, kwargs }) : undefined;
  if (outcome && outcome.fault !== "missing") return outcome;
  return {
    value: `'${fun}' is not available.${outcome?.value ? ` ${outcome.value}` : ""}`,
    retcode: 1,
    fault: "missing",
  };
}

/** The docstring of each custom function, by name. */
export async function customDocs(minion: Minion): Promise<Mapping> {
  return moduleFiles(minion).length === 0 ? {} : ((await askPython(minion, { fun: null })).value as Mapping);
}
