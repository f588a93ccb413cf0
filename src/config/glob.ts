import { basename, resolve } from "node:path";
import fastGlob from "fast-glob";
import { isAbsent, unreadable } from "./text-file.js";

const AS_IN_PYTHON = { braceExpansion: false, extglob: false, globstar: false, onlyFiles: false };

/**
 * The paths under `folder` that match, sorted. Only `*`, `?` and `[...]` are special. A folder that cannot be read is
 * an error, and a broken link is listed.
 */
export function glob(pattern: string, folder: string): string[] {
  if (pattern === "") return [];
  try {
    const found = fastGlob.sync(pattern.replace(/[(){}|\\]|^!/g, "\\$&"), { ...AS_IN_PYTHON, cwd: folder });
    // fast-glob lets `[!a]` match a leading dot.
    const isShown = (path: string): boolean => !basename(path).startsWith(".") || basename(pattern).startsWith(".");
    return found
      .filter(isShown)
      .map((path) => resolve(folder, path))
      .sort();
  } catch (error) {
    if (isAbsent(error)) return [];
    throw unreadable((error as NodeJS.ErrnoException).path ?? folder, error);
  }
}
