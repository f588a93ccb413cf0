import { randomInt } from "node:crypto";
import { lstatSync, mkdirSync, rmSync, symlinkSync } from "node:fs";
import { createServer } from "node:net";
import { userInfo } from "node:os";
import { delimiter, dirname, join } from "node:path";
import type { Mapping } from "../../common/data.js";
import { sha256 } from "../../common/digest.js";
import { codeOf, SalternError } from "../../common/errors.js";
import { listen } from "../../sandbox/channel.js";
import { killAllOf, OWNER_VARIABLE } from "../../sandbox/processes.js";

// A host and a master each live under a root of their own, with Salt's usual layout below it.

export const LOOPBACK = "127.0.0.1";

/** A socket's path may have 103 bytes on macOS and 107 on Linux. This is the longest that Salt adds to a root. */
const LONGEST_ROOT = 103 - "/var/run/salt/minion/minion_event_0123456789_pull.ipc".length;

export function shortHash(text: string): string {
  return sha256(text).slice(0, 12);
}

export function configDirOf(root: string): string {
  return join(root, "etc", "salt");
}

/** A root that is too long for sockets is known to Salt by a link, in a private folder with a short name. */
function shortLink(root: string): string | undefined {
  return Buffer.byteLength(root) > LONGEST_ROOT ? `/tmp/saltern-${shortHash(root)}/root` : undefined;
}

/** The settings that keep a daemon inside `root`. */
export function rootedAt(root: string): Mapping {
  return { root_dir: shortLink(root) ?? root };
}

/** Makes the link that `rootedAt` names, if there is one. It lasts until `powerOff`. */
export function linkRoot(root: string): void {
  const link = shortLink(root);
  if (!link) return;
  const dir = dirname(link);
  mkdirSync(dir, { recursive: true, mode: 0o700 });
  const found = lstatSync(dir);
  if (!found.isDirectory() || found.uid !== userInfo().uid) {
    throw new SalternError(
      "sandbox-socket-dir",
      `The sandbox needs ${dir} for its sockets, but it is someone else's.`,
      {
        fix: "Remove it, or set a shorter state_dir.",
      },
    );
  }
  rmSync(link, { recursive: true, force: true });
  symlinkSync(root, link);
}

/** Like cutting the power: ends every process, and drops what would not outlive a boot. */
export async function powerOff(root: string, signal: AbortSignal): Promise<void> {
  await killAllOf(root, signal);
  rmSync(join(root, "var", "run"), { recursive: true, force: true });
  const link = shortLink(root);
  if (link) rmSync(dirname(link), { recursive: true, force: true });
}

/** Nothing else of our environment is passed on, since it may hold credentials. */
export function environmentOf(root: string, path: string[]): NodeJS.ProcessEnv {
  const { username } = userInfo();
  return {
    [OWNER_VARIABLE]: root,
    // Real Salt would otherwise overwrite that variable when it sets its process title.
    SPT_NOENV: "1",
    PATH: [join(root, "bin"), ...path].join(delimiter),
    HOME: join(root, "home"),
    TMPDIR: join(root, "tmp"),
    SALT_CONFIG_DIR: configDirOf(root),
    USER: username,
    LOGNAME: username,
    SHELL: "/bin/sh",
    LANG: process.env.LANG,
  };
}

export function makeRoot(root: string): void {
  for (const dir of ["bin", "home", "tmp"]) mkdirSync(join(root, dir), { recursive: true, mode: 0o700 });
}

export async function isPortFree(port: number): Promise<boolean> {
  const server = createServer((socket) => socket.destroy());
  try {
    await listen(server, { host: LOOPBACK, port });
  } catch (error) {
    if (codeOf(error) === "EADDRINUSE") return false;
    throw error;
  }
  return new Promise((resolve) => server.close(() => resolve(true)));
}

export interface Ports {
  publish_port: number;
  ret_port: number;
}

/** Two free ports, below those that the system hands out by itself, so that they stay free until they are used. */
export async function pickPorts(): Promise<Ports> {
  for (;;) {
    const port = 2 * randomInt(5500, 16_000);
    if ((await isPortFree(port)) && (await isPortFree(port + 1))) return { publish_port: port, ret_port: port + 1 };
  }
}
