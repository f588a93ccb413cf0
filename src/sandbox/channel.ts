import { once } from "node:events";
import { connect, type Server, type Socket } from "node:net";
import { createInterface } from "node:readline";
import { isMapping, type Mapping } from "../common/data.js";

/** The stand-in's wire: one JSON mapping a line, over TCP. It is neither ZeroMQ nor encrypted. */
export class Channel {
  readonly socket: Socket;
  readonly closed: Promise<void>;
  readonly #lines: AsyncIterator<string>;
  #lastRequest: Promise<unknown> = Promise.resolve();

  constructor(socket: Socket) {
    this.socket = socket.setNoDelay();
    const lines = createInterface({ input: socket });
    this.#lines = lines[Symbol.asyncIterator]();
    // To both ends a broken connection is a closed one, which `receive` and `closed` report.
    lines.on("error", () => socket.destroy());
    socket.on("error", () => socket.destroy());
    this.closed = new Promise((resolve) => socket.once("close", () => resolve(lines.close())));
  }

  static async open(host: string, port: number): Promise<Channel> {
    const socket = connect({ host, port });
    const timer = setTimeout(() => socket.destroy(new Error(`connect ETIMEDOUT ${host}:${port}`)), 5000);
    await once(socket, "connect").finally(() => clearTimeout(timer));
    return new Channel(socket);
  }

  send(message: object): void {
    if (this.socket.writable) this.socket.write(`${JSON.stringify(message)}\n`);
  }

  /** `undefined` once the connection has closed. */
  async receive(): Promise<Mapping | undefined> {
    const line = await this.#lines.next().catch(() => undefined);
    if (!line || line.done) return undefined;
    const message: unknown = JSON.parse(line.value);
    if (!isMapping(message)) throw new Error("The other side is not the stand-in Salt.");
    return message;
  }

  /** Sends a message and gives the answer. Requests take turns. */
  request<Reply = Mapping>(message: object): Promise<Reply> {
    const exchange = async (): Promise<Reply> => {
      this.send(message);
      const reply = await this.receive();
      if (!reply) throw new Error("The master closed the connection.");
      if (typeof reply.error === "string") throw new Error(reply.error);
      return reply as Reply;
    };
    const reply = this.#lastRequest.then(exchange, exchange);
    this.#lastRequest = reply;
    return reply;
  }

  close(): void {
    this.socket.destroy();
  }
}

export async function listen(server: Server, at: { host: string; port: number } | { path: string }): Promise<void> {
  await once(server.listen(at), "listening");
}
