import { abortable } from "../../common/wait.js";

export interface RateLimit {
  /** How many calls may go at once, after a rest. */
  burst: number;
  perSecond: number;
}

/** Holds calls to a token bucket's rate, first come first served. */
export class Pacer {
  readonly #limit: RateLimit;
  readonly #queue: (() => void)[] = [];
  readonly #retries = new WeakSet<() => void>();
  #tokens: number;
  #countedAt = performance.now();
  #timer: NodeJS.Timeout | undefined;

  constructor(limit: RateLimit) {
    this.#limit = limit;
    this.#tokens = limit.burst;
  }

  /** Resolves when one call may go. A retry has queued once already, so it may go `ahead`. */
  async turn(signal: AbortSignal, ahead = false): Promise<void> {
    signal.throwIfAborted();
    let admit = (): void => {};
    const admitted = new Promise<void>((resolve) => {
      admit = resolve;
    });
    // Behind earlier retries, or the first of them could wait until its deadline.
    const first = ahead ? this.#queue.findIndex((other) => !this.#retries.has(other)) : -1;
    this.#queue.splice(first < 0 ? this.#queue.length : first, 0, admit);
    if (ahead) this.#retries.add(admit);
    this.#serve();
    try {
      await abortable(admitted, signal);
    } catch (error) {
      if (this.#queue.includes(admit)) this.#queue.splice(this.#queue.indexOf(admit), 1);
      this.#serve();
      throw error;
    }
  }

  /** The cloud said "too many", so others share the bucket: count it as empty, and as staying so for `ms`. */
  holdOff(ms = 0): void {
    this.#refill();
    this.#tokens = Math.min(this.#tokens, (-ms / 1000) * this.#limit.perSecond);
    this.#serve();
  }

  #refill(): void {
    const now = performance.now();
    const gained = ((now - this.#countedAt) / 1000) * this.#limit.perSecond;
    this.#tokens = Math.min(this.#limit.burst, this.#tokens + gained);
    this.#countedAt = now;
  }

  #serve(): void {
    clearTimeout(this.#timer);
    this.#refill();
    for (; this.#tokens >= 1 && this.#queue.length > 0; this.#tokens--) this.#queue.shift()?.();
    if (this.#queue.length === 0) return;
    this.#timer = setTimeout(() => this.#serve(), Math.ceil(((1 - this.#tokens) / this.#limit.perSecond) * 1000));
  }
}
