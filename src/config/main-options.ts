import { homedir } from "node:os";
import { isAbsolute, join, resolve } from "node:path";
import type { Mapping } from "../common/data.js";
import { expandHome } from "../common/files.js";
import { isSecretName } from "../common/secrets.js";
import type { Config, LoadOptions } from "./config.js";
import type { ConfigFiles } from "./config-files.js";
import { writtenData } from "./explain.js";
import { MOST_SHOWN, type Problems, type Warn } from "./problems.js";
import { hasNoEffect, isRunOption, NOT_FROM_MASTER, respell } from "./salt-cloud-keys.js";
import { plainScalar } from "./scalars.js";
import { Sdb } from "./sdb.js";
import { registerSecretsIn } from "./secret-names.js";
import { machineSettings, type RunSettings, runSettings } from "./settings.js";
import { indexed, SettingsReader, unknownKeyWarning } from "./settings-reader.js";
import { TemplateKeys } from "./template-keys.js";
import { eachScalar, filterKeys, merge, type Node, nodeAt, type Table, tableOf, textAt } from "./tree.js";

/** What the master's file, the main file and the command line say. */
export interface MainOptions extends Pick<Config, "dir" | "masterFile" | "run" | "opts"> {
  /** `opts`, with positions. */
  tree: Table;
  /** `tree`, before its `sdb://` addresses were looked up. */
  written: Table;
  /** The machine settings that lie under a provider's, and those that lie over a map's. */
  lowest: Table;
  highest: Table;
  sdb: Sdb;
  templateKeys: TemplateKeys;
}

const isMachineSetting = (name: string): boolean => Object.hasOwn(machineSettings.shape, name);
const isRunSetting = (name: string): boolean => Object.hasOwn(runSettings.shape, name);

export async function readMainOptions(
  files: ConfigFiles,
  options: LoadOptions,
  problems: Problems,
): Promise<MainOptions> {
  const main = respell(files.main, problems.warn);
  const flags = respell(tableOf(options.overrides ?? {}, { at: undefined, layer: "command line" }), problems.warn);
  const cache = nodeAt(main, "update_cachedir");
  if (cache?.kind === "scalar" && cache.value) {
    const message = "update_cachedir has no effect: saltern keeps no cloud cache for Salt, and fires no cache events.";
    problems.warn({ code: "ignored-key", at: cache.at, message, fix: "Use saltern -F --out json in its place." });
  }
  const written = merge(merge(files.master, main), flags);
  registerSecretsIn(written);
  const sdb = new Sdb(written, options);
  // The master's own sdb values are no reason to connect to etcd.
  await sdb.fetch([main, flags], optsOf(sdb.fill(written)));
  const tree = sdb.fill(written);
  eachScalar(filterKeys(tree, isEtcdOption), ({ sdb: lookup }) => typeof lookup === "object" && problems.add(lookup));

  const forRun = filterKeys(tree, isRunSetting);
  const owner = { label: "The main file", at: main.at };
  const run = new SettingsReader([runSettings], files.dir).read(forRun, owner, problems) as RunSettings;
  const searchPath = run.deploy_scripts_search_path.map((folder) => resolve(files.dir, expandHome(folder)));
  const forMachines = (layer: Table): Table =>
    filterKeys(layer, (name, value) => isMachineSetting(name) || !isRunOption(name, value));
  const inherited = filterKeys(files.master, (name) => isMachineSetting(name) && !NOT_FROM_MASTER.has(name));
  return {
    dir: files.dir,
    masterFile: files.masterFile,
    run: { ...run, state_dir: stateDir(tree, files.dir), deploy_scripts_search_path: searchPath },
    opts: { ...optsOf(tree), conf_file: files.mainFile },
    tree,
    written,
    lowest: merge(inherited, forMachines(main)),
    highest: forMachines(sdb.fill(flags)),
    sdb,
    templateKeys: new TemplateKeys(files.dir, searchPath, [main, flags, files.providers, files.profiles]),
  };
}

/** Warns of the main file's keys that neither we, nor any of the `driverKeys`, nor a template of the user's know. */
export function warnOfUnknownMainKeys({ lowest, templateKeys }: MainOptions, driverKeys: string[], warn: Warn): void {
  const known = [...Object.keys(machineSettings.shape), ...Object.keys(runSettings.shape), ...driverKeys];
  const unknown = [...lowest.entries.values()].filter(({ key: { text } }) => {
    return !known.includes(text) && !known.includes(indexed(text)) && !hasNoEffect(text) && !templateKeys.has(text);
  });
  for (const entry of unknown.slice(0, MOST_SHOWN + 1)) warn(unknownKeyWarning(entry, known));
}

/** A password, a login name and a profile's name keep their text. */
export function optsOf(tree: Table): Mapping {
  return writtenData(tree.entries.values(), ({ text, value }, name) => {
    const isText = isSecretName(name) || /^etcd\.(?:username|returner)/.test(name);
    return isText && value !== null ? text : plainScalar(value);
  });
}

function isEtcdOption(name: string, value: Node): boolean {
  return [name, ...(value.kind === "table" ? value.entries.keys() : [])].some((key) => key.startsWith("etcd."));
}

/** A relative folder in a file is taken from the configuration, or the records would move with the working directory. */
function stateDir(tree: Table, configDir: string): string {
  const setting = textAt(tree, "state_dir");
  const { SALTERN_STATE_DIR, XDG_STATE_HOME } = process.env;
  if (setting && nodeAt(tree, "state_dir")?.layer === "command line") return resolve(expandHome(setting));
  if (setting) return resolve(configDir, expandHome(setting));
  if (SALTERN_STATE_DIR) return resolve(expandHome(SALTERN_STATE_DIR));
  return join(
    XDG_STATE_HOME && isAbsolute(XDG_STATE_HOME) ? XDG_STATE_HOME : join(homedir(), ".local/state"),
    "saltern",
  );
}
