import * as z from "zod";
import {
  count,
  duration,
  flag,
  localPath,
  type MachineSpec,
  type ProviderSpec,
  patienceSettings,
  text,
} from "../kit/index.js";

export const libvirtSettings = z.object({
  url: text("The connection URI, such as `qemu:///system`, `qemu:///session` or `qemu+ssh://HOST/system`."),
  ...patienceSettings("libvirt", 2),
  copy_timeout: duration("The limit for copying or uploading one disk.").default(3600),
  base_domain: text("A domain to copy. It must be shut off.").optional(),
  image: text("A cloud image on the hypervisor: a volume's name or path.").optional(),
  image_file: localPath("A cloud image on this machine, in qcow2 or raw format.").optional(),
  clone_strategy: z
    .enum(["full", "quick"])
    .describe("`quick` makes qcow2 overlays, whose base must then never change.")
    .default("full"),
  pool: text("The storage pool for new disks. Default: the pool of the original, else `default`.").optional(),
  memory: count("In MiB. Default: the base domain's, else 2048.").min(128).optional(),
  num_cpus: count("Default: the base domain's, else 2.").min(1).optional(),
  disk_size: count("The size of the first disk, in GiB. Default: the original's, and 10 or more for an image.")
    .min(1)
    .optional(),
  network: text(
    "A libvirt network, or `user` for QEMU's own with a forwarded SSH port. Default: `default`; in a session, `user`.",
  ).optional(),
  bridge: text("A bridge of the hypervisor to join, in place of `network`.").optional(),
  ip_source: z
    .enum(["ip-learning", "qemu-agent"])
    .describe("Where the address comes from: the network's DHCP leases, or the guest agent.")
    .default("ip-learning"),
  virt_type: z.enum(["kvm", "qemu"]).describe("`qemu` emulates the CPU. Default: `kvm`, if it is offered.").optional(),
  firmware: z.enum(["bios", "efi"]).describe("How an image boots. Default: `bios` on x86, else `efi`.").optional(),
  cloud_init: flag(
    "Give the guest its name, a key and the user data. Default: true for an image, or with user data.",
  ).optional(),
  validate_xml: flag("Check the domain's definition against libvirt's schema.").default(true),
  wait_for_ip_interval_multiplier: z.number().describe("Accepted. The pauses grow by themselves.").optional(),
  private_key: localPath("The private key to log in with.").optional(),
});

export type LibvirtSettings = z.output<typeof libvirtSettings>;
export type LibvirtProvider = ProviderSpec<LibvirtSettings>;
export type DomainSpec = MachineSpec<LibvirtSettings>;

export const GIB = 2 ** 30;

export function usesCloudInit({ settings }: DomainSpec): boolean {
  return settings.cloud_init ?? Boolean(!settings.base_domain || settings.userdata || settings.userdata_file);
}

export const isRemote = ({ settings }: DomainSpec): boolean => /^[^/]*\/\/[^/]/.test(settings.url);

export const keyFileOf = ({ settings }: DomainSpec): string | undefined =>
  settings.key_filename ?? settings.private_key;

/** The libvirt network or `user`. `undefined` for a bridge, and for a copy that keeps its base's interfaces. */
export function networkOf({ settings }: DomainSpec): string | undefined {
  if (settings.network || settings.bridge || settings.base_domain) return settings.network;
  return /\/session(\?|$)/.test(settings.url) ? "user" : "default";
}
