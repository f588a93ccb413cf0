import { closeSync, openSync, readSync, type Stats, statSync } from "node:fs";
import { ConfigError, codeOf, messageOf } from "../common/errors.js";
import { LIMITS, pastLimit } from "./limits.js";

const CHUNK = 65_536;
const BYTE_ORDER_MARKS: Record<string, string> = { fffe: "utf-16le", feff: "utf-16be" };

/**
 * A user's file as text with LF line ends, or `undefined` if there is no such file. It is UTF-8 unless a byte-order
 * mark says otherwise. Bytes that are not UTF-8 become U+FFFD, which is harmless in a comment and refused in a value.
 */
export function readTextFile(file: string): string | undefined {
  try {
    return decode(readBounded(file));
  } catch (error) {
    if (error instanceof ConfigError) throw error;
    if (isAbsent(error)) return undefined;
    throw unreadable(file, error);
  }
}

/** `undefined` only if nothing is there, where `existsSync` would say the same of a path that it may not look at. */
export function statOf(path: string): Stats | undefined {
  try {
    return statSync(path);
  } catch (error) {
    if (isAbsent(error)) return undefined;
    throw unreadable(path, error);
  }
}

export function isAbsent(error: unknown): boolean {
  return codeOf(error) === "ENOENT" || codeOf(error) === "ENOTDIR";
}

export function unreadable(file: string, error: unknown): ConfigError {
  const denied = codeOf(error) === "EACCES" || codeOf(error) === "EPERM";
  const reason = codeOf(error) === "EISDIR" ? "it is a folder" : messageOf(error);
  return new ConfigError({
    code: denied ? "permission-denied" : "unreadable-file",
    at: { file },
    message: `This cannot be read: ${denied ? "permission denied" : reason}.`,
    fix: denied ? "Run as a user who may read it, or use a configuration of your own with -c." : "Check the path.",
  });
}

/** Reads in pieces, since a pipe has no size to ask for. */
function readBounded(file: string): Buffer {
  const descriptor = openSync(file, "r");
  try {
    const chunks: Buffer[] = [];
    for (let size = 0; size <= LIMITS.fileBytes; ) {
      const chunk = Buffer.allocUnsafe(CHUNK);
      const length = readSync(descriptor, chunk);
      if (length === 0) return Buffer.concat(chunks);
      chunks.push(chunk.subarray(0, length));
      size += length;
    }
    throw pastLimit({ file }, LIMITS.fileBytes / 2 ** 20, "MiB in one file", "Split the file.");
  } finally {
    closeSync(descriptor);
  }
}

function decode(bytes: Buffer): string {
  const text = new TextDecoder(BYTE_ORDER_MARKS[bytes.toString("hex", 0, 2)] ?? "utf-8").decode(bytes);
  // Files joined with `cat` have a byte-order mark at the start of each part.
  return text.replace(/\r\n?/g, "\n").replace(/^\uFEFF+/gm, "");
}
