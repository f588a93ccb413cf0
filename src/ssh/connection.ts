import { setMaxListeners } from "node:events";
import { connect, type Socket } from "node:net";
import type { Duplex } from "node:stream";
import type { Client, ClientChannel, ExecOptions, PseudoTtyOptions, ServerHostKeyAlgorithm } from "ssh2";
import { codeOf, messageOf, SalternError } from "../common/errors.js";
import { tailOf } from "../common/lines.js";
import { abortable, seconds, withDeadline } from "../common/wait.js";
import type { Login } from "./credentials.js";
import { keyText } from "./known-hosts.js";
import { matchesList } from "./patterns.js";
import { runProxyCommand } from "./proxy-command.js";
import { addressOf, type Hop, nameOf } from "./route.js";
import type { Trust } from "./trust.js";

const HOST_KEY_ALGORITHMS: ServerHostKeyAlgorithm[] = [
  "ssh-ed25519",
  "ecdsa-sha2-nistp256",
  "ecdsa-sha2-nistp384",
  "ecdsa-sha2-nistp521",
  "rsa-sha2-512",
  "rsa-sha2-256",
  "ssh-rsa",
];
const ADMINISTRATIVELY_PROHIBITED = 1;
/** What OpenSSH says in place of its version, to an address under a penalty or when too many logins are under way. */
const TURNED_AWAY = /^(Not allowed at this time|Exceeded MaxStartups)/;

type ChannelCallback = (error: Error | undefined, channel: ClientChannel) => void;

/** One SSH connection, from the moment that it is dialled. */
export class Connection {
  readonly hop: Hop;
  readonly username: string;
  /** The server's key, once it has been accepted. */
  hostKey = "";
  /** How many channels are open. */
  channels = 0;
  readonly #client: Client;
  readonly #ended = new AbortController();
  #socket: Duplex | undefined;

  private constructor(client: Client, hop: Hop, username: string) {
    this.#client = client;
    this.hop = hop;
    this.username = username;
    setMaxListeners(0, this.ended);
  }

  /** One attempt to log in. Every failure but an abort has a code of its own. */
  static async open(
    hop: Hop,
    { login, trust, gateway }: { login: Login; trust: Trust; gateway: Connection | undefined },
    signal: AbortSignal,
  ): Promise<Connection> {
    // ssh2 is slow to load, and many commands never log in.
    const { default: ssh2 } = await import("ssh2");
    const connection = new Connection(new ssh2.Client(), hop, login.username);
    try {
      await withDeadline(nameOf(hop), { timeoutMs: hop.attemptMs, signal }, async (attempt) => {
        if (hop.proxyCommand) connection.#socket = runProxyCommand(hop, hop.proxyCommand, login.username);
        else connection.#socket = await (gateway ? gateway.#forward(hop, attempt) : dial(hop, attempt));
        await connection.#logIn(connection.#socket, login, trust);
      });
      return connection;
    } catch (error) {
      connection.close();
      signal.throwIfAborted();
      if (codeOf(error) !== "timeout") throw error;
      const within = `within ${seconds(hop.attemptMs)}`;
      throw connection.#socket ? dropped(hop, `it did not finish ${within}`) : unreachable(hop, `no answer ${within}`);
    }
  }

  /** Aborts, with the reason, when the connection is over. */
  get ended(): AbortSignal {
    return this.#ended.signal;
  }

  exec(command: string, options: ExecOptions, signal: AbortSignal): Promise<ClientChannel> {
    return this.#channel((done) => this.#client.exec(command, options, done), signal);
  }

  shell(pty: PseudoTtyOptions | false, signal: AbortSignal): Promise<ClientChannel> {
    return this.#channel((done) => this.#client.shell(pty, done), signal);
  }

  close(reason: unknown = new Error("it was closed")): void {
    if (this.ended.aborted) return;
    this.#ended.abort(reason);
    this.#client.end();
    // A server that has gone silent would never close its side.
    this.#socket?.destroy();
  }

