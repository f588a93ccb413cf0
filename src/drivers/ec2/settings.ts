import * as z from "zod";
import {
  count,
  duration,
  flag,
  localPath,
  type MachineSpec,
  type ProviderSpec,
  patienceSettings,
  secret,
  text,
  texts,
} from "../kit/index.js";

const tags = (about: string) => z.record(z.string(), z.string()).describe(about);
const addressKind = (about: string) => z.enum(["public_ips", "private_ips"]).describe(about).default("public_ips");

const ebs = z.looseObject({
  VolumeSize: count("The size, in GiB.").optional(),
  VolumeType: text("The volume type, such as `gp3`.").optional(),
  SnapshotId: text("The snapshot to start from.").optional(),
  Iops: count("Provisioned operations a second.").optional(),
  Throughput: count("Provisioned MiB a second, for `gp3`.").optional(),
  Encrypted: flag("Encrypt the volume.").optional(),
  KmsKeyId: text("The key to encrypt it with.").optional(),
  DeleteOnTermination: flag("Delete the volume with the instance.").optional(),
});

const dottedEbs = Object.fromEntries(Object.entries(ebs.shape).map(([key, kind]) => [`Ebs.${key}`, kind]));

export const blockDeviceSettings = z.looseObject({
  ...dottedEbs,
  DeviceName: text("The device, such as `/dev/xvda`."),
  VirtualName: text("An instance store volume, such as `ephemeral0`.").optional(),
  NoDevice: text("Leave out this device of the image.").nullable().optional(),
  Ebs: ebs.describe("The EBS volume. Its keys may also be written dotted, as in `Ebs.VolumeSize`.").optional(),
  tag: tags("Tags for the volume.").optional(),
});

export const volume = z.object({
  device: text("Where to attach it, such as `/dev/sdf`."),
  volume_id: text("An existing volume, which is attached and never deleted.").optional(),
  snapshot: text("The snapshot to make it from.").optional(),
  size: count("The size, in GiB.").optional(),
  type: text("The volume type, such as `gp3`. Default: EC2's.").optional(),
  iops: count("Provisioned operations a second, for `io1`, `io2` and `gp3`.").optional(),
  throughput: count("Provisioned MiB a second, for `gp3`.").optional(),
  encrypted: flag("Encrypt the volume.").optional(),
  kmskeyid: text("The key to encrypt it with.").optional(),
  tags: tags("Tags for the volume.").optional(),
});

const networkInterface = z.object({
  DeviceIndex: count("Its position; 0 is the primary interface."),
  NetworkInterfaceId: text("An existing interface, which is attached and never deleted.").optional(),
  SubnetId: text("Its subnet. Default: `subnetid`.").optional(),
  subnetname: text("Its subnet, by Name tag.").optional(),
  SecurityGroupId: texts("Its security groups. Default: the machine's.").optional(),
  securitygroupname: texts("Its security groups, by name.").optional(),
  AssociatePublicIpAddress: flag("Have EC2 give it a public address. The Elastic IP keys are then ignored.").optional(),
  PrivateIpAddress: text("Its primary private address.").optional(),
  PrivateIpAddresses: z
    .array(
      z.object({
        PrivateIpAddress: text("The address. Default: EC2's choice.").optional(),
        Primary: flag("It is the primary one.").optional(),
      }),
    )
    .describe("Its private addresses.")
    .optional(),
  SecondaryPrivateIpAddressCount: count("How many more private addresses EC2 picks.").optional(),
  Description: text("Its description.").optional(),
  Name: text("Its Name tag.").optional(),
  SourceDestCheck: flag("Drop traffic that is not its own. Turn it off for a router.").optional(),
  associate_eip: text("An existing Elastic IP, by allocation id or address. It is never released.").optional(),
  allocate_new_eip: flag("Allocate an Elastic IP for its primary address.").optional(),
  allocate_new_eips: flag("Allocate an Elastic IP for each of its private addresses.").optional(),
  delete_interface_on_terminate: flag("Delete it with the instance. Default: true.").optional(),
  DeleteOnTermination: flag("The other spelling of `delete_interface_on_terminate`.").optional(),
});

const account = {
  id: text("The access key id, or `use-instance-role-credentials`. Default: the standard AWS chain.").optional(),
  key: secret("The secret access key, or `use-instance-role-credentials`.").optional(),
  session_token: secret("The session token of temporary `id` and `key`.").optional(),
  role_arn: text("A role to assume with those credentials.").optional(),
  location: text("The region.")
    .regex(/^[a-z0-9]+(-[a-z0-9]+)*$/i, "a region, such as eu-west-1")
    .default("us-east-1"),
  endpoint: text("EC2's address in place of the region's: a host name, or a full `http(s)://` URL.").optional(),
  service_url: text("The domain of EC2's regional addresses. Default: the region's own.").optional(),
  aws_api_version: text("Accepted. Version 2016-11-15, the current one, is always used.").optional(),
  ec2_api_version: text("The other spelling of `aws_api_version`.").optional(),
  ...patienceSettings("EC2"),
  rename_on_destroy: flag("Rename an instance to `NAME-DEL...` as it is destroyed.").default(true),
  owner: texts(
    "Whose images a name is looked up among, and `--list-images` shows. Default: `self` and `amazon`.",
  ).optional(),
};

