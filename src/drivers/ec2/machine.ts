import type { Instance } from "@aws-sdk/client-ec2";
import type { Machine, Mapping } from "../kit/index.js";
import type { Reply } from "./api.js";
import { labelsOf, tagsOf } from "./tags.js";
import { itemsOf, setOf } from "./xml.js";

/** An instance, as the SDK types it and as salt-cloud shows it. */
export interface Seen extends Instance {
  id: string;
  state: string;
  tree: Mapping;
}

const PHASES: Record<string, Machine["phase"]> = {
  running: "running",
  stopping: "stopped",
  stopped: "stopped",
  "shutting-down": "gone",
  terminated: "gone",
};

export function isGone({ state }: Seen): boolean {
  return PHASES[state] === "gone";
}

export function instancesOf(pages: Reply<"DescribeInstances">[]): Seen[] {
  const trees = setOf(pages, "reservationSet").flatMap((reservation) => itemsOf(reservation.instancesSet));
  const treeById = new Map(trees.map((tree) => [tree.instanceId, tree]));
  const instances = pages.flatMap((page) => page.Reservations ?? []).flatMap((one) => one.Instances ?? []);
  return instances.map((instance) => ({
    ...instance,
    id: instance.InstanceId ?? "",
    state: instance.State?.Name ?? "pending",
    tree: treeById.get(instance.InstanceId) ?? {},
  }));
}

function distinct(addresses: (string | undefined)[]): string[] {
  return [...new Set(addresses)].filter((address): address is string => Boolean(address));
}

export function toMachine(instance: Seen, location: string): Machine {
  const { id, state, PublicIpAddress, PrivateIpAddress, NetworkInterfaces = [] } = instance;
  const tags = tagsOf(instance);
  const name = tags.Name || id;
  const addresses = NetworkInterfaces.flatMap((card) => [card, ...(card.PrivateIpAddresses ?? [])]);
  const summary = {
    id,
    image: instance.ImageId ?? "",
    name,
    size: instance.InstanceType ?? "",
    state,
    private_ips: PrivateIpAddress || [],
    public_ips: PublicIpAddress || [],
  };
  return {
    id,
    name,
    phase: PHASES[state] ?? "starting",
    location,
    publicIps: distinct([PublicIpAddress, ...addresses.map((address) => address.Association?.PublicIp)]),
    privateIps: distinct([PrivateIpAddress, ...addresses.map((address) => address.PrivateIpAddress)]),
    labels: labelsOf(tags),
    summary,
    details: { ...instance.tree, ...summary },
  };
}
