import type { Mapping } from "../../common/data.js";
import type { Daemon } from "../layout.js";

export interface ProbeOptions {
  /** Also find what would hinder an install: cloud-init or the package manager at work, and broken packages. */
  busy?: boolean;
  /** Also fetch the end of the minion's log, from this byte on. */
  logFrom?: number;
  /** Learn `saltVersion` even where that takes a start of Salt, which costs about a second. */
  version?: boolean;
}

export interface ConfigFile {
  path: string;
  text: string;
  settings: Mapping;
  /** Why it is not YAML that Salt reads. */
  fault?: string;
}

export interface MinionProcess {
  /** From its pid file, or else `servicePid`. Absent if no minion runs. */
  pid?: number;
  /** The process that the service manager started. Salt runs the minion proper in a child of it. */
  servicePid?: number;
}

/** What a host shows of Salt at one moment. */
export interface HostState {
  /** Salt's commands on its PATH, and `files`, `signed-in`, `master-key`, `master-config`, `stale-pid` and `systemd`. */
  has: Set<string>;
  /** The installed Salt, such as `3006.9`. Salt's own packages always tell it; others only with the option `version`. */
  saltVersion?: string;
  /** The addresses of its interfaces, without loopback and link-local ones. */
  addresses: string[];
  /** Salt's grain `machine_id`. Machines from one image may share it. */
  machineId?: string;
  /** The minion's configuration files, in the order that Salt reads them. */
  files: ConfigFile[];
  config: Mapping;
  grains?: string;
  /** The id that its files give it. */
  id?: string;
  hasPrivateKey: boolean;
  /** Its public key, unless the private one is missing or is known not to belong to it. */
  publicKey?: string;
  pids: { minion?: number; master?: number; syndic?: number };
  servicePid?: MinionProcess["servicePid"];
  /** The far port of each of the minion's open TCP connections. */
  ports: number[];
  logSize: number;
  log?: string;
  /** The daemons that the service manager knows. */
  services: Daemon[];
  /** Those of them that it does not start at boot. */
  disabled: Daemon[];
  /** What systemd last heard of the minion, if its unit has failed. */
  journal?: string;
  /** What must end before packages can be installed. */
  busy?: string;
  /** Packages that are half installed. `ours`: a deploy script that saltern ran left them so. */
  brokenPackages?: { names: string[]; ours: boolean };
}
