import { setMaxListeners } from "node:events";
import type { Mapping } from "../common/data.js";
import { abortable } from "../common/wait.js";
import type { SaltEvent } from "./event-feed.js";
import type { SaltCall, SaltReturn } from "./master.js";

/** No id starts with a dot. */
export const NO_MINION = ".saltern-probe";

export type JobTarget = { ids: string[] } | { grain: string };

/**
 * The compound target for a grain. From 3006.26, a master expects no answer from a minion whose grains it has not
 * cached. The second term stands for just those minions on the master, and is false on every minion.
 */
export function grainTarget(grain: string): string {
  return `G@${grain.replace(/\s/g, "?")} or not G@id:*`;
}

/** Salt gives the highest code when a job has several. */
export function saltReturn(value: unknown, retcode: unknown): SaltReturn {
  const codes = typeof retcode === "object" && retcode !== null ? Object.values(retcode) : [retcode];
  return { value, retcode: codes.find((code) => typeof code === "number" && code !== 0) ?? 0 };
}

/** What is known so far of one Salt job. A publisher fills it in, and any number of callers wait on it. */
export class Job {
  readonly answers = new Map<string, SaltReturn>();
  /** When the master was known to have sent it. Until then, silence says nothing of any minion. */
  publishedAt: number | undefined;
  /** How long its most patient caller waits. */
  timeoutMs = 0;
  readonly #over = new AbortController();
  readonly #waiters = new Set<() => void>();
  #expected: Set<string> | undefined;
  #failure: { error: unknown } | undefined;

  constructor(
    readonly target: JobTarget,
    readonly call: SaltCall,
  ) {
    setMaxListeners(0, this.#over.signal);
  }

  /** Aborts once nothing more is wanted of the job. */
  get signal(): AbortSignal {
    return this.#over.signal;
  }

  /** Whether `id`, or with no id any minion, may still answer. */
  awaits(id?: string): boolean {
    if (id !== undefined && this.answers.has(id)) return false;
    if (this.#failure) throw this.#failure.error;
    if (this.signal.aborted) return false;
    if (!this.#expected) return true;
    return id === undefined ? [...this.#expected].some((one) => !this.answers.has(one)) : this.#expected.has(id);
  }

  published(): void {
    this.publishedAt ??= performance.now();
    this.#changed();
  }

  answer(id: string, answer: SaltReturn): void {
    if ("ids" in this.target && !this.target.ids.includes(id)) return;
    this.answers.set(id, answer);
    this.published();
  }

  /** Takes what an event says of the job `jid`, and tells whether it was about that job. */
  hear(jid: string, event: SaltEvent): boolean {
    const prefix = `salt/job/${jid}/`;
    const data = event.tag.startsWith(prefix) ? event.data() : undefined;
    if (!data) return false;
    const subject = event.tag.slice(prefix.length);
    if (subject === "new") this.#sentTo(data);
    else if (subject.startsWith("ret/") && "return" in data)
      this.answer(subject.slice("ret/".length), saltReturn(data.return, data.retcode));
    return true;
  }

  /** No more answers will come, or none is wanted. */
  end(): void {
    this.#over.abort();
    this.#changed();
  }

  fail(error: unknown): void {
    if (!this.signal.aborted) this.#failure = { error };
    this.end();
  }

  /** Resolves when `done` holds, or after `timeoutMs`. */
  async until(done: () => boolean, timeoutMs: number, signal: AbortSignal): Promise<void> {
    let check = (): void => {};
    let timer: NodeJS.Timeout | undefined;
    const reached = new Promise<void>((resolve, reject) => {
      check = () => {
        try {
          if (done()) resolve();
        } catch (error) {
          reject(error);
        }
      };
      timer = setTimeout(resolve, Math.min(Math.max(timeoutMs, 0), 2 ** 31 - 1));
    });
    this.#waiters.add(check);
    check();
    await abortable(reached, signal).finally(() => {
      clearTimeout(timer);
      this.#waiters.delete(check);
    });
  }

  #sentTo({ minions }: Mapping): void {
    if (Array.isArray(minions) && minions.every((id) => typeof id === "string")) this.#expected = new Set(minions);
    this.published();
  }

  #changed(): void {
    for (const check of this.#waiters) check();
  }
}
