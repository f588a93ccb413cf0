// One round trip tells all that we need to know of a host. Each part of the answer follows a line of `MARK NAME`.
import { sh } from "../../../ssh/quote.js";
import { type Layout, minionFiles } from "../../layout.js";
import type { ProbeOptions } from "../host-state.js";
import { BROKEN_PACKAGES, DAMAGE_NOTE, PACKAGE_MANAGER_BUSY } from "./packages.js";
import { PID_OF } from "./services.js";

export const MARK = "@@saltern";

const SAY = `
say() { printf '\\n${MARK} %s\\n' "$*"; }
show() { if [ -f "$2" ]; then say "$1" "$2"; cat "$2" || exit; fi; }`;

const FILES = `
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
if [ -f "$pki/minion_master.pub" ]; then say has signed-in; fi
if [ -f "$config/pki/master/master.pem" ]; then say has master-key; fi
if [ -f "$config/master" ] || [ -d "$config/pki/master" ]; then say has master-config; fi
if [ -f "$log" ]; then say log-size; wc -c <"$log"; fi`;

// Salt reads the machine id from the same two files.
const IDENTITY = `
for file in /etc/machine-id /var/lib/dbus/machine-id; do
  if [ -s $file ] && [ -r $file ]; then read -r id <$file; say machine-id "$id"; break; fi
done
say addresses
ip -o addr 2>/dev/null || ifconfig -a 2>/dev/null || for address in $(hostname -I 2>/dev/null); do echo "inet $address"; done`;

// Salt's own packages have the version in a file. With its keep-alive process, salt-minion 3006 takes 5 s to tell it.
const VERSION = `
version=''
if program=$(command -v salt-minion || command -v salt-master); then
  if [ "$program" -ef "/opt/saltstack/salt/\${program##*/}" ]; then
    set -- /opt/saltstack/salt/lib/python3*/site-packages/salt/_version.txt
    if [ $# = 1 ] && [ -f "$1" ]; then read -r version <"$1"; fi
  fi
  if [ -z "$version" ] && [ -n "$ask_version" ]; then
    case $program in *minion) set -- --disable-keepalive ;; *) set -- ;; esac
    version=$("$program" --version "$@" 2>/dev/null)
  fi
  say version; echo "$version"
fi`;

// A second salt-minion deletes the service's pid file as it exits, so the service manager is asked too.
const MINION_PROCESS = `
service_pid='' result=''
if [ -n "$systemd" ]; then
  for line in $(systemctl show -p MainPID -p Result salt-minion 2>/dev/null); do
    case $line in MainPID=[1-9]*) service_pid=\${line#*=} ;; Result=*) result=\${line#*=} ;; esac
  done
fi
pid_of salt-minion "$pidfile" || pid=$service_pid
if [ -n "$service_pid" ]; then say service-pid "$service_pid"; fi
if [ -n "$pid" ]; then say pid minion; echo "$pid"; elif [ -e "$pidfile" ]; then say has stale-pid; fi`;

// Salt may run the minion proper in a child of that process. Without /proc, it takes sockstat or lsof.
const CONNECTIONS = `
family() {
  folders="$folders /proc/$1/fd"
  for file in /proc/"$1"/task/*/children; do
    children=''; read -r children <"$file"
    for child in $children; do family "$child"; done
  done
}
if [ -z "$pid" ]; then :
elif [ -d /proc/self ]; then
  say hex-ports
  { folders=''; family "$pid"; ls -ln $folders; cat "/proc/$pid/net/tcp" "/proc/$pid/net/tcp6"; } 2>/dev/null |
    awk '/socket:/ { n = $NF; gsub(/[^0-9]/, "", n); own[n] = 1; next } $4 == "01" && ($10 in own) { sub(/.*:/, "", $3); print $3 }'
elif command -v sockstat >/dev/null; then
  say ports; sockstat -c | awk -v pid="$pid" '$3 == pid { sub(/.*:/, "", $7); print $7 }'
elif command -v lsof >/dev/null; then
  say ports; lsof -a -nP -p "$pid" -iTCP -sTCP:ESTABLISHED -Fn | sed -n 's/.*->.*://p'
else
  say has no-way-to-list-ports
fi`;

// A minion that fails before it has opened its log leaves its last words only in the journal.
const SERVICES = `
if [ -n "$systemd" ]; then say has systemd; fi
for name in $daemons; do
  if [ -n "$systemd" ]; then
    case $(systemctl is-enabled salt-$name 2>/dev/null) in
      '' | not-found) ;;
      disabled | enabled-runtime | linked* | masked*) say service $name; say disabled $name ;;
      *) say service $name ;;
    esac
  elif [ -x /etc/init.d/salt-$name ]; then
    say service $name
    [ -n "$(ls -d /etc/rc[2-5].d/S*salt-$name /etc/runlevels/*/salt-$name 2>/dev/null)" ] || say disabled $name
  fi
done
case $result in '' | success) ;; *) say journal; journalctl -q -u salt-minion -n 15 -o cat 2>/dev/null ;; esac`;

const BUSY = `
if [ ! -e /run/cloud-init/result.json ] && command -v cloud-init >/dev/null; then
  case $(cloud-init status 2>/dev/null) in *running*) say busy cloud-init ;; esac
fi
if ${PACKAGE_MANAGER_BUSY}; then say busy "the package manager"; fi
${BROKEN_PACKAGES}
say broken-packages; broken_packages
show broken-by-us ${DAMAGE_NOTE}`;

function preamble(layout: Layout): string {
  return [
    sh`config=${layout.configDir} pki=${layout.pkiDir} pidfile=${layout.pidFile("minion")} log=${layout.logFile("minion")}`,
    layout.systemWide ? "systemd=''; [ ! -d /run/systemd/system ] || systemd=yes" : "systemd=''",
    SAY,
    PID_OF,
  ].join("\n");
}

export function minionProcessScript(layout: Layout): string {
  return [preamble(layout), MINION_PROCESS, "say end"].join("\n");
}

/** A master's and a syndic's pid file can be lost in the same way as a minion's. */
function otherProcess(layout: Layout, daemon: "master" | "syndic"): string {
  return sh`name=${daemon}
if ! pid_of salt-$name ${layout.pidFile(daemon)} && [ -n "$systemd" ] && [ "$daemons" != minion ]; then
  pid=$(systemctl show -p MainPID salt-$name 2>/dev/null | sed -n 's/^MainPID=\\([1-9]\\)/\\1/p')
fi
if [ -n "$pid" ]; then say pid $name; echo "$pid"; fi`;
}

/** `withMaster`: the host is to run a master too, so the services of a master and a syndic matter. */
export function probeScript(layout: Layout, { busy, logFrom, version }: ProbeOptions, withMaster: boolean): string {
  const { systemWide } = layout;
  return [
    preamble(layout),
    sh`ask_version=${version ? "yes" : ""} daemons=${withMaster ? "minion master syndic" : "minion"}`,
    // First, so that all else that is said is of the time after the package manager had ended.
    busy && systemWide ? BUSY : "",
    VERSION,
    FILES,
    sh`for file in ${minionFiles(layout)}; do if [ -e "$file" ]; then say has files; break; fi; done`,
    IDENTITY,
    MINION_PROCESS,
    CONNECTIONS,
    otherProcess(layout, "master"),
    otherProcess(layout, "syndic"),
    systemWide ? SERVICES : "",
    logFrom === undefined ? "" : sh`if [ -f "$log" ]; then say log; tail -c +${logFrom + 1} "$log" | tail -n 40; fi`,
    "say end",
  ].join("\n");
}
