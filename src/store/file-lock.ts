import { randomBytes } from "node:crypto";
import { readdirSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { rmdir } from "node:fs/promises";
import { uptime } from "node:os";
import { dirname, join } from "node:path";
import { codeOf } from "../common/errors.js";
import { giveToFolderOwner, makePrivateFolder } from "../common/private-files.js";
import { changeState, namesIn, readState } from "./disk.js";
import { parseStored, storedText } from "./formats.js";
import { describeHolder, type Holder, holderState, LOCK } from "./holder.js";

// A lock is a folder with one file, whose name is unique to its holder. Renaming a folder onto another succeeds only
// if that is absent or empty, so of two takers one wins, and removing a dead holder's file can never hit a live one's.

const OCCUPIED = ["ENOTEMPTY", "EEXIST"];

/** Gives the path of the holder's file, or `undefined` if the folder is occupied. */
function claim(folder: string, holder: Holder): string | undefined {
  const token = randomBytes(12).toString("hex");
  const staged = join(dirname(folder), `.${token}.tmp`);
  try {
    makePrivateFolder(staged);
    writeFileSync(join(staged, `${token}.json`), storedText(holder), { mode: 0o600 });
    giveToFolderOwner(join(staged, `${token}.json`));
    renameSync(staged, folder);
    return join(folder, `${token}.json`);
  } catch (error) {
    rmSync(staged, { recursive: true, force: true });
    if (OCCUPIED.includes(codeOf(error) ?? "") && (error as NodeJS.ErrnoException).syscall === "rename")
      return undefined;
    throw error;
  }
}

/** A power cut can leave a lock's file empty. */
function isLeftByCrash(file: string, text: string): boolean {
  if (text.replaceAll("\0", "") !== "") return false;
  return (statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? 0) < Date.now() - uptime() * 1000;
}

/** Who holds it, or `undefined` if nobody does any more. */
function livingHolder(file: string): string | undefined {
  const text = readState(file);
  if (text === undefined || isLeftByCrash(file, text)) return undefined;
  const holder = parseStored(LOCK, text, file);
  const state = holderState(holder);
  if (state === "alive") return describeHolder(holder);
  if (state !== "elsewhere") return undefined;
  return `${describeHolder(holder)}, on another machine or in another container; if it has ended, remove ${dirname(file)}`;
}

function removeDeadHolders(folder: string, dead: string[]): void {
  try {
    // A file browser's dot file would keep the folder occupied for ever.
    const dotFiles = readdirSync(folder).filter((name) => name.startsWith("."));
    for (const name of [...dead, ...dotFiles]) rmSync(join(folder, name), { force: true });
  } catch (error) {
    if (codeOf(error) !== "ENOENT") throw error;
  }
}

export async function takeFileLock(folder: string, holder: Holder): Promise<{ file: string } | { heldBy: string }> {
  for (let attempt = 0; attempt < 5; attempt++) {
    const names = namesIn(folder, "files");
    const heldBy = names.map((name) => livingHolder(join(folder, name))).find(Boolean);
    if (heldBy) return { heldBy };
    const file = await changeState(folder, () => {
      if (names.length > 0 || attempt > 0) removeDeadHolders(folder, names);
      return claim(folder, holder);
    });
    if (file) return { file };
  }
  return { heldBy: `a run that left no name in ${folder}` };
}

export function releaseFileLock(file: string): Promise<void> {
  return changeState(file, async () => {
    rmSync(file, { force: true });
    try {
      await rmdir(dirname(file));
    } catch (error) {
      // The next holder may be in already, or even gone again.
      if (![...OCCUPIED, "ENOENT"].includes(codeOf(error) ?? "")) throw error;
    }
  });
}
