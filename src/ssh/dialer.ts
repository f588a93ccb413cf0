import { setMaxListeners } from "node:events";
import { codeOf, SalternError } from "../common/errors.js";
import type { Reporter } from "../common/events.js";
import { abortable } from "../common/wait.js";
import { Connection } from "./connection.js";
import { credentialsFor, Login } from "./credentials.js";
import type { HostKeyMemory, Target } from "./host.js";
import { Penalties } from "./penalties.js";
import type { PrivateKeys } from "./private-keys.js";
import { isRefusal, isTransient } from "./retry.js";
import { addressOf, type Hop } from "./route.js";
import { trustIn } from "./trust.js";

export interface DialOptions {
  hostKeys?: Target["hostKeys"];
  signal: AbortSignal;
}

/** Makes single attempts to log in, and owns the connections that come of them. */
export class Dialer {
  readonly #memory: HostKeyMemory;
  readonly #privateKeys: PrivateKeys;
  readonly #report: Reporter;
  readonly #penalties = new Penalties();
  readonly #gateways = new Map<string, Promise<Connection>>();
  readonly #open = new Set<Connection>();
  readonly #closed = new AbortController();

  constructor(memory: HostKeyMemory, privateKeys: PrivateKeys, report: Reporter) {
    this.#memory = memory;
    this.#privateKeys = privateKeys;
    this.#report = report;
    setMaxListeners(0, this.closed);
  }

  get closed(): AbortSignal {
    return this.#closed.signal;
  }

  /** How long the next login to this server must wait. */
  delay(hop: Hop): number {
    return this.#penalties.delay(hop.identity);
  }

  /** Offers each credential once. A server allows only a few tries, so that may take more than one connection. */
  async dial(hop: Hop, username: string, { hostKeys, signal }: DialOptions): Promise<Connection> {
    const login = new Login(hop, username, await credentialsFor(hop, this.#privateKeys));
    await abortable(login.listAgentKeys(), signal);
    const trust = await trustIn(hop, this.#memory, hostKeys, signal);
    for (;;) {
      const gateway = hop.via && (await abortable(this.#gateway(hop.via), signal));
      await this.#penalties.wait(hop.identity, signal);
      this.#report({ type: "log", level: "trace", message: `ssh login: ${username}@${addressOf(hop)}` });
      let connection: Connection | undefined;
      try {
        connection = await Connection.open(hop, { login, trust, gateway }, signal);
        this.#keep(connection);
        const problem = trust.warning(connection.hostKey);
        if (problem) this.#report({ type: "warning", problem });
        else await trust.remember(connection.hostKey, signal);
        return connection;
      } catch (error) {
        connection?.close();
        if (!isRefusal(error)) throw error;
        this.#penalties.add(hop.identity);
        if (login.hasMoreToOffer) continue;
        // A gateway's refusal has a code of its own, so that it is not waited out like a booting machine's.
        throw hop.isGateway ? new SalternError("ssh-gateway-refused", error.message, error) : error;
      }
    }
  }

  close(): void {
    this.#closed.abort(new SalternError("ssh-connection-lost", "The run's SSH connections have been closed."));
    for (const connection of [...this.#open].reverse()) connection.close();
  }

  #keep(connection: Connection): void {
    this.closed.throwIfAborted();
    this.#open.add(connection);
    connection.ended.addEventListener("abort", () => this.#open.delete(connection));
  }

  #gateway(hop: Hop): Promise<Connection> {
    const id = gatewayId(hop);
    const known = this.#gateways.get(id);
    if (known) return known;
    const opening = this.dial(hop, hop.usernames[0] ?? "root", { signal: this.closed });
    this.#gateways.set(id, opening);
    opening.then(
      ({ ended }) => {
        if (ended.aborted) this.#gateways.delete(id);
        else ended.addEventListener("abort", () => this.#gateways.delete(id));
      },
      // A refusal is kept, or every host would repeat it and the bastion might lock us out.
      (error) => (isTransient(error) || !codeOf(error)?.startsWith("ssh-")) && this.#gateways.delete(id),
    );
    return opening;
  }
}

/** Candidate keys are left out, since each cloud machine brings its own. */
function gatewayId({ via, keyFiles, ...hop }: Hop): string {
  return JSON.stringify([
    hop,
    keyFiles.filter(({ setting }) => setting).map(({ path }) => path),
    via && gatewayId(via),
  ]);
}
