import { SalternError } from "../common/errors.js";
import { tailOf } from "../common/lines.js";
import { fingerprint, sameKey } from "../common/salt-keys.js";
import type { HostState } from "./probe.js";

export interface Expected {
  minionId: string;
  /** Absent if we cannot know which key it should have. */
  publicKey: string | undefined;
  level: "ping" | "connected" | "pending";
  configDir: string;
  /** Otherwise no script is to blame. */
  scriptRan: boolean | undefined;
}

const REJECTED = /rejected this minion's public key|has rejected/i;
const PENDING = /has cached the public key/i;
const READY = /ready to receive requests/i;
const WRONG_MASTER = /fingerprint .*does not match|master key has changed|public key did not authenticate/i;

const SEE_LOG = "Its log may say why. Running salt-minion -l debug on the host says more.";
const TAKE_BACK = "The host has become another minion. To take it back, saltify it with --replace-key.";

export function fault(state: HostState, code: string, message: string, fix: string): SalternError {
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
export function judgeFiles(state: HostState, expected: Expected): SalternError | undefined {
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

function lastWord(log: string | undefined): RegExp | undefined {
  const lines = (log ?? "").split("\n").reverse();
  return lines.map((line) => [REJECTED, PENDING, READY, WRONG_MASTER].find((word) => word.test(line))).find(Boolean);
}

/** What a running minion still lacks. It may yet come right. */
export function judgeLink(state: HostState, expected: Expected): SalternError | undefined {
  const { minionId, level, configDir, scriptRan } = expected;
  const { config, ports } = state;
  if (state.id === undefined || !state.hasPrivateKey) {
    const fix = scriptRan
      ? "Have the script put the uploaded files there, or set minion_config_dir to where it puts them."
      : "Check minion_config_dir. If the files were removed, saltify the host to repair it.";
    return fault(state, "minion-not-configured", `The minion has no id or no key in ${configDir}.`, fix);
  }
  const [returnPort, publishPort] = [Number(config.master_port ?? 4506), Number(config.publish_port ?? 4505)];
  const master = [config.master ?? "salt"].flat().join(", ");
  const returnPorts = [returnPort, ...[...master.matchAll(/:(\d+)(?:,|$)/g)].map((match) => Number(match[1]))];
  const reached = ports.some((port) => returnPorts.includes(port));
  // A master can name another publish port at sign-in. A ping will show whether that is what this connection is.
  const named = level === "ping" && !config.publish_port && ports.some((port) => !returnPorts.includes(port));
  if (ports.includes(publishPort) || named) return undefined;

  const said = lastWord(state.log);
  if (said === WRONG_MASTER) {
    const fix =
      "Check that minion.master names the master that master_access reaches, and master_finger if you set it.";
    return fault(state, "wrong-master", `The master at ${master} has another key than the minion expects.`, fix);
  }
  if (said === REJECTED) {
    const fix = `Compare the keys with salt-key -f ${minionId} and salt-call --local key.finger.`;
    return fault(state, "minion-rejected", `The master at ${master} has rejected the minion's key.`, fix);
  }
  if (level === "pending" && reached && (said === PENDING || !state.log?.trim())) return undefined;
  if (said === PENDING && level !== "pending") {
    const fix = "Check that minion.master names the master that master_access reaches.";
    return fault(state, "minion-not-accepted", `The minion reached ${master}, but its key is not accepted there.`, fix);
  }
  const port = reached ? `its publish port, ${publishPort}` : `port ${returnPorts.at(-1)}`;
  const fix = `Check minion.master, and that the host can reach its ports ${publishPort} and ${returnPorts.at(-1)}.`;
  return fault(state, "master-not-reached", `The minion runs, but cannot reach its master ${master} on ${port}.`, fix);
}
