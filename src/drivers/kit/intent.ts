import { messageOf } from "../../common/errors.js";
import { CloudError } from "./errors.js";
import { whenShown } from "./poll.js";
import { retrying } from "./retry.js";

/** The stored note that a call which makes something is under way, so that a crash or a lost reply leaves a trace. */
export interface Intent {
  /** Before the request leaves. */
  sending(): Promise<void>;
  /** It is certain that this attempt made nothing. */
  refused(): Promise<void>;
}

/** One attempt at such a call. The note is withdrawn only if `send` throws a `CloudError` that is not `unsure`. */
export async function withIntent<T>(intent: Intent, signal: AbortSignal, send: () => Promise<T>): Promise<T> {
  await intent.sending();
  if (signal.aborted) {
    await intent.refused();
    throw signal.reason;
  }
  try {
    return await send();
  } catch (error) {
    if (error instanceof CloudError && !error.unsure) await intent.refused();
    throw error;
  }
}

export interface Making<T> {
  make(): Promise<T>;
  /** What an earlier attempt made, as far as the cloud shows it now. */
  find(): Promise<T | undefined>;
  /** How long what an attempt before this call made may still take to show. `undefined` if there was none. */
  doubtMs?: number;
  signal: AbortSignal;
}

export interface Patience {
  /** How long a call is retried while it is failing. */
  apiMs: number;
  /** How long the cloud may take to show what it has just made. */
  consistencyMs: number;
}

/** For calls with no idempotency key: one whose reply was lost is sent again only once its result has failed to show. */
export async function makeOnce<T>({ make, find, doubtMs, signal }: Making<T>, patience: Patience): Promise<T> {
  const earlier = doubtMs === undefined ? undefined : await whenShown(find, doubtMs, signal);
  if (earlier !== undefined) return earlier;
  const attempt = (): Promise<T> =>
    make().catch(async (error) => {
      if (!(error instanceof CloudError && error.unsure && error.transient)) throw error;
      const found = await whenShown(find, patience.consistencyMs, signal).catch((cause) => {
        signal.throwIfAborted();
        throw new CloudError("outcome-unknown", `${error.message} It may have been carried out. ${messageOf(cause)}`);
      });
      if (found === undefined) throw error;
      return found;
    });
  return retrying(attempt, { timeoutMs: patience.apiMs, signal, patience: ({ unsure }) => (unsure ? undefined : 0) });
}
