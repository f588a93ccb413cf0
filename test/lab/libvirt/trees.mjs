// What the tests with a real guest need. `node test/lab/libvirt/trees.mjs` installs it.
import { debianTree } from "../debian-tree.mjs";

export const hypervisorTree = debianTree("hypervisor", {
  packages: [
    ...["libvirt-daemon-system", "libvirt-clients", "qemu-system-x86", "qemu-utils", "ovmf"],
    ...[
      "dnsmasq-base",
      "iptables",
      "openssh-server",
      "netcat-openbsd",
      "e2fsprogs",
      "syslinux",
      "syslinux-common",
      "mtools",
      "fdisk",
    ],
  ],
});

/** The files of a cloud image. */
export const guestTree = debianTree("guest", {
  packages: [
    ...["linux-image-cloud-amd64", "systemd-sysv", "udev", "dbus", "cloud-init", "openssh-server", "sudo", "procps"],
    ...["ifupdown", "isc-dhcp-client", "qemu-guest-agent", "cloud-guest-utils", "fdisk", "e2fsprogs"],
  ],
});

if (process.argv[1] === import.meta.filename) for (const tree of [hypervisorTree, guestTree]) tree.install();
