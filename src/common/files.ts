import { randomBytes } from "node:crypto";
import { closeSync, existsSync, fdatasync, openSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { readFile, rename } from "node:fs/promises";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { codeOf } from "./errors.js";
import { giveToFolderOwner, makePrivateFolder } from "./private-files.js";

export function expandHome(path: string): string {
  return path === "~" || path.startsWith("~/") ? join(homedir(), path.slice(1)) : path;
}

/** The file's text, or `undefined` if there is no such file. Any other failure is thrown. */
export async function readIfPresent(path: string): Promise<string | undefined> {
  try {
    return await readFile(path, "utf8");
  } catch (error) {
    if (codeOf(error) === "ENOENT") return undefined;
    throw error;
  }
}

/** A reader sees the old content or the new, never a part. `durable` also waits for the disk. */
export async function writeAtomic(
  path: string,
  content: string | Uint8Array,
  { mode = 0o600, durable = false }: { mode?: number; durable?: boolean } = {},
): Promise<void> {
  // Only what may wait for the disk is worth the way through the thread pool. A rename frees blocks, so it may.
  makePrivateFolder(dirname(path));
  const temporary = join(dirname(path), `.${randomBytes(8).toString("hex")}.tmp`);
  try {
    const file = openSync(temporary, "wx", mode);
    try {
      giveToFolderOwner(temporary);
      writeFileSync(file, content);
      if (durable) await promisify(fdatasync)(file);
    } finally {
      closeSync(file);
    }
    await rename(temporary, path);
  } catch (error) {
    rmSync(temporary, { force: true });
    throw error;
  }
}

/** Any name as one harmless path segment. `decodeURIComponent` reverses it. */
export function pathSegment(name: string): string {
  return encodeURIComponent(name).replace(/^\./, "%2E").replaceAll("*", "%2A");
}

/** A path inside the installed package, whether this code runs from the bundle or from source. */
export function packageFile(...parts: string[]): string {
  let root = import.meta.dirname;
  while (!existsSync(join(root, "package.json")) && root !== dirname(root)) root = dirname(root);
  return join(root, ...parts);
}

/** With links followed, unless nothing is there. */
export function realPath(path: string): string {
  return existsSync(path) ? realpathSync(path) : path;
}
