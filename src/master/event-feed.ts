import type { Mapping } from "../common/data.js";
import { messageOf } from "../common/errors.js";
import type { Reporter } from "../common/events.js";
import type { MinionWatch } from "./master.js";
import { SharedWork } from "./shared-work.js";

export interface SaltEvent {
  tag: string;
  /** Decoded on demand, since most events on a busy master are not ours. `undefined` if it is no mapping. */
  data(): Mapping | undefined;
}

export interface EventSource {
  /** Ends, or throws, when the connection does. */
  events: AsyncIterable<SaltEvent>;
}

export interface Listener {
  hear(event: SaltEvent): void;
  lost?(): void;
}

/** One connection to a master's events, opened when first needed and again after it is lost. */
export class EventFeed {
  readonly #listeners = new Set<Listener>();
  readonly #source: SharedWork<EventSource | undefined>;
  readonly #report: Reporter;

  /** `open` gives `undefined` where there is no way to the events. */
  constructor(open: () => Promise<EventSource | undefined>, report: Reporter) {
    this.#report = report;
    this.#source = new SharedWork(async () => {
      const source = await open();
      if (source) void this.#relay(source);
      return source;
    });
  }

  connect(signal: AbortSignal): Promise<EventSource | undefined> {
    return this.#source.get(signal);
  }

  /** Gives the function that stops listening. */
  listen(listener: Listener): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  async watch(id: string, signal: AbortSignal): Promise<MinionWatch> {
    await this.connect(signal).catch((error: unknown) => {
      signal.throwIfAborted();
      this.#log(`Not watching for the start of ${id}: ${messageOf(error)}`);
    });
    const tag = `salt/minion/${id}/start`;
    let close = (): void => {};
    const started = new Promise<void>((resolve) => {
      close = this.listen({ hear: (event) => event.tag === tag && resolve() });
    });
    return { started, close };
  }

  async #relay({ events }: EventSource): Promise<void> {
    try {
      for await (const event of events) for (const listener of this.#listeners) listener.hear(event);
    } catch (error) {
      if (this.#listeners.size > 0) this.#log(`The master's event stream broke off: ${messageOf(error)}`);
    }
    this.#source.forget();
    for (const listener of this.#listeners) listener.lost?.();
  }

  #log(message: string): void {
    this.#report({ type: "log", level: "debug", message });
  }
}
