import { OWNER_VARIABLE } from "../../sandbox/processes.js";
import { sh } from "../../ssh/quote.js";
import { launchers, type SaltKind } from "./installation.js";

const READ_FLAGS = `
etc=\${BS_SALT_ETC_DIR:-$root/etc/salt}
force='' keep='' master='' syndic='' minion=salt-minion start=yes seeds=''
while getopts ':c:k:FKMSNXvnDg:Gyx:s:CPUIA:i:Lp:dH:bflV:J:j:rR:aqQ' flag; do
  case $flag in
    c) uploads=$OPTARG ;;
    k) seeds=$OPTARG ;;
    F) force=yes ;;
    K) keep=yes ;;
    M) master=salt-master ;;
    S) syndic=salt-syndic ;;
    N) minion='' ;;
    X) start='' ;;
    A | i | j | J | C) fail "This script does not take -$flag. Set it under minion: or master:." ;;
    : | '?') fail "Bad option: -$OPTARG" ;;
  esac
done
[ -z "$uploads" ] || [ -d "$uploads" ] || fail "The configuration directory $uploads does not exist."
`;

// As in salt-bootstrap, -F replaces only the minion's own three files.
const PLACE_FILES = `
place() { # FILE DIR MODE [FORCE]
  [ -f "$1" ] || return 0
  target=$2/\${1##*/}
  if [ -e "$target" ] && [ -z "\${4:-}" ]; then
    echo " *  WARN: Not overwriting $target"
    return 0
  fi
  rm -f "$target"
  if [ -n "$keep" ]; then (umask 077 && cp "$1" "$target"); else mv "$1" "$target"; fi
  chmod "$3" "$target"
}
mkdir -p "$etc" "$bin"
if [ -n "$uploads" ]; then
  place "$uploads/grains" "$etc" 644
  if [ -n "$minion" ]; then
    (umask 077 && mkdir -p "$etc/pki/minion")
    place "$uploads/minion" "$etc" 644 "$force"
    place "$uploads/minion.pem" "$etc/pki/minion" 400 "$force"
    place "$uploads/minion.pub" "$etc/pki/minion" 664 "$force"
    place "$uploads/master_sign.pub" "$etc/pki/minion" 664
  fi
  if [ -n "$master$syndic" ]; then
    (umask 077 && mkdir -p "$etc/pki/master")
    place "$uploads/master" "$etc" 644
    place "$uploads/master.pem" "$etc/pki/master" 400
    place "$uploads/master.pub" "$etc/pki/master" 664
  fi
fi
if [ -n "$seeds" ]; then
  [ -n "$(ls "$seeds")" ] || fail "No minion keys were uploaded to $seeds."
  (umask 077 && mkdir -p "$etc/pki/master/minions")
  for key in "$seeds"/*; do place "$key" "$etc/pki/master/minions" 664; done
fi
`;

const START_DAEMONS = `
running() { [ -s "$pidfile" ] && read_pid && kill -0 "$pid" 2>/dev/null; }
read_pid() { pid=$(cat "$pidfile" 2>/dev/null); }
stopped() { ! running; }
await() {
  tries=0
  until "$1"; do
    [ $((tries += 1)) -lt 600 ] || fail "$daemon $2"
    sleep 0.1
  done
}
mkdir -p "$root/var/lib/salt/enabled"
for daemon in $master $syndic $minion; do
  printf %s "$etc" >"$root/var/lib/salt/enabled/$daemon"
  [ -n "$start" ] || continue
  pidfile=$root/var/run/$daemon.pid
  if running; then
    kill "$pid"
    await stopped "would not stop."
  fi
  echo " *  INFO: Starting $daemon"
  "$bin/$daemon" -c "$etc" -d </dev/null || fail "$daemon did not start."
  [ "$kind" = stand-in ] || await running "was not found running."
done
echo " *  INFO: Salt installed!"
`;

/** Where a host notes, in a file named for each daemon, the configuration directory to start it with at boot. */
export const ENABLED_DAEMONS = "var/lib/salt/enabled";

/**
 * A deploy script that takes salt-bootstrap's flags and places files as it does, but downloads nothing. `locate` is
 * shell text that sets `root` (empty for `/`), `bin`, and `uploads` for when there is no `-c`.
 */
export function bootstrapScript(kind: SaltKind, locate: string, { confined = false } = {}): string {
  const commands = launchers(kind, { confined }).filter(([name]) => name !== "salt-api");
  return [
    "#!/bin/sh",
    "# Takes the place of bootstrap-salt. Having that name in its text gets it the same flags.",
    "set -eu",
    'fail() { echo " * ERROR: $1" >&2; exit 1; }',
    sh`kind=${kind}`,
    locate,
    READ_FLAGS,
    PLACE_FILES,
    'echo " *  INFO: Installing the $kind Salt in $bin"',
    ...commands.map(([name, script]) => sh`printf %s ${script} >"$bin"/${name}`),
    `(cd "$bin" && chmod 755 ${commands.map(([name]) => name).join(" ")})`,
    START_DAEMONS,
  ].join("\n");
}

/** The sandbox's own script, which writes only inside the host. A user's script may call it with no flags. */
export function sandboxBootstrap(kind: SaltKind): string {
  return bootstrapScript(
    kind,
    `root=\${${OWNER_VARIABLE}:-}
[ -n "$root" ] || fail "This script runs only on a sandbox host."
[ -d "$root" ] || fail "The sandbox host $root is gone."
bin=$root/bin uploads=''
for dir in "$root"/tmp/.saltcloud*; do
  if [ -d "$dir" ] && { [ -z "$uploads" ] || [ "$dir" -nt "$uploads" ]; }; then uploads=$dir; fi
done`,
    { confined: true },
  );
}
