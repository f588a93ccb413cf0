import type { Mapping } from "../common/data.js";
import { ConfigError } from "../common/errors.js";
import type { Reporter } from "../common/events.js";
import { splitGlobs } from "../common/glob.js";
import type { OpenOptions, Planned, Result, Saltern, Selection } from "../fleet/api.js";
import type { ShownResult } from "../output/outputs.js";
import type { Flags } from "./flags.js";

/** What a command is given. */
export interface Context {
  flags: Flags;
  /** The names and arguments, without the verb. */
  words: string[];
  /** Aborts at the first Ctrl-C or SIGTERM. */
  signal: AbortSignal;
  reporter: Reporter;
  /** The library, opened with `-c` and the settings flags unless `options` says otherwise. */
  open(options?: OpenOptions): Promise<Saltern>;
  /** Closes the library. It follows every command in any case. */
  close(): Promise<void>;
  /** `--dry-run` and the prompt, as the library takes them. */
  planned: Planned;
  /** Shows what is about to be done, and asks unless `-y` was given. After a no, the command fails when it ends. */
  ask(plan: string): Promise<boolean>;
  /** Writes data as `--out` asks. Resolves to false once nobody reads it any more. */
  print(data: unknown): Promise<boolean>;
  /** The same for text that is laid out already. Long lines are broken to fit a terminal, unless it is `verbatim`. */
  printText(text: string, options?: { verbatim?: boolean }): Promise<boolean>;
  /** A heading among the progress. */
  narrate(text: string): void;
  /** Shows how the machines of a result fared, for a command that makes several calls. */
  summarize(result: Result): void;
}

/** A result is printed and sets the exit code. A command that prints for itself gives none, or an exit code, and throws to fail. */
export type Command = (context: Context) => Promise<Ending>;
// biome-ignore lint/suspicious/noConfusingVoidType: most commands print for themselves
export type Ending = ShownResult | { exitCode: number } | void;

export function usageError(message: string, fix?: string): ConfigError {
  return new ConfigError({ code: "bad-usage", message, fix });
}

export function refuseWords(words: string[], command: string): void {
  if (words.length > 0) throw usageError(`${command} takes no further argument, and was given "${words.join(" ")}".`);
}

/** The items of comma-separated lists. */
export function splitLists(lists: string[]): string[] {
  return lists.flatMap(splitGlobs).filter((item) => item !== "");
}

/** An empty target is usually an unset variable, and must not come to mean every machine. */
export function targetsIn(words: string[]): string[] {
  const names = splitLists(words);
  if (words.length > 0 && names.length === 0) throw usageError("The target is empty.", "For all machines, write '*'.");
  return names;
}

/** Sorts words into names and `KEY=VALUE` arguments. Values stay text. */
export function splitArguments(words: string[]): { names: string[]; args: Record<string, string> } {
  const pairs = words.filter((word) => word.includes("=")).map((word) => word.split(/=(.*)/s, 2));
  if (pairs.some(([key]) => key === ""))
    throw usageError('An argument has no name before its "=".', "Write KEY=VALUE.");
  return { names: words.filter((word) => !word.includes("=")), args: Object.fromEntries(pairs) };
}

export function selectionOf({ flags, words, signal }: Context, names: string[] = words): Selection {
  const { profile, map, roster, provider } = flags;
  const exclude = splitLists(flags.exclude ?? []);
  const unlessEmpty = (list: string[]): string[] | undefined => (list.length > 0 ? list : undefined);
  return { profile, map, roster, provider, names: unlessEmpty(names), exclude: unlessEmpty(exclude), signal };
}

/** The settings that flags stand for. One that was not given must not hide what the files say. */
export function overridesOf(flags: Flags): Mapping {
  const overrides = {
    deploy: flags["no-deploy"] && false,
    keep_tmp: flags["keep-tmp"],
    script_args: flags["script-args"],
    location: flags.location,
    parallel: flags.parallel,
    pool_size: flags["pool-size"],
  };
  return Object.fromEntries(Object.entries(overrides).filter(([, value]) => value !== undefined));
}
