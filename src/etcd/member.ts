import type { IAuthenticateResponse } from "etcd3";
import type { ConnectionPool } from "etcd3/lib/connection-pool.js";
import { messageOf } from "../common/errors.js";
import { abortable } from "../common/wait.js";
import type { EtcdProfile } from "./profile.js";
import { overTls, secureContextOf } from "./tls.js";

// Only etcd3's connections and message types are used. Its own retries and logins take no signal and outlast deadlines.

export type Rpc = [service: "KV" | "Lease" | "Watch" | "Auth", method: string];

interface Stream<Reply> {
  write(request: object): void;
  on(event: "data", listener: (reply: Reply) => void): void;
  on(event: "error" | "end", listener: (error?: Error) => void): void;
  cancel(): void;
}

type Methods = Record<string, (...parameters: unknown[]) => Stream<never>>;

const STALE_LOGIN = /invalid auth token|revision of auth store is old|user name is empty/;

const CHANNEL = {
  // A shared connection would carry its back-off over to the next attempt.
  "grpc.use_local_subchannel_pool": 1,
  "grpc.enable_http_proxy": 0,
  "grpc.service_config_disable_resolution": 1,
  "grpc.max_receive_message_length": -1,
};

export async function openMembers({ endpoints, login, tls }: EtcdProfile): Promise<Member[]> {
  const context = tls && secureContextOf(tls);
  const { ConnectionPool: Pool } = await import("etcd3/lib/connection-pool.js");
  return endpoints.map((hosts) => {
    const grpcOptions = { ...CHANNEL, ...(context && overTls(hosts, context)) };
    return new Member(hosts, login, () => new Pool({ hosts, grpcOptions }));
  });
}

/** One etcd server. Each call is a single attempt that ends when its signal aborts. */
export class Member {
  readonly endpoint: string;
  readonly #login: EtcdProfile["login"];
  readonly #connect: () => ConnectionPool;
  #pool: ConnectionPool | undefined;
  #session: { token: Promise<string | undefined>; cancel: AbortController } | undefined;

  constructor(endpoint: string, login: EtcdProfile["login"], connect: () => ConnectionPool) {
    this.endpoint = endpoint;
    this.#login = login;
    this.#connect = connect;
  }

  call<Reply>(rpc: Rpc, request: object, signal: AbortSignal): Promise<Reply> {
    return this.#loggedIn(signal, (token) => this.#unary(rpc, request, token, signal));
  }

  /** Sends one request on a stream. `onReply` ends the exchange by calling `done`, or by throwing. */
  stream<Reply, Result>(
    rpc: Rpc,
    request: object,
    signal: AbortSignal,
    onReply: (reply: Reply, done: (result: Result) => void) => void,
  ): Promise<Result> {
    return this.#loggedIn(signal, async (token) => {
      const stream: Stream<Reply> = (await this.#method(rpc, token))((metadata) => [metadata]);
      const result = new Promise<Result>((resolve, reject) => {
        stream.on("error", reject);
        stream.on("end", () => reject(Object.assign(new Error("it closed the stream"), { code: 14 })));
        stream.on("data", (reply) => {
          try {
            onReply(reply, resolve);
          } catch (error) {
            reject(error);
          }
        });
      });
      stream.write(request);
      return abortable(result, signal).finally(() => stream.cancel());
    });
  }

  /** Calls under way go on; the next one makes a new connection. */
  disconnect(): void {
    this.#pool?.close();
    this.#pool = undefined;
    this.#session?.cancel.abort(Object.assign(new Error("the connection was dropped"), { code: 14 }));
    this.#session = undefined;
  }

  #method([service, method]: Rpc, token: string | undefined) {
    this.#pool ??= this.#connect();
    return this.#pool.withConnection(service, ({ client, metadata }) => {
      if (token) metadata.set("token", token);
      // A member that is cut off from the others then says so at once.
      metadata.set("hasleader", "true");
      return (parameters: (metadata: unknown) => unknown[]) =>
        (client as unknown as Methods)[method]?.(...parameters(metadata)) as Stream<never>;
    });
  }

  async #unary<Reply>(rpc: Rpc, request: object, token: string | undefined, signal: AbortSignal): Promise<Reply> {
    const start = await this.#method(rpc, token);
    let call: Stream<never> | undefined;
    const reply = new Promise<Reply>((resolve, reject) => {
      const settle = (error: Error | null, value: Reply): void => (error ? reject(error) : resolve(value));
      call = start((metadata) => [request, metadata, settle]);
    });
    return abortable(reply, signal).finally(() => signal.aborted && call?.cancel());
  }

  async #authenticate(signal: AbortSignal): Promise<string | undefined> {
    try {
      const login = this.#login ?? {};
      return (await this.#unary<IAuthenticateResponse>(["Auth", "authenticate"], login, undefined, signal)).token;
    } catch (error) {
      if (messageOf(error).includes("authentication is not enabled")) return undefined;
      throw error;
    }
  }

  async #loggedIn<T>(signal: AbortSignal, work: (token: string | undefined) => Promise<T>): Promise<T> {
    if (!this.#login) return work(undefined);
    for (let attempt = 1; ; attempt++) {
      const cancel = new AbortController();
      const isNewLogin = this.#session === undefined;
      this.#session ??= { token: this.#authenticate(cancel.signal), cancel };
      const session = this.#session;
      let loggedIn = false;
      try {
        const token = await abortable(session.token, signal);
        loggedIn = true;
        return await work(token);
      } catch (error) {
        // A token expires after five idle minutes, and with each change to users or roles.
        // To a watch, etcd 3.4 answers an expired token as it does a missing right.
        const stale = STALE_LOGIN.test(messageOf(error)) || (!isNewLogin && /permission denied/.test(messageOf(error)));
        if (this.#session === session && (stale || (!loggedIn && !signal.aborted))) this.#session = undefined;
        if (!stale || attempt === 3) throw error;
      }
    }
  }
}
