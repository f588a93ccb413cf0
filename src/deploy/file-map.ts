import { readdir, stat } from "node:fs/promises";
import { basename, join, posix } from "node:path";
import type { MachineSpec } from "../config/config.js";
import type { Upload } from "../ssh/host.js";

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
