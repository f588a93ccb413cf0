import { abortable } from "../../common/wait.js";

interface Asked {
  answer: Promise<unknown>;
  signal: AbortSignal;
}

/** Puts each question to the cloud once, however many machines share it. A failure is shared, but not remembered. */
export class AskOnce {
  readonly #asked = new Map<string, Asked>();

  /** `question` names what `ask` asks, arguments included. */
  async answer<T>(question: unknown[], signal: AbortSignal, ask: () => Promise<T>): Promise<T> {
    signal.throwIfAborted();
    const key = JSON.stringify(question);
    let asked = this.#asked.get(key);
    if (!asked) {
      asked = { answer: ask(), signal };
      this.#asked.set(key, asked);
      asked.answer.catch(() => this.#asked.delete(key));
    }
    try {
      return (await abortable(asked.answer, signal)) as T;
    } catch (error) {
      // The machine that asked first was cancelled, which is no answer for this one.
      if (asked.signal.aborted && !signal.aborted) return this.answer(question, signal, ask);
      throw error;
    }
  }

  /** For after a change that the answers may depend on. */
  forget(): void {
    this.#asked.clear();
  }
}
