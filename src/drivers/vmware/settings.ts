import * as z from "zod";
import {
  count,
  flag,
  localPath,
  type MachineSpec,
  patienceSettings,
  port,
  secret,
  text,
  texts,
  tlsSettings,
} from "../kit/index.js";

const oneOf = <const Choices extends [string, ...string[]]>(choices: Choices, about: string) =>
  z.enum(choices).describe(about).optional();
const byLabel = <Device extends z.ZodType>(device: Device, about: string) =>
  z
    .record(z.string(), device)
    .describe(`${about} A label that the source has edits that device; another adds one.`)
    .optional();

const disk = z.object({
  size: z.number().positive().describe("In GB. A disk can only grow.").optional(),
  mode: oneOf(["dependent", "independent_persistent", "independent_nonpersistent"], "Whether snapshots include it."),
  thin_provision: flag("Allocate a new disk as it fills.").default(false),
  eagerly_scrub: flag("Zero a new disk at once.").default(false),
  controller: text("The label of a new disk's controller. Default: the first SCSI controller.").optional(),
  datastore: text("A new disk's datastore or datastore cluster.").optional(),
});

const adapter = z.object({
  name: text("The network or port group."),
  switch_type: oneOf(["standard", "distributed"], "Needed only if there is one of each with that name."),
  adapter_type: oneOf(["vmxnet", "vmxnet2", "vmxnet3", "e1000", "e1000e"], "Default for a new adapter: `vmxnet3`."),
  mac: text("Its MAC address.")
    .regex(/^([\da-fA-F]{2}:){5}[\da-fA-F]{2}$/, "a MAC address such as 00:50:56:01:02:03")
    .optional(),
  ip: text("A fixed IPv4 address. Default: DHCP.").optional(),
  subnet_mask: text("The mask of `ip`, such as 255.255.255.0.").optional(),
  gateway: texts("Its gateways.").default([]),
  domain: text("Its DNS domain.").optional(),
});

const scsi = z.object({
  type: oneOf(["lsilogic", "lsilogic_sas", "paravirtual"], "Required of a new controller."),
  bus_sharing: z
    .union([z.enum(["no", "virtual", "physical"]), z.boolean()])
    .describe("Who shares the bus. Default: `no`.")
    .optional(),
});

const drive = z.object({
  device_type: oneOf(["datastore_iso_file", "client_device"], "What it reads."),
  mode: oneOf(["passthrough", "atapi"], "How a client device is reached."),
  iso_path: text("The image, as `[datastore] path.iso`.").optional(),
  controller: text("The label of a new drive's IDE controller.").optional(),
});

export const vmwareSettings = z.object({
  url: text("vCenter's host name."),
  user: text("The vCenter user. It logs in with the provider's `password`."),
  protocol: z.enum(["https", "http"]).describe("How to reach vCenter.").default("https"),
  port: port("vCenter's port. Default: the protocol's.").optional(),
  ...tlsSettings,
  ...patienceSettings("vCenter", 5),
  esxi_host_user: text("Accepted. Only `add_host` would use it.").optional(),
  esxi_host_password: secret("Accepted. Only `add_host` would use it.").optional(),
  esxi_host_ssl_thumbprint: text("Accepted. Only `add_host` would use it.").optional(),
  clonefrom: text("The VM or template to clone. Without it, an empty VM is made.").optional(),
  image: text("An empty VM's guest id, such as `debian12_64Guest`.").optional(),
  datacenter: text("Where the other names are looked for.").optional(),
  folder: text("The VM's folder, or the end of its path. Default: the datacenter's, else the source's.").optional(),
  resourcepool: text("The resource pool. It beats `cluster`.").optional(),
  cluster: text("The cluster. A template needs this, `resourcepool` or `host`.").optional(),
  host: text("The ESXi host.").optional(),
  datastore: text("The datastore, or a datastore cluster, whose emptiest datastore is then used.").optional(),
  num_cpus: count("Virtual CPUs.").min(1).optional(),
  cores_per_socket: count("Cores in each socket.").min(1).optional(),
  memory: text("In MB, or with MB or GB after the number.")
    .regex(/^\d+(\.\d+)? ?([MmGg][Bb])?$/, "a size such as 2048, 512MB or 8GB")
    .optional(),
  cpu_hot_add: flag("Let CPUs be added while it runs.").optional(),
  cpu_hot_remove: flag("Let CPUs be removed while it runs.").optional(),
  mem_hot_add: flag("Let memory be added while it runs.").optional(),
  nested_hv: flag("Let the guest run virtual machines.").optional(),
  vpmc: flag("Give the guest performance counters.").optional(),
  hardware_version: count("The virtual hardware version to upgrade to, such as 19.").optional(),
  devices: z
    .object({
      disk: byLabel(disk, "Disks."),
      network: byLabel(adapter, "Network adapters."),
      scsi: byLabel(scsi, "SCSI controllers."),
      ide: byLabel(z.unknown(), "IDE controllers, which have no settings."),
      cd: byLabel(drive, "CD drives."),
    })
    .describe("Virtual devices, by their labels, such as `Hard disk 1`.")
    .optional(),
  customization: flag("Customize the guest, if there is a `customization_spec` or `devices.network`.").default(true),
  customization_spec: text("A customization specification that vCenter stores.").optional(),
  dns_servers: texts("The guest's DNS servers.").default([]),
  cloud_init: flag(
    "Give cloud-init the name, network, user data and a login key. Default: true with user data.",
  ).optional(),
  snapshot: z
    .object({
      disk_move_type: z
        .enum([
          "createNewChildDiskBacking",
          "moveChildMostDiskBacking",
          "moveAllDiskBackingsAndAllowSharing",
          "moveAllDiskBackingsAndDisallowSharing",
        ])
        .describe("The first makes a linked clone of the source's current snapshot."),
    })
    .describe("How a clone shares its source's disks.")
    .optional(),
  instant_clone: flag("Fork the running source.").default(false),
  template: flag("Make a template. Nothing is deployed.").default(false),
  power_on: flag("Start the VM. If false, nothing is deployed.").default(true),
  extra_config: z
    .record(z.string(), z.string())
    .describe("Lines for the VMX file, such as `guestinfo.role`.")
    .default({}),
  annotation: text("The VM's notes.").optional(),
  win_password: secret("The Administrator's password, for Sysprep.").optional(),
  plain_text: flag("`win_password` is not encrypted with vCenter's key.").default(false),
  win_user_fullname: text("The user's full name, for Sysprep.").default("Windows User"),
  win_organization_name: text("The organization, for Sysprep.").default("Organization"),
  win_run_once: texts("Commands for the first logon to Windows.").default([]),
  private_key: localPath("The private key to log in with.").optional(),
  ignore_cidr: texts("Ranges of addresses not to log in to.").default([]),
});

export type VmwareSettings = z.output<typeof vmwareSettings>;
export type VmSpec = MachineSpec<VmwareSettings>;
export type AdapterSettings = z.output<typeof adapter>;

export const megabytes = (memory: string): number =>
  Math.round(Number.parseFloat(memory) * (/g/i.test(memory) ? 1024 : 1));
export const staysOff = ({ settings }: VmSpec): boolean => settings.template || !settings.power_on;
export const usesCloudInit = ({ settings }: VmSpec): boolean =>
  settings.cloud_init ?? Boolean(settings.userdata || settings.userdata_file);
