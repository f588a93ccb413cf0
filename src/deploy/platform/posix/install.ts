// Running the deploy script, and ending it without breaking the host's packages.
import { posix } from "node:path";
import { messageOf } from "../../../common/errors.js";
import { withDeadline } from "../../../common/wait.js";
import { sh } from "../../../ssh/quote.js";
import { layoutOf } from "../../layout.js";
import type { CommandOptions, CommandResult, HostAccess, ServiceAction } from "../platform.js";
import { BEGIN_INSTALL, BROKEN_PACKAGES, END_INSTALL, PACKAGE_MANAGERS } from "./packages.js";
import { controlScript } from "./services.js";
import { mustRun, run, runShown } from "./shell.js";

/** How long a package manager may take to finish, once its script is to end. */
const FINISH_S = 120;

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

// Stopping the parent keeps the script from going on to its next command. To fetch lists of packages changes nothing.
const HOLD_SCRIPT = `${PACKAGE_MANAGERS} | while read -r pid parent; do
  tr '\\0' '\\n' <"/proc/$pid/cmdline" | grep -Eqx 'makecache|refresh|check-update' && continue
  tr '\\0' ' ' <"/proc/$pid/cmdline" | grep -Eq '^[^ ]*(apt|apt-get|apk) (.* )?update ' && continue
  kill -s STOP "$parent" && echo "$pid"
done`;

/** Holds the script where it is, and waits until the package manager that it runs, if any, has finished. */
async function letPackageManagerFinish(access: HostAccess, dir: string): Promise<void> {
  const hold = `${scriptRuns(dir)}\nscript_runs || exit 0\n${HOLD_SCRIPT}`;
  const pids = (await run(access, "looking for the package manager", hold, 10)).stdout.match(/\d+/g);
  if (!pids) return;
  const message = `Letting the package manager finish, for up to ${FINISH_S} s, so that it leaves no package broken.`;
  access.report({ type: "notice", machine: access.spec.name, message });
  const wait = sh`for pid in ${pids}; do while grep -qs '^State:[^Z]*$' /proc/$pid/status; do sleep 0.2; done; done`;
  await run(access, "the package manager to finish", wait, FINISH_S);
}

/** A failure here must not keep the script from being ended. What that breaks is found by `unstage`. */
async function prepareToEnd(access: HostAccess, dir: string): Promise<void> {
  if (!layoutOf(access.spec).systemWide) return;
  await letPackageManagerFinish(access, dir).catch((error) => {
    const message = `The script is ended, though its package manager may be at work: ${messageOf(error)}`;
    access.report({ type: "notice", machine: access.spec.name, message });
  });
}

export async function install(
  access: HostAccess,
  dir: string,
  command: string,
  options: CommandOptions,
): Promise<CommandResult> {
  const { spec, signal } = access;
  // The uploads go in the same command, which saves a round trip and happens even if we do not live to see it.
  const script = [
    noteProcess(dir),
    ifSystemWide(access, `${BROKEN_PACKAGES}\n${BEGIN_INSTALL}`),
    `(\n${command}\n)\ncode=$?`,
    ifSystemWide(access, END_INSTALL),
    `${removeUploads(access, dir)} || [ $code != 0 ] || exit\nexit $code`,
  ].join("\n");
  signal.throwIfAborted();
  // An interrupt or the deadline does not reach the script until the package manager has had its time.
  const end = new AbortController();
  const shielded = { ...access, signal: end.signal };
  let ended = false;
  const running = runShown(shielded, script, { ...options, timeout: Number.POSITIVE_INFINITY }).finally(() => {
    ended = true;
  });
  try {
    return await withDeadline(
      options.subject,
      { timeoutMs: spec.settings.script_timeout * 1000, signal },
      () => running,
    );
  } catch (error) {
    if (!ended) await prepareToEnd(shielded, dir);
    end.abort(error);
    await Promise.allSettled([running]);
    throw error;
  }
}

export async function unstage(access: HostAccess, dir: string): Promise<string[]> {
  const STILL_RUNS = "still runs";
  const tidy = [
    access.spec.settings.keep_tmp ? "" : sh`rm -rf ${dir} || exit`,
    ifSystemWide(access, `${BROKEN_PACKAGES}\n${END_INSTALL}\necho "$damage"`),
  ];
  const attempt = async (ifRunning: string): Promise<string> => {
    const script = [scriptRuns(dir), `if script_runs; then ${ifRunning}; fi`, ...tidy].join("\n");
    return (await mustRun(access, "removing the uploads", script)).trim();
  };
  let damage = await attempt(`echo ${STILL_RUNS}; exit`);
  if (damage === STILL_RUNS) {
    await prepareToEnd(access, dir);
    damage = await attempt('kill -s TERM -- "-$group"; sleep 1; kill -s KILL -- "-$group" 2>/dev/null');
  }
  return damage.match(/\S+/g) ?? [];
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
