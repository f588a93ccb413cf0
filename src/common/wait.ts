import { SalternError } from "./errors.js";

/** Timers fire at once when given more than this. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export interface Deadline {
  timeoutMs: number;
  signal: AbortSignal;
}

export interface WaitOptions extends Deadline {
  /** The first pause. Each later one is half as long again, up to `maxIntervalMs`. */
  intervalMs?: number;
  maxIntervalMs?: number;
  /** Gives a more telling error than the plain timeout. */
  onTimeout?: () => Error;
}

export function seconds(ms: number): string {
  return `${Number((ms / 1000).toFixed(1))} s`;
}

function timedOut(subject: string, timeoutMs: number): SalternError {
  return new SalternError("timeout", `Gave up after ${seconds(timeoutMs)} of waiting for ${subject}.`);
}

/** Settles as `work` does, or rejects with the signal's reason. The work itself goes on. */
export function abortable<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    else signal.addEventListener("abort", abort, { once: true });
    work.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}

export async function sleep(ms: number, signal: AbortSignal): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  const elapsed = new Promise<void>((resolve) => {
    timer = setTimeout(resolve, Math.min(Math.max(ms, 0), LONGEST_TIMER_MS));
  });
  await abortable(elapsed, signal).finally(() => clearTimeout(timer));
}

/** Runs `work` with a signal that also aborts at the deadline, and rejects then even if `work` ignores it. */
export async function withDeadline<T>(
  subject: string,
  { timeoutMs, signal }: Deadline,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  signal.throwIfAborted();
  const inner = new AbortController();
  const forward = (): void => inner.abort(signal.reason);
  signal.addEventListener("abort", forward, { once: true });
  const timer = setTimeout(() => inner.abort(timedOut(subject, timeoutMs)), Math.min(timeoutMs, LONGEST_TIMER_MS));
  try {
    return await abortable(work(inner.signal), inner.signal);
  } finally {
    clearTimeout(timer);
    signal.removeEventListener("abort", forward);
  }
}

/** Asks `probe` until it gives something other than `undefined` or `false`. An error from it ends the wait. */
export async function waitFor<T>(
  subject: string,
  probe: () => Promise<T | undefined | false>,
  { timeoutMs, signal, intervalMs = 50, maxIntervalMs = 2000, onTimeout }: WaitOptions,
): Promise<T> {
  const end = performance.now() + timeoutMs;
  for (let pause = intervalMs; ; pause = Math.min(pause * 1.5, maxIntervalMs)) {
    signal.throwIfAborted();
    const found = await probe();
    if (found !== undefined && found !== false) return found;
    const left = end - performance.now();
    if (left <= 0) throw onTimeout?.() ?? timedOut(subject, timeoutMs);
    await sleep(Math.min(pause, left), signal);
  }
}
