import type { RunEvent } from "../common/events.js";
import { Board } from "./board.js";
import { type Level, shows } from "./levels.js";
import type { Live } from "./live.js";
import { type Color, counted, indented, type Paint, painter, printable, withoutCiCommands } from "./text.js";
import { wordsFor } from "./wording.js";

const hasTerminal = process.stdout.isTTY || process.stderr.isTTY;
/** Only a terminal has a width to wrap at, and the library takes a tenth of a second to load. */
export const wrap = hasTerminal ? (await import("./wrap.js")).wrap : (text: string): string => text;

/** Remote output is dropped while this much waits for a slow reader. Waiting instead would stall every deadline. */
const MOST_UNREAD_BYTES = 8 * 1024 * 1024;

/** Shown with no `-l`, where there is no live board to tell of them. */
const PROGRESS = new Set<RunEvent["type"]>(["step-started", "step-undone", "machine-finished", "step-failed"]);

/** Stderr: progress, warnings and errors. All text is made harmless on its way here. */
export class Screen {
  level: Level = "warning";
  paint: Paint = painter(false);
  readonly #board = process.stderr.isTTY && process.stderr.columns > 0 && process.env.TERM !== "dumb" && new Board();
  readonly #dropped = new Map<string, number>();
  #live: Live | "loading" | undefined;
  #paused = false;

  constructor() {
    // With its reader gone there is nobody to tell, and the run must go on to its end.
    process.stderr.on("error", () => undefined);
  }

  event(event: RunEvent): void {
    const wantsProgress = shows(this.level, "warning");
    if (this.#board && wantsProgress) this.#track(this.#board, event);
    if (event.type === "output") {
      const scrolls = shows(this.level, "debug") || (wantsProgress && !this.#board);
      if (event.display && scrolls) this.#output(event.machine, event.lines);
      return;
    }
    if (event.type === "machine-finished") this.#reportDropped(event.machine);
    const { level, text, machine } = wordsFor(event);
    const isProgress = PROGRESS.has(event.type);
    const isRoutine = event.type === "notice" || (isProgress && !this.#board);
    const onBoard = isProgress && this.#board && !shows(this.level, "info");
    if (onBoard || !(shows(this.level, level) || (isRoutine && wantsProgress))) return;
    const label = event.type === "warning" || event.type === "log" ? `${level}: ` : "";
    const color = level === "warning" ? "yellow" : level === "error" ? "red" : undefined;
    this.say(indented(label + text, machine === undefined ? "" : `${machine}: `), color);
  }

  /** Shown at every log level. */
  say(text: string, color?: Color): void {
    const safe = withoutCiCommands(wrap(printable(text), process.stderr.columns));
    this.write(`${color ? this.paint(color, safe) : safe}\n`);
  }

  /** Shown unless the user asked for errors only. */
  progress(text: string, color?: Color): void {
    if (shows(this.level, "warning")) this.say(text, color);
  }

  /** For text that is known to be harmless. */
  write(text: string): void {
    this.clearBoard();
    if (process.stderr.writable) process.stderr.write(Buffer.from(text));
  }

  async ask(question: string, read: () => Promise<string | undefined>): Promise<string | undefined> {
    this.#paused = true;
    this.write(question);
    const answer = await read();
    if (answer === undefined) this.write("\n");
    this.#paused = false;
    return answer;
  }

  /** Takes the live board away until its next frame. */
  clearBoard(): void {
    if (typeof this.#live === "object") this.#live.clear();
  }

  /** Takes the live board away for good, and resolves once all text has been handed to the reader. */
  flush(): Promise<void> {
    this.#paused = true;
    this.clearBoard();
    return new Promise((resolve) => (process.stderr.writable ? process.stderr.write("", () => resolve()) : resolve()));
  }

  #track(board: Board, event: RunEvent): void {
    board.note(event, performance.now());
    if (this.#live || event.type !== "machine-started") return;
    this.#live = "loading";
    void import("./live.js").then(({ Live }) => {
      this.#live = new Live(board, this.paint, () => this.#paused);
    });
  }

  #output(machine: string, lines: string[]): void {
    if (process.stderr.writableLength > MOST_UNREAD_BYTES) {
      this.#dropped.set(machine, (this.#dropped.get(machine) ?? 0) + lines.length);
      return;
    }
    this.#reportDropped(machine);
    this.say(indented(lines.join("\n"), `${machine}: | `));
  }

  #reportDropped(machine: string): void {
    const count = this.#dropped.get(machine);
    if (!count) return;
    this.#dropped.delete(machine);
    this.say(`${machine}: ${counted(count, "line")} not shown, as stderr is read too slowly. See the machine's log.`);
  }
}
