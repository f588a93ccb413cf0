import type { Problem } from "./problem.js";

/** How one machine's part in a run ended. */
export type Outcome =
  | "created"
  | "unchanged"
  | "updated"
  | "drifted"
  | "destroyed"
  | "done"
  | "planned"
  | "refused"
  | "skipped"
  | "rolled-back"
  | "kept"
  | "failed";

export type LogLevel = "trace" | "debug" | "info";

/** What happens in a run, as it happens. No event carries a secret. */
export type RunEvent =
  | { type: "run-started"; jid: string; operation: string; machines: string[] }
  | { type: "run-finished"; jid: string; ok: boolean }
  | { type: "machine-started"; machine: string; logFile?: string }
  | { type: "machine-finished"; machine: string; ok: boolean; outcome: Outcome; summary: string }
  | { type: "step-started" | "step-undone"; machine: string; step: string }
  | { type: "step-finished"; machine: string; step: string; ms: number }
  | { type: "step-failed"; machine: string; step: string; ms: number; error: string }
  | { type: "undo-failed"; machine: string; step: string; error: string; leftBehind: string[] }
  /** Remote output. `display` is the machine's `display_ssh_output`. */
  | { type: "output"; machine: string; lines: string[]; display: boolean }
  /** Something that the user should read, though nothing is wrong. */
  | { type: "notice"; message: string; machine?: string }
  | { type: "warning"; problem: Problem; machine?: string }
  | { type: "log"; level: LogLevel; message: string; machine?: string };

export type Reporter = (event: RunEvent) => void;

/** An event as it is stored, with its time in ISO 8601. */
export type StampedEvent = RunEvent & { time: string };
