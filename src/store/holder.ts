import { execFileSync } from "node:child_process";
import { readFileSync, readlinkSync } from "node:fs";
import { hostname, userInfo } from "node:os";
import * as z from "zod";
import { codeOf, SalternError } from "../common/errors.js";
import type { Format } from "./formats.js";

const holder = z.object({
  format: z.literal(1),
  name: z.string(),
  user: z.string(),
  host: z.string(),
  pid: z.number().int().positive(),
  jid: z.string(),
  since: z.string(),
  /** When the process started, which tells it from a later one with the same pid. */
  started: z.string().optional(),
  machine: z.string().optional(),
  boot: z.string().optional(),
  /** A pid means nothing outside its namespace, such as in another container. */
  pidNamespace: z.string().optional(),
});

export type Holder = z.output<typeof holder>;
type Process = Omit<Holder, "format" | "name" | "jid" | "since">;

export const LOCK: Format<Holder> = {
  code: "lock",
  noun: "lock",
  version: 1,
  schema: holder,
  fix: "Remove it if no other run is at work.",
};

/** For facts that only some systems offer. Without one, a holder is given the benefit of the doubt. */
function ifKnown(read: () => string): string | undefined {
  try {
    return read().trim() || undefined;
  } catch {
    return undefined;
  }
}

function processStatus(pid: number): { zombie: boolean; started: string | undefined } {
  if (process.platform === "linux") {
    const stat = ifKnown(() => readFileSync(`/proc/${pid}/stat`, "utf8")) ?? "";
    const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    return { zombie: fields[0] === "Z" || fields[0] === "X", started: fields[19] };
  }
  const options = { encoding: "utf8", timeout: 5000, env: { PATH: "/bin:/usr/bin", TZ: "UTC" } } as const;
  const line = ifKnown(() => execFileSync("ps", ["-o", "stat=", "-o", "lstart=", "-p", String(pid)], options));
  return { zombie: line?.startsWith("Z") ?? false, started: line?.replace(/^\S+\s+/, "") };
}

/** A container may run under a number that has no name. */
export function userName(): string {
  return ifKnown(() => userInfo().username) ?? String(process.getuid?.());
}

let self: Process | undefined;

function thisProcess(): Process {
  self ??= {
    user: userName(),
    host: hostname(),
    pid: process.pid,
    started: processStatus(process.pid).started,
    machine: ifKnown(() => readFileSync("/etc/machine-id", "utf8").slice(0, 8)),
    boot: ifKnown(() => readFileSync("/proc/sys/kernel/random/boot_id", "utf8")),
    pidNamespace: ifKnown(() => readlinkSync("/proc/self/ns/pid")),
  };
  return self;
}

export function newHolder(name: string, jid: string): Holder {
  return { format: 1, name, ...thisProcess(), jid, since: new Date().toISOString() };
}

export function describeHolder({ user, host, pid, jid, since }: Holder): string {
  return `${user}@${host} (pid ${pid}, job ${jid}, since ${since})`;
}

function hasExited({ pid, started }: Holder): boolean {
  try {
    process.kill(pid, 0);
  } catch (error) {
    if (codeOf(error) === "ESRCH") return true;
  }
  const now = processStatus(pid);
  return now.zombie || (started !== undefined && now.started !== undefined && now.started !== started);
}

/** What can be told of a holder from here. `rebooted`: it ran on this machine before the last boot. */
export function holderState(other: Holder): "alive" | "exited" | "rebooted" | "elsewhere" {
  const { host, machine, boot, pidNamespace } = thisProcess();
  if (other.host !== host || other.machine !== machine) return "elsewhere";
  if (other.boot !== boot) return other.boot && boot ? "rebooted" : "elsewhere";
  if (other.pidNamespace !== pidNamespace) return "elsewhere";
  return hasExited(other) ? "exited" : "alive";
}

export function lockLost(name: string, why: string): SalternError {
  return new SalternError("lock-lost", `This run no longer holds the lock on "${name}": ${why}.`, {
    fix: "Another run may have taken the machine over. Run the command again to finish what is left.",
  });
}
