import { CloudError } from "./retry.js";

/** Told of each attempt at a call that makes something. */
export interface Witness {
  /** Before the request leaves. */
  sending(): Promise<void>;
  /** It is certain that this attempt made nothing. */
  refused(): Promise<void>;
}

/** One attempt, which has had its turn under the rate limit. */
export async function witnessed<T>(witness: Witness, signal: AbortSignal, send: () => Promise<T>): Promise<T> {
  await witness.sending();
  if (signal.aborted) {
    await witness.refused();
    throw signal.reason;
  }
  try {
    return await send();
  } catch (error) {
    if (error instanceof CloudError && !error.unsure) await witness.refused();
    throw error;
  }
}
