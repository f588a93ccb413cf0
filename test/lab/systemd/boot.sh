# Boots systemd inside a throw-away host, and again whenever it reboots. The files last; /run and /tmp do not.
# Argument: the control group to run it in, below the host's own.
set -eu

if [ "$1" = --as-init ]; then
  # /proc is still the outer one, so this is the pid that nsenter needs.
  read -r pid _ </proc/self/stat
  exec 3>/run/init.pid
  mount -t proc proc /proc
  mount -t tmpfs -o mode=755 tmpfs /run
  mount -t tmpfs -o mode=1777 tmpfs /tmp
  mkdir -m 1777 /run/lock
  umount /sys/fs/cgroup
  mount -t cgroup2 cgroup2 /sys/fs/cgroup
  # The kernel is this machine's, so its settings are not the host's to change.
  mount -o remount,bind,ro /sys
  mount --bind -o ro /proc/sys /proc/sys
  cat /proc/sys/kernel/random/uuid >/run/boot_id
  mount --bind -o ro /run/boot_id /proc/sys/kernel/random/boot_id
  echo "$pid" >&3
  exec setpriv --bounding-set -sys_time,-sys_module,-sys_rawio,-syslog,-audit_control,-audit_read \
    env -i container=lab /lib/systemd/systemd --unit=multi-user.target 3>&-
fi

boots=0
while :; do
  group=/sys/fs/cgroup/$1/$((boots += 1))
  mkdir -p "$group"
  code=0
  sh -c 'echo 0 >"$1/cgroup.procs" && exec unshare --pid --mount --cgroup --fork sh "$0" --as-init' "$0" "$group" || code=$?
  rm -f /run/init.pid
  # In a PID namespace, the kernel turns a reboot into a SIGHUP for process 1.
  [ "$code" = 129 ] || exit "$code"
done
