// The named causes for which a minion fails its verification.
import { SalternError } from "../common/errors.js";
import { tailOf } from "../common/lines.js";
import { fingerprint, sameKey } from "../common/salt-keys.js";
import type { MachineSpec } from "../config/config.js";
import { daemonsOf, startsAtBoot } from "./intent.js";
import type { Daemon } from "./layout.js";
import type { HostState } from "./platform/host-state.js";

export interface Expected {
  minionId: string;
  /** Absent if we cannot know which key it should have. */
  publicKey: string | undefined;
  level: "ping" | "connected" | "pending";
  /** How many masters can be asked to ping it. */
  pinged: number;
  configDir: string;
  /** Otherwise no script is to blame. */
  scriptRan: boolean | undefined;
}

const SEE_LOG = "Its log may say why. Running salt-minion -l debug on the host says more.";
const TAKE_BACK = "The host has become another minion. To take it back, saltify it with --replace-key.";

export function fault(state: HostState, code: string, message: string, fix?: string): SalternError {
  const unreadable = state.files.find((file) => file.fault)?.fault;
  const said = [state.log?.trim() || state.journal, unreadable];
  return new SalternError(code, message, { fix, output: tailOf(said.filter(Boolean).join("\n")) });
}

export function notInstalled(
  state: HostState,
  program: string,
  scriptRan: boolean | undefined,
): SalternError | undefined {
  if (state.has.has(program)) return undefined;
  const fix = scriptRan
    ? "Check that `script` names a script that installs Salt, and read its output."
    : "If it was removed, saltify the host to install it again.";
  return fault(state, "salt-not-installed", `Salt is not installed: the host has no ${program}.`, fix);
}

/** What is wrong with the host's files. Waiting would not mend it. */
export function fileFault(state: HostState, expected: Expected): SalternError | undefined {
  const { minionId, publicKey, configDir, scriptRan } = expected;
  const missing = state.pids.minion ? undefined : notInstalled(state, "salt-minion", scriptRan);
  if (missing) return missing;
  if (state.id !== undefined && state.id !== minionId) {
    const fix = scriptRan
      ? `Have the script keep the uploaded minion file, and look for \`id\` in ${configDir}/minion.d.`
      : TAKE_BACK;
    return fault(state, "wrong-minion-id", `The minion has the id "${state.id}", and not "${minionId}".`, fix);
  }
  if (!state.hasPrivateKey || !publicKey || sameKey(state.publicKey, publicKey)) return undefined;
  const found = state.publicKey ? `its own is ${fingerprint(state.publicKey)}` : "its two key files do not match";
  const fix = scriptRan
    ? `Have the script put the uploaded minion.pem and minion.pub in ${configDir}/pki/minion.`
    : TAKE_BACK;
  return fault(state, "wrong-minion-key", `The minion has another key than the one for "${minionId}": ${found}.`, fix);
}

export function notRunning(state: HostState, wasSeen: boolean, { scriptRan }: Expected): SalternError {
  if (!wasSeen && !scriptRan && state.disabled.includes("minion") && state.journal === undefined) {
    const fix = "Start and enable it on the host. Applying its profile or map again does that for a saltified host.";
    return new SalternError("minion-not-running", "The salt-minion service is stopped and disabled.", { fix });
  }
  if (wasSeen || state.has.has("stale-pid") || state.log?.trim() || state.journal !== undefined) {
    return fault(state, "minion-died", "The minion was started, but it has died: no salt-minion is running.", SEE_LOG);
  }
  const fix = scriptRan
    ? "Have the script start salt-minion, or set `verify: none` if it should not."
    : "Start salt-minion on the host, or saltify the host to repair it.";
  const elsewhere = "If it does run, set minion.pidfile to its pid file.";
  const message = "Salt is installed, but the minion was never started.";
  return fault(state, "minion-not-running", message, `${fix} ${elsewhere}`);
}

export function restarting(state: HostState): SalternError {
  return fault(state, "minion-restarting", "The minion keeps restarting: its pid does not stay the same.", SEE_LOG);
}

/** A running minion may yet write its id and its key. */
export function notConfigured(state: HostState, { configDir, scriptRan }: Expected): SalternError | undefined {
  if (state.id !== undefined && state.hasPrivateKey) return undefined;
  const fix = scriptRan
    ? "Have the script put the uploaded files there, or set minion_config_dir to where it puts them."
    : "Check minion_config_dir. If the files were removed, saltify the host to repair it.";
  return fault(state, "minion-not-configured", `The minion has no id or no key in ${configDir}.`, fix);
}

export function notEnabled(spec: MachineSpec, state: HostState, daemon: Daemon): SalternError | undefined {
  if (!startsAtBoot(spec) || !daemonsOf(spec).includes(daemon) || !state.disabled.includes(daemon)) return undefined;
  return new SalternError(`${daemon}-not-enabled`, `salt-${daemon} runs, but its service would not start at boot.`, {
    fix: "Enable it on the host, or saltify the host to repair it. If that is wanted, set `enable_service: false`.",
  });
}
