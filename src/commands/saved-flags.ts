import { ConfigError } from "../common/errors.js";
import { expandHome } from "../common/files.js";
import { nearest } from "../common/nearest.js";
import type { Problem } from "../common/problem.js";
import { readMainFlags } from "../config/config-files.js";
import type { Warn } from "../config/problems.js";
import { readSaltfile } from "../config/saltfile.js";
import { type Entry, textAt, toData } from "../config/tree.js";
import { DEFAULT_LOG_FILE } from "../output/reports.js";
import { namedCommand } from "./choose.js";
import { FLAG_NAMES, FLAGS, type FlagName, type Flags } from "./flags.js";
import { type CommandLine, setFlag } from "./parse.js";

const KEYS = new Map<string, FlagName>(
  FLAG_NAMES.flatMap((name) => [name.replaceAll("-", "_"), FLAGS[name].saltfile ?? name].map((key) => [key, name])),
);

/** What a file says of the flags. */
export interface SavedFlags {
  flags: Flags;
  /** The switches that it turns off, whatever a lower file says. */
  off: FlagName[];
}

function setSwitch({ flags, off }: SavedFlags, name: FlagName, key: string, value: unknown): string | undefined {
  const word = String(value).toLowerCase();
  if (!["true", "yes", "on", "1", "false", "no", "off", "0"].includes(word)) return "must be true or false.";
  const isOn = ["true", "yes", "on", "1"].includes(word);
  // `deploy: false` is how a file says --no-deploy, and `color: false` --no-color.
  if (isOn === (key !== "deploy" && key !== "color")) return setFlag(flags, name, []);
  off.push(name);
  return undefined;
}

function setOption(saved: SavedFlags, name: FlagName, key: string, value: unknown): string | undefined {
  const { takes, kind } = FLAGS[name];
  if (!takes) return setSwitch(saved, name, key, value);
  const items: unknown[] = [value].flat();
  if (items.some((item) => typeof item === "object")) return `needs ${takes.join(" and ")}.`;
  // No shell has been at these paths.
  const values = items.map(String).map((text) => (takes[0] === "FILE" || takes[0] === "DIR" ? expandHome(text) : text));
  return setFlag(saved.flags, name, kind === "list" ? [values.join(",")] : values);
}

function flagsFrom(options: Entry[], warn: Warn): SavedFlags {
  const saved: SavedFlags = { flags: {}, off: [] };
  const problems: Problem[] = [];
  for (const option of options) {
    const [key, value, at] = [option.key.text, toData(option.value), option.value.at];
    const name = KEYS.get(key);
    if (name === undefined) {
      const near = nearest(key, [...KEYS.keys()]);
      warn({ code: "unknown-key", at, message: `"${key}" is not an option.`, fix: near && `Did you mean "${near}"?` });
    } else if (value !== null) {
      const fault = setOption(saved, name, key, value);
      if (fault) problems.push({ code: "bad-flag", at, message: `"${key}" ${fault}` });
    }
  }
  if (problems.length > 0) throw new ConfigError(problems);
  return saved;
}

/** What the Saltfile sets, if there is one. */
export function savedFlags(line: CommandLine, warn: Warn): SavedFlags {
  return flagsFrom(namedCommand(line)?.entry.ignoresSaltfile ? [] : readSaltfile(line.flags.saltfile), warn);
}

/** The flags that the main file sets, which lie under the Saltfile's, less those that it turns `off`. */
export function configuredFlags(configDir: string | undefined, off: FlagName[], warn: Warn): Flags {
  const options = readMainFlags(configDir).filter(({ key, value }) => {
    if (key.text !== "log_file") return true;
    const isSyslog = /^((udp|tcp):\/\/|file:\/\/\/dev\/log)/.test(textAt(value) ?? "");
    const message = "log_file has no effect: saltern does not log to syslog.";
    if (isSyslog) warn({ code: "ignored-key", at: value.at, message, fix: "Name a file." });
    // Naming the default log must not shut out a user who cannot write it.
    return !isSyslog && textAt(value) !== DEFAULT_LOG_FILE;
  });
  const { flags } = flagsFrom(options, warn);
  for (const name of off) delete flags[name];
  return flags;
}

/** Each layer over the one before it. `--force-color` undoes a lower `--no-color`. */
export function layered(...layers: Flags[]): Flags {
  const flags: Flags = {};
  for (const layer of layers) {
    if (layer["force-color"]) delete flags["no-color"];
    Object.assign(flags, layer);
  }
  return flags;
}
