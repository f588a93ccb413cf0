import { createHash, randomInt } from "node:crypto";
import { lstatSync, mkdirSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { userInfo } from "node:os";
import { delimiter, join, relative } from "node:path";
import type { Mapping } from "../../common/data.js";
import { codeOf, SalternError } from "../../common/errors.js";
import { listen } from "../../sandbox/channel.js";
import { killAllOf, OWNER_VARIABLE } from "../../sandbox/processes.js";

// A host and a master each live under a root of their own, with Salt's usual layout below it.

export const LOOPBACK = "127.0.0.1";

/** A socket's path may have 103 bytes on macOS and 107 on Linux. This is the longest that Salt adds to a root. */
const LONGEST_ROOT = 103 - "/var/run/salt/minion/minion_event_0123456789_pull.ipc".length;

export function shortHash(text: string): string {
  return createHash("sha256").update(text).digest("hex").slice(0, 12);
}

export function configDirOf(root: string): string {
  return join(root, "etc", "salt");
}

function distantSockets(root: string): string | undefined {
  return Buffer.byteLength(root) > LONGEST_ROOT ? `/tmp/saltern-${shortHash(root)}` : undefined;
}

/** The settings that keep a daemon inside `root`. Salt puts `sock_dir` under the root, so a short one is relative. */
export function rootedAt(root: string, role: "master" | "minion"): Mapping {
  const sockets = distantSockets(root);
  return { root_dir: root, ...(sockets && { sock_dir: relative(root, join(sockets, role)) }) };
}

/** Makes the folder that `rootedAt` chose for sockets, if that is outside the root. */
export function prepareSockets(root: string): void {
  const dir = distantSockets(root);
  if (!dir) return;
  mkdirSync(dir, { recursive: true, mode: 0o700 });
  const found = lstatSync(dir);
  if (found.isDirectory() && found.uid === userInfo().uid) return;
  throw new SalternError("sandbox-socket-dir", `The sandbox needs ${dir} for its sockets, but it is someone else's.`, {
    fix: "Remove it, or set a shorter state_dir.",
  });
}

/** Like cutting the power: ends every process, and drops what would not outlive a boot. */
export async function powerOff(root: string, signal: AbortSignal): Promise<void> {
  await killAllOf(root, signal);
  for (const dir of [join(root, "var", "run"), distantSockets(root)])
    if (dir) rmSync(dir, { recursive: true, force: true });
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
