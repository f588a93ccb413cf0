import type { RunEvent } from "../common/events.js";
import { formatProblem } from "../common/problem.js";
import type { Level } from "./levels.js";
import { counted, elapsed, firstLine } from "./text.js";

export interface Words {
  level: Level;
  text: string;
  machine?: string;
}

function levelAndText(event: RunEvent): [Level, string] {
  switch (event.type) {
    case "run-started":
      return ["info", `Job ${event.jid} (${event.operation}) started on ${counted(event.machines.length, "machine")}`];
    case "run-finished":
      return ["info", `Job ${event.jid} ${event.ok ? "succeeded" : "failed"}`];
    case "machine-started":
      return ["debug", event.logFile ? `started; its log is ${event.logFile}` : "started"];
    case "machine-finished":
      return [event.ok ? "info" : "error", `${event.outcome}: ${firstLine(event.summary)}`];
    case "step-started":
      return ["info", `${event.step} ...`];
    case "step-finished":
      return ["info", `${event.step} took ${elapsed(event.ms)}`];
    case "step-failed":
      return ["error", `${event.step} failed after ${elapsed(event.ms)}: ${firstLine(event.error)}`];
    case "step-undone":
      return ["info", `${event.step} undone`];
    case "undo-failed":
      return ["error", `${event.step} could not be undone: ${firstLine(event.error)}`];
    case "output":
      return ["debug", event.lines.join("\n")];
    case "notice":
      return ["info", event.message];
    case "warning":
      return ["warning", formatProblem(event.problem)];
    case "log":
      return [event.level, event.message];
  }
}

/** An event in words, for the screen and the log file. */
export function wordsFor(event: RunEvent): Words {
  const [level, text] = levelAndText(event);
  return { level, text, machine: "machine" in event ? event.machine : undefined };
}
