# Process 1 of a throw-away host, already in its new namespaces. The host lives until stdin closes.
# Arguments: an empty folder, the checkout, the node program, and "cgroup" or nothing.
set -eu
scratch=$1 checkout=$2 node=$3 cgroup=${4-}
root=$scratch/root

mount -t tmpfs tmpfs "$scratch"
mkdir "$scratch/upper" "$scratch/work" "$root"
mount -t overlay overlay -o "lowerdir=/,upperdir=$scratch/upper,workdir=$scratch/work" "$root"
mount -t proc proc "$root/proc"
mount -t sysfs sysfs "$root/sys"
[ -z "$cgroup" ] || mount -t cgroup2 cgroup2 "$root/sys/fs/cgroup"
mount -t tmpfs -o mode=1777 tmpfs "$root/tmp"
mount -t tmpfs -o mode=755 tmpfs "$root/run"
mount -t tmpfs -o mode=755 tmpfs "$root/dev"
cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty "$root/dev/"
mkdir -p "$root/dev/pts" "$root/run/sshd" "$root$checkout"
mkdir -m 1777 "$root/dev/shm" "$root/run/lock"
mount -t devpts -o newinstance,ptmxmode=666,mode=620,gid=5 devpts "$root/dev/pts"
ln -s pts/ptmx /proc/self/fd "$root/dev/"
ln -s fd/0 "$root/dev/stdin"
ln -s fd/1 "$root/dev/stdout"
ln -s fd/2 "$root/dev/stderr"

# Either may be on another file system, or in a folder that only root can enter.
parent=$checkout
while [ -n "$parent" ]; do chmod o+x "$root$parent" && parent=${parent%/*}; done
mount --bind -o ro "$checkout" "$root$checkout"
rm -f "$root/usr/local/bin/node"
: >"$root/usr/local/bin/node"
mount --bind -o ro "$node" "$root/usr/local/bin/node"

cd "$root"
pivot_root . mnt
umount -l /mnt
echo ready
cat >/dev/null
