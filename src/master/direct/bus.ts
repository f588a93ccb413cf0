import type { Duplex } from "node:stream";
import type { Mapping } from "../../common/data.js";
import { sentence } from "../../common/errors.js";
import type { Reporter } from "../../common/events.js";
import { abortable, sleep } from "../../common/wait.js";
import { unreachable } from "../errors.js";
import { EventFeed, type EventSource, type SaltEvent } from "../event-feed.js";
import { eventFrame, type Framing, readEvents } from "./bus-codec.js";
import type { BusAddress } from "./machine.js";

/** After a failure to connect, events fail at once for this long, rather than each trying again. */
const RETRY_MS = 1000;
/** How long `close` waits for the master to take the last events. */
const FLUSH_MS = 5000;

const PROBE_TAG = "saltern/probe";
/** Plain comes first: a master that wants a length drops a plain frame in silence, and the reverse logs an error. */
const PROBES: [framing: Framing, waitMs: number][] = [
  ["plain", 400],
  ["length-prefixed", 1000],
  ["plain", 1000],
  ["length-prefixed", 30_000],
];

/** `undefined` if the master's machine has no means to reach its sockets. */
export type OpenSocket = (name: keyof BusAddress) => Promise<Duplex | undefined>;

interface Writer {
  socket: Duplex;
  framing: Framing;
}

/** A master's event bus, for listening and for firing. */
export class Bus {
  readonly feed: EventFeed;
  readonly #label: string;
  readonly #open: OpenSocket;
  readonly #report: Reporter;
  readonly #sockets = new Set<Duplex>();
  #writer: Writer | undefined;
  #closed = false;
  #queue: Promise<unknown> = Promise.resolve();
  #failure: { error: unknown; at: number } | undefined;
  /** The last event sent, until the bus repeats it to us. */
  #unconfirmed: { tag: string; stamp: string; confirm?: () => void } | undefined;
  #lastMicroseconds = 0;

  constructor(label: string, open: OpenSocket, report: Reporter) {
    this.#label = label;
    this.#open = open;
    this.#report = report;
    this.feed = new EventFeed(() => this.#subscribe(), report);
    this.feed.listen({ hear: (event) => this.#confirm(event), lost: () => this.#writer?.socket.destroy() });
  }

  fire(tag: string, data: Mapping, signal: AbortSignal): Promise<void> {
    const stamp = this.#nextStamp();
    const sent = this.#queue.then(async () => {
      const { socket, framing } = await this.#forFiring(signal);
      socket.write(eventFrame(tag, { ...data, _stamp: stamp }, framing));
      this.#unconfirmed = { tag, stamp };
    });
    this.#queue = Promise.allSettled([sent]);
    return abortable(sent, signal);
  }

  /** Salt may drop what it has not yet read from a socket that closes, so this waits to hear the last event again. */
  async close(): Promise<void> {
    const flushed = this.#queue.then(async () => {
      const last = this.#unconfirmed;
      if (last && !this.#writer?.socket.destroyed) await new Promise<void>((resolve) => (last.confirm = resolve));
    });
    await abortable(flushed, AbortSignal.timeout(FLUSH_MS)).catch(() => {
      const message = `The last events may not have reached ${this.#label}.`;
      this.#report({ type: "warning", problem: { code: "events-unconfirmed", message } });
    });
    this.#closed = true;
    for (const socket of this.#sockets) socket.destroy();
  }

  async #connect(name: keyof BusAddress): Promise<Duplex | undefined> {
    const socket = await this.#open(name);
    if (!socket) return undefined;
    this.#sockets.add(socket);
    // An error shows in the next read, or as a closed socket. This listener only keeps it from ending the process.
    socket.on("error", () => {}).once("end", () => socket.destroy());
    socket.once("close", () => this.#sockets.delete(socket));
    if (this.#closed) socket.destroy();
    return socket;
  }

  async #subscribe(): Promise<EventSource | undefined> {
    const socket = await this.#connect("pub");
    return socket && { events: readEvents(socket) };
  }

  async #forFiring(signal: AbortSignal): Promise<Writer> {
    if (this.#writer && !this.#writer.socket.destroyed) return this.#writer;
    if (this.#failure && performance.now() - this.#failure.at < RETRY_MS) throw this.#failure.error;
    this.#writer = await this.#findFraming(signal).catch((error: unknown) => {
      if (!signal.aborted) this.#failure = { error, at: performance.now() };
      throw error;
    });
    return this.#writer;
  }

  /**
   * Neither the release nor the framing that we read tells which framing the master takes. So a probe is sent in each,
   * on a connection of its own, and the connection whose probe comes back on the bus is the one to keep.
   */
  async #findFraming(signal: AbortSignal): Promise<Writer> {
    const sent = new Map<unknown, Writer>();
    const over = new AbortController();
    let found: Writer | undefined;
    const hear = (event: SaltEvent): void => {
      if (event.tag === PROBE_TAG) found ??= sent.get(event.data()?._stamp);
      if (found) over.abort();
    };
    const listening = await this.feed.connect(signal);
    const stopListening = this.feed.listen({ hear, lost: () => over.abort() });
    try {
      for (const [framing, waitMs] of PROBES) {
        if (over.signal.aborted) break;
        const socket = listening && (await this.#connect("pull"));
        if (!socket)
          throw unreachable(sentence(`${this.#label} has no Python or Node through which to reach its event bus.`));
        const _stamp = this.#nextStamp();
        sent.set(_stamp, { socket, framing });
        socket.resume().write(eventFrame(PROBE_TAG, { _stamp }, framing));
        await sleep(waitMs, AbortSignal.any([signal, over.signal])).catch(() => signal.throwIfAborted());
      }
      if (found) return found;
      throw unreachable(`The event bus of ${this.#label} passes on no event that is sent to it.`, {
        fix: "Look at the master's log, or reach it by `api` in `master_access`.",
      });
    } finally {
      stopListening();
      for (const { socket } of sent.values()) if (socket !== found?.socket) socket.destroy();
    }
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
