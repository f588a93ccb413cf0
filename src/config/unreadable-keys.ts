import { spawnSync } from "node:child_process";
import { ConfigError } from "../common/errors.js";
import type { Problem } from "../common/problem.js";
import type { LoadOptions } from "./config.js";
import { loadConfig } from "./load.js";

/** A warning for each `key_filename` of a profile that `user` cannot read. Only root can ask this of another user. */
export async function unreadableKeys(
  options: Omit<LoadOptions, "warn">,
  { name, uid, gid }: { name: string; uid: number; gid: number },
): Promise<Problem[]> {
  const config = await loadConfig({ ...options, offline: true, warn: () => {} });
  const places = new Map<string, Problem["at"]>();
  for (const profile of config.profiles()) {
    // A profile with errors is refused when it is used, whoever runs it.
    const [spec] = await config.fromProfile(profile.name, ["trial"]).catch((error) => {
      return error instanceof ConfigError ? [] : Promise.reject(error);
    });
    if (spec?.settings.key_filename) places.set(spec.settings.key_filename, spec.positionOf("key_filename"));
  }
  const asUser = process.geteuid?.() === uid ? [] : ["setpriv", `--reuid=${uid}`, `--regid=${gid}`, "--init-groups"];
  return [...places].flatMap(([file, at]) => {
    if (spawnSync("env", [...asUser, "test", "-r", file]).status === 0) return [];
    const message = `The master's user, ${name}, cannot read ${file}, so Salt cannot log in with that key.`;
    return { code: "key-unreadable", at, message, fix: `Keep it where ${name} can read it, and give its full path.` };
  });
}
