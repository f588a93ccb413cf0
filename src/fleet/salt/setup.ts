// `saltern salt-setup`: makes Salt load python/extension, and gives root and the master's user one state folder.
import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync } from "node:fs";
import { chmod } from "node:fs/promises";
import { dirname, join } from "node:path";
import { isMapping, type Mapping } from "../../common/data.js";
import { ConfigError, messageOf } from "../../common/errors.js";
import type { Reporter } from "../../common/events.js";
import { packageFile, readIfPresent, writeAtomic } from "../../common/files.js";
import type { Config } from "../../config/config.js";
import { loadConfig } from "../../config/load.js";
import { parseSaltYaml } from "../../config/salt-yaml.js";
import { readTextFile } from "../../config/text-file.js";
import { unreadableKeys } from "../../config/unreadable-keys.js";
import { dumpSaltYaml } from "../../config/yaml-writer.js";
import { BUILT_IN, findDriver } from "../../drivers/registry.js";
import { type Change, planImport, planSharing, type User } from "./shared-state.js";

const FILE = "saltern.conf";
const HEADER = "# Written by saltern salt-setup. Salt's cloud runner, module and states call saltern.\n";
const EXTENSION = /\/python\/extension$/;

function refuse(code: string, message: string, fix: string): never {
  throw new ConfigError({ code, message, fix });
}

function masterUser({ opts }: Config): User {
  const name = String(opts.user ?? "root");
  const { stdout } = spawnSync("getent", ["passwd", name], { encoding: "utf8" });
  const [, , uid, gid, , home] = (stdout ?? "").split(":");
  if (home === undefined) refuse("unknown-user", `The master's user, ${name}, does not exist.`, "Correct `user`.");
  const user = { name, uid: Number(uid), gid: Number(gid), home };
  if (![0, user.uid].includes(process.geteuid?.() ?? -1)) {
    refuse("permission-denied", `Only root or ${name} can set this up.`, "Run it with sudo.");
  }
  return user;
}

/** Runs the command as the master will, so that a Node under /root or an unreadable provider file is found now. */
function tryAs({ name, uid, gid, home }: User, [program = "", ...args]: string[]): void {
  const options = { cwd: "/", env: { PATH: process.env.PATH, HOME: home }, encoding: "utf8" } as const;
  const trial = [...args, "--list-providers"];
  // `setpriv` also gives the user's other groups, through which a file may be readable.
  const { status, stderr, error } =
    process.geteuid?.() === uid
      ? spawnSync(program, trial, options)
      : spawnSync("setpriv", [`--reuid=${uid}`, `--regid=${gid}`, "--init-groups", program, ...trial], options);
  if (status === 0) return;
  const why = error ? messageOf(error) : stderr.trim().split("\n").slice(0, 10).join("\n");
  const fix = `Install Node and saltern where ${name} can read them, and let ${name} read the cloud files and write log_file.`;
  refuse("master-user-cannot-run", `The master's user, ${name}, cannot run saltern:\n${why}\n`, fix);
}

function readSettings(file: string): Mapping {
  const data = parseSaltYaml(readTextFile(file) ?? "", file);
  return isMapping(data) ? data : {};
}

/** The file in master.d or minion.d. Salt lets it replace the main file's `module_dirs`, so those are repeated. */
async function planFile(mainFile: string, folder: string, settings: Mapping): Promise<Change[]> {
  const { module_dirs = [], default_include = `${folder}/*.conf` } = readSettings(mainFile);
  if (default_include !== `${folder}/*.conf`) {
    refuse(
      "unsupported-setting",
      `${mainFile} moves default_include, so ${folder} is not read.`,
      "Use `include` for the other folder.",
    );
  }
  const own = [module_dirs ?? []].flat().filter((path) => !EXTENSION.test(String(path)));
  const text = HEADER + dumpSaltYaml({ module_dirs: [packageFile("python/extension"), ...own], ...settings });
  const file = join(dirname(mainFile), folder, FILE);
  const old = await readIfPresent(file);
  if (old === text) return [];
  if (old !== undefined && !old.startsWith(HEADER)) {
    refuse("file-exists", `${file} exists, and saltern did not write it.`, "Rename it.");
  }
  const apply = async (): Promise<void> => {
    mkdirSync(dirname(file), { recursive: true, mode: 0o755 });
    await writeAtomic(file, text, { mode: 0o644 });
    await chmod(file, 0o644);
  };
  return [{ description: `Write ${file}:\n${text.trimEnd().replace(/^/gm, "    ")}`, apply }];
}

/** Changes nothing. The changes are to be applied in order: a run that is cut short can then be repeated. */
export async function planSaltSetup(options: {
  configDir: string | undefined;
  reporter: Reporter;
  signal: AbortSignal;
}): Promise<{ changes: Change[]; notes: string[] }> {
  const { configDir, reporter, signal } = options;
  const warn: Parameters<typeof loadConfig>[0]["warn"] = (problem) => reporter({ type: "warning", problem });
  const config = await loadConfig({ configDir, findDriver, builtInDrivers: BUILT_IN, signal, warn });
  const { dir, masterFile, opts } = config;
  const minionFile = join(dir, "minion");
  const hasMinion = [minionFile, `${minionFile}.d`].some(existsSync);
  const hasMaster = [masterFile, join(dirname(masterFile), "master.d")].some(existsSync);
  if (!hasMaster && !hasMinion) {
    refuse(
      "missing-file",
      `${dir} has no master's or minion's configuration.`,
      "Run this on the Salt master, or give its folder with -c.",
    );
  }
  const user = masterUser(config);
  const command = [process.execPath, packageFile("dist/cli.js"), "-c", dir];
  tryAs(user, command);
  for (const problem of await unreadableKeys({ configDir, findDriver, signal }, user)) warn(problem);

  const isSet = Boolean(opts.state_dir);
  const stateDir = isSet ? config.run.state_dir : join(String(opts.root_dir ?? "/"), "var/lib/saltern");
  const usual = [config.run.state_dir, join(user.home, ".local/state/saltern")];
  const sources = isSet ? [] : [...new Set(usual)].filter((path) => path !== stateDir && existsSync(path));
  const sharing = planSharing(stateDir, user);
  const imports = await planImport(config, sources, stateDir, signal);
  // saltern reads the master's files too, so this is where both users learn of the folder.
  const isOurs = !isSet || config.positionOf("state_dir")?.file.endsWith(`/master.d/${FILE}`);
  const calling = { "saltern.command": command };
  const files = [
    ...(hasMinion ? await planFile(minionFile, "minion.d", calling) : []),
    ...(await planFile(masterFile, "master.d", { ...calling, ...(isOurs && { state_dir: stateDir }) })),
  ];
  const daemons = [hasMaster ? "salt-master" : [], hasMinion ? "salt-minion" : []].flat().join(" ");
  const notes = [
    ...sources.map((path) => `${path} is left as it was, for other configuration folders. This one no longer uses it.`),
    ...(files.length > 0 ? [`Restart Salt so that it loads the extension: systemctl restart ${daemons}`] : []),
  ];
  return { changes: [...sharing, ...imports, ...files], notes };
}
