import type { Instance } from "@aws-sdk/client-ec2";
import { type Machine, type Mapping, type ShownMachine, type StoredLabels, sortAddresses } from "../kit/index.js";
import type { Reply } from "./api.js";
import { labelsOf, tagsOf } from "./tags.js";
import { itemsOf, setOf } from "./xml.js";

/** An instance, as the SDK types it and as salt-cloud shows it. */
export interface Seen extends Instance {
  id: string;
  state: string;
  location: string;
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

export function instancesOf(pages: Reply<"DescribeInstances">[], location: string): Seen[] {
  const trees = setOf(pages, "reservationSet").flatMap((reservation) => itemsOf(reservation.instancesSet));
  const treeById = new Map(trees.map((tree) => [tree.instanceId, tree]));
  const instances = pages.flatMap((page) => page.Reservations ?? []).flatMap((one) => one.Instances ?? []);
  return instances.map((instance) => ({
    ...instance,
    id: instance.InstanceId ?? "",
    state: instance.State?.Name ?? "pending",
    location,
    tree: treeById.get(instance.InstanceId) ?? {},
  }));
}

function distinct(addresses: (string | undefined)[]): string[] {
  return [...new Set(addresses)].filter((address): address is string => Boolean(address));
}

/** A copy carries the original's tags, but never its client token. */
export function launchedWith({ ClientToken }: Seen, token: string | undefined): boolean {
  return Boolean(token && ClientToken?.startsWith(token));
}

/** An instance that saltern launched needs no tag with its id: the client token shows whose the labels are. */
function storedLabels(instance: Seen): StoredLabels {
  const labels = labelsOf(tagsOf(instance));
  if (labels.id || !labels.token) return labels;
  return { ...labels, id: launchedWith(instance, labels.token) ? instance.id : "another instance" };
}

export function toMachine(instance: Seen): ShownMachine {
  const { id, state, location, PublicIpAddress, PrivateIpAddress, NetworkInterfaces = [] } = instance;
  const name = tagsOf(instance).Name || id;
  const ipv6 = sortAddresses(
    distinct(NetworkInterfaces.flatMap((card) => card.Ipv6Addresses ?? []).map((one) => one.Ipv6Address)),
  );
  const addresses = NetworkInterfaces.flatMap((card) => [card, ...(card.PrivateIpAddresses ?? [])]);
  const summary = {
    id,
    image: instance.ImageId ?? "",
    name,
    size: instance.InstanceType ?? "",
    state,
    private_ips: PrivateIpAddress || (ipv6.privateIps[0] ?? []),
    public_ips: PublicIpAddress || (PrivateIpAddress ? [] : (ipv6.publicIps[0] ?? [])),
  };
  return {
    id,
    name,
    phase: PHASES[state] ?? "starting",
    location,
    publicIps: distinct([
      PublicIpAddress,
      ...addresses.map((address) => address.Association?.PublicIp),
      ...ipv6.publicIps,
    ]),
    privateIps: distinct([
      PrivateIpAddress,
      ...addresses.map((address) => address.PrivateIpAddress),
      ...ipv6.privateIps,
    ]),
    labels: storedLabels(instance),
    summary,
    details: { ...instance.tree, ...summary },
  };
}
