import type {
  _InstanceType,
  BlockDeviceMapping,
  EbsBlockDevice,
  Image,
  InstanceMarketOptionsRequest,
  InstanceNetworkInterfaceSpecification,
  RunInstancesRequest,
  Subnet,
} from "@aws-sdk/client-ec2";
import type { CreateRequest, LaunchRequest, Mapping } from "../kit/index.js";
import type { BlockDeviceSettings, Ec2Settings, InterfaceSettings } from "./settings.js";
import { labelTags, type Tags, TOKEN_TAG, tagged } from "./tags.js";

export type Ec2Request = CreateRequest<Ec2Settings>;

export interface Network {
  subnet?: Subnet;
  groupIds: string[];
  groupNames: string[];
}

export interface Resolved {
  image?: Image;
  /** One for each of `network_interfaces`, or one for the machine if it lists none. */
  networks: Network[];
}

const unlessEmpty = <T>(list: T[] | undefined): T[] | undefined => (list?.length ? list : undefined);

export function instanceTags({ spec, labels }: Ec2Request): Tags {
  return { ...spec.settings.tag, Name: spec.name, ...labelTags(labels) };
}

/** A block device's EBS settings, whether written nested or dotted. */
export function ebsOf(mapping: BlockDeviceSettings): EbsBlockDevice {
  const dotted = Object.entries(mapping).flatMap(([key, value]) =>
    key.startsWith("Ebs.") ? [[key.slice(4), value]] : [],
  );
  return { ...mapping.Ebs, ...Object.fromEntries(dotted) };
}

export function blockDevice(mapping: BlockDeviceSettings): BlockDeviceMapping {
  const { DeviceName, VirtualName, NoDevice } = mapping;
  if (NoDevice !== undefined) return { DeviceName, NoDevice: "" };
  return VirtualName ? { DeviceName, VirtualName } : { DeviceName, Ebs: ebsOf(mapping) };
}

function blockDevices(settings: Ec2Settings, image: Image | undefined): BlockDeviceMapping[] {
  const devices = (settings.block_device_mappings ?? []).map(blockDevice);
  const DeleteOnTermination = settings.del_root_vol_on_destroy;
  const DeviceName = image?.RootDeviceName;
  if (DeleteOnTermination === undefined || !DeviceName || image.RootDeviceType === "instance-store") return devices;
  const isRoot = (device: BlockDeviceMapping): boolean => device.DeviceName === DeviceName;
  const { VolumeSize, VolumeType } = image.BlockDeviceMappings?.find(isRoot)?.Ebs ?? {};
  const Ebs = { VolumeSize, VolumeType, DeleteOnTermination, ...devices.find(isRoot)?.Ebs };
  return [{ DeviceName, Ebs }, ...devices.filter((device) => !isRoot(device))];
}

/** New interfaces are made by the launch itself, so none can exist without its instance. */
function networkInterface(
  card: InterfaceSettings,
  network: Network | undefined,
): InstanceNetworkInterfaceSpecification {
  const { DeviceIndex, NetworkInterfaceId } = card;
  if (NetworkInterfaceId) return { DeviceIndex, NetworkInterfaceId, DeleteOnTermination: false };
  return {
    DeviceIndex,
    SubnetId: network?.subnet?.SubnetId,
    Groups: unlessEmpty(network?.groupIds),
    Description: card.Description,
    AssociatePublicIpAddress: card.AssociatePublicIpAddress,
    PrivateIpAddress: card.PrivateIpAddress,
    PrivateIpAddresses: unlessEmpty(card.PrivateIpAddresses?.filter((one) => one.PrivateIpAddress)),
    SecondaryPrivateIpAddressCount: card.SecondaryPrivateIpAddressCount || undefined,
    DeleteOnTermination: card.DeleteOnTermination ?? card.delete_interface_on_terminate ?? true,
  };
}

function networking(
  { network_interfaces: cards = [] }: Ec2Settings,
  networks: Network[],
): Partial<RunInstancesRequest> {
  if (cards.length > 0)
    return { NetworkInterfaces: cards.map((card, index) => networkInterface(card, networks[index])) };
  return {
    SubnetId: networks[0]?.subnet?.SubnetId,
    SecurityGroupIds: unlessEmpty(networks[0]?.groupIds),
    SecurityGroups: unlessEmpty(networks[0]?.groupNames),
  };
}

function market({ spot_config }: Ec2Settings): InstanceMarketOptionsRequest | undefined {
  if (!spot_config) return undefined;
  const { spot_price: MaxPrice, type } = spot_config;
  const InstanceInterruptionBehavior = type === "persistent" ? "stop" : "terminate";
  return { MarketType: "spot", SpotOptions: { MaxPrice, SpotInstanceType: type, InstanceInterruptionBehavior } };
}

export function launchRequest(request: LaunchRequest<Ec2Settings>, { image, networks }: Resolved): RunInstancesRequest {
  const { spec, labels, userdata, loginKeyId } = request;
  const { settings } = spec;
  const { iam_profile, spot_config, network_interfaces: cards = [] } = settings;
  const ours = { [TOKEN_TAG]: labels.token };
  // EC2 refuses tags for a kind of resource that the launch does not make.
  const tags = [tagged("instance", instanceTags(request))];
  if (image?.RootDeviceType !== "instance-store") tags.push(tagged("volume", ours));
  if (cards.length === 0 || cards.some((card) => !card.NetworkInterfaceId))
    tags.push(tagged("network-interface", ours));
  if (spot_config) tags.push(tagged("spot-instances-request", { Name: spec.name, ...spot_config.tag, ...ours }));
  return {
    ClientToken: labels.token,
    MinCount: 1,
    MaxCount: 1,
    ImageId: image?.ImageId,
    InstanceType: settings.size as _InstanceType,
    KeyName: settings.keyname ?? loginKeyId,
    UserData: userdata ? Buffer.from(userdata).toString("base64") : undefined,
    IamInstanceProfile: iam_profile ? { [iam_profile.startsWith("arn:") ? "Arn" : "Name"]: iam_profile } : undefined,
    Placement: {
      AvailabilityZone: settings.availability_zone,
      Tenancy: settings.tenancy,
      GroupName: settings.placementgroup,
    },
    EbsOptimized: settings.ebs_optimized,
    DisableApiTermination: settings.termination_protection || undefined,
    MetadataOptions: settings.metadata_options,
    InstanceMarketOptions: market(settings),
    BlockDeviceMappings: unlessEmpty(blockDevices(settings, image)),
    ...networking(settings, networks),
    TagSpecifications: tags,
  };
}

function flatten(name: string, value: unknown): [string, unknown][] {
  if (value === undefined) return [];
  if (typeof value !== "object" || value === null) return [[name, value]];
  if (!Array.isArray(value)) return Object.entries(value).flatMap(([key, item]) => flatten(`${name}.${key}`, item));
  const member = name.replace(/\.Groups$/, ".SecurityGroupId").replace(/(?<!Addresse)s$/, "");
  return value.flatMap((item, index) => flatten(`${member}.${index + 1}`, item));
}

/** The launch under the API's own dotted names, for the `requesting` event. User data often holds secrets. */
export function eventParameters({ UserData: _, ...launch }: RunInstancesRequest): Mapping {
  return { Action: "RunInstances", ...Object.fromEntries(Object.entries(launch).flatMap((pair) => flatten(...pair))) };
}
