import { randomUUID } from "node:crypto";
import { posix } from "node:path";
import type { Mapping } from "../common/data.js";
import { pathSegment } from "../common/files.js";
import type { MachineSpec } from "../config/config.js";

export const DAEMONS = ["minion", "master", "syndic"] as const;
export type Daemon = (typeof DAEMONS)[number];

/** Where a host keeps Salt's files. */
export interface Layout {
  configDir: string;
  pkiDir: string;
  cacheDir: string;
  /** Salt is in its usual place, so the host's service manager and package manager are concerned. */
  systemWide: boolean;
  pidFile(daemon: Daemon): string;
  logFile(daemon: Daemon): string;
  /** The user that the daemon runs as, unless that is root. */
  userOf(daemon: Daemon): string | undefined;
}

function rooted(config: Mapping, setting: string, usual: string): string {
  const [root, path] = [String(config.root_dir ?? "/"), String(config[setting] ?? usual)];
  return path.startsWith(posix.join(root, "/")) ? path : posix.join(root, path);
}

export function layoutOf({ settings: { minion, master, minion_config_dir } }: MachineSpec): Layout {
  const configDir = posix.normalize(minion_config_dir).replace(/(.)\/$/, "$1");
  const place = (daemon: Daemon, setting: string, usual: string): string =>
    rooted(daemon === "minion" ? minion : master, daemon === "syndic" ? `syndic_${setting}` : setting, usual);
  return {
    configDir,
    pkiDir: minion.pki_dir ? rooted(minion, "pki_dir", "") : posix.join(configDir, "pki/minion"),
    cacheDir: rooted(minion, "cachedir", "/var/cache/salt/minion"),
    systemWide: configDir === "/etc/salt",
    pidFile: (daemon) => place(daemon, "pidfile", `/var/run/salt-${daemon}.pid`),
    logFile: (daemon) => place(daemon, "log_file", `/var/log/salt/${daemon}`),
    userOf(daemon) {
      const { user } = daemon === "minion" ? minion : master;
      return user && user !== "root" ? String(user) : undefined;
    },
  };
}

/** The folder for copies of the host's own files, beside its configuration. */
export function backupDirOf(spec: MachineSpec, name: string): string {
  return `${layoutOf(spec).configDir}.before-saltern-${pathSegment(name)}`;
}

/** A new name for a folder of uploads. */
export function newUploadDir({ settings }: MachineSpec): string {
  return `${settings.tmp_dir.replace(/\/+$/, "")}-${randomUUID()}`;
}

/** The minion's keys. They are named one by one, since `pki_dir` may hold more than is ours. */
export function keyFiles({ pkiDir }: Layout): string[] {
  const names = ["minion.pem", "minion.pub", "minion_master.pub", "syndic_master.pub", "master_sign.pub"];
  return names.map((name) => posix.join(pkiDir, name));
}

/** A masterless host's copies of its roots, pillar among them, and the link that points its Salt at them. */
export function rootsFiles({ configDir }: Layout): [trees: string, link: string] {
  return [posix.join(configDir, "saltern"), posix.join(configDir, "minion.d", "saltern-roots.conf")];
}

/** All that makes a host a minion. No two have the same base name. */
export function minionFiles(layout: Layout): string[] {
  const names = ["minion", "minion.d", "minion_id", "grains"];
  return [...names.map((name) => posix.join(layout.configDir, name)), ...keyFiles(layout)];
}
