import { resolve } from "node:path";
import { isMapping } from "../common/data.js";
import { ConfigError, codeOf, messageOf, SalternError } from "../common/errors.js";
import type { Reporter } from "../common/events.js";
import { formatProblem, type Problem } from "../common/problem.js";
import type { Result } from "../fleet/api.js";
import { FORMATS, type FormatName, format, isFormat } from "./formats.js";
import { annotation } from "./github.js";
import { OutFile } from "./out-file.js";
import { onGitHub, type ReportFlags, Reports } from "./reports.js";
import { Screen, wrap } from "./screen.js";
import { dryRunText, showMachines } from "./summary.js";
import { firstLine, type Paint, painter, printable, withoutCiCommands } from "./text.js";

export interface OutputFlags extends ReportFlags {
  out?: string;
  "out-indent"?: number;
  "out-file"?: string;
  "out-file-append"?: true;
  "no-color"?: true;
  "force-color"?: true;
  map?: string;
  roster?: string;
}

/** A result, with the outputter that suits it where the user has chosen none. */
export type ShownResult = Result & { outputter?: FormatName };

/** A result less what a terminal shows just below it: all but the first line of each machine's error. */
function withoutExcerpts(data: unknown, errors: Set<unknown>): unknown {
  if (typeof data === "string" && errors.has(data)) return firstLine(data);
  if (!isMapping(data)) return data;
  return Object.fromEntries(Object.entries(data).map(([key, value]) => [key, withoutExcerpts(value, errors)]));
}

/** Opening a report empties it, so it must be no other file of the run. */
function refuseSharedFiles(flags: OutputFlags): void {
  const owners = new Map<string, string>();
  for (const name of ["map", "roster", "out-file", "events", "junit", "log-file"] as const) {
    const path = flags[name] && resolve(flags[name]);
    if (!path || path.startsWith("/dev/")) continue;
    const message = `--${owners.get(path)} and --${name} both name ${path}.`;
    if (owners.has(path)) throw new ConfigError({ code: "bad-usage", message, fix: "Give each a file of its own." });
    owners.set(path, name);
  }
}

/** A failed write is also an event, which would end the process if nothing listened. */
const leaveToCallback = (): void => {};

/** Resolves once the text is out of this process: to false if the reader has gone, as `head` does. */
function writeStdout(text: string): Promise<boolean> {
  if (!process.stdout.listeners("error").includes(leaveToCallback)) process.stdout.on("error", leaveToCallback);
  return new Promise((done, reject) => {
    process.stdout.write(text, (error) => {
      if (!error || ["EPIPE", "ECONNRESET", "ERR_STREAM_DESTROYED"].includes(codeOf(error) ?? "")) done(!error);
      else reject(new SalternError("unwritable-output", `Cannot write the result: ${messageOf(error)}.`));
    });
  });
}

/** Everywhere that a command writes: the result, the screen and the reports. */
export class Outputs {
  readonly screen = new Screen();
  readonly #reports = new Reports();
  #flags: OutputFlags = {};
  #format: FormatName | undefined;
  #file: OutFile | undefined;

  readonly report: Reporter = (event) => {
    this.screen.event(event);
    this.#reports.event(event);
    if (event.type === "warning" && event.problem.at) this.#annotate("warning", event.problem);
  };

  openReports(flags: OutputFlags): void {
    this.#flags = flags;
    this.screen.level = flags["log-level"] ?? "warning";
    this.screen.paint = this.#painter(process.stderr.isTTY);
    refuseSharedFiles(flags);
    this.#reports.open(flags);
  }

  skipDefaultLog(): void {
    this.#reports.skipDefaultLog();
  }

  /** Comes once the command is known to be sound, so that a typing mistake does not empty `--out-file`. */
  openResult(command: string): void {
    const { out, "out-file": path, "out-file-append": append } = this.#flags;
    this.#reports.record.command = command.startsWith("-") ? `saltern ${command.replace(/^.*\//, "")}` : command;
    if (path) this.#file = new OutFile("--out-file", path, append ? "a" : "w");
    if (out === undefined || isFormat(out)) this.#format = out;
    else {
      const message = `There is no outputter "${out}", so nested is used.`;
      const fix = `Choose from ${Object.keys(FORMATS).join(", ")}.`;
      this.report({ type: "warning", problem: { code: "unknown-outputter", message, fix } });
    }
  }

  async print(data: unknown, fallback: FormatName = "nested"): Promise<boolean> {
    const paint = this.#painter(!this.#file && process.stdout.isTTY);
    const text = await format(this.#format ?? fallback, data, { indent: this.#flags["out-indent"], paint });
    return this.#write(wrap(text, this.#format === undefined ? this.#columns : undefined));
  }

  /** For people, unless it is `verbatim`: then no line is broken to fit a terminal. */
  printText(text: string, { verbatim = false } = {}): Promise<boolean> {
    return this.#write(wrap(printable(text), verbatim ? undefined : this.#columns));
  }

  /** The result goes first, so that on a terminal the summary is what stays in view. */
  async result(result: ShownResult, isDryRun: boolean): Promise<void> {
    this.#reports.record.settle(result.machines);
    try {
      await this.print(this.#dataOf(result), result.outputter);
    } finally {
      if (isDryRun) this.screen.say(dryRunText(result));
      this.summarize(result);
    }
  }

  summarize(result: Result): void {
    showMachines(this.screen, result);
    for (const error of result.errors) this.failure(error);
  }

  problems(problems: readonly Problem[]): void {
    for (const problem of problems) this.failure(formatProblem(problem), problem);
  }

  failure(text: string, problem?: Problem): void {
    this.screen.say(`error: ${text}`, "red");
    this.#reports.error(text, problem);
    if (problem) this.#annotate("error", problem);
  }

  /** Finishes the reports, and gives the exit code that stands after that. */
  close(code: number): number {
    // A failed write has been reported already, but some file systems tell of one only at the close.
    const { exitCode, faults } = this.#reports.close(code, this.#file?.fault ? undefined : this.#file);
    for (const fault of faults) this.screen.say(`error: ${fault}`, "red");
    return exitCode;
  }

  /** The width of the terminal that the result goes to, if it goes to one. */
  get #columns(): number | undefined {
    return this.#file ? undefined : process.stdout.columns;
  }

  /** A program, or a user who names an outputter, gets the whole result. */
  #dataOf({ output, shortOutput = output, machines }: Result): unknown {
    if (this.#format !== undefined || this.#file || !process.stdout.isTTY) return output;
    return process.stderr.isTTY
      ? withoutExcerpts(shortOutput, new Set(machines.map(({ error }) => error)))
      : shortOutput;
  }

  async #write(text: string): Promise<boolean> {
    if (text === "") return true;
    if (this.#file) {
      this.#file.write(`${text}\n`);
      if (this.#file.fault) throw new SalternError("unwritable-output", this.#file.fault);
      return true;
    }
    this.screen.clearBoard();
    return writeStdout(`${onGitHub() ? withoutCiCommands(text) : text}\n`);
  }

  #annotate(kind: "error" | "warning", problem: Problem): void {
    if (onGitHub()) this.screen.write(annotation(kind, problem));
  }

  #painter(isTerminal: boolean): Paint {
    const { "no-color": never, "force-color": always } = this.#flags;
    return painter(!never && (always ?? (isTerminal && !process.env.NO_COLOR && process.env.TERM !== "dumb")));
  }
}
