import { readdirSync, readFileSync, rmSync } from "node:fs";
import { codeOf, messageOf, SalternError } from "../common/errors.js";
import { writeAtomic } from "../common/files.js";
import { type Format, parseStored } from "./formats.js";

// Reads are synchronous: the files are small, and Node's thread pool, which is busy making keys, costs ten times more.

function diskError(verb: "read" | "write", path: string, cause: unknown): SalternError {
  if (codeOf(cause) === "ENOSPC" || codeOf(cause) === "EDQUOT") {
    const fix = "Free some space there, then run the command again.";
    return new SalternError("disk-full", `Could not write ${path}: the disk is full.`, { fix, cause });
  }
  return new SalternError(
    verb === "read" ? "state-unreadable" : "state-unwritable",
    `Could not ${verb} ${path}: ${messageOf(cause)}.`,
    { fix: "Check its permissions, or set state_dir (or SALTERN_STATE_DIR) to a folder of your own.", cause },
  );
}

export function unlessAbsent<T>(path: string, read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (codeOf(error) === "ENOENT") return undefined;
    throw diskError("read", path, error);
  }
}

export function readState(path: string): string | undefined {
  return unlessAbsent(path, () => readFileSync(path, "utf8"));
}

export function readStored<T>(format: Format<T>, path: string): T | undefined {
  const text = readState(path);
  return text === undefined ? undefined : parseStored(format, text, path);
}

/** A folder's files or its folders, sorted. Unfinished writes start with a dot, and are left out. */
export function namesIn(folder: string, kind: "files" | "folders"): string[] {
  const entries = unlessAbsent(folder, () => readdirSync(folder, { withFileTypes: true })) ?? [];
  return entries
    .filter((entry) => !entry.name.startsWith(".") && !(kind === "files" ? entry.isDirectory() : entry.isFile()))
    .map((entry) => entry.name)
    .sort();
}

/** The names of a folder's JSON files, without the extension. */
export function jsonFilesIn(folder: string): string[] {
  return namesIn(folder, "files")
    .filter((name) => name.endsWith(".json"))
    .map((name) => name.slice(0, -".json".length));
}

export async function changeState<T>(path: string, change: () => T | Promise<T>): Promise<T> {
  try {
    return await change();
  } catch (error) {
    throw diskError("write", path, error);
  }
}

/** A file, or a folder with all that is in it. */
export function removeState(path: string): Promise<void> {
  return changeState(path, () => rmSync(path, { recursive: true, force: true }));
}

export function writeState(path: string, text: string, durable = false): Promise<void> {
  return changeState(path, () => writeAtomic(path, text, { durable }));
}
