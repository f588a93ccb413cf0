import { createLogUpdate } from "log-update";
import type { Board } from "./board.js";
import type { Paint } from "./text.js";

const FRAME_MS = 100;

/** Keeps the board drawn at the bottom of the terminal. */
export class Live {
  // The cursor stays, so that even `kill -9` leaves the terminal as it was.
  readonly #draw = createLogUpdate(process.stderr, { showCursor: true });
  #drawn = false;

  constructor(board: Board, paint: Paint, isPaused: () => boolean) {
    const redraw = (): void => {
      const size = { columns: process.stderr.columns || 80, rows: process.stderr.rows || 24 };
      const frame = isPaused() ? "" : board.frame(size, performance.now(), paint);
      if (frame === "") this.clear();
      else this.#draw(frame);
      this.#drawn = frame !== "";
    };
    setInterval(redraw, FRAME_MS).unref();
  }

  /** Makes room for other text. The next frame is drawn below that. */
  clear(): void {
    if (this.#drawn) this.#draw.clear();
    this.#drawn = false;
  }
}
