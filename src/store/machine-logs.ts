import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { join } from "node:path";
import { pathSegment } from "../common/files.js";
import { tailOf } from "../common/lines.js";
import { namesIn, removeState, unlessAbsent } from "./disk.js";

const TAIL_BYTES = 64 * 1024;
/** saltern's own lines in a log, as against a host's output. */
const EVENT_LINE = /^\[\d{4}-[\d-]+T[\d:.]+Z\] /;

export interface MachineLogFile {
  file: string;
  /** The error lines and the last lines that the host printed. */
  lastOutput: string;
}

export function logFileOf(stateDir: string, jid: string, machine: string): string {
  return join(stateDir, "logs", jid, `${pathSegment(machine).slice(0, 240)}.log`);
}

function endOf(file: string): string[] {
  const descriptor = openSync(file, "r");
  try {
    const start = Math.max(fstatSync(descriptor).size - TAIL_BYTES, 0);
    const buffer = Buffer.alloc(TAIL_BYTES);
    const lines = buffer.toString("utf8", 0, readSync(descriptor, buffer, 0, TAIL_BYTES, start)).split("\n");
    return lines.slice(start > 0 ? 1 : 0);
  } finally {
    closeSync(descriptor);
  }
}

/** `undefined` if this computer has no such log, as for a job that another runner wrote to etcd. */
export function readMachineLog(stateDir: string, jid: string, machine: string): MachineLogFile | undefined {
  const file = logFileOf(stateDir, jid, machine);
  const lines = unlessAbsent(file, () => endOf(file));
  if (!lines) return undefined;
  // What follows a step's failure is that failure's own text, and then the rollback.
  const failedAt = lines.findIndex((line) => EVENT_LINE.test(line) && line.includes("] step-failed "));
  const output = (failedAt < 0 ? lines : lines.slice(0, failedAt)).filter((line) => !EVENT_LINE.test(line));
  return { file, lastOutput: tailOf(output.join("\n")) };
}

export function jidsWithLogs(stateDir: string): string[] {
  return namesIn(join(stateDir, "logs"), "folders");
}

export function removeLogs(stateDir: string, jid: string): Promise<void> {
  return removeState(join(stateDir, "logs", jid));
}
