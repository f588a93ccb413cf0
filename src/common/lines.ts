import { StringDecoder } from "node:string_decoder";
import { longestSecret, mask } from "./secrets.js";

const LONGEST_LINE = 16_384;
const TAIL_LINES = 15;
const ERROR_LINES = 6;

/** How bootstrap-salt, Salt's logs, apt, dnf, curl and Python start or mark a line that tells of an error. */
const ERROR_LINE =
  /^E: |^curl: \(\d+\)|\[(ERROR|CRITICAL) *\]|^[\w.]+(Error|Exception): |\b([Ee]rror|ERROR|[Ff]atal|FATAL):/;

/** A progress line goes back to its start with a carriage return each time that it is drawn. This is its last state. */
function lastDrawn(line: string): string {
  const states = line.split("\r");
  return states.findLast((state) => state.trim() !== "") ?? states[0] ?? "";
}

/** Turns a program's output into masked lines, in bounded memory, and remembers the last few. */
export class OutputLines {
  readonly #decoder = new StringDecoder("utf8");
  readonly #onLines: ((lines: string[]) => void) | undefined;
  #unfinished = "";
  #last: string[] = [];
  #errors: string[] = [];

  constructor(onLines?: (lines: string[]) => void) {
    this.#onLines = onLines;
  }

  write(chunk: Buffer | string): void {
    const text = this.#unfinished + (typeof chunk === "string" ? chunk : this.#decoder.write(chunk));
    const end = text.lastIndexOf("\n") + 1;
    if (end > 0) this.#emit(mask(text.slice(0, end)));
    this.#unfinished = text.slice(end);
    if (this.#unfinished.length <= LONGEST_LINE + longestSecret()) return;
    // Masking comes before the cut, and the end is held back, so that no secret is cut in two.
    const masked = mask(this.#unfinished);
    const redrawnAt = masked.lastIndexOf("\r", masked.length - longestSecret() - LONGEST_LINE / 2);
    if (redrawnAt > 0) this.#unfinished = masked.slice(redrawnAt);
    if (redrawnAt > 0 && this.#unfinished.length <= LONGEST_LINE + longestSecret()) return;
    this.#emit(masked.slice(0, -longestSecret()));
    this.#unfinished = masked.slice(-longestSecret());
  }

  end(): void {
    this.#emit(mask(this.#unfinished + this.#decoder.end()));
    this.#unfinished = "";
  }

  /** An excerpt for an error message: the lines that tell of an error, however long ago, and then the last others. */
  get tail(): string {
    const errors = this.#errors;
    const others = this.#last.filter((line) => !errors.includes(line)).slice(errors.length - TAIL_LINES);
    const isInOrder = errors.every((line, index) => this.#last[index] === line);
    const lines = isInOrder ? this.#last : [...errors, ...(others.length > 0 ? ["...", ...others] : [])];
    return lines.map((line) => (line.length > 400 ? `${line.slice(0, 400)}...` : line)).join("\n");
  }

  #emit(text: string): void {
    const lines = text
      .split("\n")
      .map(lastDrawn)
      .filter((line) => line !== "");
    if (lines.length === 0) return;
    this.#last = [...this.#last, ...lines.slice(-TAIL_LINES)].slice(-TAIL_LINES);
    this.#errors = [...new Set([...this.#errors, ...lines.filter((line) => ERROR_LINE.test(line))])].slice(
      -ERROR_LINES,
    );
    this.#onLines?.(lines);
  }
}

/** The error lines and the last lines of `text`, masked, for an error message. */
export function tailOf(text: string): string {
  const lines = new OutputLines();
  lines.write(text);
  lines.end();
  return lines.tail;
}
