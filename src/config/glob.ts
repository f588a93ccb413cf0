import { existsSync, readdirSync } from "node:fs";
import { join, sep } from "node:path";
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
  if (!/[*?[]/.test(part) && existsSync(join(folder, part))) return [part];
  const pieces = part.match(/\[!?.[^\]]*\]|./gs) ?? [];
  return namesIn(folder).filter((name) => (part.startsWith(".") || !name.startsWith(".")) && matches(pieces, name));
}

function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder);
  } catch (error) {
    if (isAbsent(error)) return [];
    throw unreadable(folder, error);
  }
}

/** Follows every way to match at once, where a regular expression could backtrack without end. */
function matches(pieces: string[], name: string): boolean {
  let ends = [0];
  for (const piece of pieces) {
    const [first] = ends;
    if (first === undefined) return false;
    if (piece === "*") ends = Array.from({ length: name.length - first + 1 }, (_, more) => first + more);
    else ends = ends.filter((end) => end < name.length && fits(piece, name.charAt(end))).map((end) => end + 1);
  }
  return ends.includes(name.length);
}

function fits(piece: string, character: string): boolean {
  if (piece.length === 1) return piece === "?" || piece === character;
  const negated = piece[1] === "!";
  const ranges = [...piece.slice(negated ? 2 : 1, -1).matchAll(/(.)(?:-(.))?/gs)];
  return ranges.some(([, low = "", high = low]) => low <= character && character <= high) !== negated;
}
