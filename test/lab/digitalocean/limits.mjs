// DigitalOcean's published limits for one token, over sliding windows. `speed: 60` makes a minute pass in a second.
import { Refusal } from "./state.mjs";

export const throttled = (headers) => new Refusal(429, "API Rate limit exceeded.", headers);

class Window {
  #times = [];

  constructor(limit, ms) {
    Object.assign(this, { limit, ms });
  }

  get remaining() {
    while (this.#times[0] <= performance.now() - this.ms) this.#times.shift();
    return this.limit - this.#times.length;
  }

  get msToReset() {
    return this.#times.length === 0 ? 0 : this.#times[0] + this.ms - performance.now();
  }

  count() {
    this.#times.push(performance.now());
  }
}

export class Limits {
  constructor({ speed = 1, perMinute = 250, perHour = 5000, keyListsPerMinute = 10 }) {
    this.speed = speed;
    this.minute = new Window(perMinute, 60_000 / speed);
    this.hour = new Window(perHour, 3_600_000 / speed);
    this.keyLists = new Window(keyListsPerMinute, 60_000 / speed);
  }

  /** Whole seconds of the fake's time, in real seconds. */
  #seconds(ms) {
    return (Math.ceil((ms / 1000) * this.speed) / this.speed).toFixed(this.speed === 1 ? 0 : 3);
  }

  /** Counts the request and gives its reply's headers, or throws a 429. */
  admit(operation) {
    const windows = [this.hour, this.minute, ...(operation === "GET /account/keys" ? [this.keyLists] : [])];
    const full = windows.find((window) => window.remaining <= 0);
    if (!full) for (const window of windows) window.count();
    const headers = {
      "ratelimit-limit": this.hour.limit,
      "ratelimit-remaining": full ? 0 : this.hour.remaining,
      "ratelimit-reset": this.#seconds(Date.now() + this.hour.msToReset),
    };
    if (!full) return headers;
    throw throttled(full === this.hour ? headers : { ...headers, "retry-after": this.#seconds(full.msToReset) });
  }
}