  #logIn(socket: Duplex, login: Login, trust: Trust): Promise<void> {
    const { hop } = this;
    const isExpected = (algorithm: string): boolean =>
      trust.expected.some((key) => key.startsWith(`${algorithm.replace(/^rsa-sha2.*/, "ssh-rsa")} `));
    return new Promise((resolve, reject) => {
      let greeting = "";
      const fail = (error: unknown): void => {
        if (error instanceof SalternError) reject(error);
        else reject(TURNED_AWAY.test(greeting) ? blocked(hop, greeting) : loginFailure(hop, login, error));
        this.close(error);
      };
      this.#client
        .on("ready", resolve)
        .on("error", (error) => (error.level === "agent" ? login.note(`The agent: ${error.message}.`) : fail(error)))
        .on("end", () => fail(new Error("the host closed the connection")))
        .on("close", () => fail(new Error("the connection was closed")))
        .on("banner", (text) => {
          login.banner = tailOf(text);
        })
        .on("change password", () => fail(passwordExpired(hop, login)))
        .connect({
          sock: socket,
          username: login.username,
          authHandler: login.begin(),
          readyTimeout: 0,
          keepaliveInterval: hop.keepalive.intervalMs,
          keepaliveCountMax: hop.keepalive.count,
          algorithms: {
            serverHostKey: hostKeyAlgorithms(hop).toSorted((a, b) => Number(isExpected(b)) - Number(isExpected(a))),
          },
          // It must not be async: ssh2 would take the promise for a yes.
          hostVerifier: (blob: Buffer): boolean => {
            const objection = trust.objection(keyText(blob));
            if (objection) reject(objection);
            else this.hostKey = keyText(blob);
            if (trust.warning(keyText(blob))) login.withholdPassword();
            return objection === undefined;
          },
        });
      socket.prependOnceListener("data", (chunk: Buffer) => {
        greeting = chunk.toString("latin1", 0, 100).trim();
      });
    });
  }

  async #forward(to: Hop, signal: AbortSignal): Promise<Duplex> {
    try {
      return await this.#channel((done) => this.#client.forwardOut("127.0.0.1", 0, to.host, to.port, done), signal);
    } catch (cause) {
      if (this.ended.aborted) throw dropped(this.hop, messageOf(this.ended.reason));
      if ((cause as { reason?: unknown }).reason === ADMINISTRATIVELY_PROHIBITED) {
        const message = `The gateway ${addressOf(this.hop)} does not allow forwarding to ${addressOf(to)}.`;
        throw new SalternError("ssh-forwarding-refused", message, {
          fix: "Check AllowTcpForwarding and PermitOpen in its sshd_config, and the options of the authorized key.",
        });
      }
      const reason = messageOf(cause).replace("(SSH) Channel open failure: ", "");
      throw /refused/i.test(reason) ? portClosed(to) : unreachable(to, reason);
    }
  }

  #channel(request: (done: ChannelCallback) => void, signal: AbortSignal): Promise<ClientChannel> {
    const opening = new Promise<ClientChannel>((resolve, reject) => {
      signal.throwIfAborted();
      request((error, channel) => {
        if (error) return reject(error);
        this.channels++;
        channel.once("close", () => this.channels--);
        // A write that crosses the channel's closing is no news: its reader hears of the closing.
        channel.on("error", () => channel.close());
        if (signal.aborted) channel.resume().close();
        resolve(channel);
      });
    });
    return abortable(abortable(opening, this.ended), signal);
  }
}

/** Those that `HostKeyAlgorithms` leaves. A list that starts with `+` or `^` only adds to the usual ones. */
function hostKeyAlgorithms(hop: Hop): ServerHostKeyAlgorithm[] {
  const [, sign, list = ""] = /^([-+^]?)(.*)/.exec(hop.hostKeyAlgorithms ?? "*") ?? [];
  if (sign === "+" || sign === "^") return HOST_KEY_ALGORITHMS;
  const allowed = HOST_KEY_ALGORITHMS.filter((name) => matchesList(name, list.split(",")) !== (sign === "-"));
  if (allowed.length > 0) return allowed;
  throw new SalternError("ssh-no-common-algorithm", `HostKeyAlgorithms for ${nameOf(hop)} has none of saltern's.`, {
    fix: `Allow one of ${HOST_KEY_ALGORITHMS.join(", ")}. Host certificates are not supported.`,
  });
}

function dial(hop: Hop, signal: AbortSignal): Promise<Socket> {
  const socket = connect({
    host: hop.host,
    port: hop.port,
    family: hop.family,
    localAddress: hop.bindAddress,
    noDelay: true,
  });
  const connected = new Promise((resolve, reject) => socket.on("connect", resolve).on("error", reject));
  return abortable(connected, signal).then(
    () => socket,
    (cause) => {
      socket.destroy();
      if (codeOf(cause) === "ECONNREFUSED") throw portClosed(hop);
      if (codeOf(cause) !== "ENOTFOUND") throw unreachable(hop, messageOf(cause));
      throw new SalternError("ssh-unknown-host", `The name "${hop.host}" has no address.`, {
        fix: `Correct ${hop.isGateway ? "the gateway's name" : "it, or set ssh_host"}.`,
      });
    },
  );
}

function seenFrom({ via }: Hop): string {
  return via ? `, from ${nameOf(via)}` : "";
}

function portClosed(hop: Hop): SalternError {
  return new SalternError("ssh-port-closed", `The connection to ${nameOf(hop)} was refused${seenFrom(hop)}.`, {
    fix: "Check the port, and that an SSH server listens there.",
  });
}

function unreachable(hop: Hop, reason: string): SalternError {
  return new SalternError("ssh-unreachable", `Could not reach ${nameOf(hop)}${seenFrom(hop)}: ${reason}.`, {
    fix: "Check the address, and that firewalls and security groups let SSH in.",
  });
}

function blocked(hop: Hop, output: string): SalternError {
  return new SalternError("ssh-blocked", `The SSH server at ${nameOf(hop)} takes no connection from here for now.`, {
    output,
    fix: "It has seen too many logins from this address. See PerSourcePenalties and MaxStartups in its sshd_config.",
  });
}

function dropped(hop: Hop, reason: string, output?: string): SalternError {
  return new SalternError("ssh-handshake-failed", `The login to ${nameOf(hop)} broke off: ${reason}.`, {
    output,
    fix: "Check that this port is SSH's, and read the server's log.",
  });
}

function passwordExpired(hop: Hop, { username }: Login): SalternError {
  return new SalternError("ssh-password-expired", `The password of ${username} at ${nameOf(hop)} has expired.`, {
    fix: "Log in by hand and change it.",
  });
}

function loginFailure(hop: Hop, login: Login, error: unknown): SalternError {
  const reason = messageOf(error);
  if (/authentication (methods failed|failures)/i.test(reason)) return login.refusal();
  if (!/no matching/i.test(reason)) return dropped(hop, reason, login.banner);
  return new SalternError("ssh-no-common-algorithm", `Could not agree with ${nameOf(hop)}: ${reason}.`, {
    fix: "Let its SSH server use a common algorithm; docs/ssh.md names some.",
  });
}
