import { execFile } from "node:child_process";
import { existsSync, readFileSync, realpathSync } from "node:fs";
import { basename, delimiter, dirname, isAbsolute, join } from "node:path";
import pLimit from "p-limit";
import type { Mapping } from "../common/data.js";
import { packageFile } from "../common/files.js";

/** What python/render.py replies. */
export interface SaltReply {
  error?: string;
  text?: string;
  /** False if `text` is the JSON of data that the last renderer gave. */
  isText?: boolean;
  secrets?: string[];
  read?: string[];
  unset?: string[];
}

const TIMEOUT_S = 120;
/** User data is rendered for each machine, and each Python takes a second and 100 MB. */
const inTurn = pLimit(4);

function onPath(name: string): string | undefined {
  const folders = (process.env.PATH ?? "").split(delimiter).filter((folder) => isAbsolute(folder));
  return folders.map((folder) => join(folder, name)).find(existsSync);
}

/** The Python that Salt's commands run on: the one in their first line, or beside them in a onedir package. */
export function findSaltPython(): string | undefined {
  const command = onPath("salt") ?? onPath("salt-call");
  if (!command) return undefined;
  const firstLine = /^#!(.*)/.exec(readFileSync(command, "latin1"))?.[1] ?? "";
  const named = firstLine.split(/\s+/).find((word) => basename(word).includes("python"));
  if (named) return isAbsolute(named) ? named : onPath(named);
  return [join(dirname(realpathSync(command)), "bin/python3")].find(existsSync);
}

/** The request may hold secrets, so it goes on stdin. `-I` keeps a folder named salt from being imported. */
export function askSalt(python: string, request: Mapping, signal: AbortSignal): Promise<SaltReply> {
  const args = ["-I", "-B", packageFile("python/render.py")];
  const options = { signal, timeout: TIMEOUT_S * 1000, maxBuffer: 2 ** 26 };
  return inTurn(async () => {
    const reply = await new Promise<SaltReply>((resolve) => {
      const child = execFile(python, args, options, (error, stdout, stderr) => {
        if (!error && stdout) return resolve(JSON.parse(stdout));
        const lastLine = stderr.trim().split("\n").at(-1) || error?.message || "It gave no answer";
        resolve({ error: error?.killed ? `It did not finish in ${TIMEOUT_S} s` : lastLine });
      });
      // If Python ends before it has read all, the callback has the reason.
      child.stdin?.on("error", () => {}).end(JSON.stringify(request));
    });
    signal.throwIfAborted();
    return reply;
  });
}
