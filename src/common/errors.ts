import { formatProblem, type Problem } from "./problem.js";

export interface FailureDetails {
  /** What the user can try. */
  fix?: string;
  /** The last lines of a script's output or of a log. */
  output?: string;
  cause?: unknown;
}

/** A failure with a named cause. The command exits 1. */
export class SalternError extends Error {
  override name = "SalternError";
  /** A stable kebab-case name, such as `minion-not-running`. */
  readonly code: string;
  readonly fix: string | undefined;
  readonly output: string | undefined;

  constructor(code: string, message: string, details: FailureDetails = {}) {
    super(message, details.cause === undefined ? undefined : { cause: details.cause });
    this.code = code;
    this.fix = details.fix;
    this.output = details.output;
  }
}

/** Bad usage or configuration, found before anything was touched. The command exits 64. */
export class ConfigError extends Error {
  override name = "ConfigError";
  readonly problems: readonly Problem[];

  constructor(problems: Problem | readonly Problem[]) {
    const all = "code" in problems ? [problems] : problems;
    super(all.map(formatProblem).join("\n"));
    this.problems = all;
  }
}

/** A plug-in throws the classes of its own copy of the library, so `instanceof` goes by a mark that all copies share. */
function shareWithCopies(kind: { prototype: Error }, name: string): void {
  const mark = Symbol.for(`saltern.${name}`);
  Object.defineProperty(kind.prototype, mark, { value: true });
  Object.defineProperty(kind, Symbol.hasInstance, {
    value(this: unknown, value: unknown): boolean {
      if (this !== kind) return Function.prototype[Symbol.hasInstance].call(this, value);
      return value instanceof Error && mark in value;
    },
  });
}
shareWithCopies(SalternError, "SalternError");
shareWithCopies(ConfigError, "ConfigError");

export function messageOf(error: unknown): string {
  // A connection tried at several addresses fails with an AggregateError that has no message of its own.
  if (error instanceof AggregateError && !error.message) return error.errors.map(messageOf).join("; ");
  return error instanceof Error ? error.message : String(error);
}

/** The message, with the output that explains it and what to try. */
export function describeError(error: unknown): string {
  if (!(error instanceof SalternError)) return messageOf(error);
  const output = error.output?.trim() ? error.output.trimEnd().replace(/^/gm, "  | ") : undefined;
  return [error.message, output, error.fix].filter(Boolean).join("\n");
}

/** The same failure, with one more thing to know or try. */
export function withAdvice(error: unknown, advice: string): SalternError {
  const { output, fix } = error instanceof SalternError ? error : {};
  const details = { output, fix: [fix, advice].filter(Boolean).join("\n"), cause: error };
  return new SalternError(codeOf(error) ?? "failed", messageOf(error), details);
}

/** The `code` of a system error or of one of ours. */
export function codeOf(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | null | undefined)?.code;
  return typeof code === "string" ? code : undefined;
}

/** For a message that starts with a label or a subject, which is written to stand inside a sentence. */
export function sentence(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}
