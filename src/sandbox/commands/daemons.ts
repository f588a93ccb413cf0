import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { messageOf } from "../../common/errors.js";
import { readIfPresent } from "../../common/files.js";
import { requireNamedMaster } from "../confine.js";
import { Exit } from "../exit.js";
import { type Log, openLog } from "../log.js";
import { isMasterless, loadOptions, type Options, type Role } from "../options.js";
import { endWithRoot, reportStart, runsProgram, startDetached } from "../processes.js";
import { parseFlags } from "./arguments.js";

interface Daemon {
  name: string;
  /** Whose configuration it reads. */
  role: Role;
  files?(options: Options): [pidfile: string, logFile: string];
  /** What must work before it counts as started. */
  start?(options: Options, log: Log): Promise<void>;
  /** What it does from then on. */
  run?(options: Options, log: Log): Promise<void>;
}

/** False if the daemon is running already. */
async function claimPidfile(name: string, pidfile: string): Promise<boolean> {
  if (runsProgram(Number(await readIfPresent(pidfile)), name)) return false;
  mkdirSync(dirname(pidfile), { recursive: true });
  writeFileSync(pidfile, String(process.pid));
  process.on("exit", () => rmSync(pidfile, { force: true }));
  for (const signal of ["SIGTERM", "SIGINT"]) process.on(signal, () => process.exit(0));
  return true;
}

/** With `-d`, runs this same command again, detached, and returns once it has started. */
async function detach(name: string, args: string[]): Promise<void> {
  const rest = args.filter((arg) => arg !== "-d" && arg !== "--daemon");
  await startDetached([...process.execArgv, String(process.argv[1]), name, ...rest], process.env).catch((error) => {
    throw new Exit(1, `${name} did not start: ${messageOf(error)}`);
  });
}

export async function runDaemon(args: string[], { name, role, files, start, run }: Daemon): Promise<void> {
  if (args.includes("-d") || args.includes("--daemon")) return detach(name, args);
  const { values } = parseFlags(args, {});
  const options = loadOptions(role, values["config-dir"]);
  const [pidfile, logFile] = files?.(options) ?? [options.pidfile, options.log_file];
  const log = openLog({ ...options, log_level: values["log-level"] ?? options.log_level }, logFile);
  if (!(await claimPidfile(name, pidfile))) {
    log("error", `An instance is already running. Exiting ${name}.`);
    await reportStart({});
    process.exit(1);
  }
  log("info", `Starting up the stand-in ${name}`);
  // A minion that was refused has nothing else to keep it alive.
  setInterval(() => {}, 2 ** 30);
  endWithRoot();
  try {
    await start?.(options, log);
    await reportStart({});
    await run?.(options, log);
  } catch (error) {
    log("critical", messageOf(error));
    throw error;
  }
}

export function masterCommand(args: string[]): Promise<void> {
  const start: Daemon["start"] = async (...given) => (await import("../master/daemon.js")).startMaster(...given);
  return runDaemon(args, { name: "salt-master", role: "master", start });
}

export function minionCommand(args: string[]): Promise<void> {
  const start: Daemon["start"] = async (options) => {
    if (!isMasterless(options)) requireNamedMaster(options.master, options.config_dir);
  };
  const run: Daemon["run"] = async (...given) => (await import("../minion/daemon.js")).runMinion(...given);
  return runDaemon(args, { name: "salt-minion", role: "minion", start, run });
}

export function syndicCommand(args: string[]): Promise<void> {
  const files: Daemon["files"] = (options) => {
    if (!options.syndic_master) throw new Exit(64, "The syndic needs syndic_master in the master's configuration.");
    return [options.syndic_pidfile, options.syndic_log_file];
  };
  const run: Daemon["run"] = async (...given) => (await import("../minion/daemon.js")).runSyndic(...given);
  return runDaemon(args, { name: "salt-syndic", role: "master", files, run });
}
