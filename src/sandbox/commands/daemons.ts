import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { messageOf } from "../../common/errors.js";
import { readIfPresent } from "../../common/files.js";
import { Exit } from "../exit.js";
import { type Log, openLog } from "../log.js";
import { loadOptions, type Options } from "../options.js";
import { reportStart, runsProgram, startDetached } from "../processes.js";
import { parseFlags } from "./arguments.js";

interface Daemon {
  name: string;
  options: Options;
  pidfile: string;
  logFile: string;
}

function daemonOf(name: string, configDir: string | undefined): Daemon {
  const options = loadOptions(name === "salt-minion" ? "minion" : "master", configDir);
  if (name === "salt-syndic") {
    if (!options.syndic_master) throw new Exit(64, "The syndic needs syndic_master in the master's configuration.");
    return { name, options, pidfile: options.syndic_pidfile, logFile: options.syndic_log_file };
  }
  if (name === "salt-api") return { name, options, pidfile: options.api_pidfile, logFile: options.api_logfile };
  return { name, options, pidfile: options.pidfile, logFile: options.log_file };
}

/** False if the daemon is running already. */
async function claimPidfile({ name, pidfile }: Daemon): Promise<boolean> {
  if (runsProgram(Number(await readIfPresent(pidfile)), name)) return false;
  mkdirSync(dirname(pidfile), { recursive: true });
  writeFileSync(pidfile, String(process.pid));
  process.on("exit", () => rmSync(pidfile, { force: true }));
  for (const signal of ["SIGTERM", "SIGINT"]) process.on(signal, () => process.exit(0));
  return true;
}

async function serve({ name, options }: Daemon, log: Log): Promise<void> {
  // A minion that was refused, and a syndic, have nothing else to keep them alive.
  setInterval(() => {}, 2 ** 30);
  if (name === "salt-master") await (await import("../master/daemon.js")).startMaster(options, log);
  if (name === "salt-api") await (await import("../api/server.js")).startApi(options, log);
  if (name === "salt-syndic") log("warning", "The stand-in's syndic relays no jobs.");
  await reportStart({});
  if (name === "salt-minion") await (await import("../minion/daemon.js")).runMinion(options, log);
}

/** With `-d`, runs this same command again, detached, and returns once it has started. */
export async function detach(name: string, args: string[]): Promise<void> {
  const rest = args.filter((arg) => arg !== "-d" && arg !== "--daemon");
  await startDetached([...process.execArgv, String(process.argv[1]), name, ...rest], process.env).catch((error) => {
    throw new Exit(1, `${name} did not start: ${messageOf(error)}`);
  });
}

/** `salt-master`, `salt-minion`, `salt-syndic` and `salt-api`. */
export async function daemonCommand(name: string, args: string[]): Promise<void> {
  const { values } = parseFlags(args, { daemon: { type: "boolean", short: "d" } });
  if (args.includes("-d") || args.includes("--daemon")) return detach(name, args);
  const daemon = daemonOf(name, values["config-dir"]);
  const log = openLog(
    { ...daemon.options, log_level: values["log-level"] ?? daemon.options.log_level },
    daemon.logFile,
  );
  if (!(await claimPidfile(daemon))) {
    log("error", `An instance is already running. Exiting ${name}.`);
    await reportStart({});
    process.exit(1);
  }
  log("info", `Starting up the stand-in ${name}`);
  await serve(daemon, log).catch((error) => {
    log("critical", messageOf(error));
    throw error;
  });
}
