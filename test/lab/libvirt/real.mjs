// Debian's libvirtd and QEMU, and a cloud image for them to boot.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { succeed } from "../capture.mjs";
import { startTree } from "../debian-tree.mjs";
import { loginKey } from "../host.mjs";
import { guestTree, hypervisorTree } from "./trees.mjs";

export const POOL_PATH = "/var/lib/libvirt/images";
/** The only address that guests reach: their network has no router. */
export const HOST_ADDRESS = "192.168.122.1";
const SSH_PORT = 2222;

// There is no systemd, and no cgroup or security module to confine a guest with.
const QEMU_CONF = `security_driver = "none"\ncgroup_controllers = []\nnamespaces = []\nstdio_handler = "file"\n`;

const START = `echo "127.0.0.1 localhost $(cat /proc/sys/kernel/hostname)" >/etc/hosts
printf 'auth_unix_ro = "none"\\nauth_unix_rw = "none"\\n' >>/etc/libvirt/libvirtd.conf
echo '<network><name>default</name><ip address="${HOST_ADDRESS}" prefix="24">
  <dhcp><range start="192.168.122.2" end="192.168.122.254"/></dhcp></ip></network>' >/tmp/network.xml
rm -f /etc/libvirt/qemu/networks/default.xml /etc/libvirt/qemu/networks/autostart/*
libvirtd -d </dev/null >/dev/null 2>&1
virsh net-create /tmp/network.xml
virsh pool-create-as default dir --target ${POOL_PATH}
mkdir -p /run/sshd; /usr/sbin/sshd -p ${SSH_PORT} -o ListenAddress=127.0.0.1`;

// An MBR disk: syslinux and the kernel on FAT, then the root file system, which cloud-init grows.
const BUILD_IMAGE = `cd /tmp
echo 'datasource_list: [NoCloud, None]' >guest/etc/cloud/cloud.cfg.d/90-lab.cfg
echo 'LABEL=root / ext4 defaults 0 0' >guest/etc/fstab
rm -f guest/etc/ssh/ssh_host_*; : >guest/etc/machine-id
truncate -s 2G disk.raw
printf '2048,129024,6,*\\n131072,,83\\n' | sfdisk -q disk.raw
dd if=/usr/lib/syslinux/mbr/mbr.bin of=disk.raw conv=notrunc status=none
mformat -i disk.raw@@1M -T 129024 -H 2048 -h 16 -s 63 ::
printf 'default linux\\nlabel linux\\nkernel kernel\\nappend initrd=initrd root=LABEL=root rw console=ttyS0 no_timer_check\\n' >syslinux.cfg
mcopy -i disk.raw@@1M syslinux.cfg ::
mcopy -i disk.raw@@1M guest/boot/vmlinuz-* ::kernel
mcopy -i disk.raw@@1M guest/boot/initrd.img-* ::initrd
syslinux --offset 1048576 disk.raw
mke2fs -q -t ext4 -L root -d guest -E offset=67108864 disk.raw 1984M
qemu-img convert -O qcow2 disk.raw ${POOL_PATH}/debian.qcow2
rm -rf disk.raw guest
virsh pool-refresh default`;

/** `paths` of this machine are copied into the image `debian.qcow2`, at the same places. */
export async function startHypervisor(paths) {
  const tree = await startTree(hypervisorTree);
  const key = await loginKey();
  await tree.write("/etc/libvirt/qemu.conf", QEMU_CONF);
  await tree.write("/root/.ssh/authorized_keys", key.publicKey);
  await tree.must(START);
  const guest = join(tree.root, "tmp/guest");
  await succeed("cp", ["-a", guestTree.root, guest]);
  await succeed("cp", ["-a", "--parents", ...paths.map((path) => `.${path}`), guest], { cwd: "/" });
  await tree.must(BUILD_IMAGE);
  return {
    ...tree,
    url: `qemu+unix:///system?socket=${tree.root}/run/libvirt/libvirt-sock`,
    sshUrl: `qemu+ssh://root@127.0.0.1:${SSH_PORT}/system?keyfile=${key.keyFile}&no_verify=1`,
    imageFile: join(tree.root, POOL_PATH, "debian.qcow2"),
    /** Starts the `qemu:///session` daemon of a user without privileges, with an empty pool. Gives its URL. */
    async startSession() {
      await tree.must("useradd -m ann");
      mkdirSync(join(tree.root, "home/ann/.config/libvirt"), { recursive: true });
      writeFileSync(join(tree.root, "home/ann/.config/libvirt/qemu.conf"), QEMU_CONF);
      await tree.must(`chown -R ann: /home/ann; cd /home/ann
runuser -u ann -- sh -ec 'mkdir images; libvirtd -d </dev/null >/dev/null 2>&1; virsh pool-create-as default dir --target ~/images'`);
      return `qemu+unix:///session?socket=${tree.root}/home/ann/.cache/libvirt/libvirt-sock`;
    },
  };
}
