import { abortable } from "../common/wait.js";

/** Work that many callers wait on. Its result is kept and its failure is not; one caller's abort ends only its wait. */
export class SharedWork<T> {
  readonly #work: () => Promise<T>;
  #result: Promise<T> | undefined;

  constructor(work: () => Promise<T>) {
    this.#work = work;
  }

  async get(signal: AbortSignal): Promise<T> {
    signal.throwIfAborted();
    if (!this.#result) {
      const result = this.#work();
      this.#result = result;
      result.catch(() => {
        if (this.#result === result) this.forget();
      });
    }
    return abortable(this.#result, signal);
  }

  forget(): void {
    this.#result = undefined;
  }
}
