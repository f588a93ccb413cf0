import { readdir, stat } from "node:fs/promises";
import { basename, join, posix } from "node:path";
import type { MachineSpec } from "../config/config.js";
import type { Upload } from "../ssh/host.js";
import { sh } from "../ssh/quote.js";

async function uploadsOf(local: string, path: string): Promise<Upload[]> {
  const found = await stat(local);
  if (!found.isDirectory()) return [{ path, mode: found.mode & 0o777, localFile: local }];
  const inside = await Promise.all(
    (await readdir(local)).sort().map((name) => uploadsOf(join(local, name), posix.join(path, name))),
  );
  // A folder that is there already keeps its mode, so only an empty one is made by name.
  return inside.length > 0 ? inside.flat() : [{ path, mode: found.mode & 0o777, directory: true }];
}

/** What `file_map` sends. A target that ends in a slash is a folder to put the source in. */
export async function mappedFiles({ settings }: MachineSpec): Promise<Upload[]> {
  const lists = Object.entries(settings.file_map ?? {}).map(([local, remote]) =>
    uploadsOf(local, remote.endsWith("/") ? remote + basename(local) : remote),
  );
  return (await Promise.all(lists)).flat();
}

/** Shell text for before and after the upload. The login user gets the files, and the folders that are new. */
export function ownership(files: Upload[], username: string): { before: string[]; after: string[] } {
  const folders = [...new Set(files.map(({ path }) => posix.dirname(path)))];
  const give = (word: string): string => `[ "$(id -u)" != 0 ] || ${sh`chown -h ${username}`} -- ${word}`;
  return {
    before: folders.map(
      (dir) => `${sh`if [ ! -d ${dir} ]; then (umask 022 && mkdir -p -- ${dir})`}; ${give(sh`${dir}`)}; fi`,
    ),
    after: username === "root" ? [] : files.map(({ path }) => give(sh`${path}`)),
  };
}
