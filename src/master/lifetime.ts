import { setMaxListeners } from "node:events";
import { unreachable } from "./errors.js";

/** The signal for work that outlives any one caller, such as a shared connection. It aborts when a master is closed. */
export class Lifetime {
  readonly #controller = new AbortController();
  readonly signal: AbortSignal = this.#controller.signal;

  constructor() {
    setMaxListeners(0, this.signal);
  }

  end(): void {
    this.#controller.abort(unreachable("The connection to the master has been closed."));
  }
}
