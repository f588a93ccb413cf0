import { ConfigError } from "../common/errors.js";
import type { Reporter } from "../common/events.js";
import { expandHome } from "../common/files.js";
import { nearest } from "../common/nearest.js";
import type { Problem } from "../common/problem.js";
import { readSaltfile } from "../config/saltfile.js";
import { DEFAULT_LOG_FILE } from "../output/reports.js";
import { FLAG_NAMES, FLAGS, type FlagName, type Flags } from "./flags.js";
import { setFlag } from "./parse.js";

const KEYS = new Map<string, FlagName>(
  FLAG_NAMES.flatMap((name) => [name.replaceAll("-", "_"), FLAGS[name].saltfile ?? name].map((key) => [key, name])),
);

function setSwitch(flags: Flags, name: FlagName, key: string, value: unknown): string | undefined {
  const word = String(value).toLowerCase();
  if (!["true", "yes", "on", "1", "false", "no", "off", "0"].includes(word)) return "must be true or false.";
  const isOn = ["true", "yes", "on", "1"].includes(word);
  // `deploy: false` is how a file says --no-deploy, and `color: false` --no-color.
  return isOn === (key !== "deploy" && key !== "color") ? setFlag(flags, name, []) : undefined;
}

function setOption(flags: Flags, name: FlagName, key: string, value: unknown): string | undefined {
  const { takes, kind } = FLAGS[name];
  if (!takes) return setSwitch(flags, name, key, value);
  const items: unknown[] = [value].flat();
  if (items.some((item) => typeof item === "object")) return `needs ${takes.join(" and ")}.`;
  // No shell has been at these paths.
  const values = items.map(String).map((text) => (takes[0] === "FILE" || takes[0] === "DIR" ? expandHome(text) : text));
  return setFlag(flags, name, kind === "list" ? [values.join(",")] : values);
}

/** The flags that the Saltfile sets, if there is one. */
export async function savedFlags(path: string | undefined, report: Reporter): Promise<Flags> {
  const saltfile = await readSaltfile(path);
  const flags: Flags = {};
  if (!saltfile) return flags;
  const at = { file: saltfile.file };
  const problems: Problem[] = [];
  for (const [key, value] of Object.entries(saltfile.options)) {
    const name = KEYS.get(key);
    if (name === undefined) {
      const near = nearest(key, [...KEYS.keys()]);
      const fix = near && `Did you mean "${near}"?`;
      report({ type: "warning", problem: { code: "unknown-key", at, message: `"${key}" is not an option.`, fix } });
    } else if (value !== null) {
      const fault = setOption(flags, name, key, value);
      if (fault) problems.push({ code: "bad-flag", at, message: `"${key}" ${fault}` });
    }
  }
  if (problems.length > 0) throw new ConfigError(problems);
  return flags;
}

/** The flags that the main file sets, which lie under the Saltfile's. */
export async function configuredFlags(configDir: string | undefined, report: Reporter): Promise<Flags> {
  const { readMainFlags } = await import("../config/main-flags.js");
  const flags: Flags = {};
  const problems: Problem[] = [];
  for (const { key, value, at } of readMainFlags(configDir)) {
    // Naming the default log must not shut out a user who cannot write it.
    if (key === "log_file" && value === DEFAULT_LOG_FILE) continue;
    if (key === "log_file" && /^((udp|tcp):\/\/|file:\/\/\/dev\/log)/.test(String(value))) {
      const message = "log_file has no effect: saltern does not log to syslog.";
      report({ type: "warning", problem: { code: "ignored-key", at, message, fix: "Name a file." } });
      continue;
    }
    const fault = setOption(flags, KEYS.get(key) as FlagName, key, value);
    if (fault) problems.push({ code: "bad-flag", at, message: `"${key}" ${fault}` });
  }
  if (problems.length > 0) throw new ConfigError(problems);
  return flags;
}