const instance = {
  image: text("An AMI id, or a name pattern whose newest match is used.").optional(),
  size: text("The instance type, such as `t3.micro`.").optional(),
  instance_id: text("Adopt this instance in place of launching one.").optional(),
  keyname: text("The key pair to launch with. Default: a temporary one.").optional(),
  private_key: localPath("The private half of `keyname`, to log in with.").optional(),
  ssh_interface: addressKind("The address to log in to."),
  salt_interface: addressKind("The address at which minions reach this machine, if it is a master."),
  iam_profile: text("The IAM instance profile, by name or ARN.").optional(),
  tag: tags("Tags for the instance. `Name` is always the machine's name.").optional(),
  availability_zone: text("The zone. Default: the subnet's, or EC2's choice.").optional(),
  tenancy: z.enum(["default", "dedicated", "host"]).describe("What hardware the instance may share.").optional(),
  placementgroup: text("The placement group.").optional(),
  ebs_optimized: flag("Launch the instance EBS-optimized.").optional(),
  termination_protection: flag("Refuse to destroy the instance until protection is disabled.").optional(),
  min_instance: count("Accepted, if it is 1: each name is one instance.").optional(),
  max_instance: count("Accepted, if it is 1: each name is one instance.").optional(),
  ssm_document: text("Not supported: a machine that sets it is refused.").optional(),
  metadata_options: z
    .object({
      HttpTokens: z.enum(["optional", "required"]).describe("`required` allows only IMDSv2.").optional(),
      HttpEndpoint: z.enum(["enabled", "disabled"]).describe("Whether the service answers at all.").optional(),
      HttpProtocolIpv6: z.enum(["enabled", "disabled"]).describe("Whether it answers over IPv6.").optional(),
      HttpPutResponseHopLimit: count("How many network hops a token may travel.").min(1).max(64).optional(),
      InstanceMetadataTags: z.enum(["enabled", "disabled"]).describe("Whether it shows the tags.").optional(),
    })
    .describe("Options of the instance metadata service.")
    .optional(),
  reactor: flag("Also fire the `query_reactor` and `ssh_ready_reactor` events.").default(false),
  wait_for_ip_interval_multiplier: z.number().describe("Accepted. Polls back off by themselves.").optional(),
};

const network = {
  securitygroup: texts("Security groups, by name.").optional(),
  securitygroupname: texts("More security groups, by name.").optional(),
  securitygroupid: texts("Security groups, by id.").optional(),
  subnetid: text("The subnet.").optional(),
  subnetname: text("The subnet, by Name tag.").optional(),
  network_interfaces: z.array(networkInterface).describe("The network interfaces and their Elastic IPs.").optional(),
};

const disks = {
  block_device_mappings: z.array(blockDeviceSettings).describe("Disks to launch with, under AWS's names.").optional(),
  volumes: z.array(volume).describe("Volumes to attach once the instance runs.").optional(),
  del_root_vol_on_destroy: flag("Delete the root volume with the instance. Default: as the image says.").optional(),
  del_all_vols_on_destroy: flag("Delete the volumes made for `volumes` with the instance.").default(false),
};

const spot = {
  spot_config: z
    .object({
      spot_price: text("The most to pay an hour, in US dollars. Default: the on-demand price.").optional(),
      type: z.enum(["one-time", "persistent"]).describe("A persistent one is stopped, not ended.").default("one-time"),
      tag: tags("Tags for the spot request.").optional(),
    })
    .describe("Launch a spot instance.")
    .optional(),
  wait_for_spot_timeout: duration("How long to keep asking while there is no capacity at that price.").default(600),
  wait_for_spot_interval: duration("The longest pause between two such requests.").default(30),
  wait_for_spot_interval_multiplier: z.number().describe("Accepted. Requests back off by themselves.").optional(),
  wait_for_spot_max_failures: count("Accepted. Failures are retried for `api_timeout`.").optional(),
};

export const settings = z.object({ ...account, ...instance, ...network, ...disks, ...spot });

export type Ec2Settings = z.output<typeof settings>;
export type Ec2Spec = MachineSpec<Ec2Settings>;
export type Ec2Provider = ProviderSpec<Ec2Settings>;
export type VolumeSettings = z.output<typeof volume>;
export type InterfaceSettings = z.output<typeof networkInterface>;
export type BlockDeviceSettings = z.output<typeof blockDeviceSettings>;

export const EBS_KEYS = Object.keys(ebs.shape);
export const BLOCK_DEVICE_KEYS = Object.keys(blockDeviceSettings.shape).filter((key) => !key.startsWith("Ebs."));
