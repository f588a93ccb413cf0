import * as z from "zod";
import {
  count,
  duration,
  flag,
  freeForm,
  localPath,
  type MachineSpec,
  type ProviderSpec,
  patienceSettings,
  secret,
  text,
  texts,
} from "../kit/index.js";

const auth = z
  .object({
    auth_url: text("Keystone's address."),
    username: text("The user's name."),
    user_id: text("The user's id."),
    password: secret("The user's password."),
    project_name: text("The project's name."),
    project_id: text("The project's id."),
    tenant_name: text("The older spelling of `project_name`."),
    tenant_id: text("The older spelling of `project_id`."),
    user_domain_name: text("The user's domain. Default: `default`."),
    user_domain_id: text("Its id."),
    project_domain_name: text("The project's domain. Default: `default`."),
    project_domain_id: text("Its id."),
    domain_name: text("The domain of both."),
    domain_id: text("Its id."),
    application_credential_id: text("An application credential, in place of a password."),
    application_credential_name: text("Its name, which also needs the user."),
    application_credential_secret: secret("Its secret."),
    api_key: secret("Rackspace's way to log in, which is not supported."),
    token: secret("A Keystone token, in place of a password."),
  })
  .partial();

const connection = {
  cloud: text("An entry of clouds.yaml. With neither this nor `auth`, the `OS_*` variables are used.").optional(),
  auth: auth.describe("The credentials, laid over those of `cloud`.").optional(),
  auth_type: text("`password`, `v3applicationcredential` or `token`. Default: what `auth` holds.").optional(),
  profile: text("An entry of clouds-public.yaml, which `cloud` and `auth` are laid over.").optional(),
  region_name: text("The region. Default: the only one.").optional(),
  interface: text("Which endpoints to use: `public` (default), `internal` or `admin`.").optional(),
  insecure: flag("Do not check certificates. Prefer `cacert`.").optional(),
  cacert: localPath("The certificate authority to trust, in PEM.").optional(),
  cert: localPath("A client certificate, in PEM.").optional(),
  key: localPath("Its private key.").optional(),
  compute_endpoint_override: text("Nova's address, in place of the catalogue's.").optional(),
  network_endpoint_override: text("The same for Neutron.").optional(),
  image_endpoint_override: text("The same for Glance.").optional(),
  block_storage_endpoint_override: text("The same for Cinder.").optional(),
  identity_api_version: text("Accepted. Version 3 is always used.").optional(),
};

const addressList = z.enum(["public_ips", "private_ips", "floating_ips", "fixed_ips"]);
const strings = (about: string) => z.record(z.string(), z.string()).describe(about);
const mappings = (about: string) => z.array(z.record(z.string(), z.unknown())).describe(about);
const network = z.union([z.string(), z.record(z.string(), z.string())]);

const server = {
  image: text("The image's name or id.").optional(),
  size: text("The flavor's name or id.").optional(),
  flavor: text("The other spelling of `size`.").optional(),
  ssh_key_name: text("The key pair that Nova installs.").optional(),
  ssh_key_file: localPath("The private key to log in with.").optional(),
  ssh_interface: addressList
    .describe("Where to log in. Default: a public, else floating, else fixed address.")
    .optional(),
  salt_interface: addressList.describe("Where minions reach a master. Default: as `ssh_interface`.").optional(),
  salt_host: text("The same, as an address.").optional(),
  protocol: z.enum(["ipv4", "ipv6"]).describe("The family of those addresses.").default("ipv4"),
  ignore_cidr: texts("Ranges of addresses to pass over.").default([]),
  network: z
    .union([network, z.array(network)])
    .describe("Networks to join, by name or id.")
    .optional(),
  nics: z
    .array(z.record(z.string(), z.string()))
    .describe("In place of `network`: each has `net-id`, `net-name` or `port-id`, and may have `fixed_ip` and `tag`.")
    .optional(),
  security_groups: texts("Security groups, by name or id.").default([]),
  auto_ip: flag("Add a floating address if there is no public one. Default: if `ssh_interface` wants one.").optional(),
  ips: texts("Floating addresses of the project to attach.").default([]),
  ip_pool: text("The external network to take a floating address from.").optional(),
  reuse_ips: flag("Take a spare floating address before a new one. Default: only at the quota.").optional(),
  nat_destination: text("The network whose port gets the floating address.").optional(),
  boot_from_volume: flag("Boot from a new volume that is made from the image.").default(false),
  volume_size: count("The size of that volume, in GiB.").min(1).default(50),
  volume_type: text("Its type.").optional(),
  boot_volume: text("An existing volume to boot from.").optional(),
  root_volume: text("The older spelling of `boot_volume`.").optional(),
  terminate_volume: flag("Delete the boot volume with the server.").default(false),
  volumes: texts("Existing volumes to attach, by name or id.").default([]),
  block_device_mapping: mappings("Nova's legacy block device mappings.").optional(),
  block_device_mapping_v2: mappings("Nova's block device mappings.").default([]),
  config_drive: flag("Give the server a configuration drive.").optional(),
  files: strings("Files to put on the server: each path, and its content.").optional(),
  admin_pass: secret("The administrator's password, if the cloud can set one.").optional(),
  meta: strings("The server's metadata.").default({}),
  tags: texts("The server's tags.").default([]),
  wait_for_metadata: strings("Metadata that must appear before the deploy.").default({}),
  availability_zone: text("The availability zone.").optional(),
  scheduler_hints: freeForm("Hints for Nova's scheduler.").optional(),
  group: text("A server group, by name or id.").optional(),
  disk_config: z.enum(["AUTO", "MANUAL"]).describe("How the disk is partitioned.").optional(),
  reservation_id: text("Accepted. Nova chooses its own.").optional(),
  timeout: duration("Raises `wait_for_ip_timeout` to this.").optional(),
  wait: flag("Accepted. A create always waits.").optional(),
  extra: z
    .looseObject({ adminPass: secret("Nova's name for `admin_pass`.").optional() })
    .describe("Further fields for Nova's create request.")
    .default({}),
  instance_id: text("An existing server to deploy to, in place of making one.").optional(),
};

export const openstackSettings = z.object({ ...connection, ...patienceSettings("OpenStack", 30), ...server });
export const CONNECTION_KEYS = Object.keys(connection) as (keyof typeof connection)[];
export const SERVER_KEYS = Object.keys(server);

export type Auth = z.output<typeof auth>;
export type OpenStackSettings = z.output<typeof openstackSettings>;
export type OpenStackProvider = ProviderSpec<OpenStackSettings>;
export type ServerSpec = MachineSpec<OpenStackSettings>;
