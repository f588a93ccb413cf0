// The package manager: whether it is at work, and what an install that was cut short has left. Only dpkg tells the latter.
import type { CommandOptions, CommandResult, HostAccess } from "../platform.js";
import { runShown } from "./commands.js";
import { FIND_SALT } from "./shell.js";

/**
 * Exists while a deploy script runs on a host whose packages were whole, and stays if they no longer are, with their
 * names if we lived to note them. It is on the host because the machine's record goes with a rollback.
 */
export const DAMAGE_NOTE = "/var/lib/saltern-install-unfinished";

/** Shell functions. dpkg's journal of changes stops apt even if every package is whole, and then counts as `dpkg`. */
export const BROKEN_PACKAGES = `
packages_that_are() { dpkg-query -W -f '\${Package} \${Status}\\n' | awk -v state=" ($1)" '$0 ~ state { print $1 }'; }
broken_packages() {
  set -- 'reinstreq|half-|unpacked|triggers-' /var/lib/dpkg/updates/[0-9]*
  [ -e "$2" ] || grep -Eqs "^Status:.* ($1)" /var/lib/dpkg/status || return 0
  packages_that_are "$1" | grep . || echo dpkg
}`;

/** Both need `BROKEN_PACKAGES`. The second sets `damage` to the packages that the script has left broken. */
export const BEGIN_INSTALL = `[ ! -w /var/lib/dpkg ] || [ -n "$(broken_packages)" ] || true >${DAMAGE_NOTE}`;
export const END_INSTALL = `damage=''
if [ -f ${DAMAGE_NOTE} ]; then
  damage=$(broken_packages)
  if [ -n "$damage" ]; then echo "$damage" >${DAMAGE_NOTE}; else rm -f ${DAMAGE_NOTE}; fi
fi`;

/** Exits 0 while a package manager holds its lock. It needs `PID_OF`, and /proc for all but yum, dnf and zypper. */
export const PACKAGE_MANAGER_BUSY = `{
  holders=''
  if [ -r /proc/locks ]; then
    while read -r _ _ _ _ holder _; do holders="$holders /proc/$holder/fd"; done </proc/locks
  fi
  { [ -n "$holders" ] && ls -l $holders 2>/dev/null | grep -Eq '/(dpkg|apt/lists|apt/archives|apk/db)/lock|\\.rpm\\.lock'; } ||
    pid_of yum /var/run/yum.pid || pid_of dnf /var/lib/dnf/rpmdb_lock.pid || pid_of zypper /var/run/zypp.pid
}`;

// A package that was cut short while it was unpacked cannot be configured, only installed again.
const MEND = `export DEBIAN_FRONTEND=noninteractive
dpkg --force-confold --configure -a
[ -z "$(broken_packages)" ] ||
  apt-get install -y --fix-broken --reinstall -o DPkg::Options::=--force-confold $(packages_that_are 'reinstreq|half-installed')
${END_INSTALL}
[ -z "$damage" ]`;

export function mendPackages(access: HostAccess, options: CommandOptions): Promise<CommandResult> {
  return runShown(access, [FIND_SALT, BROKEN_PACKAGES, MEND].join("\n"), options);
}
