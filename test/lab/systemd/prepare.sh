# Turns a throw-away host's copy of this machine into a small Debian server. Run once, before systemd first boots.
set -eu

# Nothing starts but the journal, D-Bus and sshd: this machine's own services must not, nor any that set up a kernel.
units=/lib/systemd/system
rm -rf /etc/systemd/system /etc/rc?.d /lib/systemd/system-generators "$units"/*.target.wants
mkdir -p /etc/systemd/system/multi-user.target.wants "$units/sockets.target.wants"
ln -s "$units/ssh.service" /etc/systemd/system/multi-user.target.wants/
for socket in systemd-journald.socket systemd-journald-dev-log.socket dbus.socket; do
  ln -s "../$socket" "$units/sockets.target.wants/"
done
ln -s /dev/null /etc/systemd/system/systemd-journald-audit.socket
echo 'SSHD_OPTS="-E /var/log/sshd.log"' >/etc/default/ssh
rm -f /etc/machine-id /etc/hostname /etc/fstab /var/lib/dbus/machine-id
tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id

# Container images keep packages from starting their services, and have their own sources and settings for apt.
rm -rf /usr/sbin/policy-rc.d /.dockerenv /etc/apt /var/lib/apt/lists /var/cache/apt /var/lib/dpkg/updates
mkdir -p /var/lib/apt/lists/partial /var/cache/apt/archives/partial /var/lib/dpkg/updates /etc/apt
(cd /etc/apt && mkdir apt.conf.d keyrings preferences.d sources.list.d trusted.gpg.d)
# The clock is this machine's, and salt-bootstrap sets it wherever it finds hwclock.
rm -f /usr/sbin/hwclock /sbin/hwclock
