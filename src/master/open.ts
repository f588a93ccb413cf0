import { dirname, resolve } from "node:path";
import type { Mapping } from "../common/data.js";
import type { Reporter } from "../common/events.js";
import { type MasterAccess, machineSettings, type SshMasterSettings } from "../config/settings.js";
import type { Connector, Target } from "../ssh/host.js";
import { ApiMaster } from "./api/api-master.js";
import { DirectMaster, type DirectOptions } from "./direct/direct-master.js";
import { localMachine } from "./direct/local-machine.js";
import type { Master } from "./master.js";
import { masterOnHost } from "./on-host.js";

export interface MasterContext {
  /** The local master's configuration file. */
  masterFile: string;
  /** The main settings, whose `pki_dir` and `sock_dir` beat the local master's. */
  opts: Mapping;
  connector: Connector;
  report: Reporter;
}

/** Connects to nothing until the master is first asked. */
export function openMaster(access: Exclude<MasterAccess, "none">, context: MasterContext): Master {
  const { masterFile, opts, connector, report } = context;
  if (access === "local") return localMaster({ configFile: resolve(masterFile), overrides: opts, report });
  if ("api" in access) return new ApiMaster(access.api, report);
  if ("local" in access) {
    const { config_dir, bin_dir } = access.local;
    return localMaster({ configFile: resolve(config_dir, "master"), binDir: bin_dir, report });
  }
  const { host, port, config_dir: configDir } = access.ssh;
  const label = `the master at ${host}${port ? `:${port}` : ""}${configDir === "/etc/salt" ? "" : ` (${configDir})`}`;
  const connect = (signal: AbortSignal) => connector.connect(masterLogin(access.ssh), signal);
  return masterOnHost(connect, { label, configDir, address: host, report });
}

function localMaster(options: Omit<DirectOptions, "label" | "machine">): Master {
  const label = `the local master (${dirname(options.configFile)})`;
  return new DirectMaster({ ...options, label, machine: localMachine });
}

/** How to log in to a master. With neither a key nor a password, the agent is asked, as `ssh` would. */
export function masterLogin({ host, port, username, config_dir: _, ...login }: SshMasterSettings): Target {
  const ssh_agent = !login.key_filename && !login.password && Boolean(process.env.SSH_AUTH_SOCK);
  const settings = {
    ...machineSettings.parse({}),
    ...login,
    ssh_username: username ? [username] : undefined,
    ssh_agent,
    // A master is not booting, so a closed port is waited out no longer than one login may take.
    ssh_connect_timeout: 15,
  };
  return { host, port, settings };
}
