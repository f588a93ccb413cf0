// The parameters of Proxmox's API that a profile may hold at its top level. `[n]` stands for any number.
const words = (text: string): string[] => text.trim().split(/\s+/);

const SHARED = words(`arch cores cpulimit cpuunits description hookscript memory nameserver net[n] onboot ostype
  protection searchdomain startup tags`);

export const CONFIG_PARAMETERS = {
  qemu: [
    ...SHARED,
    ...words(`acpi affinity agent allow-ksm amd-sev args audio0 autostart balloon bios boot bootdisk cdrom cicustom
      cipassword citype ciupgrade ciuser cpu efidisk0 freeze hostpci[n] hotplug hugepages ide[n] intel-tdx ipconfig[n]
      ivshmem keephugepages keyboard kvm localtime machine migrate_downtime migrate_speed numa numa[n] parallel[n] reboot
      rng0 sata[n] scsi[n] scsihw serial[n] shares smbios1 smp sockets spice_enhancements sshkeys startdate tablet tdf
      tpmstate0 usb[n] vcpus vga virtio[n] virtiofs[n] vmgenid vmstatestorage watchdog`),
  ],
  lxc: [
    ...SHARED,
    ...words("cmode console debug dev[n] entrypoint env features mp[n] rootfs swap timezone unprivileged"),
  ],
};

/** Those that only the call which makes a guest takes. */
export const CREATE_PARAMETERS = {
  qemu: words("bwlimit ha-managed import-working-storage pool storage"),
  lxc: words("bwlimit ha-managed ignore-unpack-errors ostemplate pool ssh-public-keys storage"),
};

export const FLAGS = words(`acpi allow-ksm autostart ciupgrade console debug freeze ha-managed ignore-unpack-errors
  keephugepages kvm localtime numa onboot protection reboot tablet tdf unprivileged`);

export const ALL_PARAMETERS = [
  ...new Set([CONFIG_PARAMETERS, CREATE_PARAMETERS].flatMap((lists) => [...lists.qemu, ...lists.lxc])),
].sort();

export const isAmong = (parameters: string[], key: string): boolean =>
  parameters.includes(key) || parameters.includes(key.replace(/\d+$/, "[n]"));

export const isDisk = (key: string): boolean => /^((ide|sata|scsi|virtio|mp|unused)\d+|rootfs)$/.test(key);

/** The parts of a value such as `virtio,bridge=vmbr0`. A part with no `=` has no value. */
export function partsOf(value: unknown): Map<string, string | undefined> {
  const parts = `${value ?? ""}`.split(",").filter((part) => part.trim());
  return new Map(parts.map((part) => part.trim().split(/=(.*)/, 2) as [string, string | undefined]));
}

/** Lays an adapter's settings over those that a clone has. Its MAC address stays, though its model may change. */
export function mergeAdapter(present: unknown, wanted: string): string {
  const isModel = (key: string): boolean => /^(virtio|e1000.*|rtl8139|vmxnet3|i825.*|ne2k_.*|pcnet)$/.test(key);
  const parts = new Map<string, string | undefined>();
  for (const [key, part] of [...partsOf(present), ...partsOf(wanted)]) {
    if (!isModel(key)) parts.set(key, part);
    else parts.set("model", key);
    if (isModel(key) && part) parts.set("macaddr", part);
  }
  return [...parts].map((part) => part.filter(Boolean).join("=")).join(",");
}
