import {
  type Action,
  type Arguments,
  adviceOn,
  badArgument,
  type Catalog,
  CloudError,
  type DriverFunction,
  keyedBy,
  type Machines,
  type Mapping,
  refuseOthers,
  required,
} from "../kit/index.js";
import type { Cluster, Form } from "./api.js";
import {
  allGuests,
  changeGuest,
  configure,
  type Guest,
  isUnconfigured,
  labelsOf,
  listed,
  notesWith,
  pathOf,
  power,
  read,
} from "./guests.js";
import type { ProxmoxSettings } from "./settings.js";

export function guestActions(cluster: Cluster, machines: Machines<ProxmoxSettings, Guest>): Record<string, Action> {
  const action =
    (
      name: string,
      change: (guest: Guest, args: Arguments, signal: AbortSignal) => Promise<void>,
      result: (name: string) => Mapping,
    ): Action =>
    async (machine, args, signal) => {
      const guest = await machines.present(machine, signal);
      if (await changeGuest(cluster, guest, signal, (now) => change(now, args, signal))) {
        return { success: true, action: name, ...result(machine.name) };
      }
      throw new CloudError("machine-gone", `${machine.name} (guest ${machine.id}) no longer exists.`);
    };
  // Each result has the fields of both dialects.
  const powerAction = (verb: string, state: string, key: string): Action =>
    action(
      verb,
      (guest, args, signal) => power(cluster, guest, verb, signal, args),
      (name) => ({ state, [key]: `${name} was ${key.toLowerCase()}.` }),
    );
  function reconfigure(guest: Guest, args: Arguments, signal: AbortSignal): Promise<void> {
    if (Object.keys(args).length === 0)
      throw badArgument("This needs something to set.", "Add one, such as memory=2048.");
    const labels = labelsOf(guest);
    const notes =
      args.description !== undefined && labels.id && notesWith(args.description, labels, isUnconfigured(guest));
    return configure(cluster, guest, notes ? { ...args, description: notes } : args, signal);
  }
  return {
    start: powerAction("start", "running", "Started"),
    stop: powerAction("stop", "stopped", "Stopped"),
    shutdown: powerAction("shutdown", "stopped", "Shutdown"),
    reboot: powerAction("reboot", "running", "Rebooted"),
    reconfigure: action("reconfigure", reconfigure, () => ({})),
  };
}

/** The files of one storage on each node, and the templates that can be cloned. */
async function images(cluster: Cluster, signal: AbortSignal, storage = "local"): Promise<Mapping> {
  const nodes = await cluster.onlineNodes(signal);
  const onNodes = nodes.map(({ node }) =>
    cluster.get<Form[]>(`/nodes/${node}/storage/${encodeURIComponent(storage)}/content`, signal),
  );
  const files = (await Promise.all(onNodes)).flat();
  const templates = (await listed(cluster, signal)).filter(({ template }) => template);
  return { ...keyedBy(files, ({ volid }) => volid), ...keyedBy(templates, ({ node, vmid }) => `${node}:${vmid}`) };
}

export async function catalog(cluster: Cluster, kind: Catalog, signal: AbortSignal): Promise<Mapping> {
  if (kind === "images") return images(cluster, signal);
  return kind === "sizes" ? {} : keyedBy(await cluster.onlineNodes(signal), ({ node }) => node);
}

export function clusterFunctions(cluster: Cluster): Record<string, DriverFunction> {
  return {
    avail_images(args, signal) {
      refuseOthers(args, ["storage", "location"]);
      return images(cluster, signal, args.storage ?? args.location);
    },
    async get_resources_nodes(_args, signal) {
      const nodes = (await cluster.get<Form[]>("/cluster/resources", signal)).filter(({ type }) => type === "node");
      return keyedBy(nodes, ({ node }) => node);
    },
    async get_resources_vms(_args, signal) {
      const guests = (await allGuests(cluster, signal)).map(read);
      const isShared = (name: string): boolean => guests.filter((other) => other.name === name).length > 1;
      return Object.fromEntries(
        guests.map(({ name, id, details }) => [isShared(name) ? `${name} (${id})` : name, details]),
      );
    },
    async clone({ node: _, ...args }, signal) {
      const { vmid, ...form } = required(args, "vmid", "newid");
      const rows = await listed(cluster, signal);
      const source = rows.find((row) => `${row.vmid}` === vmid);
      const vmids = rows.map((row) => `${row.vmid}`);
      if (!source) throw badArgument(`There is no guest ${vmid}.`, adviceOn(vmid, vmids));
      await cluster.perform("POST", `${pathOf(source)}/clone`, form, { signal });
      return { success: true, action: "clone", vmid: form.newid };
    },
  };
}
