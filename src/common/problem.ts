/** A place in a user's file. Lines and columns count from 1. */
export interface Position {
  file: string;
  line?: number;
  column?: number;
}

/** Something wrong with the input: where, what, and how to fix it. */
export interface Problem {
  /** A stable kebab-case name, such as `unknown-provider`. */
  code: string;
  message: string;
  fix?: string;
  at?: Position;
}

export function formatPosition({ file, line, column }: Position): string {
  return [file, line, column].filter((part) => part !== undefined).join(":");
}

export function formatProblem({ at, message, fix }: Problem): string {
  return `${at ? `${formatPosition(at)}: ` : ""}${message}${fix ? ` ${fix}` : ""}`;
}
