// Commands that may install packages. To kill a package manager halfway breaks every later install on the host.
import { randomUUID } from "node:crypto";
import { messageOf } from "../../../common/errors.js";
import { withDeadline } from "../../../common/wait.js";
import type { RunOptions, RunResult } from "../../../ssh/host.js";
import { sh } from "../../../ssh/quote.js";
import { layoutOf } from "../../layout.js";
import type { CommandOptions, HostAccess } from "../platform.js";
import { asRoot, run, withEnvironment } from "./shell.js";

/** How long a package manager may take to finish, once its command is to end. */
const FINISH_S = 120;
/** Every process of a command has this in its environment, whatever group or session it has moved to. */
const TAG = "SALTERN_COMMAND";

/** For each package manager that no other has started: its pid, its parent's, and 1 if they share a group. Needs /proc. */
const PACKAGE_MANAGERS = `cat /proc/[0-9]*/stat 2>/dev/null | awk '
  $3 != "Z" && $4 ~ /^[0-9]+$/ {
    parent[$1] = $4; group[$1] = $5
    if ($2 ~ /^[(](apt|apt-get|aptitude|dpkg|yum|dnf|dnf5|tdnf|zypper|rpm|apk|pacman)[)]$/) manager[$1] = 1
  }
  END {
    for (pid in manager) {
      for (above = parent[pid]; (above in parent) && !(above in manager); ) above = parent[above]
      if (!(above in manager)) print pid, parent[pid], (group[pid] == group[parent[pid]])
    }
  }'`;

// /proc shows only the environment that a process began with, so the shell that set the tag is known by its group.
// Stopping the parent keeps the command from going on to its next line. To fetch lists of packages changes nothing.
const HOLD = `tagged() { tr '\\0' '\\n' <"/proc/$1/environ" | grep -qxF "$tag"; }
${PACKAGE_MANAGERS} | while read -r pid parent same_group; do
  tagged "$pid" || continue
  tr '\\0' ' ' <"/proc/$pid/cmdline" | grep -Eq ' (makecache|refresh|check-update) |^[^ ]*(apt|apt-get|apk) (.* )?update ' && continue
  echo "$pid"
  if [ "$same_group" = 1 ] || tagged "$parent"; then kill -s STOP "$parent" && echo "held $parent"; fi
done 2>/dev/null`;

/**
 * Holds the command that has this tag where it is, waits until its package manager, if any, has finished, and ends what
 * it held. A failure is only reported, since the command has to end either way.
 */
export async function letPackageManagerFinish(access: HostAccess, tag: string): Promise<void> {
  const { spec, report } = access;
  const notice = (message: string): void => report({ type: "notice", machine: spec.name, message });
  if (!layoutOf(spec).systemWide) return;
  try {
    const { stdout } = await run(
      access,
      "looking for the package manager",
      `${sh`tag=${`${TAG}=${tag}`}`}\n${HOLD}`,
      10,
    );
    const [pids, held] = [stdout.match(/^\d+$/gm), stdout.match(/(?<=^held )\d+$/gm) ?? []];
    if (!pids) return;
    notice(`Letting the package manager finish, for up to ${FINISH_S} s, so that it leaves no package broken.`);
    const wait = sh`trap ${sh`kill -s TERM ${held}; kill -s CONT ${held}`} EXIT; trap exit TERM
for pid in ${pids}; do while grep -qs '^State:[^Z]*$' /proc/$pid/status; do sleep 0.2; done; done`;
    await run(access, "the package manager to finish", wait, FINISH_S);
  } catch (error) {
    notice(`The command is ended, though its package manager may be at work: ${messageOf(error)}`);
  }
}

/** Runs shell text as root. An interrupt or the deadline reaches it only once its package manager has had its time. */
export async function runInterruptible(
  access: HostAccess,
  script: string,
  {
    subject,
    env,
    timeout,
    tag = randomUUID(),
    onOutput,
  }: CommandOptions & Pick<RunOptions, "onOutput"> & { tag?: string },
): Promise<RunResult> {
  const host = await access.host(access.signal);
  const end = new AbortController();
  let running: Promise<RunResult> | undefined;
  let ended = false;
  try {
    return await withDeadline(`${subject} on ${host.label}`, asRoot(access, subject, timeout), () => {
      const options = { subject, root: true, timeoutMs: Number.POSITIVE_INFINITY, signal: end.signal, onOutput };
      running = host.run(withEnvironment(script, { ...env, [TAG]: tag }), options).finally(() => {
        ended = true;
      });
      return running;
    });
  } catch (error) {
    if (running && !ended) await letPackageManagerFinish({ ...access, signal: end.signal }, tag);
    end.abort(error);
    await Promise.allSettled([running]);
    throw error;
  }
}
