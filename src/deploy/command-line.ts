import { posix } from "node:path";
import type { MachineSpec } from "../config/config.js";
import { quote, sh } from "../ssh/quote.js";
import { isSyndic } from "./intent.js";
import { interpreterOf } from "./interpreter.js";

interface Uploaded {
  dir: string;
  script: Buffer;
  force: boolean;
  /** The folder of minion keys for a new master, if there are any. */
  seeds: string | undefined;
}

/** salt-cloud's command line. `script_args` and `deploy_command` are the user's own shell text. */
export function commandLine(spec: MachineSpec, { dir, script, force, seeds }: Uploaded): string {
  const { deploy_command, script_args, make_master, make_minion, keep_tmp } = spec.settings;
  const path = posix.join(dir, "deploy.sh");
  const flags = [
    sh`-c ${dir}`,
    force && "-F",
    isSyndic(spec) && "-S",
    make_master && "-M",
    !make_minion && "-N",
    keep_tmp && "-K",
    seeds && sh`-k ${seeds}`,
  ];
  const rest = [...(script.includes("bootstrap-salt") ? flags : []), script_args?.trim()].filter(Boolean);
  if (deploy_command) return [deploy_command.trim(), ...rest].join(" ");
  // On a noexec file system the script is given to its interpreter.
  const choose = sh`if [ -x ${path} ]; then set -- ${path}; else set -- ${interpreterOf(script)} ${path}; fi`;
  return `${choose}\n${['"$@"', ...rest].join(" ")}`;
}

export function environmentWrapper(variables: Record<string, string>, command: string): string {
  const exports = Object.entries(variables).map(([name, value]) => `export ${name}=${quote(value)}`);
  return ["#!/bin/sh", ...exports, command, ""].join("\n");
}
