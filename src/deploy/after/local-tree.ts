import { createHash } from "node:crypto";
import { createReadStream, readdirSync, readFileSync, statSync } from "node:fs";
import { setImmediate } from "node:timers/promises";
import { sha256 } from "../../common/digest.js";
import { messageOf, SalternError } from "../../common/errors.js";
import type { Root } from "./roots.js";

export type TreeFile = { hash: string; mode: number } & ({ content: string } | { localFile: string });

/** What a host should hold, by path within the tree. */
export interface Tree {
  files: Map<string, TreeFile>;
  emptyFolders: string[];
}

const NOT_SENT = new Set([".git", "__pycache__"]);
/** Reading at once is several times faster for the small files that most trees consist of. */
const LARGEST_READ_AT_ONCE = 1 << 20;
const FILES_PER_TURN = 50;

export function privateFile(content: string): TreeFile {
  return { content, hash: sha256(content), mode: 0o600 };
}

async function hashLargeFile(file: string, signal: AbortSignal): Promise<string> {
  const hash = createHash("sha256");
  for await (const chunk of createReadStream(file, { signal })) hash.update(chunk);
  return hash.digest("hex");
}

/** Follows links, as Salt's file server does, and like it passes over one that leads nowhere. */
async function addRoot(tree: Tree, root: Root, signal: AbortSignal): Promise<void> {
  const walk = async (folder: string, copy: string, above: string[]): Promise<void> => {
    const { dev, ino } = statSync(folder, { bigint: true });
    const identity = `${dev}:${ino}`;
    if (above.includes(identity)) throw new Error(`${folder} is a link to a folder that contains it`);
    const names = readdirSync(folder).filter((name) => !NOT_SENT.has(name));
    if (names.length === 0) tree.emptyFolders.push(copy);
    for (const name of names.sort()) {
      const localFile = `${folder}/${name}`;
      const found = statSync(localFile, { throwIfNoEntry: false });
      if (found?.isDirectory()) await walk(localFile, `${copy}/${name}`, [...above, identity]);
      if (!found?.isFile()) continue;
      // Lets the connections work, so that the host hashes its files while we hash ours.
      if (tree.files.size % FILES_PER_TURN === 0) await setImmediate(undefined, { signal });
      const hash =
        found.size > LARGEST_READ_AT_ONCE ? await hashLargeFile(localFile, signal) : sha256(readFileSync(localFile));
      // A state may ask for its source's mode, with `keep_mode`.
      const mode = root.setting === "pillar_roots" ? 0o600 : (found.mode & 0o777) | 0o600;
      tree.files.set(`${copy}/${name}`, { localFile, hash, mode });
    }
  };
  await walk(root.folder, root.copy, []);
}

/** Hashes every file each time: a size and a time can stay the same through an edit. */
export async function readTree(roots: Root[], signal: AbortSignal): Promise<Tree> {
  const tree: Tree = { files: new Map(), emptyFolders: [] };
  for (const root of roots) {
    await addRoot(tree, root, signal).catch((cause) => {
      signal.throwIfAborted();
      const message = `Cannot read ${root.folder}, of ${root.setting}: ${messageOf(cause)}.`;
      throw new SalternError("roots-unreadable", message, { cause });
    });
  }
  return tree;
}
