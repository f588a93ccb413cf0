import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { isMapping, type Mapping, mergeDeep } from "../common/data.js";
import { messageOf } from "../common/errors.js";
import { requireInside, sandboxRoot } from "./confine.js";
import { Exit } from "./exit.js";
import { parseYaml } from "./yaml.js";

export type Role = "master" | "minion";
export type SaltKind = "stand-in" | "real";

/** A daemon's configuration under Salt's names, with defaults, and with its paths placed under `root_dir`. */
export type Options = Mapping & typeof DEFAULTS & Paths & Record<"config_dir" | "root_dir" | "interface", string>;
type Paths = ReturnType<typeof defaultPaths>;

function defaultPaths(role: Role) {
  return {
    pki_dir: `/etc/salt/pki/${role}`,
    cachedir: `/var/cache/salt/${role}`,
    sock_dir: `/var/run/salt/${role}`,
    pidfile: `/var/run/salt-${role}.pid`,
    log_file: `/var/log/salt/${role}`,
    syndic_pidfile: "/var/run/salt-syndic.pid",
    syndic_log_file: "/var/log/salt/syndic",
    key_logfile: "/var/log/salt/key",
    extension_modules: `/var/cache/salt/${role}/extmods`,
  };
}

const DEFAULTS = {
  log_level: "warning",
  hash_type: "sha256",
  publish_port: 4505,
  ret_port: 4506,
  master_port: 4506,
  keysize: 2048,
};

/** To Salt's minion, this `publish_port` means the one that its master names at sign-in. */
export const MASTERS_CHOICE = 4506;

/** The defaults that depend on whose Salt it is: a sandbox's, in `folder`, or else the system's. */
function placeDefaults(folder: string | undefined): Mapping {
  const root_dir = folder ?? "/";
  return {
    root_dir,
    interface: folder ? "127.0.0.1" : "0.0.0.0",
    file_roots: { base: [join(root_dir, "srv/salt")] },
    pillar_roots: { base: [join(root_dir, "srv/pillar")] },
  };
}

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

/** `configDir` is the value of `-c`. In a sandbox, this fails if that kind of Salt would write outside it. */
export function loadOptions(role: Role, configDir: string | undefined, kind: SaltKind = "stand-in"): Options {
  const sandbox = sandboxRoot();
  // Real Salt knows nothing of the sandbox, and keeps the system's defaults.
  const place = placeDefaults(kind === "real" ? undefined : sandbox);
  const dir = resolve(configDir ?? process.env.SALT_CONFIG_DIR ?? join(String(place.root_dir), "etc/salt"));
  const paths = defaultPaths(role);
  const written = Object.entries(readWithIncludes(dir, role)).filter(([, value]) => value !== null);
  const publish_port = role === "minion" ? MASTERS_CHOICE : DEFAULTS.publish_port;
  const options: Mapping = {
    ...DEFAULTS,
    publish_port,
    ...place,
    ...paths,
    ...Object.fromEntries(written),
    config_dir: dir,
  };
  // Salt's own rule, which keeps socket paths short.
  if (String(options.sock_dir).length > String(options.cachedir).length + 10)
    options.sock_dir = join(String(options.cachedir), ".salt-unix");
  const root = resolve(String(options.root_dir));
  for (const key of Object.keys(paths)) {
    const path = String(options[key]);
    options[key] = path.startsWith(`${root}/`) ? path : join(root, path);
  }
  for (const key of ["publish_port", "ret_port", "master_port", "keysize"]) options[key] = Number(options[key]);
  if (sandbox) {
    const places = ["config_dir", "root_dir", ...Object.keys(paths)].map((key) => [key, resolve(String(options[key]))]);
    requireInside(sandbox, Object.fromEntries(places), join(dir, role));
  }
  return options as Options;
}

export function isMasterless({ master_type, file_client, use_master_when_local }: Options): boolean {
  return master_type === "disable" || (file_client === "local" && !use_master_when_local);
}
