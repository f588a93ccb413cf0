import { open, rm } from "node:fs/promises";
import { resolve } from "node:path";
import type { ArchitectureValues, BlockDeviceMapping, VolumeType } from "@aws-sdk/client-ec2";
import * as z from "zod";
import {
  badArgument,
  CloudError,
  commaList,
  expandHome,
  type Mapping,
  messageOf,
  pathSegment,
  publicKeyFile,
  registerSecret,
  required,
  trueOrFalse,
  waitFor,
  yamlArgument,
} from "../kit/index.js";
import { NOT_FOUND } from "./failure.js";
import { isGone, toMachine } from "./machine.js";
import { notSupported, type Operation } from "./operation.js";
import { blockDevice } from "./request.js";
import { blockDeviceSettings } from "./settings.js";
import { deleteTags, getTags, setTags } from "./tagging.js";
import { createVolume, deleteVolume, describeVolumes } from "./volume-operations.js";
import { setOf, setWithUrl, treeOf } from "./xml.js";

const SNAPSHOT_TIMEOUT_MS = 24 * 3_600_000;

function resourceOf({ args }: Operation): string {
  return args.instance_id ?? required(args, "resource_id").resource_id;
}

async function showInstance({ region, args, signal }: Operation): Promise<Mapping> {
  const wanted = args.instance_id ?? required(args, "name").name;
  const byId = args.instance_id !== undefined || /^i-[0-9a-f]{8,17}$/.test(wanted);
  const found = await region.instances({ [byId ? "instance-id" : "tag:Name"]: wanted }, signal);
  const live = found.filter((instance) => !isGone(instance));
  if (live.length > 1) {
    const message = `Several instances match "${wanted}": ${live.map(({ id }) => id).join(", ")}.`;
    throw new CloudError("ambiguous-name", message, { fix: "Choose one with instance_id=ID." });
  }
  const instance = live[0] ?? found[0];
  if (!instance) throw new CloudError("not-in-cloud", `There is no instance "${wanted}" in ${region.region}.`);
  return toMachine(instance).details;
}

/** Results are masked and stored, so the one copy of the private key goes to a file, which is claimed first. */
async function createKeyPair({ region, args, signal }: Operation): Promise<Mapping> {
  const { keyname } = required(args, "keyname");
  const path = resolve(expandHome(args.file ?? `${pathSegment(keyname)}.pem`));
  const file = await open(path, "wx", 0o600).catch((error) => {
    throw badArgument(`Cannot keep the private key: ${messageOf(error)}.`, "Name a new file with file=PATH.");
  });
  try {
    const reply = await region.callOnce("CreateKeyPair", { KeyName: keyname }, signal);
    registerSecret(reply.KeyMaterial);
    await file.writeFile(`${reply.KeyMaterial?.trim()}\n`);
    const { keyMaterial: _, ...fields } = treeOf(reply);
    return { ...fields, private_key: path };
  } catch (error) {
    await rm(path, { force: true });
    throw error;
  } finally {
    await file.close();
  }
}

/** A snapshot can take hours, so as in salt-cloud it is waited for only on request. */
async function finished(
  { region, args, signal }: Operation,
  make: () => Promise<{ xml: string; SnapshotId?: string }>,
): Promise<Mapping> {
  const wait = trueOrFalse(args, "wait_to_finish");
  const reply = await make();
  if (!wait) return treeOf(reply);
  const id = reply.SnapshotId ?? "";
  const completed = async (): Promise<boolean> => {
    const { Snapshots } = await region.call("DescribeSnapshots", { SnapshotIds: [id] }, signal, { lagging: NOT_FOUND });
    const { State, StateMessage = "EC2 gives no reason" } = Snapshots?.[0] ?? {};
    if (State === "error") throw new CloudError("action-failed", `Snapshot ${id} failed: ${StateMessage}.`);
    return State === "completed";
  };
  await waitFor(`snapshot ${id}`, completed, {
    timeoutMs: SNAPSHOT_TIMEOUT_MS,
    intervalMs: 500,
    maxIntervalMs: 15_000,
    signal,
  });
  return { ...treeOf(reply), status: "completed" };
}

