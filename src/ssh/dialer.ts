import { setMaxListeners } from "node:events";
import { codeOf, SalternError } from "../common/errors.js";
import type { Reporter } from "../common/events.js";
import { abortable } from "../common/wait.js";
import { Connection } from "./connection.js";
import { credentialsFor, Login } from "./credentials.js";
import type { HostKeyMemory, Target } from "./host.js";
import type { PrivateKeys } from "./private-keys.js";
import { isRefusal, isTransient } from "./retry.js";
import { addressOf, type Hop } from "./route.js";
import { trustIn } from "./trust.js";

export interface DialOptions {
  hostKeys?: Target["hostKeys"];
  /** Throws a refusal if a login that worked is of no use. */
  probe?(connection: Connection): Promise<void>;
  signal: AbortSignal;
}

/** Makes single attempts to log in, and owns the connections that come of them. */
export class Dialer {
  readonly #memory: HostKeyMemory;
  readonly #privateKeys: PrivateKeys;
  readonly #report: Reporter;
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

  /** Tries each login name once. OpenSSH wants a new connection for each. */
  async dial(hop: Hop, { hostKeys, probe, signal }: DialOptions): Promise<Connection> {
    const credentials = await credentialsFor(hop, this.#privateKeys);
    const trust = await trustIn(hop, this.#memory, hostKeys, signal);
    const gateway = hop.via && (await abortable(this.#gateway(hop.via), signal));
    const refusals: SalternError[] = [];
    for (const username of hop.usernames) {
      this.#report({ type: "log", level: "trace", message: `ssh login: ${username}@${addressOf(hop)}` });
      let connection: Connection | undefined;
      try {
        connection = await Connection.open(
          hop,
          { login: new Login(hop, username, credentials), trust, gateway },
          signal,
        );
        this.#keep(connection);
        await trust.remember(connection.hostKey, signal);
        await probe?.(connection);
        return connection;
      } catch (error) {
        connection?.close();
        if (!isRefusal(error)) throw error;
        refusals.push(error);
      }
    }
    const [first, ...others] = refusals as [SalternError, ...SalternError[]];
    const also = others.length > 0 ? ` It also refused ${hop.usernames.slice(1).join(", ")}.` : "";
    // A gateway's refusal has a code of its own, so that it is not waited out like a booting machine's.
    throw new SalternError(hop.isGateway ? "ssh-gateway-refused" : first.code, first.message + also, first);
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
    const opening = this.dial(hop, { signal: this.closed });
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
