import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { isMapping, type Mapping, mergeDeep } from "../common/data.js";
import { messageOf } from "../common/errors.js";
import { Exit } from "./exit.js";
import { parseYaml } from "./yaml.js";

export type Role = "master" | "minion";

/** A daemon's configuration under Salt's names, with defaults, and with its paths placed under `root_dir`. */
export interface Options extends Mapping {
  config_dir: string;
  root_dir: string;
  pki_dir: string;
  cachedir: string;
  sock_dir: string;
  pidfile: string;
  log_file: string;
  syndic_pidfile: string;
  syndic_log_file: string;
  log_level: string;
  hash_type: string;
  interface: string;
  publish_port: number;
  ret_port: number;
  master_port: number;
  keysize: number;
}

function defaultPaths(role: Role): Record<string, string> {
  return {
    pki_dir: `/etc/salt/pki/${role}`,
    cachedir: `/var/cache/salt/${role}`,
    sock_dir: `/var/run/salt/${role}`,
    pidfile: `/var/run/salt-${role}.pid`,
    log_file: `/var/log/salt/${role}`,
    syndic_pidfile: "/var/run/salt-syndic.pid",
    syndic_log_file: "/var/log/salt/syndic",
  };
}

const DEFAULTS = {
  root_dir: "/",
  log_level: "warning",
  hash_type: "sha256",
  interface: "0.0.0.0",
  publish_port: 4505,
  ret_port: 4506,
  master_port: 4506,
  keysize: 2048,
  file_roots: { base: ["/srv/salt"] },
  pillar_roots: { base: ["/srv/pillar"] },
};

/** A YAML file that holds a mapping. A missing or empty file is an empty one. */
export function readMapping(file: string): Mapping {
  if (!existsSync(file)) return {};
  try {
    const data = parseYaml(readFileSync(file, "utf8")) ?? {};
    if (isMapping(data)) return data;
    throw new Error("it should be a mapping");
  } catch (error) {
    throw new Exit(1, `Error parsing configuration file: ${file} - ${messageOf(error)}`);
  }
}

function readWithIncludes(dir: string, role: Role): Mapping {
  const folder = join(dir, `${role}.d`);
  const included = (existsSync(folder) ? readdirSync(folder) : [])
    .filter((name) => name.endsWith(".conf") && !name.startsWith("."))
    .sort()
    .map((name) => readMapping(join(folder, name)));
  // Included files merge with each other, but replace the main file's keys whole.
  return { ...readMapping(join(dir, role)), ...included.reduce(mergeDeep, {}) };
}

/** `configDir` is the value of `-c`. */
export function loadOptions(role: Role, configDir: string | undefined): Options {
  const dir = resolve(configDir ?? process.env.SALT_CONFIG_DIR ?? "/etc/salt");
  const paths = defaultPaths(role);
  const written = Object.entries(readWithIncludes(dir, role)).filter(([, value]) => value !== null);
  const options: Mapping = { ...DEFAULTS, ...paths, ...Object.fromEntries(written), config_dir: dir };
  // Salt's own rule, which keeps socket paths short.
  if (String(options.sock_dir).length > String(options.cachedir).length + 10)
    options.sock_dir = join(String(options.cachedir), ".salt-unix");
  const root = resolve(String(options.root_dir));
  for (const key of Object.keys(paths)) {
    const path = String(options[key]);
    options[key] = path.startsWith(`${root}/`) ? path : join(root, path);
  }
  for (const key of ["publish_port", "ret_port", "master_port", "keysize"]) options[key] = Number(options[key]);
  return options as Options;
}
