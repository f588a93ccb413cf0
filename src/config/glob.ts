import { existsSync, readdirSync } from "node:fs";
import { join, sep } from "node:path";
import { globMatcher, isGlob } from "../common/glob.js";
import { isAbsent, unreadable } from "./text-file.js";

/** The paths under `folder` that match, sorted. As in Python, `*` stays within a name and passes over a leading dot. */
export function glob(pattern: string, folder: string): string[] {
  let found = [pattern.startsWith(sep) ? sep : folder];
  for (const part of pattern.split(sep).filter(Boolean)) {
    found = found.flatMap((parent) => namesLike(part, parent).map((name) => join(parent, name)));
  }
  return found.sort();
}

function namesLike(part: string, folder: string): string[] {
  if (part === "." || part === "..") return [part];
  if (!isGlob(part) && existsSync(join(folder, part))) return [part];
  const matches = globMatcher(part);
  return namesIn(folder).filter((name) => (part.startsWith(".") || !name.startsWith(".")) && matches(name));
}

function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder);
  } catch (error) {
    if (isAbsent(error)) return [];
    throw unreadable(folder, error);
  }
}
