import { StringDecoder } from "node:string_decoder";
import { longestSecret, mask } from "./secrets.js";

const LONGEST_LINE = 16_384;
const TAIL_LINES = 15;

/** Turns a program's output into masked lines, in bounded memory, and remembers the last few. */
export class OutputLines {
  readonly #decoder = new StringDecoder("utf8");
  readonly #onLines: ((lines: string[]) => void) | undefined;
  #unfinished = "";
  #tail: string[] = [];

  constructor(onLines?: (lines: string[]) => void) {
    this.#onLines = onLines;
  }

  write(chunk: Buffer | string): void {
    const text = this.#unfinished + (typeof chunk === "string" ? chunk : this.#decoder.write(chunk));
    const end = Math.max(text.lastIndexOf("\n"), text.lastIndexOf("\r")) + 1;
    if (end > 0) this.#emit(mask(text.slice(0, end)));
    this.#unfinished = text.slice(end);
    if (this.#unfinished.length <= LONGEST_LINE + longestSecret()) return;
    // Masking comes before the cut, and the end is held back, so that no secret is cut in two.
    const masked = mask(this.#unfinished);
    this.#emit(masked.slice(0, -longestSecret()));
    this.#unfinished = masked.slice(-longestSecret());
  }

  end(): void {
    this.#emit(mask(this.#unfinished + this.#decoder.end()));
    this.#unfinished = "";
  }

  get tail(): string {
    return this.#tail.map((line) => (line.length > 400 ? `${line.slice(0, 400)}...` : line)).join("\n");
  }

  #emit(text: string): void {
    const lines = text.split(/[\r\n]+/).filter((line) => line !== "");
    if (lines.length === 0) return;
    this.#tail = [...this.#tail, ...lines.slice(-TAIL_LINES)].slice(-TAIL_LINES);
    this.#onLines?.(lines);
  }
}

/** The last few lines of `text`, masked, for an error message. */
export function tailOf(text: string): string {
  const lines = new OutputLines();
  lines.write(text);
  lines.end();
  return lines.tail;
}
