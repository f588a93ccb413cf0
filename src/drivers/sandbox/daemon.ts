import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { messageOf, SalternError } from "../../common/errors.js";
import { readIfPresent } from "../../common/files.js";
import { tailOf } from "../../common/lines.js";
import { waitFor } from "../../common/wait.js";
import { Channel } from "../../sandbox/channel.js";
import { processesOf, runsProgram } from "../../sandbox/processes.js";

export interface Daemon {
  /** Such as `salt-master`, in the root's `bin`. */
  name: string;
  root: string;
  configDir: string;
  env: NodeJS.ProcessEnv;
  /** Where it listens once it is ready. */
  listens?: { host: string; port: number };
}

const START_TIMEOUT_MS = 120_000;

async function accepts({ host, port }: { host: string; port: number }): Promise<boolean> {
  const channel = await Channel.open(host, port).catch(() => undefined);
  channel?.close();
  return channel !== undefined;
}

export async function isRunning({ name, root, listens }: Daemon): Promise<boolean> {
  const pid = Number(await readIfPresent(join(root, "var", "run", `${name}.pid`)));
  return runsProgram(pid, name) && (!listens || accepts(listens));
}

/** Starts one of Salt's daemons, real or not, and waits until it is ready. */
export async function startDaemon(daemon: Daemon, signal: AbortSignal): Promise<void> {
  const { name, root, configDir, env } = daemon;
  const deadline = { timeoutMs: START_TIMEOUT_MS, signal, maxIntervalMs: 250 };
  try {
    await promisify(execFile)(join(root, "bin", name), ["-c", configDir, "-d"], {
      env,
      signal,
      timeout: START_TIMEOUT_MS,
    });
    const isUp = async (): Promise<boolean> => {
      if (await isRunning(daemon)) return true;
      // Real Salt exits 0 once it has forked, whatever happens next.
      if (processesOf(root).length === 0) throw new Error("it ended at once.");
      return false;
    };
    await waitFor(`${name} to start`, isUp, deadline);
  } catch (cause) {
    signal.throwIfAborted();
    const log = await readIfPresent(join(root, "var", "log", "salt", name.replace("salt-", "")));
    throw new SalternError("sandbox-daemon-failed", `The sandbox's ${name} did not start: ${messageOf(cause).trim()}`, {
      output: tailOf(log ?? ""),
      fix: `Check its configuration in ${configDir}. The sandbox's own master takes its settings from \`master_config\`.`,
      cause,
    });
  }
}
