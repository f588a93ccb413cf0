import { randomBytes } from "node:crypto";
import { access, constants, type FileHandle, mkdir, open, readdir, rename, rm, stat, unlink } from "node:fs/promises";
import { dirname, join } from "node:path";
import pLimit from "p-limit";
import { codeOf } from "../../common/errors.js";
import { readIfPresent } from "../../common/files.js";
import { type KeyFiles, Refused } from "./machine.js";

const OPEN_FILES = 8;

interface Owner {
  uid: number;
  gid: number;
}

export function localKeyFiles(pkiDir: string): KeyFiles {
  const at = (path: string): string => join(pkiDir, path);

  async function inDirectory<T>(signal: AbortSignal, work: (owner: Owner) => Promise<T>): Promise<T> {
    signal.throwIfAborted();
    try {
      return await work(await stat(pkiDir));
    } catch (error) {
      const code = codeOf(error) ?? "";
      if (["EACCES", "EPERM", "EROFS"].includes(code)) throw new Refused("denied", pkiDir);
      throw code === "ENOENT" ? new Refused("missing", pkiDir) : error;
    }
  }

  async function list(folder: string): Promise<string[]> {
    const entries = await readdir(at(folder), { withFileTypes: true }).catch(ifAbsent(() => []));
    return entries.filter((entry) => !entry.isDirectory() && !entry.name.startsWith(".")).map(({ name }) => name);
  }

  async function readFolder(folder: string): Promise<Map<string, string>> {
    const read = async (name: string) => [name, (await readIfPresent(join(at(folder), name))) ?? ""] as const;
    return new Map((await pLimit(OPEN_FILES).map(await list(folder), read)).filter(([, text]) => text !== ""));
  }

  return {
    read: (paths, signal) => inDirectory(signal, () => Promise.all(paths.map((path) => readIfPresent(at(path))))),
    list: (folder, signal) => inDirectory(signal, () => list(folder)),
    readFolders: (folders, signal) => inDirectory(signal, () => Promise.all(folders.map(readFolder))),
    checkWritable: (folder, signal) =>
      inDirectory(signal, () => {
        const mode = constants.W_OK | constants.X_OK;
        return access(at(folder), mode).catch(ifAbsent(() => access(pkiDir, mode)));
      }),
    write: (path, content, superseded, signal) =>
      inDirectory(signal, async (owner) => {
        await writeFor(owner, at(path), content);
        for (const other of superseded) await removeFile(at(other));
      }),
    remove: (paths, signal) =>
      inDirectory(signal, async () => {
        for (const path of paths) await removeFile(at(path));
      }),
  };
}

function ifAbsent<T>(instead: () => T): (error: unknown) => T {
  return (error) => {
    if (codeOf(error) === "ENOENT") return instead();
    throw error;
  };
}

function removeFile(path: string): Promise<void> {
  return unlink(path).catch(ifAbsent(() => {}));
}

async function writeFor(owner: Owner, path: string, content: string): Promise<void> {
  const folder = dirname(path);
  if (await mkdir(folder, { recursive: true }))
    await handOver(await open(folder, constants.O_DIRECTORY | constants.O_NOFOLLOW), owner, 0o755);
  // Salt's listings hide names that start with a dot.
  const temporary = join(folder, `.${randomBytes(8).toString("hex")}.tmp`);
  try {
    await handOver(await open(temporary, "wx"), owner, 0o644, content);
    await rename(temporary, path);
  } catch (error) {
    await rm(temporary, { force: true });
    throw error;
  }
}

/** Whatever our umask, and though we are root, the master's own user must be able to read and replace it. */
async function handOver(file: FileHandle, { uid, gid }: Owner, mode: number, content?: string): Promise<void> {
  try {
    if (content !== undefined) await file.writeFile(content);
    await file.chmod(mode);
    if (process.geteuid?.() === 0) await file.chown(uid, gid);
  } finally {
    await file.close();
  }
}
