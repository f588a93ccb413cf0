import { ConfigError } from "../common/errors.js";
import { nearest } from "../common/nearest.js";
import { formatProblem, type Problem } from "../common/problem.js";

export const MOST_SHOWN = 100;
const MOST_LISTED = 8;
const MOST_COMPARED = 1000;

export type Warn = (problem: Problem) => void;

/** Gathers errors, so that they are shown together and each once. */
export class Problems {
  readonly #found = new Map<string, Problem>();
  readonly warn: Warn;

  constructor(warn: Warn) {
    this.warn = warn;
  }

  get errors(): Problem[] {
    return [...this.#found.values()];
  }

  has(problem: Problem): boolean {
    return this.#found.has(formatProblem(problem));
  }

  add(problem: Problem): void {
    this.#found.set(formatProblem(problem), problem);
    if (this.#found.size < MOST_SHOWN) return;
    const message = `The check stopped after ${MOST_SHOWN} problems.`;
    throw new ConfigError([...this.errors, { code: "too-many-problems", message, fix: "Correct these first." }]);
  }

  addAll(problems: readonly Problem[]): void {
    for (const problem of problems) this.add(problem);
  }

  /** The result of `work`, or `undefined` if it found problems, which are kept. */
  attempt<T>(work: () => T): T | undefined {
    try {
      return work();
    } catch (error) {
      if (!(error instanceof ConfigError) || this.#found.size >= MOST_SHOWN) throw error;
      this.addAll(error.problems);
      return undefined;
    }
  }

  throwIfAny(): void {
    if (this.#found.size > 0) throw new ConfigError(this.errors);
  }
}

/** Passes on each warning once, and only so many, since a template can repeat one for every machine. */
export function warnOnce(warn: Warn): Warn {
  const told = new Set<string>();
  return (problem) => {
    const text = formatProblem(problem);
    if (told.size > MOST_SHOWN || told.has(text)) return;
    told.add(text);
    const message = `There are more than ${MOST_SHOWN} warnings about the configuration. The rest are not shown.`;
    warn(told.size > MOST_SHOWN ? { code: "too-many-problems", message } : problem);
  };
}

/** What to do about a `name` that is none of the `known` ones. `otherwise` ends the sentence: "add it to FILE". */
export function suggestion(name: string, names: Iterable<string>, otherwise: string): string {
  const known: string[] = [];
  // With thousands of wrong names among thousands of right ones, comparing them all would take minutes.
  for (const candidate of names) if (known.push(candidate) >= MOST_COMPARED) break;
  const close = nearest(name, known);
  if (close) return `Change it to "${close}", or ${otherwise}.`;
  if (known.length > 0 && known.length <= MOST_LISTED) return `Use one of ${known.join(", ")}, or ${otherwise}.`;
  return `Check the name, or ${otherwise}.`;
}
