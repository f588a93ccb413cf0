import { sh } from "../ssh/quote.js";
import { PID_OF } from "./daemons.js";
import { type Layout, minionFiles } from "./layout.js";

// One round trip tells all that we need to know of a host. Each part of the answer follows a line of `MARK NAME`.

export const MARK = "@@saltern";

const FILES = `
say() { printf '\\n${MARK} %s\\n' "$*"; }
show() { if [ -f "$2" ]; then say "$1" "$2"; cat "$2" || exit; fi; }
for name in salt-minion salt-call salt-master; do
  if command -v $name >/dev/null; then say has $name; fi
done
for file in "$config/minion" "$config"/minion.d/*.conf; do show config "$file"; done
show cached-id "$config/minion_id"
show grains "$config/grains"
show public "$pki/minion.pub"
if [ -f "$pki/minion.pem" ]; then
  say private
  if command -v openssl >/dev/null; then openssl rsa -pubout -passin pass: -in "$pki/minion.pem" 2>/dev/null || echo unusable; fi
fi
if [ -f "$config/pki/master/master.pem" ]; then say has master-key; fi
if [ -f "$config/master" ] || [ -d "$config/pki/master" ]; then say has master-config; fi
if [ -f "$log" ]; then say log-size; wc -c <"$log"; fi`;

// Salt may run the minion proper in a child of the process in the pid file.
const CONNECTIONS = `
family() { echo "$1"; for child in $(cat /proc/"$1"/task/*/children 2>/dev/null); do family "$child"; done; }
if pid_of salt-minion "$pidfile"; then
  say pid salt-minion; echo "$pid"
  if [ -d /proc/self ]; then
    say hex-ports
    { for each in $(family "$pid"); do ls -l "/proc/$each/fd"; done; cat "/proc/$pid/net/tcp" "/proc/$pid/net/tcp6"; } 2>/dev/null |
      awk '/socket:/ { n = $NF; gsub(/[^0-9]/, "", n); own[n] = 1; next } $4 == "01" && ($10 in own) { sub(/.*:/, "", $3); print $3 }'
  elif command -v sockstat >/dev/null; then
    say ports; sockstat -c | awk -v pid="$pid" '$3 == pid { sub(/.*:/, "", $7); print $7 }'
  else
    say ports; lsof -a -nP -p "$pid" -iTCP -sTCP:ESTABLISHED -Fn | sed -n 's/.*->.*://p'
  fi
elif [ -e "$pidfile" ]; then
  say has stale-pid
fi`;

// A minion that fails before it has opened its log leaves its last words only in the journal.
const SERVICES = `
if [ -d /run/systemd/system ]; then
  for name in minion master syndic; do
    if [ "$(systemctl is-enabled salt-$name 2>/dev/null)" = disabled ]; then say disabled $name; fi
  done
  case $(systemctl show -p Result salt-minion 2>/dev/null) in
    '' | Result=success) ;;
    *) say journal; journalctl -q -u salt-minion -n 15 -o cat 2>/dev/null ;;
  esac
fi`;

const BUSY = `
if [ ! -e /run/cloud-init/result.json ] && command -v cloud-init >/dev/null; then
  case $(cloud-init status 2>/dev/null) in *running*) say busy cloud-init ;; esac
fi
holders=''
if [ -r /proc/locks ]; then
  while read -r _ _ _ _ holder _; do holders="$holders /proc/$holder/fd"; done </proc/locks
fi
if [ -n "$holders" ] && ls -l $holders 2>/dev/null | grep -Eq '/(dpkg|apt/lists|apt/archives|apk/db)/lock|\\.rpm\\.lock'; then
  say busy "the package manager"
elif pid_of yum /var/run/yum.pid || pid_of dnf /var/lib/dnf/rpmdb_lock.pid || pid_of zypper /var/run/zypp.pid; then
  say busy "the package manager"
fi`;

export interface ProbeOptions {
  /** Also look for cloud-init and the package manager at work. */
  busy?: boolean;
  /** Also fetch the end of the minion's log, from this byte on. */
  logFrom?: number;
}

export function probeScript(layout: Layout, { busy, logFrom }: ProbeOptions): string {
  const { configDir, pkiDir, systemWide } = layout;
  const others = (["master", "syndic"] as const).map(
    (daemon) =>
      sh`if pid_of ${`salt-${daemon}`} ${layout.pidFile(daemon)}; then say pid ${`salt-${daemon}`}; echo "$pid"; fi`,
  );
  return [
    sh`config=${configDir} pki=${pkiDir} pidfile=${layout.pidFile("minion")} log=${layout.logFile("minion")}`,
    PID_OF,
    FILES,
    sh`for file in ${minionFiles(layout)}; do if [ -e "$file" ]; then say has files; break; fi; done`,
    CONNECTIONS,
    ...others,
    systemWide ? SERVICES : "",
    busy && systemWide ? BUSY : "",
    logFrom === undefined ? "" : sh`if [ -f "$log" ]; then say log; tail -c +${logFrom + 1} "$log" | tail -n 40; fi`,
    "say end",
  ].join("\n");
}
