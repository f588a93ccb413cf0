import { posix } from "node:path";
import { isMapping, type Mapping } from "../../common/data.js";
import { messageOf } from "../../common/errors.js";
import type { Reporter } from "../../common/events.js";
import { parseSaltYaml } from "../../config/salt-yaml.js";
import type { BusAddress, MasterMachine } from "./machine.js";
import { readFile, readMatching } from "./shell-files.js";

/** Where a master keeps what we need. */
export interface MasterLayout {
  pkiDir: string;
  /** The file in `pkiDir` with the key that minions are shown. */
  publicKeyFile: string;
  /** The setting, as written, because of which the files in `pkiDir` are not the master's keys. */
  keysElsewhere: string | undefined;
  rotatesSessionKey: boolean;
  minimumAuthVersion: number | undefined;
  bus: BusAddress;
  user: string;
}

const DEFAULTS = {
  root_dir: "/",
  pki_dir: "/etc/salt/pki/master",
  sock_dir: "/var/run/salt/master",
  cachedir: "/var/cache/salt/master",
  user: "root",
};

/** The master's configuration file with its includes, read as Salt reads them. None of them need exist. */
export async function readMasterConfig(
  machine: MasterMachine,
  file: string,
  report: Reporter,
  signal: AbortSignal,
): Promise<Mapping> {
  const seen = new Set([file]);

  async function included(patterns: unknown, from: string): Promise<Mapping> {
    const paths = [patterns].flat().filter((pattern): pattern is string => typeof pattern === "string" && !!pattern);
    if (paths.length === 0) return {};
    const absolute = paths.map((path) => (path.startsWith("~/") ? path : posix.resolve(posix.dirname(from), path)));
    const merged: Mapping = {};
    for (const [path, text] of await readMatching(machine, absolute, signal)) {
      if (seen.has(path)) continue;
      seen.add(path);
      const settings = parseIncluded(text, path, report);
      Object.assign(merged, settings, await included(settings.include, path));
    }
    return merged;
  }

  const main = parse((await readFile(machine, file, signal)) ?? "", file);
  const defaultInclude = "default_include" in main ? main.default_include : "master.d/*.conf";
  return { ...main, ...(await included([defaultInclude, main.include].flat(), file)) };
}

function parse(text: string, file: string): Mapping {
  const data = parseSaltYaml(text, file) ?? {};
  if (!isMapping(data)) throw new Error(`${file} does not hold a mapping of settings.`);
  return data;
}

/** The master itself runs without an included file that it cannot parse, so that is how it is laid out. */
function parseIncluded(text: string, file: string, report: Reporter): Mapping {
  try {
    return parse(text, file);
  } catch (error) {
    const message = `This file is skipped, as the master skips it: ${messageOf(error)}`;
    report({ type: "warning", problem: { code: "bad-master-include", message, at: { file } } });
    return {};
  }
}

/** `overrides` are saltern's own settings. Where they differ from the master's, they are taken as they stand. */
export function layoutOf(config: Mapping, overrides: Mapping): MasterLayout {
  const setting = (name: keyof typeof DEFAULTS): string => textOf(config[name]) ?? DEFAULTS[name];
  const override = (name: "pki_dir" | "sock_dir"): string | undefined => {
    const path = textOf(overrides[name]);
    return path && path !== setting(name) ? posix.resolve(path) : undefined;
  };
  const rooted = (path: string): string => underRoot(posix.resolve(setting("root_dir")), path);
  // This is the one path that Salt does not put under `root_dir`.
  const clusterDir = config.cluster_id ? textOf(config.cluster_pki_dir) : undefined;
  // Salt's own rule, which keeps socket paths short.
  const tooLong = setting("sock_dir").length > setting("cachedir").length + 10;
  const sockDir = override("sock_dir") ?? rooted(tooLong ? `${setting("cachedir")}/.salt-unix` : setting("sock_dir"));
  return {
    pkiDir: override("pki_dir") ?? clusterDir ?? rooted(setting("pki_dir")),
    publicKeyFile: config.cluster_id ? "cluster.pub" : "master.pub",
    keysElsewhere: keysElsewhere(config),
    rotatesSessionKey: Boolean(config.rotate_aes_key ?? true),
    minimumAuthVersion: typeof config.minimum_auth_version === "number" ? config.minimum_auth_version : undefined,
    bus:
      config.ipc_mode === "tcp"
        ? { pub: Number(config.tcp_master_pub_port ?? 4512), pull: Number(config.tcp_master_pull_port ?? 4513) }
        : { pub: posix.join(sockDir, "master_event_pub.ipc"), pull: posix.join(sockDir, "master_event_pull.ipc") },
    user: setting("user"),
  };
}

function keysElsewhere(config: Mapping): string | undefined {
  const driver = textOf(config["keys.cache_driver"]) ?? "localfs_key";
  if (driver !== "localfs_key") return `keys.cache_driver: ${driver}`;
  return config.cluster_id && config.cluster_isolated_filesystem ? "cluster_isolated_filesystem: true" : undefined;
}

function textOf(value: unknown): string | undefined {
  return typeof value === "string" && value !== "" ? value : undefined;
}

/** Salt puts `root_dir` before every path, absolute ones too, unless it is there already. */
function underRoot(root: string, path: string): string {
  return path.startsWith(`${root}/`) ? posix.resolve(path) : posix.resolve(root, `./${path}`);
}
