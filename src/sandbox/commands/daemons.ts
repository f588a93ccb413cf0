import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { messageOf } from "../../common/errors.js";
import { readIfPresent } from "../../common/files.js";
import { Exit } from "../exit.js";
import { type Log, openLog } from "../log.js";
import { loadOptions, type Options } from "../options.js";
import { endWithRoot, reportStart, runsProgram } from "../processes.js";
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
  // A minion that was refused has nothing else to keep it alive.
  setInterval(() => {}, 2 ** 30);
  endWithRoot();
  if (name === "salt-master") await (await import("../master/daemon.js")).startMaster(options, log);
  if (name === "salt-api") await (await import("../api/server.js")).startApi(options, log);
  await reportStart({});
  if (name === "salt-minion") await (await import("../minion/daemon.js")).runMinion(options, log);
  if (name === "salt-syndic") await (await import("../minion/daemon.js")).runSyndic(options, log);
}

/** `salt-master`, `salt-minion`, `salt-syndic` and `salt-api`. */
export async function daemonCommand(name: string, args: string[]): Promise<void> {
  const { values } = parseFlags(args, {});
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
