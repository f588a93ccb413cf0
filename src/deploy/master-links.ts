// Whether a minion is connected to its masters, and if it is not, why.
import type { Mapping } from "../common/data.js";
import type { SalternError } from "../common/errors.js";
import type { HostContext } from "./context.js";
import { type Expected, fault } from "./minion-faults.js";
import type { HostState } from "./platform/host-state.js";
import { platformOf } from "./platform/index.js";
import type { Address } from "./platform/platform.js";
import { masterVersions, whyIncompatible } from "./versions.js";

const REJECTED = /rejected this minion's public key|has rejected/i;
const PENDING = /has cached the public key/i;
const READY = /ready to receive requests/i;
const WRONG_MASTER = /fingerprint .*does not match|master key has changed|public key did not authenticate/i;

const SAME_MASTER = "Check that minion.master names the master that master_access reaches";

/** Each master of a minion's configuration, with the port that it signs in at. */
export function masterAddresses(config: Mapping): Address[] {
  return [...new Set([config.master ?? "salt"].flat().map(String))].map((entry) => {
    const [, host = entry, port] = /^\[(.+)\](?::(\d+))?$/.exec(entry) ?? /^([^:]+):(\d+)$/.exec(entry) ?? [];
    return { host, port: Number(port ?? config.master_port ?? 4506) };
  });
}

/** The port on which the minion listens to all of its masters. With none, or with 4506, Salt takes the one that each names. */
function fixedPublishPort({ publish_port }: Mapping): number | undefined {
  return publish_port && Number(publish_port) !== 4506 ? Number(publish_port) : undefined;
}

/** How many masters the minion serves at once: all of a list, unless its `master_type` has it choose one. */
export function activeMasters(config: Mapping): number {
  return (config.master_type ?? "str") === "str" ? masterAddresses(config).length : 1;
}

function lastWord(log: string | undefined): RegExp | undefined {
  const lines = (log ?? "").split("\n").reverse();
  return lines.map((line) => [REJECTED, PENDING, READY, WRONG_MASTER].find((word) => word.test(line))).find(Boolean);
}

/** The minion's open connections to the ports that masters are signed in at, and to those that they publish on. */
function connections({ config, ports }: HostState, { level, pinged }: Expected): { signIn: number; publish: number } {
  const signInPorts = masterAddresses(config).map(({ port }) => port);
  const others = ports.filter((port) => !signInPorts.includes(port));
  // A master can name another publish port at sign-in. Its ping will show whether that is what a connection is.
  const allPinged = level === "ping" && pinged >= activeMasters(config);
  const fixed = fixedPublishPort(config);
  const anyPort = fixed === undefined && (allPinged || new Set(signInPorts).size > 1);
  const publish = anyPort ? others : others.filter((port) => port === (fixed ?? 4505));
  return { signIn: ports.length - others.length, publish: publish.length };
}

/** What a running minion's connections still lack. It may yet come right. */
export function linkFault(state: HostState, expected: Expected): SalternError | undefined {
  const { minionId, level } = expected;
  const needed = activeMasters(state.config);
  const { signIn, publish } = connections(state, expected);
  if (publish >= needed) return undefined;
  if (state.has.has("no-way-to-list-ports")) {
    if (level === "ping" && expected.pinged >= needed) return undefined;
    const message = "The minion's connections cannot be seen: the host has no /proc, sockstat or lsof.";
    return fault(state, "cannot-verify", message, "Install lsof there, or give master_access for each master.");
  }
  const master = [state.config.master ?? "salt"].flat().join(", ");
  const said = lastWord(state.log);
  if (said === WRONG_MASTER) {
    const fix = `${SAME_MASTER}, and master_finger if you set it.`;
    return fault(state, "wrong-master", `The master at ${master} has another key than the minion expects.`, fix);
  }
  if (said === REJECTED) {
    const fix = `Compare the keys with salt-key -f ${minionId} and salt-call --local key.finger.`;
    return fault(state, "minion-rejected", `The master at ${master} has rejected the minion's key.`, fix);
  }
  const waits = said === PENDING || !state.log?.trim() || publish > 0;
  if (level === "pending" && Math.max(signIn, publish) >= needed && waits) return undefined;
  if (said === PENDING && level !== "pending") {
    const where = needed > 1 ? "on each of them" : "there";
    const message = `The minion reached ${master}, but its key is not accepted ${where}.`;
    return fault(state, "minion-not-accepted", message, `${SAME_MASTER}.`);
  }
  const what = publish > 0 ? `only ${publish} of its ${needed} masters, ${master}` : `its master ${master}`;
  const fix = "Its log may say why. Running salt-minion -l debug on the host says more.";
  return fault(
    state,
    "minion-not-signed-in",
    `The minion runs, but has ${publish > 0 ? "" : "not "}signed in to ${what}.`,
    fix,
  );
}

/** The first of its masters' ports that the host cannot connect to. `false` if it can, `undefined` if it cannot try. */
async function closedPort(
  context: HostContext,
  { config }: HostState,
): Promise<(Address & { why: string }) | false | undefined> {
  const masters = masterAddresses(config);
  // Masters that each have a port of their own will each publish on another, which only they know.
  const isUsual = new Set(masters.map(({ port }) => port)).size === 1 && !config.master_port;
  const port = fixedPublishPort(config) ?? (isUsual ? 4505 : undefined);
  const publishing = port === undefined ? [] : masters.map(({ host }) => ({ host, port }));
  const addresses = [...masters, ...publishing];
  const outcomes = await platformOf(context).tryConnections(addresses);
  if (!outcomes) return undefined;
  const closed = addresses.flatMap((address, index) => {
    const why = outcomes[index];
    return typeof why === "string" ? [{ ...address, why }] : [];
  });
  const cutOff = new Set(closed.map(({ host }) => host)).size;
  const oneIsEnough = activeMasters(config) < masters.length && cutOff < new Set(masters.map(({ host }) => host)).size;
  return (!oneIsEnough && closed[0]) || false;
}

/** The cause, once a minion has had its time to sign in. The network is blamed only if a connection fails. */
export async function whyNotSignedIn(
  context: HostContext,
  state: HostState,
  lack: SalternError,
): Promise<SalternError> {
  const closed = await closedPort(context, state);
  if (closed) {
    const { host, port, why } = closed;
    const message = `The minion runs, but cannot reach its master ${host} on port ${port}. The host says: ${why}.`;
    return fault(state, "master-not-reached", message, "Check minion.master, and the firewalls between the two.");
  }
  const version = context.saltVersion;
  for (const master of version ? await masterVersions(context) : []) {
    const why = version && whyIncompatible(version, master);
    if (why) return fault(state, "salt-version-incompatible", why, `Give the minion Salt ${master.version}.`);
  }
  if (closed === undefined) return lack;
  return fault(
    state,
    lack.code,
    `${lack.message} The host can connect to it, so the network is not the cause.`,
    lack.fix,
  );
}
