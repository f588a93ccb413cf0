// Salt fills in what its files lack with `/` and the master `salt`. On a sandbox host those are this computer's own.
import { existsSync, realpathSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { Exit } from "./exit.js";
import { OWNER_VARIABLE } from "./processes.js";

/** A sandbox host's Salt commands set this to their own path, so that they know their host whoever runs them. */
export const COMMAND_VARIABLE = "SALTERN_SANDBOX_COMMAND";

/** The folder of the sandbox host or master that this process belongs to. There is none for a system's own Salt. */
export function sandboxRoot(): string | undefined {
  const command = process.env[COMMAND_VARIABLE];
  return command ? dirname(dirname(withLinksFollowed(command))) : process.env[OWNER_VARIABLE] || undefined;
}

/** Where a write to `path` would land, whether or not it exists yet. */
function withLinksFollowed(path: string): string {
  return existsSync(path) ? realpathSync(path) : join(withLinksFollowed(dirname(path)), basename(path));
}

/** Ends the command unless each of `paths`, which are by the name of their setting, lies in the folder `root`. */
export function requireInside(root: string, paths: Record<string, string>, configFile: string): void {
  // Salt would make the folder again, and then outlive the host.
  if (!existsSync(root)) throw new Exit(1, `The sandbox folder ${root} is gone, so its Salt does not run.`);
  for (const [setting, path] of Object.entries(paths)) {
    if (`${withLinksFollowed(path)}/`.startsWith(`${realpathSync(root)}/`)) continue;
    const fix = existsSync(configFile) ? `Check ${configFile}.` : `There is no ${configFile}.`;
    throw new Exit(1, `A sandbox's Salt keeps to ${root}, and its ${setting} would be ${path}. ${fix}`);
  }
}

/** Ends the command if a sandbox's minion would look for Salt's default master. */
export function requireNamedMaster(master: unknown, configDir: string): void {
  if (!sandboxRoot() || ![master || "salt"].flat().includes("salt")) return;
  const fix = `Set master in ${join(configDir, "minion")}.`;
  throw new Exit(1, `A sandbox's minion does not look for the default master, "salt". ${fix}`);
}
