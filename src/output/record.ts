import type { RunEvent } from "../common/events.js";
import type { Problem } from "../common/problem.js";
import type { MachineResult } from "../fleet/api.js";

/** What the reports tell of a command. It follows the events, so it is usable even if no result ever comes. */
export class RunRecord {
  readonly startedAt = new Date();
  command = "saltern";
  readonly problems: Problem[] = [];
  readonly errors: string[] = [];
  readonly #machines = new Map<string, MachineResult>();
  readonly #startTimes = new Map<string, number>();
  readonly #final: MachineResult[] = [];

  get machines(): MachineResult[] {
    return [...this.#final, ...this.#machines.values()];
  }

  note(event: RunEvent): void {
    if (event.type === "run-started") for (const name of event.machines) this.#update(name, {});
    else if (event.type === "machine-started") {
      this.#startTimes.set(event.machine, Date.now());
      this.#update(event.machine, { logFile: event.logFile });
    } else if (event.type === "step-started") this.#update(event.machine, { failedStep: event.step });
    else if (event.type === "step-failed") this.#update(event.machine, { error: event.error });
    else if (event.type === "undo-failed") this.#update(event.machine, { leftBehind: event.leftBehind });
    else if (event.type === "machine-finished") {
      this.#update(event.machine, { ok: event.ok, outcome: event.outcome, summary: event.summary });
    }
  }

  /** A result knows more than its events did. */
  settle(machines: MachineResult[]): void {
    this.#machines.clear();
    for (const machine of machines) this.#final.push(machine);
  }

  #update(name: string, change: Partial<MachineResult>): void {
    const summary = "The run ended before this machine did.";
    const known = this.#machines.get(name) ?? { name, ok: false, outcome: "failed", summary, leftBehind: [] };
    this.#machines.set(name, { ...known, ...change, ms: Date.now() - (this.#startTimes.get(name) ?? Date.now()) });
  }
}
