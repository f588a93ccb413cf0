import pRetry from "p-retry";
import { type Deadline, sleep } from "../../common/wait.js";
import { CloudError } from "./errors.js";

/** A `retry-after` header, which holds seconds or a date, in milliseconds from now. */
export function retryAfterMs(header: string | string[] | undefined): number | undefined {
  if (typeof header !== "string" || header.trim() === "") return undefined;
  const ms = Number.isNaN(Number(header)) ? Date.parse(header) - Date.now() : Number(header) * 1000;
  return Number.isFinite(ms) ? Math.max(ms, 0) : undefined;
}

export interface RetryOptions extends Deadline {
  /** How long after the first failure this one is still retried, in place of the rule; `undefined` keeps the rule. */
  patience?(error: CloudError): number | undefined;
  maxIntervalMs?: number;
  onRetry?(error: CloudError, attempt: number): void;
}

/**
 * Retries transient `CloudError`s with jitter, and throws the last one at the deadline. That runs from the first
 * failure, so that waiting one's turn under a rate limit does not use it up. Attempts count from 1.
 */
export async function retrying<T>(attempt: (number: number) => Promise<T>, options: RetryOptions): Promise<T> {
  const { timeoutMs, signal, patience, maxIntervalMs = 10_000, onRetry } = options;
  let firstFailure: number | undefined;
  async function shouldRetry({ error, attemptNumber }: { error: Error; attemptNumber: number }): Promise<boolean> {
    if (!(error instanceof CloudError)) return false;
    firstFailure ??= performance.now();
    const allowed = patience?.(error) ?? (error.transient ? timeoutMs : 0);
    const left = allowed - (performance.now() - firstFailure);
    if (left <= (error.retryAfterMs ?? 0)) return false;
    onRetry?.(error, attemptNumber);
    // The pause is taken here: p-retry's own knows no `retry-after`, and loses its jitter at the ceiling.
    const backOff = Math.min(100 * 2 ** attemptNumber, maxIntervalMs) * (0.5 + Math.random() / 2);
    // Where the cloud names the time, any further pause is lost again in each window of its rate limit.
    const pause = error.retryAfterMs ? error.retryAfterMs + 1 + Math.random() * 100 : backOff;
    await sleep(Math.min(pause, left), signal);
    return true;
  }
  // The signal is not p-retry's to watch, or it would drop a result that came in as the signal aborted.
  signal.throwIfAborted();
  return pRetry(attempt, { retries: Number.POSITIVE_INFINITY, minTimeout: 0, factor: 1, shouldRetry });
}
