import { SalternError } from "../../common/errors.js";
import { abortable, seconds, type WaitOptions, waitFor } from "../../common/wait.js";

/** Asks about many things in as few calls as the cloud allows. What it does not show is left out, or `undefined`. */
export type FetchMany<Thing> = (keys: string[], signal: AbortSignal) => Promise<Map<string, Thing | undefined>>;

interface Watcher<Thing> {
  key: string;
  due: number;
  see(thing: Thing | undefined): void;
  fail(error: unknown): void;
}

/** One poll a round, for all the things that are being waited for. */
export class SharedPoll<Thing> {
  readonly #fetch: FetchMany<Thing>;
  readonly #gapMs: number;
  readonly #restMs: (waiting: number) => number;
  readonly #watchers = new Set<Watcher<Thing>>();
  #round: AbortController | undefined;
  #lastRound = Number.NEGATIVE_INFINITY;
  #timer: NodeJS.Timeout | undefined;
  #timerAt = Number.POSITIVE_INFINITY;

  /**
   * `gapMs` is the least pause between rounds. It grows with the crowd, up to tenfold. `restMs` asks for a longer one,
   * where a round takes many requests.
   */
  constructor(fetch: FetchMany<Thing>, gapMs = 100, restMs = (_waiting: number) => 0) {
    this.#fetch = fetch;
    this.#gapMs = gapMs;
    this.#restMs = restMs;
  }

  /**
   * As `waitFor`: resolves once `test` gives something other than `undefined` or `false`, and ends with any error from
   * it or from the cloud. The timeout is judged only after a round, so a slow round is never taken for a slow machine.
   */
  async until<T>(
    subject: string,
    key: string,
    test: (thing: Thing | undefined) => T | undefined | false,
    { timeoutMs, signal, intervalMs = 200, maxIntervalMs = 5000, onTimeout }: WaitOptions,
  ): Promise<T> {
    signal.throwIfAborted();
    const end = performance.now() + timeoutMs;
    const timedOut = (): Error =>
      onTimeout?.() ?? new SalternError("timeout", `Gave up after ${seconds(timeoutMs)} of waiting for ${subject}.`);
    let pause = intervalMs;
    let leave = (): void => {};
    const verdict = new Promise<T>((resolve, reject) => {
      const watcher: Watcher<Thing> = {
        key,
        due: performance.now(),
        see(thing) {
          const found = test(thing);
          const now = performance.now();
          if (found !== undefined && found !== false) {
            leave();
            return resolve(found);
          }
          if (now >= end) throw timedOut();
          if (now < watcher.due) return;
          watcher.due = Math.min(now + Math.min(pause, maxIntervalMs), end);
          pause *= 1.5;
        },
        fail(error) {
          leave();
          reject(error);
        },
      };
      leave = () => this.#remove(watcher);
      this.#watchers.add(watcher);
      this.#schedule(watcher.due);
    });
    return abortable(verdict, signal).finally(leave);
  }

  /** The thing as the next round sees it. */
  async once(key: string, signal: AbortSignal): Promise<Thing | undefined> {
    return (await this.until(key, key, (thing) => ({ thing }), { timeoutMs: 0, signal })).thing;
  }

  /** As `whenShown`, in the shared rounds. */
  async whenShown(key: string, timeoutMs: number, signal: AbortSignal): Promise<Thing | undefined> {
    const end = performance.now() + timeoutMs;
    const test = (thing: Thing | undefined) => (thing !== undefined || performance.now() >= end) && { thing };
    return (await this.until(key, key, test, { timeoutMs, signal })).thing;
  }

  #remove(watcher: Watcher<Thing>): void {
    if (!this.#watchers.delete(watcher) || this.#watchers.size > 0) return;
    this.#round?.abort();
    clearTimeout(this.#timer);
    this.#timerAt = Number.POSITIVE_INFINITY;
  }

  #schedule(due: number): void {
    const gap = this.#gapMs * Math.min(1 + (this.#watchers.size - 1) / 10, 10);
    const at = Math.max(due, this.#lastRound + Math.max(gap, this.#restMs(this.#watchers.size)));
    if (this.#round || at >= this.#timerAt) return;
    clearTimeout(this.#timer);
    this.#timerAt = at;
    this.#timer = setTimeout(() => this.#poll(), Math.ceil(Math.max(at - performance.now(), 0)));
  }

  async #poll(): Promise<void> {
    const watchers = [...this.#watchers];
    this.#timerAt = Number.POSITIVE_INFINITY;
    this.#round = new AbortController();
    try {
      const things = await this.#fetch([...new Set(watchers.map(({ key }) => key))], this.#round.signal);
      for (const watcher of watchers) if (this.#watchers.has(watcher)) show(watcher, things.get(watcher.key));
    } catch (error) {
      for (const watcher of watchers) watcher.fail(error);
    }
    this.#round = undefined;
    this.#lastRound = performance.now();
    for (const { due } of this.#watchers) this.#schedule(due);
  }
}

/** What `find` gives within `timeoutMs`. Only a search begun after that long turns "not shown" into "not there". */
export async function whenShown<T>(
  find: () => Promise<T | undefined>,
  timeoutMs: number,
  signal: AbortSignal,
): Promise<T | undefined> {
  const end = performance.now() + timeoutMs;
  const probe = async () => {
    const last = performance.now() >= end;
    const found = await find();
    return (found !== undefined || last) && { found };
  };
  const options = { timeoutMs: Number.POSITIVE_INFINITY, signal, intervalMs: 100, maxIntervalMs: timeoutMs / 10 };
  return (await waitFor("the cloud to show it", probe, options)).found;
}

function show<Thing>(watcher: Watcher<Thing>, thing: Thing | undefined): void {
  try {
    watcher.see(thing);
  } catch (error) {
    watcher.fail(error);
  }
}