async function imageDevices({ args }: Operation): Promise<BlockDeviceMapping[]> {
  if (args.block_device_mapping) {
    const written = await yamlArgument(
      args,
      "block_device_mapping",
      z.union([blockDeviceSettings, z.array(blockDeviceSettings)]),
    );
    return [written].flat().map(blockDevice);
  }
  const { snapshot_id, root_device_name } = required(args, "snapshot_id", "root_device_name");
  return [
    {
      DeviceName: root_device_name,
      Ebs: { SnapshotId: snapshot_id, VolumeType: (args.volume_type ?? "gp2") as VolumeType },
    },
  ];
}

async function registerImage(operation: Operation): Promise<Mapping> {
  const { region, args, signal } = operation;
  const input = {
    Name: required(args, "ami_name").ami_name,
    BlockDeviceMappings: await imageDevices(operation),
    RootDeviceName: args.root_device_name,
    Description: args.description,
    VirtualizationType: args.virtualization_type,
    Architecture: args.architecture as ArchitectureValues | undefined,
  };
  return treeOf(await region.callOnce("RegisterImage", input, signal));
}

export const FUNCTIONS: Record<string, (operation: Operation) => Promise<unknown>> = {
  show_instance: showInstance,
  async show_image({ region, args, signal }) {
    const { image } = required(args, "image");
    const images = setOf(await region.pages("DescribeImages", { ImageIds: [image] }, signal), "imagesSet");
    if (images.length === 0) throw new CloudError("not-in-cloud", `There is no image ${image} in ${region.region}.`);
    return images;
  },
  register_image: registerImage,

  create_keypair: createKeyPair,
  async import_keypair({ region, args, signal }) {
    const { keyname, file } = required(args, "keyname", "file");
    const PublicKeyMaterial = Buffer.from(await publicKeyFile(file));
    return treeOf(await region.callOnce("ImportKeyPair", { KeyName: keyname, PublicKeyMaterial }, signal));
  },
  show_keypair: async ({ region, args, signal }) =>
    setWithUrl(
      await region.pages("DescribeKeyPairs", { KeyNames: [required(args, "keyname").keyname] }, signal),
      "keySet",
    ),
  delete_keypair: async ({ region, args, signal }) =>
    treeOf(await region.call("DeleteKeyPair", { KeyName: required(args, "keyname").keyname }, signal)),

  set_tags(operation) {
    const { resource_id: _resource, instance_id: _instance, ...tags } = operation.args;
    return setTags(operation.region, resourceOf(operation), tags, operation.signal);
  },
  get_tags: (operation) => getTags(operation.region, resourceOf(operation), operation.signal),
  del_tags: (operation) => deleteTags(operation.region, resourceOf(operation), operation.args, operation.signal),

  create_volume: createVolume,
  describe_volumes: describeVolumes,
  show_volume: describeVolumes,
  delete_volume: deleteVolume,

  create_snapshot(operation) {
    const { region, args, signal } = operation;
    const input = { VolumeId: required(args, "volume_id").volume_id, Description: args.description };
    return finished(operation, () => region.callOnce("CreateSnapshot", input, signal));
  },
  copy_snapshot(operation) {
    const { region, args, signal } = operation;
    const { source_region, source_snapshot_id } = required(args, "source_region", "source_snapshot_id");
    const input = { SourceRegion: source_region, SourceSnapshotId: source_snapshot_id, Description: args.description };
    return finished(operation, () => region.callOnce("CopySnapshot", input, signal));
  },
  delete_snapshot: async ({ region, args, signal }) =>
    treeOf(
      await region.callToDelete("DeleteSnapshot", { SnapshotId: required(args, "snapshot_id").snapshot_id }, signal),
    ),
  async describe_snapshots({ region, args, signal }) {
    const input = {
      SnapshotIds: commaList(args, "snapshot_ids") ?? commaList(args, "snapshot_id"),
      OwnerIds: commaList(args, "owner"),
      RestorableByUserIds: commaList(args, "restorable_by"),
    };
    return setWithUrl(await region.pages("DescribeSnapshots", input, signal), "snapshotSet");
  },

  show_pricing: notSupported("EC2 pricing is"),
  update_pricing: notSupported("EC2 pricing is"),
};
