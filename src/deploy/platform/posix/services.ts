// Salt's daemons, under systemd, an init script or no service manager at all.
import { posix } from "node:path";
import { sh } from "../../../ssh/quote.js";
import { type Daemon, keyFiles, type Layout, layoutOf } from "../../layout.js";
import type { HostAccess, ServiceAction } from "../platform.js";
import { mustRun } from "./shell.js";

/**
 * A shell function. `pid_of NAME PIDFILE` sets `pid` only to a live process of that name: a pid file may be stale, and
 * its number another program's by now. A zombie has no command line.
 */
export const PID_OF = `
pid_of() {
  pid=''
  [ -s "$2" ] || return 1
  read -r found <"$2" || :
  case $found in '' | *[!0-9]*) return 1 ;; esac
  if [ -d /proc/self ]; then grep -qs "$1" "/proc/$found/cmdline"; else ps -o args= -p "$found" | grep -q "$1"; fi || return 1
  pid=$found
}`;

// The service manager runs only the Salt in /etc/salt. Any other is ours to signal and to start.
const CONTROL = `
managed() {
  [ -n "$system" ] || return 1
  if [ -d /run/systemd/system ]; then systemctl cat "$1" >/dev/null 2>&1; else [ -x "/etc/init.d/$1" ]; fi
}
manage() { if [ -d /run/systemd/system ]; then systemctl "$1" "$2"; else "/etc/init.d/$2" "$1"; fi; }
# A minion that cannot look up its master's name ignores TERM, and systemd would wait 90 s for it.
hurry_minion() {
  main=$(systemctl show -p MainPID salt-minion | sed -n 's/^MainPID=\\([1-9]\\)/\\1/p')
  [ -n "$main" ] && systemctl stop --no-block salt-minion || return 0
  tries=0
  while kill -0 "$main" 2>/dev/null; do
    if [ $tries -ge "$1" ]; then
      kill -9 "$main" $(cat /proc/"$main"/task/*/children 2>/dev/null) || :
      systemctl stop salt-minion && systemctl reset-failed salt-minion 2>/dev/null || :
      return 0
    fi
    tries=$((tries + 1))
    sleep 0.1
  done
}
# The third argument is the tenths of a second that it gets before it is killed.
end_daemon() {
  if managed "$1"; then
    if [ "$1" = salt-minion ] && [ -d /run/systemd/system ]; then hurry_minion "$3" >&2; fi
    manage stop "$1" >&2 || :
  fi
  tries=0
  while pid_of "$1" "$2"; do
    case $tries in
      "$3") kill -9 "$pid" || : ;;
      0) kill "$pid" || : ;;
      150) echo "$1 (pid $pid) would not stop." >&2; return 1 ;;
    esac
    tries=$((tries + 1))
    sleep 0.1 2>/dev/null || sleep 1
  done
}
stop_daemon() { end_daemon "$1" "$2" 100; }
kill_daemon() { end_daemon "$1" "$2" 0; }
start_daemon() {
  if ! managed "$1"; then "$1" -c "$config" -d </dev/null >&2; return; fi
  # systemd refuses a unit that has just been restarting in a loop.
  if [ -d /run/systemd/system ]; then systemctl reset-failed "$1" 2>/dev/null || :; fi
  manage start "$1" >&2
}
enable_daemon() {
  managed "$1" || return 0
  if [ -d /run/systemd/system ]; then systemctl -q enable "$1" >&2
  elif command -v update-rc.d >/dev/null; then update-rc.d "$1" defaults >&2 && update-rc.d "$1" enable >&2
  elif command -v rc-update >/dev/null; then rc-update add "$1" default >&2
  else chkconfig "$1" on >&2
  fi
}
disable_daemon() {
  managed "$1" || return 0
  if [ -d /run/systemd/system ]; then systemctl disable "$1" >&2
  elif command -v update-rc.d >/dev/null; then update-rc.d "$1" disable >&2
  elif command -v rc-update >/dev/null; then rc-update del "$1" >&2 || :
  else chkconfig "$1" off >&2
  fi
}`;

/**
 * salt-bootstrap leaves the keys, and the folder above them, to root alone, and Salt wants to list every folder on the
 * way to its keys. Salt itself sees to its cache and logs.
 */
function grant(layout: Layout, daemon: Daemon): string {
  const user = layout.userOf(daemon);
  if (!user) return ":";
  const pki = posix.join(layout.configDir, "pki");
  const [recursive, paths] =
    daemon === "minion"
      ? [[], [layout.pkiDir, ...keyFiles(layout), posix.join(layout.configDir, "minion.d")]]
      : [["-R"], [posix.join(pki, "master")]];
  const missing = `The host has no user "${user}", which the ${daemon}'s \`user\` names. Make it in preflight_cmds.`;
  return sh`id ${user} >/dev/null 2>&1 || { echo ${missing} >&2; exit 1; }
[ ! -d ${pki} ] || chmod go+rx ${pki}
for file in ${paths}; do [ ! -e "$file" ] || chown -h ${recursive} -- ${user} "$file"; done`;
}

/** A script that does each thing in turn, and stops at the first that fails. A plain string is shell text. */
export function controlScript(layout: Layout, ...actions: (string | ServiceAction)[]): string {
  const lines = actions.map((action) => {
    if (typeof action === "string") return action;
    const [verb, daemon] = action;
    return verb === "grant" ? grant(layout, daemon) : `${verb}_daemon salt-${daemon} ${sh`${layout.pidFile(daemon)}`}`;
  });
  const place = sh`config=${layout.configDir} system=${layout.systemWide ? "yes" : ""}`;
  return ["set -e", place, PID_OF, CONTROL, ...lines].join("\n");
}

export async function service(access: HostAccess, subject: string, actions: ServiceAction[]): Promise<void> {
  await mustRun(access, subject, controlScript(layoutOf(access.spec), ...actions));
}
