import { codeOf, SalternError } from "../common/errors.js";
import { seconds, waitFor } from "../common/wait.js";
import type { HostContext } from "./context.js";
import { type HostState, probe } from "./probe.js";

const MOST_LOST_CONNECTIONS = 10;

/** The host's state once its first boot is over. sshd may restart meanwhile, and cloud-init may yet write Salt's files. */
export function settledState(site: HostContext): Promise<HostState> {
  const { spec, report, signal } = site;
  const timeoutMs = spec.settings.script_timeout * 1000;
  let busy: string | undefined;
  let lost = 0;
  const look = async (): Promise<HostState | undefined> => {
    try {
      const state = await probe(site, { busy: true });
      if (!state.busy) return state;
      if (state.busy !== busy) report({ type: "notice", machine: spec.name, message: `Waiting for ${state.busy}.` });
      busy = state.busy;
    } catch (error) {
      if (codeOf(error) !== "ssh-connection-lost" || ++lost > MOST_LOST_CONNECTIONS) throw error;
    }
    return undefined;
  };
  const onTimeout = (): Error =>
    new SalternError("host-busy", `After ${seconds(timeoutMs)}, ${busy ?? "the host"} was still at work.`, {
      fix: "See on the host what it waits for, or raise script_timeout.",
    });
  return waitFor("the host to be idle", look, { timeoutMs, signal, intervalMs: 250, maxIntervalMs: 3000, onTimeout });
}
