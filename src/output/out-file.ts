import { closeSync, mkdirSync, openSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { ConfigError, messageOf } from "../common/errors.js";

/** A file that is opened before the run, so that a bad path stops it, and whose later failure does not. */
export class OutFile {
  readonly #label: string;
  readonly #descriptor: number;
  #closed = false;
  /** Why it is incomplete, if it is. */
  fault: string | undefined;

  /** `source` is the flag or variable that named it. */
  constructor(source: string, path: string, mode: "a" | "w", { makeFolder = false } = {}) {
    this.#label = `${path} (${source})`;
    try {
      if (makeFolder) mkdirSync(dirname(path), { recursive: true });
      this.#descriptor = openSync(path, mode);
    } catch (error) {
      const fix = "Check that its folder exists and can be written.";
      throw new ConfigError({ code: "unwritable-output", message: this.#describe(error), fix });
    }
  }

  /** Synchronous, so that nothing waits in memory and a killed process has lost nothing. */
  write(text: string): void {
    this.#attempt(() => writeFileSync(this.#descriptor, text));
  }

  close(): void {
    this.#attempt(() => closeSync(this.#descriptor));
    this.#closed = true;
  }

  #attempt(work: () => void): void {
    if (this.#closed || this.fault) return;
    try {
      work();
    } catch (error) {
      this.fault = this.#describe(error);
    }
  }

  #describe(error: unknown): string {
    return `Cannot write ${this.#label}: ${messageOf(error).replace(/, \w+( '.*')?$/s, "")}.`;
  }
}
