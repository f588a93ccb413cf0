/** Salt's log levels, from the one that shows most. */
export const LOG_LEVELS = [
  "all",
  "garbage",
  "trace",
  "debug",
  "profile",
  "info",
  "warning",
  "error",
  "critical",
  "quiet",
] as const;

export type Level = (typeof LOG_LEVELS)[number];

/** Whether a message at `level` is shown to someone who asked for `threshold`. */
export function shows(threshold: Level, level: Level): boolean {
  return LOG_LEVELS.indexOf(level) >= LOG_LEVELS.indexOf(threshold);
}
