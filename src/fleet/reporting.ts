import type { Reporter, RunEvent } from "../common/events.js";
import { mask, maskDeep } from "../common/secrets.js";

/** The event with its free text masked. Names stay, even if a password happens to equal one. */
export function maskedEvent(event: RunEvent): RunEvent {
  switch (event.type) {
    case "machine-finished":
      return { ...event, summary: mask(event.summary) };
    case "step-failed":
      return { ...event, error: mask(event.error) };
    case "undo-failed":
      return { ...event, error: mask(event.error), leftBehind: maskDeep(event.leftBehind) };
    case "notice":
    case "log":
      return { ...event, message: mask(event.message) };
    case "warning":
      return { ...event, problem: { ...maskDeep(event.problem), code: event.problem.code } };
    default:
      return event;
  }
}

/** Masks each event, and says only once what concerns no one machine. */
export function safeReporter(reporter: Reporter | undefined): Reporter {
  const said = new Set<string>();
  return (event) => {
    if ((event.type === "notice" || event.type === "warning") && event.machine === undefined) {
      const key = JSON.stringify(event);
      if (said.has(key)) return;
      said.add(key);
    }
    reporter?.(maskedEvent(event));
  };
}
