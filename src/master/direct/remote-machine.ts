import pLimit from "p-limit";
import type { Host } from "../../ssh/host.js";
import { Lifetime } from "../lifetime.js";
import { SharedWork } from "../shared-work.js";
import { relayBus, SALT_PATH } from "./bus-relay.js";
import type { MasterMachine } from "./machine.js";
import { shellKeyFiles } from "./shell-files.js";

/** A default sshd allows ten channels, and the bus and the `salt` commands need theirs. */
const FILE_COMMANDS = 3;

/** A master's machine over one SSH connection, made when first needed. `address` is the one that we dial. */
export function remoteMachine(
  connect: (signal: AbortSignal) => Promise<Host>,
  name: string,
  address?: string,
): MasterMachine {
  const lifetime = new Lifetime();
  const host = new SharedWork(async () => {
    const opened = await connect(lifetime.signal);
    if (lifetime.signal.aborted) opened.close();
    lifetime.signal.throwIfAborted();
    lifetime.signal.addEventListener("abort", () => opened.close());
    return opened;
  });
  const run: MasterMachine["run"] = async (script, options) =>
    (await host.get(options.signal)).run(`${SALT_PATH}\n${script}`, { ...options, root: true });
  const channels = pLimit(FILE_COMMANDS);

  return {
    name,
    run,
    open: async (script, options) =>
      (await host.get(options.signal)).open(`${SALT_PATH}\n${script}`, { ...options, root: true }),
    async addresses(signal) {
      const script = "uname -n; hostname -I";
      const { stdout } = await run(script, { subject: "the master's addresses", timeoutMs: 30_000, signal });
      return [...new Set([address ?? "", ...stdout.split(/\s+/)])].filter(Boolean);
    },
    keyFiles: (pkiDir) => shellKeyFiles({ run: (script, options) => channels(run, script, options) }, pkiDir),
    openSocket: async (socket, signal) => relayBus(await host.get(signal), socket, signal),
    close: () => lifetime.end(),
  };
}
