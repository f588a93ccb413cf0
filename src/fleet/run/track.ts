import { describeError } from "../../common/errors.js";
import type { Outcome, Reporter } from "../../common/events.js";
import type { JobStep } from "../../store/store.js";

/** How one machine's part in a run ended. */
export interface Ending {
  outcome: Outcome;
  /** One line. A failure's is made from its error. */
  summary?: string;
  /** Its entry in the result. A failure's fields are laid over it. */
  output?: unknown;
  /** Present if it failed. */
  error?: unknown;
  leftBehind?: string[];
  /** It failed, but not so that those that wait for it must be skipped. */
  unblocks?: boolean;
}

/** Times and reports one machine's steps. */
export class Track {
  readonly name: string;
  readonly jid: string;
  readonly steps: JobStep[] = [];
  readonly began = performance.now();
  /** The step that it is in, or was in last. */
  current = "check";
  /** The first step that failed. */
  failedStep: string | undefined;
  /** What exists so far, with ids. */
  resources: () => string[] = () => [];
  /** The fields of its entry in the result that are left out on a terminal. */
  detailFields: string[] = [];
  readonly #report: Reporter;

  constructor(name: string, jid: string, report: Reporter) {
    this.name = name;
    this.jid = jid;
    this.#report = report;
  }

  readonly step = async <T>(step: string, work: () => Promise<T>): Promise<T> => {
    const { name: machine } = this;
    const entry = { step, startedAt: new Date().toISOString(), ms: 0, ok: false };
    const began = performance.now();
    this.steps.push(entry);
    this.current = step;
    this.#report({ type: "step-started", machine, step });
    try {
      const value = await work();
      Object.assign(entry, { ms: Math.round(performance.now() - began), ok: true });
      this.#report({ type: "step-finished", machine, step, ms: entry.ms });
      return value;
    } catch (error) {
      entry.ms = Math.round(performance.now() - began);
      this.failedStep ??= step;
      this.#report({ type: "step-failed", machine, step, ms: entry.ms, error: describeError(error) });
      throw error;
    }
  };
}
