import type { Duplex } from "node:stream";
import type { Mapping } from "../../common/data.js";
import { sentence } from "../../common/errors.js";
import type { Reporter } from "../../common/events.js";
import { abortable } from "../../common/wait.js";
import { unreachable } from "../errors.js";
import { EventFeed, type EventSource, type SaltEvent } from "../event-feed.js";

/** After a failure to connect, events fail at once for this long, rather than each trying again. */
const RETRY_MS = 1000;
/** How long `close` waits for the master to take the last events. */
const FLUSH_MS = 5000;

interface Connection extends EventSource {
  send(tag: string, data: Mapping): void;
}

/** A master's event bus, for listening and for firing. */
export class Bus {
  readonly feed: EventFeed<Connection>;
  readonly #label: string;
  readonly #report: Reporter;
  #stream: Duplex | undefined;
  #closed = false;
  #queue: Promise<unknown> = Promise.resolve();
  #failure: { error: unknown; at: number } | undefined;
  /** The last event sent, until the bus repeats it to us. */
  #unconfirmed: { tag: string; stamp: string; confirm?: () => void } | undefined;
  #lastMicroseconds = 0;

  constructor(label: string, open: () => Promise<Duplex | undefined>, report: Reporter) {
    this.#label = label;
    this.#report = report;
    this.feed = new EventFeed(() => this.#connect(open), report);
    this.feed.listen({ hear: (event) => this.#confirm(event) });
  }

  fire(tag: string, data: Mapping, signal: AbortSignal): Promise<void> {
    const stamp = this.#nextStamp();
    const sent = this.#queue.then(async () => {
      (await this.#forFiring(signal)).send(tag, { ...data, _stamp: stamp });
      this.#unconfirmed = { tag, stamp };
    });
    this.#queue = Promise.allSettled([sent]);
    return abortable(sent, signal);
  }

  /** Salt may drop what it has not yet read from a socket that closes, so this waits to hear the last event again. */
  async close(): Promise<void> {
    const flushed = this.#queue.then(async () => {
      const last = this.#unconfirmed;
      if (last && !this.#stream?.destroyed) await new Promise<void>((resolve) => (last.confirm = resolve));
    });
    await abortable(flushed, AbortSignal.timeout(FLUSH_MS)).catch(() => {
      const message = `The last events may not have reached ${this.#label}.`;
      this.#report({ type: "warning", problem: { code: "events-unconfirmed", message } });
    });
    this.#closed = true;
    this.#stream?.destroy();
  }

  async #connect(open: () => Promise<Duplex | undefined>): Promise<Connection | undefined> {
    const { readEvents, eventFrame } = await import("./bus-codec.js");
    const stream = await open();
    if (!stream) return undefined;
    this.#stream = stream;
    // The feed learns of an error by reading. This listener only keeps a late one from ending the process.
    stream.on("error", () => {}).once("end", () => stream.destroy());
    if (this.#closed) stream.destroy();
    return { events: readEvents(stream), send: (tag, data) => void stream.write(eventFrame(tag, data)) };
  }

  async #forFiring(signal: AbortSignal): Promise<Connection> {
    if (this.#failure && performance.now() - this.#failure.at < RETRY_MS) throw this.#failure.error;
    const connection = await this.feed.connect(signal).catch((error: unknown) => {
      if (!signal.aborted) this.#failure = { error, at: performance.now() };
      throw error;
    });
    if (connection) return connection;
    throw unreachable(sentence(`${this.#label} has no Python or Node through which to reach its event bus.`));
  }

  #confirm(event: SaltEvent): void {
    const last = this.#unconfirmed;
    if (last?.tag !== event.tag || event.data()?._stamp !== last.stamp) return;
    this.#unconfirmed = undefined;
    last.confirm?.();
  }

  /** Salt's form, UTC in microseconds with no zone. No two are equal, so a stamp names an event. */
  #nextStamp(): string {
    const now = Math.max(Date.now() * 1000, this.#lastMicroseconds + 1);
    this.#lastMicroseconds = now;
    return new Date(Math.floor(now / 1000)).toISOString().slice(0, -1) + String(now % 1000).padStart(3, "0");
  }
}
