import { codeOf, SalternError } from "../common/errors.js";
import { seconds, waitFor } from "../common/wait.js";
import type { HostContext } from "./context.js";
import { type HostState, probe } from "./probe.js";

/** How it looks from outside when sshd restarts, or lets us in but runs a command of its own. */
const NOT_READY = /^ssh-(connection-lost|no-shell|port-closed|handshake-failed|unreachable)$/;
/** The default of `ssh_connect_timeout` for a new machine. */
const CONNECT_S = 900;
const MOST_LOST_CONNECTIONS = 10;

/**
 * The host's state once its first boot is over. sshd may restart meanwhile, and cloud-init may yet write Salt's files.
 * `booting`: a machine that is new, which gets until its connect deadline to take commands.
 */
export function settledState(context: HostContext, booting = false): Promise<HostState> {
  const { spec, report, signal } = context;
  const { script_timeout, ssh_connect_timeout = CONNECT_S } = spec.settings;
  const connectBy = performance.now() + ssh_connect_timeout * 1000;
  let busy: string | undefined;
  let lost = 0;
  const waitingFor = (what: string, words?: string): undefined => {
    const message = words ? `Waiting for ${what}. It says:\n${words}` : `Waiting for ${what}.`;
    if (what !== busy) report({ type: "notice", machine: spec.name, message });
    busy = what;
  };
  const idleState = async (): Promise<HostState | undefined> => {
    try {
      const state = await probe(context, { busy: true, version: true });
      return state.busy ? waitingFor(state.busy) : state;
    } catch (error) {
      if (codeOf(error) === "ssh-connection-lost" && ++lost <= MOST_LOST_CONNECTIONS) return undefined;
      if (!booting || !NOT_READY.test(codeOf(error) ?? "") || performance.now() > connectBy) throw error;
      return waitingFor("the host's first boot", (error as SalternError).output);
    }
  };
  const timeoutMs = script_timeout * 1000;
  const onTimeout = (): Error =>
    new SalternError("host-busy", `After ${seconds(timeoutMs)}, ${busy ?? "the host"} was still at work.`, {
      fix: "See on the host what it waits for, or raise script_timeout.",
    });
  const pace = { intervalMs: 250, maxIntervalMs: 3000 };
  return waitFor("the host to be idle", idleState, { timeoutMs, signal, ...pace, onTimeout });
}
