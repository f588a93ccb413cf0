import type { Mapping } from "../../common/data.js";
import { codeOf } from "../../common/errors.js";

/** Each event takes the master a runner process, so a request holds only as many as it can answer in good time. */
const EVENTS_PER_REQUEST = 10;

export interface QueuedEvent {
  tag: string;
  data: Mapping;
}

type Waiting = QueuedEvent & { resolve(): void; reject(error: unknown): void };

/** Sends events in order, one request at a time, with those that have gathered meanwhile in the next. */
export class EventQueue {
  readonly #send: (events: QueuedEvent[]) => Promise<void>;
  readonly #waiting: Waiting[] = [];
  #draining: Promise<void> | undefined;
  /** A permission that is missing stays missing, and each try would cost a login. */
  #refusal: unknown;

  constructor(send: (events: QueuedEvent[]) => Promise<void>) {
    this.#send = send;
  }

  push(event: QueuedEvent): Promise<void> {
    if (this.#refusal) return Promise.reject(this.#refusal);
    return new Promise((resolve, reject) => {
      this.#waiting.push({ ...event, resolve, reject });
      this.#draining ??= this.#drain();
    });
  }

  async drained(): Promise<void> {
    await this.#draining;
  }

  async #drain(): Promise<void> {
    while (this.#waiting.length > 0) {
      const events = this.#waiting.splice(0, EVENTS_PER_REQUEST);
      try {
        await this.#send(events);
        for (const event of events) event.resolve();
      } catch (error) {
        if (codeOf(error) === "master-denied") this.#refusal = error;
        // Those behind fail too: else a master that hangs would cost a timeout for every few events.
        for (const event of [...events, ...this.#waiting.splice(0)]) event.reject(error);
      }
    }
    this.#draining = undefined;
  }
}
