import * as z from "zod";
import {
  count,
  flag,
  freeForm,
  type MachineSpec,
  patienceSettings,
  port,
  secret,
  text,
  texts,
  tlsSettings,
} from "../kit/index.js";
import { ALL_PARAMETERS, FLAGS } from "./parameters.js";

const parameter = (name: string): z.ZodType => {
  const kind = name === "cipassword" ? secret : FLAGS.includes(name) ? flag : text;
  return kind("Sent to Proxmox.").optional();
};

export const proxmoxSettings = z.object({
  url: text("A node's host name, or the API's address with scheme and port."),
  port: port("The API's port, if `url` is a host name.").default(8006),
  user: text("The API's user, such as `saltern@pve`. It logs in with `token`, or else the provider's `password`."),
  token: secret("The user's API token, as `id=secret`.").optional(),
  ...tlsSettings,
  ...patienceSettings("Proxmox", 5),
  technology: z
    .enum(["qemu", "lxc"])
    .describe("A virtual machine or a container. Default: the source's; else `lxc` if there is an `image`.")
    .optional(),
  host: text("The node to run on. Default: `default_host`, else the source's.").optional(),
  default_host: text("The node for profiles that name none.").optional(),
  vmid: count("The guest's VMID. Default: the next free one.").min(100).optional(),
  image: text("A container's template, such as `local:vztmpl/debian-12.tar.zst`.").optional(),
  create: freeForm("The parameters of the call that makes the guest, with `node`.").optional(),
  clone: z
    .union([z.boolean(), z.record(z.string(), z.unknown())])
    .describe("True, to clone `clone_from`; or the parameters of the call that clones, with the source's `vmid`.")
    .optional(),
  clone_from: text("The source: its VMID, `node:VMID` or name.").optional(),
  clone_full: flag("Copy the disks. Default: a linked clone of a template.").optional(),
  clone_format: text("The format of a full clone's disks.").optional(),
  clone_description: text("The clone's notes.").optional(),
  clone_name: text("Accepted. A guest always has the machine's name.").optional(),
  ip_address: text("The guest's address. A container with no `net0` gets it on vmbr0, by default as a /24.").optional(),
  gw: text("The gateway of such a container.").optional(),
  use_dns: flag("Take `ip_address` from the machine's name in DNS.").default(false),
  agent_get_ip: flag("Ask the guest agent for the address, even if there is an `ip_address`.").default(false),
  protocol: z.enum(["ipv4", "ipv6"]).describe("The kind of address to log in to.").default("ipv4"),
  ignore_cidr: texts("Ranges of addresses not to log in to.").default([]),
  pubkey: text("Public keys for a new container's root.").optional(),
  size: text("Accepted, and without effect. Use `cores` and `memory`.").optional(),
  disk: text("Accepted, and without effect. Use `rootfs`.").optional(),
  ...(Object.fromEntries(ALL_PARAMETERS.map((name) => [name, parameter(name)])) as Record<never, never>),
});

export type ProxmoxSettings = z.output<typeof proxmoxSettings>;
export type GuestSpec = MachineSpec<ProxmoxSettings>;
export type Technology = NonNullable<ProxmoxSettings["technology"]>;
