import { type Arguments, ConfigError, refuseOthers } from "../kit/index.js";
import type { Region } from "./region.js";

/** What an action or a function has to work with. */
export interface Operation {
  region: Region;
  args: Arguments;
  signal: AbortSignal;
}

/** All the arguments of each action and function that has optional ones, or that could be thought to. */
const ARGUMENTS: Record<string, string> = {
  avail_images: "owner",
  copy_snapshot: "source_region source_snapshot_id description wait_to_finish",
  create_attach_volumes: "volumes zone del_all_vols_on_destroy",
  create_keypair: "keyname file",
  create_snapshot: "volume_id description wait_to_finish",
  create_volume: "zone size snapshot type iops throughput encrypted kmskeyid tags",
  delvol_on_destroy: "device volume_id",
  describe_snapshots: "snapshot_ids snapshot_id owner restorable_by",
  describe_volumes: "volume_id",
  keepvol_on_destroy: "device volume_id",
  reboot: "",
  register_image:
    "ami_name block_device_mapping snapshot_id root_device_name volume_type description virtualization_type architecture",
  show_delvol_on_destroy: "device volume_id",
  show_volume: "volume_id",
  start: "",
  stop: "",
};

/** `args`, unless the action or function `name` would pass over one of them. */
export function argumentsFor(name: string, args: Arguments): Arguments {
  const known = ARGUMENTS[name]?.split(" ").filter(Boolean);
  if (known) refuseOthers(args, known);
  return args;
}

export function notSupported(what: string): () => Promise<never> {
  return () =>
    Promise.reject(
      new ConfigError({ code: "not-supported", message: `${what} not supported.`, fix: "Use the AWS CLI." }),
    );
}
