import {
  chooseAddress,
  LABEL_KEYS,
  labelPairs,
  labelsFrom,
  type Machine,
  type Mapping,
  type ShownMachine,
  type StoredLabels,
  sortAddresses,
} from "../kit/index.js";
import type { Api } from "./api.js";
import type { ServerSpec } from "./settings.js";

export const PREFIX = "saltern:";
export const OWN_KEYS: string[] = LABEL_KEYS.map((key) => PREFIX + key);

/** Of a server in a cell that is down, Nova gives little more than the id. */
export interface Server extends Mapping {
  id: string;
  name?: string;
  status: string;
  /** Empty text if it boots from a volume. */
  image?: { id: string } | "";
  flavor?: { original_name: string };
  addresses?: Record<string, { addr: string; "OS-EXT-IPS:type": string }[]>;
  metadata?: Record<string, string>;
  tags?: string[];
  fault?: { message: string };
  "OS-EXT-STS:task_state"?: string | null;
  "os-extended-volumes:volumes_attached"?: { id: string; delete_on_termination: boolean }[];
}

const PHASES: [Machine["phase"], string[]][] = [
  ["running", ["ACTIVE", "MIGRATING", "PASSWORD", "VERIFY_RESIZE"]],
  ["starting", ["BUILD", "REBOOT", "HARD_REBOOT", "REBUILD", "RESIZE", "REVERT_RESIZE", "UNKNOWN"]],
  ["gone", ["DELETED", "SOFT_DELETED"]],
];

export const pathOf = (id: string, rest = ""): string => `/servers/${encodeURIComponent(id)}${rest}`;
export const getServer = (api: Api, id: string, signal: AbortSignal) =>
  api.find<Server>("compute", pathOf(id), "server", signal);
export const listServers = (api: Api, signal: AbortSignal, query: Mapping = {}) =>
  api.list<Server>("compute", "/servers/detail", "servers", signal, query);
export const taskOf = (server: Server): string | undefined => server["OS-EXT-STS:task_state"] ?? undefined;
export const attachedTo = (server: Server) => server["os-extended-volumes:volumes_attached"] ?? [];
export const imageIdOf = ({ image }: Server): string => (image ? image.id : "");
export const labelsOf = ({ metadata }: Server): StoredLabels => labelsFrom((key) => metadata?.[PREFIX + key]);

export const labelMetadata = (labels: StoredLabels): Record<string, string> =>
  Object.fromEntries(labelPairs(labels, PREFIX));

export function addressesOf({ addresses = {} }: Server, type?: "fixed" | "floating"): string[] {
  const entries = Object.values(addresses).flat();
  return entries.filter((entry) => !type || entry["OS-EXT-IPS:type"] === type).map(({ addr }) => addr);
}

export function toMachine(server: Server, imageNames: Map<string, string>): ShownMachine {
  const { id, name = id, status, flavor } = server;
  const { publicIps, privateIps } = sortAddresses(addressesOf(server));
  const summary = {
    id,
    name,
    image: imageNames.get(imageIdOf(server)) ?? imageIdOf(server),
    size: flavor?.original_name ?? "",
    state: status,
    private_ips: privateIps,
    public_ips: publicIps,
    floating_ips: addressesOf(server, "floating"),
    fixed_ips: addressesOf(server, "fixed"),
  };
  // An administrator is also shown the user data, which may hold secrets.
  const { "OS-EXT-SRV-ATTR:user_data": _userData, ...shown } = server;
  const phase = PHASES.find(([, statuses]) => statuses.includes(status))?.[0] ?? "stopped";
  // Plans and inventories show the first address, and the floating one is the way in.
  const addresses = sortAddresses([...summary.floating_ips, ...addressesOf(server)]);
  return { id, name, phase, ...addresses, labels: labelsOf(server), summary, details: { ...shown, ...summary } };
}

/** On a cloud whose addresses are all private, `public_ips` means the floating address, or else the fixed one. */
export function addressIn({ summary }: Machine, { settings }: ServerSpec, list = "public_ips"): string | undefined {
  const lists = list === "public_ips" ? [list, "floating_ips", "fixed_ips"] : [list];
  const addresses = lists.flatMap((name) => summary[name] as string[]);
  return chooseAddress(addresses, { protocol: settings.protocol, ignore: settings.ignore_cidr });
}

/** Sets `wanted`, and removes those of `managed` that it lacks. */
export async function setMetadata(
  api: Api,
  server: Server,
  wanted: Record<string, string>,
  managed: string[],
  signal: AbortSignal,
): Promise<void> {
  const path = pathOf(server.id, "/metadata");
  await api.call("compute", "POST", path, { body: { metadata: wanted }, repeatable: true, signal });
  for (const key of managed.filter((name) => !(name in wanted) && name in (server.metadata ?? {}))) {
    await api.remove("compute", `${path}/${encodeURIComponent(key)}`, { signal });
  }
}

export async function retag(
  api: Api,
  server: Server,
  { settings }: ServerSpec,
  before: Mapping,
  signal: AbortSignal,
): Promise<void> {
  await setMetadata(api, server, settings.meta, Object.keys(before.meta ?? {}), signal);
  const path = (tag: string): string => pathOf(server.id, `/tags/${encodeURIComponent(tag)}`);
  for (const tag of settings.tags)
    if (!server.tags?.includes(tag)) await api.call("compute", "PUT", path(tag), { signal });
  for (const tag of (before.tags ?? []) as string[]) {
    if (!settings.tags.includes(tag)) await api.remove("compute", path(tag), { signal });
  }
}
