import type { RunEvent } from "../common/events.js";
import { type Color, clip, elapsed, oneLine, type Paint, printable, widest } from "./text.js";

type State = "running" | "failed" | "waiting" | "done";

interface Row {
  name: string;
  state: State;
  step: string;
  detail: string;
  startedAt?: number;
  endedAt?: number;
}

export interface Size {
  columns: number;
  rows: number;
}

/** In the order in which they get room on a full screen. */
const STATES: State[] = ["running", "failed", "waiting", "done"];
const COLORS: Record<State, Color> = { running: "cyan", failed: "red", waiting: "dim", done: "green" };
const STEP_WIDTH = 16;
const TIME_WIDTH = 6;

/** Fleet names differ at the end as often as at the start, so the middle goes. */
function clipName(name: string, width: number): string {
  if (name.length <= width) return name.padEnd(width);
  const tail = Math.floor(width / 2);
  return clip(name, width - tail) + name.slice(-tail);
}

function cell(text: string): string {
  return oneLine(printable(text));
}

/** What each machine is doing now, as a frame that fits a terminal. */
export class Board {
  readonly #rows = new Map<string, Row>();

  note(event: RunEvent, now: number): void {
    if (event.type === "run-started") for (const name of event.machines) this.#update(name, {});
    else if (event.type === "run-finished") this.#rows.clear();
    else if (event.type === "machine-started") {
      this.#update(event.machine, { state: "running", step: "starting", startedAt: now, endedAt: undefined });
    } else if (event.type === "step-started") this.#update(event.machine, { step: event.step, detail: "" });
    else if (event.type === "step-failed") this.#update(event.machine, { step: "cleaning up", detail: event.error });
    else if (event.type === "output" && event.display)
      this.#update(event.machine, { detail: event.lines.at(-1) ?? "" });
    else if (event.type === "machine-finished") {
      const state = event.ok ? "done" : "failed";
      this.#update(event.machine, { state, step: event.outcome, detail: event.summary, endedAt: now });
    }
  }

  /** No line is as wide as the terminal and the frame is not as tall, since either would scroll it. */
  frame(size: Size, now: number, paint: Paint): string {
    const all = [...this.#rows.values()];
    if (all.length === 0) return "";
    const byState = STATES.map((state) => all.filter((row) => row.state === state));
    const shown = new Set(byState.flat().slice(0, Math.max(size.rows - 3, 1)));
    const nameWidth = Math.min(widest(all.map((row) => row.name)), Math.floor(size.columns / 3));
    const lines = all.filter((row) => shown.has(row)).map((row) => this.#line(row, nameWidth, size, now, paint));
    const counts = byState.flatMap((rows, index) => (rows.length > 0 ? `${rows.length} ${STATES[index]}` : []));
    const hidden = all.length > shown.size ? ` (${all.length - shown.size} not shown)` : "";
    if (all.length > 1) lines.push(clip(counts.join(", ") + hidden, size.columns - 1));
    return lines.join("\n");
  }

  #line(row: Row, nameWidth: number, size: Size, now: number, paint: Paint): string {
    const time = row.startedAt === undefined ? "" : elapsed((row.endedAt ?? now) - row.startedAt);
    const step = clip(cell(row.step), STEP_WIDTH).padEnd(STEP_WIDTH);
    const cells = [clipName(cell(row.name), nameWidth), step, time.padStart(TIME_WIDTH), cell(row.detail)];
    const line = clip(cells.join("  ").trimEnd(), size.columns - 1);
    const stepEnd = nameWidth + 2 + STEP_WIDTH;
    return line.slice(0, nameWidth) + paint(COLORS[row.state], line.slice(nameWidth, stepEnd)) + line.slice(stepEnd);
  }

  #update(name: string, change: Partial<Row>): void {
    const row = this.#rows.get(name) ?? { name, state: "waiting", step: "waiting", detail: "" };
    this.#rows.set(name, { ...row, ...change });
  }
}
