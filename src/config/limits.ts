import { ConfigError } from "../common/errors.js";
import type { Position, Problem } from "../common/problem.js";

/** What keeps a runaway file from using up time or memory. docs/configuration.md states each. */
export const LIMITS = {
  fileBytes: 16 * 1024 * 1024,
  /** Lines, plus commas. */
  fileItems: 1_000_000,
  /** Of mappings and lists, and of includes. */
  nesting: 100,
  extendsChain: 1000,
  machines: 100_000,
  /** Values behind one alias. */
  aliasValues: 100_000,
  /** Values behind all the aliases of a file. */
  allAliasValues: 5_000_000,
  /** The settings of all the machines of a run, counted one by one. */
  mergedValues: 10_000_000,
} as const;

/** `amount` is followed by `what` in the message: "more than 100 levels of nesting". */
export function limitProblem(at: Position | undefined, amount: number, what: string, fix: string): Problem {
  return {
    code: "limit",
    at,
    message: `This is past a limit: more than ${amount.toLocaleString("en-US")} ${what}.`,
    fix,
  };
}

export function pastLimit(...details: Parameters<typeof limitProblem>): ConfigError {
  return new ConfigError(limitProblem(...details));
}
