import { existsSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { ConfigError } from "../common/errors.js";
import { expandHome } from "../common/files.js";
import type { Additions, Layer } from "./config.js";
import { IncludeReader } from "./includes.js";
import { Problems } from "./problems.js";
import { FLAG_OPTIONS } from "./salt-cloud-keys.js";
import { statOf } from "./text-file.js";
import { type Entry, isEmpty, merge, nodeAt, type Table, table, tableOf, textAt, without } from "./tree.js";

const USUAL_DIR = "/etc/salt";

/** The four kinds of file, each joined with its includes. */
export interface ConfigFiles {
  dir: string;
  mainFile: string;
  masterFile: string;
  master: Table;
  main: Table;
  providers: Table;
  profiles: Table;
}

function readMainFile(
  configDir: string | undefined,
  problems: Problems,
): Pick<ConfigFiles, "dir" | "mainFile" | "main"> {
  const dir = resolve(expandHome(configDir || process.env.SALT_CONFIG_DIR || USUAL_DIR));
  if (dir !== USUAL_DIR) demandFolder(dir);
  const mainFile = fileNamedBy("SALT_CLOUD_CONFIG", problems) ?? join(dir, "cloud");
  return { dir, mainFile, main: new IncludeReader("main", problems).read(mainFile, "cloud.conf.d/*.conf", dir) };
}

/** The main file's defaults for the command line. Its faults are left for `loadConfig` to tell, with all the others. */
export function readMainFlags(configDir: string | undefined): Entry[] {
  const problems = new Problems(() => {});
  const main = problems.attempt(() => readMainFile(configDir, problems).main);
  return FLAG_OPTIONS.flatMap((key) => main?.entries.get(key) ?? []);
}

export function readConfigFiles(configDir: string | undefined, problems: Problems): ConfigFiles {
  const { dir, mainFile, main } = readMainFile(configDir, problems);

  function read(layer: Layer, name: string, setting: string, variable: string): [Table, string] {
    const moved = textAt(main, setting);
    const path = resolve(dir, expandHome(moved ?? name));
    const file = (path === join(USUAL_DIR, name) && fileNamedBy(variable, problems)) || path;
    if (moved && !existsSync(file) && !existsSync(join(dirname(path), `${name}.d`))) {
      const message = `${setting} names ${file}, which does not exist.`;
      problems.warn({ code: "missing-file", at: nodeAt(main, setting)?.at, message, fix: "Correct the path." });
    }
    return [new IncludeReader(layer, problems).read(file, `${name}.d/*.conf`, dirname(path)), file];
  }

  const [master, masterFile] = read("master", "master", "master_config", "SALT_MASTER_CONFIG");
  const [providers] = read("provider", "cloud.providers", "providers_config", "SALT_CLOUD_PROVIDERS_CONFIG");
  const [profiles] = read("profile", "cloud.profiles", "profiles_config", "SALT_CLOUDVM_CONFIG");
  return {
    dir,
    mainFile,
    masterFile,
    master: without(master, "cachedir"),
    main: without(main, "providers"),
    providers: providersInMain(main, providers, problems) ?? providers,
    profiles,
  };
}

export function withAdditions(
  files: ConfigFiles,
  { main = {}, providers = {}, profiles = {} }: Additions = {},
): ConfigFiles {
  const replace = (own: Table, given: Table): Table => table([...own.entries.values(), ...given.entries.values()], own);
  return {
    ...files,
    main: { ...merge(files.main, tableOf(main, { at: undefined, layer: "main" })), at: files.main.at },
    providers: replace(files.providers, tableOf(providers, { at: undefined, layer: "provider" })),
    profiles: replace(files.profiles, tableOf(profiles, { at: undefined, layer: "profile" })),
  };
}

/** A mistyped folder would otherwise read as a configuration with no providers, and so no machines. */
function demandFolder(dir: string): void {
  if (statOf(dir)?.isDirectory()) return;
  const fix = "Give -c, or SALT_CONFIG_DIR, the folder that holds cloud.providers.d and cloud.profiles.d.";
  throw new ConfigError({ code: "missing-file", at: { file: dir }, message: "There is no such folder.", fix });
}

function fileNamedBy(variable: string, problems: Problems): string | undefined {
  const path = process.env[variable];
  if (!path) return undefined;
  const file = resolve(expandHome(path));
  if (statOf(file)) return file;
  const message = `${variable} names ${file}, which does not exist, so it is ignored.`;
  problems.warn({ code: "missing-file", message, fix: "Correct it, or unset it." });
  return undefined;
}

function providersInMain(main: Table, inFiles: Table, problems: Problems): Table | undefined {
  const block = nodeAt(main, "providers");
  if (isEmpty(block)) return undefined;
  if (block?.kind === "table" && inFiles.entries.size === 0) return block;
  problems.add({
    code: "providers-in-main",
    at: block?.at,
    message: "providers, in the main file, must be a mapping of providers, and no provider file may define any.",
    fix: "Move them to cloud.providers.",
  });
  return undefined;
}
