import {
  type Arguments,
  adviceOn,
  badArgument,
  type Catalog,
  ConfigError,
  type DriverFunction,
  keyedBy,
  type Mapping,
  noSuch,
  refuseOthers,
} from "../kit/index.js";
import { SNAPSHOTS, type SnapshotTree, snapshotsIn } from "./actions.js";
import { Inventory, unescapeName } from "./inventory.js";
import { TYPE } from "./soap.js";
import type { VCenter } from "./vcenter.js";
import { allVms, isTemplate } from "./vms.js";

/** Each function that lists names: the key of its result, and the types that it lists. */
const LISTS = {
  list_datacenters: ["Datacenters", "Datacenter"],
  list_clusters: ["Clusters", "ClusterComputeResource"],
  list_datastores: ["Datastores", "Datastore"],
  list_datastore_clusters: ["Datastore Clusters", "StoragePod"],
  list_hosts: ["Hosts", "HostSystem"],
  list_resourcepools: ["Resource Pools", "ResourcePool", "VirtualApp"],
  list_networks: ["Networks", "Network", "DistributedVirtualPortgroup", "OpaqueNetwork"],
  list_portgroups: ["Portgroups", "DistributedVirtualPortgroup"],
  list_dvs: ["Distributed Virtual Switches", "DistributedVirtualSwitch", "VmwareDistributedVirtualSwitch"],
  list_vapps: ["vApps", "VirtualApp"],
  list_folders: ["Folders", "Folder", "StoragePod"],
} as const;

const ADMINISTRATION = `create_datacenter create_cluster create_folder create_datastore_cluster add_host remove_host
  connect_host disconnect_host reboot_host shutdown_host enter_maintenance_mode exit_maintenance_mode rescan_hba
  upgrade_tools_all`.split(/\s+/);

const ADAPTERS = "config.storageDevice.hostBusAdapter";
const ADAPTER_TYPES: Record<string, string> = {
  parallel: "ParallelScsi",
  block: "Block",
  iscsi: "InternetScsi",
  fibre: "FibreChannel",
};

const namesOf =
  (vcenter: VCenter, [key, ...types]: readonly [string, ...string[]]) =>
  async (_args: Arguments, signal: AbortSignal): Promise<Mapping> => ({
    [key]: (await Inventory.of(vcenter, signal)).ofType(types).map(({ name }) => name),
  });

/** All the pairs, or only the one that the argument names. */
function chosen(pairs: [string, unknown][], args: Arguments, key: string): Mapping {
  const [wanted, all] = [args[key], Object.fromEntries(pairs)];
  if (wanted === undefined) return all;
  if (Object.hasOwn(all, wanted)) return { [wanted]: all[wanted] };
  throw badArgument(`There is nothing called "${wanted}".`, adviceOn(wanted, Object.keys(all)));
}

export async function catalog(vcenter: VCenter, kind: Catalog, signal: AbortSignal): Promise<Mapping> {
  if (kind !== "images") return kind === "sizes" ? {} : namesOf(vcenter, LISTS.list_datacenters)({}, signal);
  const templates = (await allVms(vcenter, signal)).filter(isTemplate).map((vm) => ({
    name: unescapeName(vm.name ?? ""),
    guest_fullname: vm["config.guestFullName"],
    cpus: Number(vm["config.hardware.numCPU"]),
    ram: Number(vm["config.hardware.memoryMB"]),
  }));
  return keyedBy(templates, ({ name }) => name);
}

export function vcenterFunctions(vcenter: VCenter): Record<string, DriverFunction> {
  const grouped =
    (key: string, type: string, argument: string, outer: string): DriverFunction =>
    async (args, signal) => {
      refuseOthers(args, [argument]);
      const inventory = await Inventory.of(vcenter, signal);
      const groups = inventory
        .ofType([outer])
        .map((one): [string, unknown] => [one.name, inventory.ofType([type], one).map(({ name }) => name)]);
      return { [key]: chosen(groups, args, argument) };
    };
  const unsupported = (name: string) => async () => {
    const message = `${name} is not supported: saltern does not administer hosts and datacenters.`;
    throw new ConfigError({ code: "unsupported-function", message, fix: "Use vCenter, or govc." });
  };
  return {
    ...Object.fromEntries(ADMINISTRATION.map((name) => [name, unsupported(name)])),
    ...Object.fromEntries(Object.entries(LISTS).map(([name, list]) => [name, namesOf(vcenter, list)])),
    list_hosts_by_cluster: grouped("Hosts by Cluster", "HostSystem", "cluster", "ClusterComputeResource"),
    list_hosts_by_datacenter: grouped("Hosts by Datacenter", "HostSystem", "datacenter", "Datacenter"),
    list_clusters_by_datacenter: grouped(
      "Clusters by Datacenter",
      "ClusterComputeResource",
      "datacenter",
      "Datacenter",
    ),
    list_templates: async (_args, signal) => ({ Templates: await catalog(vcenter, "images", signal) }),
    get_vcenter_version: async (_args, signal) => (await vcenter.service(signal)).about.fullName,

    async test_vcenter_connection(_args, signal) {
      await vcenter.read((await vcenter.service(signal)).rootFolder, ["name"], signal);
      return "connection successful";
    },

    async list_snapshots(args, signal) {
      refuseOthers(args, ["name"]);
      const vms = await vcenter.every<{ name: string; [SNAPSHOTS]: SnapshotTree[] }>(
        "VirtualMachine",
        ["name", SNAPSHOTS],
        signal,
      );
      const pairs = vms
        .filter((vm) => args.name !== undefined || vm[SNAPSHOTS]?.length)
        .map((vm): [string, unknown] => [
          unescapeName(vm.name ?? ""),
          Object.fromEntries(snapshotsIn(vm[SNAPSHOTS]).map(({ shown }) => [shown.path, shown])),
        ]);
      return chosen(pairs, args, "name");
    },

    async list_hbas(args, signal) {
      refuseOthers(args, ["type", "host"]);
      const kind = args.type === undefined ? "" : ADAPTER_TYPES[args.type.toLowerCase()];
      if (kind === undefined) throw noSuch("type", `${args.type}`, Object.keys(ADAPTER_TYPES));
      type Adapter = Record<typeof TYPE | "model" | "device" | "driver" | "status", string>;
      const hosts = await vcenter.every<{ name: string; [ADAPTERS]: Adapter[] }>(
        "HostSystem",
        ["name", ADAPTERS],
        signal,
      );
      const pairs = hosts.map((host): [string, unknown] => {
        const byModel: Record<string, Mapping> = {};
        for (const { [TYPE]: type, model, device, driver, status } of host[ADAPTERS] ?? []) {
          if (type.startsWith(`Host${kind}`))
            byModel[model] = { ...byModel[model], [device]: { driver, status, type: type.slice(4) } };
        }
        return [`${host.name}`, byModel];
      });
      return { "HBAs by Host": chosen(pairs, args, "host") };
    },
  };
}
