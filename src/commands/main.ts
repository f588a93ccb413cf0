import { arch, release, type } from "node:os";
import { inspect } from "node:util";
import { ConfigError, describeError, messageOf, SalternError } from "../common/errors.js";
import type { Problem } from "../common/problem.js";
import { VERSION } from "../common/version.js";
import type { OnError, OpenOptions, Saltern } from "../fleet/api.js";
import { shows } from "../output/levels.js";
import { Outputs } from "../output/outputs.js";
import { inFlightText, planText } from "../output/summary.js";
import { columns } from "../output/text.js";
import { type Choice, chooseCommand } from "./choose.js";
import { type Context, type Ending, overridesOf, usageError } from "./command.js";
import type { Flags } from "./flags.js";
import { Interrupts } from "./interrupts.js";
import { type CommandLine, parseCommandLine } from "./parse.js";
import { type Answer, askToProceed } from "./prompt.js";
import { configuredFlags, layered, savedFlags } from "./saved-flags.js";

const EXIT = { ok: 0, failed: 1, changesPending: 2, usage: 64 } as const;

/** How long a process that must leave at once waits for stderr to be read. */
const FLUSH_TIMEOUT_MS = 1000;

const ON_INTERRUPT: Record<OnError, string> = {
  rollback: "unverified machines are rolled back",
  keep: "unfinished machines are kept for a rerun",
  destroy: "unfinished machines are destroyed",
};

/** The text that `--help`, `--version` or `--versions-report` asks for. */
async function aboutSaltern(line: CommandLine): Promise<string | undefined> {
  if (line.flags.help) return (await import("./help.js")).helpText(line);
  if (line.flags.version) return `saltern ${VERSION}`;
  if (!line.flags["versions-report"]) return undefined;
  return columns([
    ["saltern:", VERSION],
    ["Node:", process.versions.node],
    ["OpenSSL:", process.versions.openssl],
    ["System:", `${type()} ${release()} ${arch()}`],
  ]).join("\n");
}

