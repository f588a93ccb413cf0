import { createReadStream } from "node:fs";
import { posix } from "node:path";
import { messageOf, SalternError } from "../common/errors.js";
import type { Upload } from "./host.js";
import { quote } from "./quote.js";
import { finalScript } from "./wire.js";

/** How much of a file one command carries, and about how much either side holds at a time. */
const PIECE_BYTES = 512 * 1024;
const PATHS_PER_CHMOD = 100;
const PRIVATE = 0o600;

/** The shell text that writes `files`, in batches. A small upload is one batch. */
export async function* uploadScript(files: readonly Upload[], before = "", after = ""): AsyncGenerator<string> {
  let batch = `set -e\neval ${quote(before)}\n`;
  for await (const command of commandsFor(files)) {
    if (batch.length >= PIECE_BYTES) {
      yield `{ ${batch}} </dev/null\n`;
      batch = "";
    }
    batch += `${command}\n`;
  }
  yield finalScript(`${batch}eval ${quote(after)}`);
}

/** Processes are what an upload costs, so the usual path uses only what is built into the shell. */
async function* commandsFor(files: readonly Upload[]): AsyncGenerator<string> {
  const folders = new Set([".", "/"]);
  const byMode = new Map<number, string[]>();
  yield "saltern_umask=$(umask)";
  for (const file of files) {
    const [path, parent] = [pathWord(file.path), posix.dirname(file.path)];
    const mode = file.mode & 0o7777;
    if (!folders.has(parent)) {
      folders.add(parent);
      yield `[ -d ${pathWord(parent)} ] || { umask "$saltern_umask"; mkdir -p ${pathWord(parent)}; }`;
    }
    if ("directory" in file) {
      folders.add(file.path);
      yield `[ -d ${path} ] || mkdir -m ${octal(mode | 0o700)} ${path}`;
      continue;
    }
    // A file that is there already keeps its owner and links, and is closed to others before it is filled.
    yield `umask 077; [ ! -f ${path} ] || chmod ${octal(mode | PRIVATE)} ${path}; : >${path}`;
    for await (const piece of piecesOf(file)) yield `${printing(piece)} >>${path}`;
    if (mode === PRIVATE) continue;
    if (!byMode.has(mode)) byMode.set(mode, []);
    byMode.get(mode)?.push(path);
  }
  for (const [mode, paths] of byMode) {
    while (paths.length > 0) yield `chmod ${octal(mode)} ${paths.splice(0, PATHS_PER_CHMOD).join(" ")}`;
  }
  yield 'umask "$saltern_umask"';
}

async function* piecesOf(file: { content: string | Uint8Array } | { localFile: string }): AsyncGenerator<Buffer> {
  if ("content" in file) {
    const { content } = file;
    const bytes =
      typeof content === "string"
        ? Buffer.from(content)
        : Buffer.from(content.buffer, content.byteOffset, content.length);
    for (let start = 0; start < bytes.length; start += PIECE_BYTES) yield bytes.subarray(start, start + PIECE_BYTES);
    return;
  }
  try {
    yield* createReadStream(file.localFile, { highWaterMark: PIECE_BYTES });
  } catch (cause) {
    throw new SalternError("upload-failed", `${file.localFile} cannot be read: ${messageOf(cause)}.`, { cause });
  }
}

/** Only plain ASCII means the same to every shell in every locale. */
function printing(piece: Buffer): string {
  const text = piece.toString("latin1");
  return /[^\t\n -~]/.test(text) ? `printf %s ${piece.toString("base64")} | base64 -d` : `printf %s ${quote(text)}`;
}

function pathWord(path: string): string {
  return quote(path.startsWith("-") ? `./${path}` : path);
}

function octal(mode: number): string {
  return mode.toString(8).padStart(3, "0");
}
