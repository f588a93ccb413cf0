import { readdirSync, readFileSync } from "node:fs";

function readOrEmpty(file) {
  try {
    return readFileSync(file, "utf8").replaceAll("\0", " ");
  } catch {
    // The process has just ended, or is another user's.
    return "";
  }
}

/** The command lines of the processes that have `text` there or in their environment. */
export function processesNaming(text) {
  const folders = readdirSync("/proc").filter((name) => /^\d+$/.test(name));
  const of = (pid, file) => readOrEmpty(`/proc/${pid}/${file}`);
  return folders
    .filter((pid) => (of(pid, "cmdline") + of(pid, "environ")).includes(text))
    .map((pid) => of(pid, "cmdline"));
}