/** One run of the command, from its arguments to its exit code. */
class Invocation {
  readonly #outputs = new Outputs();
  readonly #interrupts = new Interrupts(
    (name) => this.#outputs.screen.say(`Interrupted by ${name}. ${this.#cleanUp}Interrupt again to leave at once.`),
    () => this.#exitNow(new SalternError("interrupted", "Left at once, without cleaning up.")),
  );
  #flags: Flags = {};
  #cleanUp = "";
  #saltern: Saltern | undefined;
  #answer: Answer = "yes";
  #exiting = false;

  async run(line: CommandLine): Promise<void> {
    process.on("uncaughtException", (error) => this.#exitNow(error));
    this.#flags = line.flags;
    const code = await this.#execute(line).catch((error) => this.#fail(error));
    const closed = await this.#close().catch((error) => this.#fail(error));
    if (this.#exiting) return;
    await this.#exit(code || (closed ?? EXIT.ok));
  }

  async #execute(line: CommandLine): Promise<number> {
    // `saltern -p --help` asks for help, although -p has no value.
    const isValid =
      line.problems.length === 0 || (line.flags.help && line.problems.every(({ code }) => code === "bad-flag"));
    const about = isValid && (await aboutSaltern(line));
    if (about) return this.#outputs.printText(about).then(() => EXIT.ok);
    const result = await this.#dispatch(line);
    if (!this.#interrupts.signal.aborted) this.#requireConsent();
    if (!result) return EXIT.ok;
    if ("exitCode" in result) return result.exitCode;
    await this.#outputs.result(result, this.#isDryRun());
    if (!result.ok) return EXIT.failed;
    return result.changesPending && this.#flags["detailed-exitcode"] ? EXIT.changesPending : EXIT.ok;
  }

  async #dispatch(line: CommandLine): Promise<Ending> {
    const outputs = this.#outputs;
    let [configured, saved]: [Flags, Flags] = [{}, {}];
    let choice: Choice;
    // Held until it is known where warnings go.
    const held: Problem[] = [];
    const warn = (problem: Problem): void => void held.push(problem);
    try {
      if (line.problems.length > 0) throw new ConfigError(line.problems);
      const saltfile = savedFlags(line, warn);
      saved = saltfile.flags;
      choice = chooseCommand(line, saved);
      held.push(...choice.warnings);
      if (choice.entry.standalone) outputs.skipDefaultLog();
      else configured = configuredFlags(choice.flags["config-dir"], saltfile.off, warn);
    } finally {
      // Bad usage, too, belongs in the reports.
      outputs.openReports(layered(configured, saved, line.flags));
      for (const problem of held) outputs.report({ type: "warning", problem });
    }
    const { entry, label, flags, words } = choice;
    this.#flags = { ...configured, ...flags };
    outputs.openResult(label);
    if (entry.takes.includes("on-error") && !this.#isDryRun()) {
      const policy = flags["on-error"] ?? "rollback";
      this.#cleanUp = `Nothing new is started, and ${ON_INTERRUPT[policy]} (--on-error ${policy}). `;
    }
    return entry.run(this.#context(words));
  }

  #context(words: string[]): Context {
    const outputs = this.#outputs;
    return {
      flags: this.#flags,
      words,
      signal: this.#interrupts.signal,
      reporter: outputs.report,
      open: (options) => this.#open(options),
      close: () => this.#close(),
      planned: this.#isDryRun() ? { dryRun: true } : { confirm: (plan) => this.#confirm(planText(plan)) },
      ask: (plan) => this.#confirm(plan),
      print: (data) => outputs.print(data),
      printText: (text, options) => outputs.printText(text, options),
      narrate: (text) => outputs.screen.progress(text, "cyan"),
      summarize: (result) => outputs.summarize(result),
    };
  }

  async #open(options: OpenOptions | undefined): Promise<Saltern> {
    const { openSaltern } = await import("../fleet/open.js");
    this.#saltern = await openSaltern({
      configDir: this.#flags["config-dir"],
      overrides: overridesOf(this.#flags),
      reporter: this.#outputs.report,
      ...options,
    });
    this.#interrupts.signal.throwIfAborted();
    return this.#saltern;
  }

  async #close(): Promise<void> {
    const saltern = this.#saltern;
    this.#saltern = undefined;
    await saltern?.close();
  }

  #isDryRun(): boolean {
    return Boolean(this.#flags["dry-run"] || this.#flags["detailed-exitcode"]);
  }

  async #confirm(plan: string): Promise<boolean> {
    const { screen } = this.#outputs;
    if (this.#flags["assume-yes"]) screen.progress(plan);
    else this.#answer = await askToProceed(plan, screen, this.#interrupts.signal);
    return this.#answer === "yes";
  }

  #requireConsent(): void {
    if (this.#answer === "no") throw new SalternError("declined", "Declined. Nothing was changed.");
    if (this.#answer === "no-terminal") {
      throw usageError("There is no terminal to ask on, so nothing was changed.", "Pass -y to go ahead unasked.");
    }
  }

  #fail(error: unknown): number {
    if (error instanceof ConfigError) this.#outputs.problems(error.problems);
    else this.#outputs.failure(describeError(error));
    const { "hard-crash": hardCrash, "log-level": level = "warning" } = this.#flags;
    if (hardCrash || process.env.SALT_HARD_CRASH || shows(level, "trace")) this.#outputs.screen.say(inspect(error));
    return error instanceof ConfigError ? EXIT.usage : EXIT.failed;
  }

  /** Ends the process in the middle of its work, saying what that leaves. */
  #exitNow(error: unknown): void {
    if (this.#exiting) return;
    this.#exiting = true;
    const unfinished = this.#saltern?.inFlight() ?? [];
    this.#fail(error instanceof SalternError ? error : new Error(`Crashed: ${messageOf(error)}`, { cause: error }));
    if (unfinished.length > 0) this.#outputs.failure(inFlightText(unfinished));
    setTimeout(() => process.exit(this.#interrupts.exitCode ?? EXIT.failed), FLUSH_TIMEOUT_MS);
    void this.#exit(EXIT.failed);
  }

  async #exit(code: number): Promise<never> {
    const exitCode = this.#outputs.close(this.#interrupts.exitCode ?? code);
    await this.#outputs.screen.flush();
    // Not left to the event loop: a connection that a plug-in keeps open must not keep a pipeline waiting.
    process.exit(exitCode);
  }
}

export async function main(args: string[]): Promise<void> {
  if (args[0] !== "--get-yargs-completions") return new Invocation().run(parseCommandLine(args));
  const { completions } = await import("./help.js");
  process.stdout.write((await completions(args.slice(1))).map((word) => `${word}\n`).join(""));
}
