import { execFileSync, spawn } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { codeOf } from "../common/errors.js";
import { waitFor } from "../common/wait.js";

/** Every process of a sandbox host or master inherits this variable, which holds that one's directory. */
export const OWNER_VARIABLE = "SALTERN_SANDBOX_ROOT";

const HAS_PROC = existsSync("/proc/self/stat");

interface ProcessEntry {
  pid: number;
  parent: number;
  group: number;
}

/** Empty if the process has gone, or is another user's. */
function readProc(pid: number, file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "utf8");
  } catch (error) {
    if (["ENOENT", "ESRCH", "EACCES", "EPERM"].includes(codeOf(error) ?? "")) return "";
    throw error;
  }
}

/** The fields of /proc/PID/stat from the state on, or none for a process that has ended. */
function statOf(pid: number): string[] {
  const stat = readProc(pid, "stat");
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  return stat === "" || fields[0] === "Z" ? [] : fields;
}

/** False if there was no such process of ours. */
function signalProcess(pid: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(pid, signal);
  } catch (error) {
    if (codeOf(error) === "ESRCH" || codeOf(error) === "EPERM") return false;
    throw error;
  }
}

/** Whether `pid` is alive and, where /proc can tell, has `text` in its command line: pids are used again. */
export function runsProgram(pid: number, text: string): boolean {
  return pid > 0 && (HAS_PROC ? readProc(pid, "cmdline").includes(text) : signalProcess(pid, 0));
}

function processTable(marker: string): (ProcessEntry & { marked: boolean })[] {
  if (!HAS_PROC) {
    const table = execFileSync("ps", ["-axEww", "-o", "pid=,ppid=,pgid=,command="], { maxBuffer: 2 ** 28 });
    return String(table)
      .trim()
      .split("\n")
      .map((line) => {
        const [pid = 0, parent = 0, group = 0] = line.trim().split(/\s+/, 3).map(Number);
        return { pid, parent, group, marked: `${line} `.includes(` ${marker} `) };
      });
  }
  return readdirSync("/proc")
    .map(Number)
    .flatMap((pid) => {
      const [state, parent, group] = pid > 0 ? statOf(pid) : [];
      if (state === undefined) return [];
      const marked = `\0${readProc(pid, "environ")}`.includes(`\0${marker}\0`);
      return [{ pid, parent: Number(parent), group: Number(group), marked }];
    });
}

/** Those that carry the marker, and those that cleared their environment but are a child or in a group of one. */
export function processesOf(root: string): number[] {
  const table = processTable(`${OWNER_VARIABLE}=${root}`);
  const ownGroup = table.find(({ pid }) => pid === process.pid)?.group;
  const found = new Set<ProcessEntry>(table.filter(({ marked }) => marked));
  for (const { pid, group } of found) {
    // Between fork and setsid, a process that we start is still in our group.
    for (const other of table)
      if (other.parent === pid || (other.group === group && group !== ownGroup)) found.add(other);
  }
  return [...found].map(({ pid }) => pid).filter((pid) => pid !== process.pid);
}

/** Resolves once nothing that the host or master at `root` started is running. */
export async function killAllOf(root: string, signal: AbortSignal): Promise<void> {
  const noneLeft = async (): Promise<boolean> =>
    processesOf(root).filter((pid) => signalProcess(pid, "SIGKILL")).length === 0;
  await waitFor(`the processes of ${root} to end`, noneLeft, { timeoutMs: 30_000, signal, intervalMs: 10 });
}

/** If its folder is deleted, nothing could find a host's or a master's processes any more, so they end themselves. */
export function endWithRoot(): void {
  const root = process.env[OWNER_VARIABLE];
  if (!root) return;
  const check = async (): Promise<void> => {
    if (existsSync(root)) return;
    await killAllOf(root, new AbortController().signal);
    process.exit(0);
  };
  setInterval(check, 2000);
}

/** Runs Node in a session of its own. Resolves to what it passed to `reportStart`, or throws if it ends first. */
export function startDetached(args: string[], env: NodeJS.ProcessEnv): Promise<unknown> {
  const child = spawn(process.execPath, args, { env, detached: true, stdio: ["ignore", "ignore", "ignore", "ipc"] });
  return new Promise((resolve, reject) => {
    child.once("error", reject);
    child.once("close", (code, signal) => reject(new Error(`it ended with ${signal ?? `exit code ${code}`}`)));
    child.once("message", (message: { value?: unknown; error?: string }) => {
      if (child.connected) child.disconnect();
      child.unref();
      if (message.error === undefined) resolve(message.value);
      else reject(new Error(message.error));
    });
  });
}

/** Answers `startDetached`, if that is what started this process and it still listens. */
export function reportStart(outcome: { value?: unknown; error?: string }): Promise<void> {
  return new Promise((resolve) => {
    if (process.connected) process.send?.(outcome, () => resolve());
    else resolve();
  });
}
