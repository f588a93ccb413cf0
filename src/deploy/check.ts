import { accessSync, constants, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { ConfigError, messageOf } from "../common/errors.js";
import type { Reporter } from "../common/events.js";
import type { Problem } from "../common/problem.js";
import { minionIdFault } from "../common/salt-keys.js";
import type { MachineSpec } from "../config/config.js";
import { VARIABLE } from "../ssh/quote.js";
import { checkFollowUps } from "./after/index.js";
import type { HostContext } from "./context.js";
import { isMasterless, isSyndic, minionIdOf, needsKey, startsNoMinion, usesDefaultScript } from "./intent.js";
import { suppliedPair } from "./key-pairs.js";
import { minionConfig, templateContext } from "./salt-files.js";
import { renderScript, type Scripts } from "./script.js";
import { readScriptArgs } from "./script-args.js";

type Complain = (path: string[], code: string, message: string, fix: string) => void;

function checkId(spec: MachineSpec, complain: Complain): void {
  const id = minionIdOf(spec);
  const fault = minionIdFault(id);
  if (fault) {
    const message = `${JSON.stringify(id)} cannot be a minion id: ${fault}.`;
    const path = spec.layerOf("minion", "id") ? ["minion", "id"] : ["name"];
    complain(path, "bad-minion-id", message, "Choose another name, or set minion.id.");
  }
  for (const seeded of Object.keys(spec.settings.preseed_minion_keys ?? {})) {
    if (!minionIdFault(seeded)) continue;
    const message = `${JSON.stringify(seeded)} cannot be a minion id: ${minionIdFault(seeded)}.`;
    complain(["preseed_minion_keys", seeded], "bad-minion-id", message, "Correct it.");
  }
}

function checkLevel(spec: MachineSpec, hasMaster: boolean, complain: Complain): void {
  const { verify, make_minion, make_master } = spec.settings;
  const silent = startsNoMinion(spec);
  if (silent && !verify && !isMasterless(spec)) {
    const message = `${silent === "script" ? "script: None" : "-X in script_args"} starts no minion, so none can be verified.`;
    complain([silent], "no-minion-started", message, "Set `verify: none` to accept that, or `deploy: false`.");
  }
  if (!make_minion && !make_master) {
    const message = "make_minion is false and make_master is not set, so there is nothing to install.";
    complain(["make_minion"], "nothing-to-deploy", message, "Set `deploy: false`, or `make_master: true`.");
  }
  if (!make_minion && isSyndic(spec)) {
    const message = "A syndic signs in with its minion's key, so it needs a minion.";
    complain(["make_minion"], "syndic-without-minion", message, "Remove `make_minion: false`.");
  }
  if (isMasterless(spec) && verify && verify !== "local" && verify !== "none") {
    const message = `A masterless minion cannot be verified as ${verify}.`;
    complain(["verify"], "impossible-verify", message, "Remove `verify`, or `file_client: local`.");
  } else if (verify === "ping" && needsKey(spec) && !hasMaster) {
    const message = "With master_access: none, no master can be asked to ping.";
    complain(["verify"], "impossible-verify", message, "Set `verify: connected`, or give a way to the master.");
  }
}

/** Two settings can name a version, and then they must agree. */
function checkVersion(spec: MachineSpec, complain: Complain): void {
  const { salt_version = "master", script_args } = spec.settings;
  const { namesInstallType, version } = readScriptArgs(script_args);
  if (salt_version === "master" || !usesDefaultScript(spec) || !namesInstallType || version === salt_version) return;
  const message = `salt_version is ${salt_version}, but script_args ends in an install type, or other words, of its own.`;
  complain(["salt_version"], "two-salt-versions", message, "Leave only flags in script_args, or remove salt_version.");
}

/** salt-api can only accept a key that a minion offers. */
function checkApi(spec: MachineSpec, complain: Complain): void {
  const accesses = [spec.settings.master_access].flat().filter((one) => one !== "none");
  if (!accesses.some((one) => typeof one === "object" && "api" in one)) return;
  const [silent, only] = [startsNoMinion(spec), "salt-api can only accept a key that a minion offers"];
  if (silent) {
    const fix = "Reach the master by ssh, or set `master_access: none`.";
    complain([silent], "no-minion-started", `${only}, and no minion is started.`, fix);
  }
  if (accesses.length > 1 && ["failover", "distributed"].includes(String(spec.settings.minion.master_type))) {
    const message = `${only}, and this minion offers its key to just one of its masters.`;
    complain(["minion", "master_type"], "key-not-offered", message, "Reach the masters by ssh.");
  }
}

function assertReadable(path: string): void {
  accessSync(path, constants.R_OK);
  if (statSync(path).isDirectory()) for (const name of readdirSync(path)) assertReadable(join(path, name));
}

function checkFiles({ settings }: MachineSpec, complain: Complain): void {
  const readable = (path: string[], file: string): void => {
    try {
      assertReadable(file);
    } catch (error) {
      complain(
        path,
        "missing-file",
        `${path[0]} names a file that cannot be read: ${messageOf(error)}.`,
        "Correct the path.",
      );
    }
  };
  for (const local of Object.keys(settings.file_map ?? {})) readable(["file_map", local], local);
  if (settings.master_sign_pub_file) readable(["master_sign_pub_file"], settings.master_sign_pub_file);
  for (const name of Object.keys(settings.script_env ?? {})) {
    if (VARIABLE.test(name)) continue;
    const message = `${JSON.stringify(name)} cannot be the name of an environment variable.`;
    complain(["script_env", name], "bad-variable", message, "Use letters, digits and underscores.");
  }
  for (const key of ["minion_config_dir", "tmp_dir"] as const) {
    if (/^\/.*[^/.]/.test(settings[key])) continue;
    complain([key], "bad-path", `${key} must be an absolute path below the root.`, "Start it with a slash.");
  }
  if (settings.bootstrap_script_url && !/^https?:\/\/./.test(settings.bootstrap_script_url)) {
    complain(
      ["bootstrap_script_url"],
      "bad-url",
      "bootstrap_script_url is not a web address.",
      "Start it with https://.",
    );
  }
}

export async function problemsOf(work: () => unknown): Promise<readonly Problem[]> {
  try {
    await work();
    return [];
  } catch (error) {
    if (error instanceof ConfigError) return error.problems;
    throw error;
  }
}

/** What can be told offline. `masters` says how its master is reached: by `master_access`, not at all, or as a map's own. */
export async function checkDeploy(
  spec: MachineSpec,
  { scripts, masters }: { scripts: Scripts; masters: "access" | "none" | "made" },
): Promise<Problem[]> {
  const problems = await checkFollowUps(spec);
  if (!spec.settings.deploy) return problems;
  const complain: Complain = (path, code, message, fix) => {
    problems.push({ code, message, fix, at: spec.positionOf(...path) });
  };
  checkId(spec, complain);
  checkLevel(spec, masters !== "none", complain);
  if (masters === "access" && needsKey(spec)) checkApi(spec, complain);
  checkVersion(spec, complain);
  checkFiles(spec, complain);
  const parts = [() => suppliedPair(spec, "minion"), () => suppliedPair(spec, "master"), () => scripts.local(spec)];
  for (const part of parts) problems.push(...(await problemsOf(part)));
  return problems;
}

/** Has the script at hand, and renders it once on trial, so that a fault in it is found before anything is made. */
export async function checkScript(
  spec: MachineSpec,
  { scripts, opts, pillar, signal }: { scripts: Scripts; signal: AbortSignal } & Pick<HostContext, "opts" | "pillar">,
  report: Reporter,
): Promise<void> {
  const trial = { ...spec, written: { pub_key: "", priv_key: "", ...spec.written } };
  const context = async () => templateContext(trial, opts, await pillar(), minionConfig(spec));
  await renderScript(await scripts.get(spec, signal), context, report);
}
