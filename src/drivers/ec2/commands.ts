import * as sdk from "@aws-sdk/client-ec2";
import { GetCallerIdentityCommand } from "@aws-sdk/client-sts";
import type { RateLimit } from "../kit/index.js";

/** Every call that the driver makes. Naming them keeps the other 700 out of the bundle. */
export const COMMANDS = {
  AllocateAddress: sdk.AllocateAddressCommand,
  AssociateAddress: sdk.AssociateAddressCommand,
  AttachVolume: sdk.AttachVolumeCommand,
  CancelSpotInstanceRequests: sdk.CancelSpotInstanceRequestsCommand,
  CopySnapshot: sdk.CopySnapshotCommand,
  CreateKeyPair: sdk.CreateKeyPairCommand,
  CreateSnapshot: sdk.CreateSnapshotCommand,
  CreateTags: sdk.CreateTagsCommand,
  CreateVolume: sdk.CreateVolumeCommand,
  DeleteKeyPair: sdk.DeleteKeyPairCommand,
  DeleteNetworkInterface: sdk.DeleteNetworkInterfaceCommand,
  DeleteSnapshot: sdk.DeleteSnapshotCommand,
  DeleteTags: sdk.DeleteTagsCommand,
  DeleteVolume: sdk.DeleteVolumeCommand,
  DescribeAddresses: sdk.DescribeAddressesCommand,
  DescribeAvailabilityZones: sdk.DescribeAvailabilityZonesCommand,
  DescribeImages: sdk.DescribeImagesCommand,
  DescribeInstanceAttribute: sdk.DescribeInstanceAttributeCommand,
  DescribeInstances: sdk.DescribeInstancesCommand,
  DescribeInstanceTypes: sdk.DescribeInstanceTypesCommand,
  DescribeKeyPairs: sdk.DescribeKeyPairsCommand,
  DescribeNetworkInterfaces: sdk.DescribeNetworkInterfacesCommand,
  DescribeRegions: sdk.DescribeRegionsCommand,
  DescribeSecurityGroups: sdk.DescribeSecurityGroupsCommand,
  DescribeSnapshots: sdk.DescribeSnapshotsCommand,
  DescribeSubnets: sdk.DescribeSubnetsCommand,
  DescribeTags: sdk.DescribeTagsCommand,
  DescribeVolumes: sdk.DescribeVolumesCommand,
  DetachVolume: sdk.DetachVolumeCommand,
  DisassociateAddress: sdk.DisassociateAddressCommand,
  GetCallerIdentity: GetCallerIdentityCommand,
  GetConsoleOutput: sdk.GetConsoleOutputCommand,
  ImportKeyPair: sdk.ImportKeyPairCommand,
  ModifyInstanceAttribute: sdk.ModifyInstanceAttributeCommand,
  ModifyNetworkInterfaceAttribute: sdk.ModifyNetworkInterfaceAttributeCommand,
  MonitorInstances: sdk.MonitorInstancesCommand,
  RebootInstances: sdk.RebootInstancesCommand,
  RegisterImage: sdk.RegisterImageCommand,
  ReleaseAddress: sdk.ReleaseAddressCommand,
  RunInstances: sdk.RunInstancesCommand,
  StartInstances: sdk.StartInstancesCommand,
  StopInstances: sdk.StopInstancesCommand,
  TerminateInstances: sdk.TerminateInstancesCommand,
  UnmonitorInstances: sdk.UnmonitorInstancesCommand,
};

export type Call = keyof typeof COMMANDS;
type CommandOf<Name extends Call> = InstanceType<(typeof COMMANDS)[Name]>;
export type Input<Name extends Call> = CommandOf<Name>["input"];
export type Output<Name extends Call> = Awaited<ReturnType<ReturnType<CommandOf<Name>["resolveMiddleware"]>>>["output"];

export function onlyReads(call: Call): boolean {
  return /^(Describe|Get)/.test(call);
}

/** AWS's published token buckets, which are per call, account and region. */
export function rateLimitOf(call: Call): RateLimit {
  if (call === "RunInstances" || call === "StartInstances") return { burst: 5, perSecond: 2 };
  if (call === "CreateTags" || call === "DeleteTags") return { burst: 100, perSecond: 10 };
  if (/^(TerminateInstances|CreateVolume|DeleteVolume)$/.test(call)) return { burst: 100, perSecond: 5 };
  return onlyReads(call) ? { burst: 100, perSecond: 20 } : { burst: 50, perSecond: 5 };
}
