import { sleep } from "../common/wait.js";

// From 9.8 on, OpenSSH holds each refused login against the client's address for 5 s, and these add up. Once they come
// to more than 15 s, it takes no connection from that address until all of them have run out.
const PENALTY_MS = 5000;
const BLOCKED_ABOVE_MS = 15_000;
/** The server starts its count a moment after we hear the refusal. */
const MARGIN_MS = 500;

/** Spaces out logins to each server, so that one more refusal would not have us blocked. */
export class Penalties {
  readonly #runOutAt = new Map<string, number>();

  add(server: string): void {
    this.#runOutAt.set(server, Math.max(this.#runOutAt.get(server) ?? 0, performance.now()) + PENALTY_MS);
  }

  /** How long the next login must wait. */
  delay(server: string): number {
    const outstanding = (this.#runOutAt.get(server) ?? 0) - performance.now();
    return Math.max(outstanding + PENALTY_MS + MARGIN_MS - BLOCKED_ABOVE_MS, 0);
  }

  async wait(server: string, signal: AbortSignal): Promise<void> {
    if (this.delay(server) > 0) await sleep(this.delay(server), signal);
  }
}
