import * as z from "zod";
import {
  flag,
  localPath,
  type MachineSpec,
  type ProviderSpec,
  patienceSettings,
  secret,
  text,
  texts,
} from "../kit/index.js";

const splitAtCommas = (names: string[]): string[] =>
  names
    .flatMap((name) => name.split(","))
    .map((name) => name.trim())
    .filter((name) => name !== "");

export const digitalOceanSettings = z.object({
  personal_access_token: secret("The API token."),
  api_root: text("The API's address.").default("https://api.digitalocean.com/v2"),
  ...patienceSettings("DigitalOcean"),
  ssh_key_file: localPath("The private key to log in with.").optional(),
  ssh_key_names: texts("Keys of the account to let in, as a list or separated by commas.")
    .overwrite(splitAtCommas)
    .default([]),
  ssh_key_name: text("One more key of the account to let in.").optional(),
  image: text("The image's slug, name or id.").optional(),
  size: text("The size's slug.").optional(),
  location: text("The region's slug or full name.").optional(),
  tags: texts("Tags for the droplet.").default([]),
  vpc_uuid: text("The VPC to join. Default: the region's.").optional(),
  private_networking: flag("Accepted. Every droplet has a private address in its VPC.").optional(),
  ipv6: flag("Give the droplet an IPv6 address.").optional(),
  backups_enabled: flag("Turn on backups.").optional(),
  monitoring: flag("Install the metrics agent.").optional(),
  ssh_interface: z.enum(["public", "private"]).describe("Which address to log in to.").default("public"),
  create_dns_record: flag("Add A and AAAA records for the public addresses.").default(false),
  dns_domain: text("The domain of those records. Default: the last two labels of the name.").optional(),
  dns_hostname: text("Their host name. Default: the rest of the name.").optional(),
  delete_dns_record: flag("On destroy, remove the DNS records that point to the droplet.").default(true),
});

export type DigitalOceanSettings = z.output<typeof digitalOceanSettings>;
export type DigitalOceanProvider = ProviderSpec<DigitalOceanSettings>;
export type DropletSpec = MachineSpec<DigitalOceanSettings>;
export type ProviderSettings = DigitalOceanProvider["settings"];
