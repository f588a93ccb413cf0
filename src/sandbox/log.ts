import { appendFileSync, mkdirSync } from "node:fs";
import { dirname } from "node:path";
import type { Options } from "./options.js";

const LEVELS = ["debug", "info", "warning", "error", "critical", "quiet"];

export type Log = (level: "info" | "warning" | "error" | "critical", message: string) => void;

/** Writes to the log file and to stderr, in Salt's formats. */
export function openLog(options: Options, file = options.log_file): Log {
  mkdirSync(dirname(file), { recursive: true });
  appendFileSync(file, "", { mode: 0o640 });
  const threshold = LEVELS.indexOf(String(options.log_level_logfile ?? options.log_level));
  return (level, message) => {
    if (LEVELS.indexOf(level) < threshold) return;
    const label = `[${level.toUpperCase().padEnd(8)}]`;
    const time = new Date().toISOString().replace("T", " ").replace(".", ",").slice(0, -1);
    appendFileSync(file, `${time} [stand-in]${label}[${process.pid}] ${message}\n`);
    process.stderr.write(`${label} ${message}\n`);
  };
}
