import { sh } from "../ssh/quote.js";
import type { Daemon, Layout } from "./layout.js";

/**
 * Shell functions. `pid_of NAME PIDFILE` sets `pid` only to a live process of that name: a pid file may be stale, and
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
stop_daemon() {
  if managed "$1"; then manage stop "$1" >&2 || :; fi
  tries=0
  while pid_of "$1" "$2"; do
    case $tries in
      0) kill "$pid" || : ;;
      100) kill -9 "$pid" || : ;;
      150) echo "$1 (pid $pid) would not stop." >&2; return 1 ;;
    esac
    tries=$((tries + 1))
    sleep 0.1 2>/dev/null || sleep 1
  done
}
start_daemon() {
  if ! managed "$1"; then "$1" -c "$config" -d </dev/null >&2; return; fi
  # systemd refuses a unit that has just been restarting in a loop.
  if [ -d /run/systemd/system ]; then systemctl reset-failed "$1" 2>/dev/null || :; fi
  manage start "$1" >&2
}
disable_daemon() {
  managed "$1" || return 0
  if [ -d /run/systemd/system ]; then systemctl disable "$1" >&2
  elif command -v update-rc.d >/dev/null; then update-rc.d "$1" disable >&2
  elif command -v rc-update >/dev/null; then rc-update del "$1" >&2 || :
  else chkconfig "$1" off >&2
  fi
}`;

export type Control = ["stop" | "start" | "disable", Daemon];

/** A script that does each thing in turn, and stops at the first that fails. A plain string is shell text. */
export function controlScript(layout: Layout, ...actions: (string | Control)[]): string {
  const lines = actions.map((action) =>
    typeof action === "string" ? action : `${action[0]}_daemon salt-${action[1]}${sh` ${layout.pidFile(action[1])}`}`,
  );
  const place = sh`config=${layout.configDir} system=${layout.systemWide ? "yes" : ""}`;
  return ["set -e", place, PID_OF, CONTROL, ...lines].join("\n");
}
