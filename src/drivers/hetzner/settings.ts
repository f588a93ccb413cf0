import * as z from "zod";
import { flag, localPath, type MachineSpec, patienceSettings, secret, text, texts } from "../kit/index.js";

export const hetznerSettings = z.object({
  key: secret("The project's API token."),
  api_root: text("The API's address.").default("https://api.hetzner.cloud/v1"),
  ...patienceSettings("Hetzner", 15),
  size: text("The server type, such as `cx22`.").optional(),
  image: text("The image's name or id, or a snapshot's description.").optional(),
  location: text("The location's name, such as `fsn1`. Default: Hetzner's choice.").optional(),
  datacenter: text("A datacenter's name, such as `fsn1-dc14`. It stands for its location.").optional(),
  ssh_keys: texts("Keys of the project to let in, by name, id or fingerprint.").default([]),
  private_key: localPath("The private key to log in with.").optional(),
  ssh_interface: z
    .enum(["public", "private"])
    .describe("Which address to log in to. Default: the public IPv4, else a private one, else the public IPv6.")
    .optional(),
  networks: texts("Private networks to join, by name or id.").default([]),
  firewalls: texts("Firewalls to apply, by name or id.").default([]),
  volumes: texts("Volumes that exist, to attach, by name or id. They are never deleted.").default([]),
  automount: flag("Mount those volumes.").optional(),
  placement_group: text("The placement group, by name or id.").optional(),
  public_net: z
    .object({
      enable_ipv4: flag("Give it a public IPv4 address.").default(true),
      enable_ipv6: flag("Give it a public IPv6 network.").default(true),
    })
    .describe("Which public addresses the server gets.")
    .optional(),
  user_data: text("The other spelling of `userdata`.").optional(),
  labels: z.record(z.string(), z.string()).describe("Labels for the server.").default({}),
});

export type HetznerSettings = z.output<typeof hetznerSettings>;
export type ServerSpec = MachineSpec<HetznerSettings>;

/** Hetzner has retired the choice of a datacenter. Each location has one, whose name starts with the location's. */
export const locationOf = ({ location, datacenter }: HetznerSettings): string | undefined =>
  location ?? datacenter?.replace(/-dc\d+$/, "");
