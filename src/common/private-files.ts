// Files that only their owner may read, in a folder that root may share with one other user. `saltern salt-setup` marks
// such a folder with the mode 2700, whose first digit the system hands down to each new folder in it.
import { existsSync, lchownSync, mkdirSync, statSync } from "node:fs";
import { dirname } from "node:path";

export const SHARED_WITH_ROOT = 0o2700;

/** Gives what root has just made in a shared folder to that folder's owner, who could not otherwise use it. */
export function giveToFolderOwner(path: string): void {
  if (process.geteuid?.() !== 0) return;
  const { mode, uid, gid } = statSync(dirname(path));
  if ((mode & 0o7777) === SHARED_WITH_ROOT) lchownSync(path, uid, gid);
}

/** Like `mkdir -p`. */
export function makePrivateFolder(path: string): void {
  if (existsSync(path)) return;
  makePrivateFolder(dirname(path));
  // `recursive`, since another run may have made it meanwhile.
  mkdirSync(path, { recursive: true, mode: 0o700 });
  giveToFolderOwner(path);
}
