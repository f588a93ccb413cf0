// Running the deploy script or doing without it, and clearing up after it.
import { posix } from "node:path";
import { sh } from "../../../ssh/quote.js";
import { layoutOf } from "../../layout.js";
import type { CommandOptions, CommandResult, HostAccess, ServiceAction } from "../platform.js";
import { runShown } from "./commands.js";
import { letPackageManagerFinish } from "./interruptible.js";
import { BEGIN_INSTALL, BROKEN_PACKAGES, END_INSTALL } from "./packages.js";
import { controlScript } from "./services.js";
import { mustRun, run } from "./shell.js";

const STILL_RUNS = "still runs";

// A script can outlive the run that started it. Its shell leaves a note among the uploads, by which a later command
// finds it again. The note has the start time as well as the pid, which a new process may have by then. Both come
// from /proc: on a host without it, a script is ended only by the SSH session that started it.

function noteProcess(dir: string): string {
  return sh`if [ -r /proc/self/stat ]; then read -r stat </proc/self/stat; echo "$stat" >${dir}/.process; fi`;
}

/** A shell function. `script_runs` also sets `group` to the script's process group. */
function scriptRuns(dir: string): string {
  return sh`script_runs() {
  [ -f ${dir}/.process ] || return 1
  set -- $(cat ${dir}/.process)
  group=$5 began=\${22}
  set -- $(cat "/proc/$1/stat" 2>/dev/null)
  [ $# -gt 22 ] && [ "$3" != Z ] && [ "\${22}" = "$began" ]
}`;
}

function removeUploads({ spec }: HostAccess, dir: string): string {
  return spec.settings.keep_tmp ? sh`rm -f ${dir}/.process` : sh`rm -rf ${dir}`;
}

function ifSystemWide({ spec }: HostAccess, script: string): string {
  return layoutOf(spec).systemWide ? script : "";
}

export async function isInstalling(access: HostAccess, dir: string): Promise<boolean> {
  return (await run(access, "looking for an earlier script", `${scriptRuns(dir)}\nscript_runs`)).code === 0;
}

export function install(
  access: HostAccess,
  dir: string,
  command: string,
  options: CommandOptions,
): Promise<CommandResult> {
  // The uploads go in the same command, which saves a round trip and happens even if we do not live to see it.
  const script = [
    noteProcess(dir),
    ifSystemWide(access, `${BROKEN_PACKAGES}\n${BEGIN_INSTALL}`),
    `(\n${command}\n)\ncode=$?`,
    ifSystemWide(access, END_INSTALL),
    `${removeUploads(access, dir)} || [ $code != 0 ] || exit\nexit $code`,
  ].join("\n");
  return runShown(access, script, { ...options, tag: dir });
}

export async function unstage(access: HostAccess, dir: string): Promise<string[]> {
  const attempt = async (ifRunning: string): Promise<string> => {
    const script = [
      scriptRuns(dir),
      `if script_runs; then ${ifRunning}; fi`,
      access.spec.settings.keep_tmp ? "" : sh`rm -rf ${dir} || exit`,
      ifSystemWide(access, `${BROKEN_PACKAGES}\n${END_INSTALL}\necho "$damage"`),
    ];
    return (await mustRun(access, "removing the uploads", script.join("\n"))).trim();
  };
  let said = await attempt(`echo ${STILL_RUNS}; exit`);
  if (said === STILL_RUNS) {
    await letPackageManagerFinish(access, dir);
    said = await attempt('kill -s TERM -- "-$group"; sleep 1; kill -s KILL -- "-$group" 2>/dev/null');
  }
  return said.match(/\S+/g) ?? [];
}

/** The files get the places and modes that salt-bootstrap gives them. */
export async function configure(
  access: HostAccess,
  dir: string,
  before: ServiceAction[],
  after: ServiceAction[],
): Promise<void> {
  const layout = layoutOf(access.spec);
  const { configDir, pkiDir } = layout;
  const place = sh`place() { [ ! -f ${dir}/"$1" ] || { rm -f "$2/$1"; cp ${dir}/"$1" "$2"; chmod "$3" "$2/$1"; }; }
(umask 022; mkdir -p ${configDir} ${posix.dirname(pkiDir)})
(
  umask 077; mkdir -p ${pkiDir}
  for file in minion grains; do place $file ${configDir} 644; done
  for file in minion.pub master_sign.pub; do place $file ${pkiDir} 644; done
  place minion.pem ${pkiDir} 400
)`;
  const script = controlScript(layout, ...before, place, ...after, removeUploads(access, dir));
  await mustRun(access, "configuring and starting the minion", script);
}
