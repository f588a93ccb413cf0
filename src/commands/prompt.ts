import type { Screen } from "../output/screen.js";

export type Answer = "yes" | "no" | "no-terminal";

async function readLine(signal: AbortSignal): Promise<string | undefined> {
  const { createInterface } = await import("node:readline");
  // The terminal keeps editing the line itself, so Ctrl-C stays a signal.
  const lines = createInterface({ input: process.stdin, terminal: false, signal });
  const { value } = await lines[Symbol.asyncIterator]().next();
  lines.close();
  return value;
}

/** Shows the plan and asks. The end of input and an interrupt both mean no. */
export async function askToProceed(plan: string, screen: Screen, signal: AbortSignal): Promise<Answer> {
  screen.say(plan);
  if (!process.stdin.isTTY) return "no-terminal";
  const answer = await screen.ask("Proceed? [N/y] ", () => readLine(signal));
  return /^\s*y/i.test(answer ?? "") ? "yes" : "no";
}
