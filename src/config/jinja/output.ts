import type { Position } from "../../common/problem.js";
import { checkTextLength, spend } from "./session.js";

/** Rendered text that remembers where each piece came from. */
export class Output {
  readonly #pieces: string[] = [];
  readonly #origins: Position[] = [];
  /** Whether a piece stands in the template as it is, so that its lines are the template's lines. */
  readonly #verbatim: boolean[] = [];
  #length = 0;
  #lineOrigins: { pieces: Uint32Array; offsets: Uint32Array } | undefined;

  write(text: string, at: Position, verbatim = false): void {
    if (text === "") return;
    this.#length += text.length;
    checkTextLength(this.#length);
    spend(2 + (text.length >> 4));
    this.#pieces.push(text);
    this.#origins.push(at);
    this.#verbatim.push(verbatim);
  }

  text(): string {
    return this.#pieces.join("");
  }

  /** The origin of the first character on the line that is not a space. */
  positionOf(line: number): Position | undefined {
    this.#lineOrigins ??= this.#traceLines();
    const { pieces, offsets } = this.#lineOrigins;
    const index = Math.max(1, Math.min(line, pieces.length)) - 1;
    const at = this.#origins[pieces[index] ?? 0];
    return at && { file: at.file, line: (at.line ?? 1) + (offsets[index] ?? 0) };
  }

  #traceLines(): { pieces: Uint32Array; offsets: Uint32Array } {
    let count = 1;
    for (const piece of this.#pieces) for (let at = 0; at < piece.length; at++) if (piece[at] === "\n") count++;
    const [pieces, offsets] = [new Uint32Array(count), new Uint32Array(count)];
    let [line, settled] = [0, false];
    for (const [index, piece] of this.#pieces.entries()) {
      for (let at = 0, offset = 0; at < piece.length; at++) {
        if (!settled) {
          pieces[line] = index;
          offsets[line] = this.#verbatim[index] ? offset : 0;
          settled = piece[at] !== " ";
        }
        if (piece[at] !== "\n") continue;
        offset++;
        line++;
        settled = false;
      }
    }
    const last = this.#pieces.at(-1)?.endsWith("\n") ? count - 1 : count;
    return { pieces: pieces.subarray(0, last), offsets };
  }
}
