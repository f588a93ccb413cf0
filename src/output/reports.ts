import type { Mapping } from "../common/data.js";
import { ConfigError } from "../common/errors.js";
import type { RunEvent } from "../common/events.js";
import type { Problem } from "../common/problem.js";
import { plainData } from "./formats.js";
import { stepSummary } from "./github.js";
import { junit } from "./junit.js";
import { type Level, shows } from "./levels.js";
import { OutFile } from "./out-file.js";
import { RunRecord } from "./record.js";
import { indented, printable, terminalSafeJson } from "./text.js";
import { type Words, wordsFor } from "./wording.js";

const EVENTS_VERSION = 1;
export const DEFAULT_LOG_FILE = "/var/log/salt/cloud";

export interface ReportFlags {
  events?: string;
  junit?: string;
  "log-level"?: Level;
  "log-file"?: string;
  "log-file-level"?: Level;
}

export function onGitHub(): boolean {
  return process.env.GITHUB_ACTIONS === "true";
}

/** A file that nobody asked for, and that may well be out of reach. */
function openIfPossible(source: string, path: string): OutFile | null {
  try {
    return new OutFile(source, path, "a");
  } catch {
    return null;
  }
}

/** The files that tell of a run: events, JUnit, the log and GitHub's step summary. */
export class Reports {
  readonly record = new RunRecord();
  #flags: ReportFlags = {};
  #events: OutFile | undefined;
  #junit: OutFile | undefined;
  #log: OutFile | undefined;
  #summary: OutFile | undefined;
  #defaultLog: OutFile | null | undefined;

  /** Opens all that it can before it throws, so that one report can tell why another is missing. */
  open(flags: ReportFlags): void {
    this.#flags = flags;
    const problems: Problem[] = [];
    const open = (source: string, path: string | undefined, mode: "a" | "w"): OutFile | undefined => {
      try {
        // salt-cloud makes its log's folder.
        return path ? new OutFile(source, path, mode, { makeFolder: source === "--log-file" }) : undefined;
      } catch (error) {
        if (!(error instanceof ConfigError)) throw error;
        problems.push(...error.problems);
        return undefined;
      }
    };
    this.#events = open("--events", flags.events, "w");
    this.#junit = open("--junit", flags.junit, "w");
    this.#log = open("--log-file", flags["log-file"]?.replace(/^file:\/\//, ""), "a");
    const summary = process.env.GITHUB_STEP_SUMMARY;
    // A container or another user inherits the variable, but often not the file.
    this.#summary = (summary && openIfPossible("GITHUB_STEP_SUMMARY", summary)) || undefined;
    if (problems.length > 0) throw new ConfigError(problems);
  }

  skipDefaultLog(): void {
    this.#defaultLog = null;
  }

  event(event: RunEvent): void {
    this.record.note(event);
    if (event.type !== "log" || shows(this.#flags["log-level"] ?? "warning", event.level)) this.#emit(event);
    if (event.type !== "output" || shows(this.#logLevel, "debug")) this.#writeLog(wordsFor(event));
  }

  /** `problem` is given for bad usage or configuration. */
  error(text: string, problem?: Problem): void {
    if (problem) this.record.problems.push(problem);
    else this.record.errors.push(text);
    this.#emit({ type: "error", message: text, problem });
    this.#writeLog({ level: "error", text });
  }

  /** Writes what is left, and closes the `result` file too. A file that could not be written turns success into failure. */
  close(exitCode: number, result: OutFile | undefined): { exitCode: number; faults: string[] } {
    const faults = (): string[] =>
      [result, this.#log, this.#summary, this.#junit, this.#events].flatMap((file) => file?.fault ?? []);
    const code = (): number => (faults().length > 0 && (exitCode === 0 || exitCode === 2) ? 1 : exitCode);
    result?.close();
    this.#log?.close();
    this.#summary?.write(stepSummary(this.record, code()));
    this.#summary?.close();
    this.#junit?.write(junit(this.record, code()));
    this.#junit?.close();
    this.#emit({ type: "exit", code: code() });
    this.#events?.close();
    return { exitCode: code(), faults: faults() };
  }

  get #logLevel(): Level {
    return this.#flags["log-file-level"] ?? this.#flags["log-level"] ?? "warning";
  }

  #emit({ type, ...fields }: Mapping): void {
    if (!this.#events) return;
    const line = { version: EVENTS_VERSION, time: new Date().toISOString(), type, ...(plainData(fields) as Mapping) };
    this.#events.write(`${terminalSafeJson(JSON.stringify(line))}\n`);
  }

  #writeLog({ level, text, machine }: Words): void {
    if (!shows(this.#logLevel, level)) return;
    if (!this.#flags["log-file"] && this.#defaultLog === undefined) {
      this.#defaultLog = openIfPossible("the default log file", DEFAULT_LOG_FILE);
    }
    const prefix = `${new Date().toISOString()} [${level.toUpperCase().padEnd(7)}] ${machine ? `${machine}: ` : ""}`;
    (this.#log ?? this.#defaultLog)?.write(`${printable(indented(text, prefix))}\n`);
  }
}
