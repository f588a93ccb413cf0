import { CloudError, type Findings, type SettingPath } from "../kit/index.js";
import { type Entity, Inventory, lineOf, named } from "./inventory.js";
import type { VmSpec } from "./settings.js";
import type { Ref } from "./soap.js";
import type { VCenter } from "./vcenter.js";
import { isOn, isTemplate, type Vm, vmAt } from "./vms.js";

/** Finds what one machine's settings name. All that it cannot find goes into `found`. */
export class Finder {
  /** Names are looked for in here. */
  datacenter: Entity | undefined;

  constructor(
    readonly vcenter: VCenter,
    readonly inventory: Inventory,
    readonly found: Findings,
    readonly signal: AbortSignal,
  ) {}

  named(
    setting: SettingPath,
    noun: string,
    wanted: string | undefined,
    types: string[],
    within = this.datacenter,
  ): Entity | undefined {
    return wanted === undefined
      ? undefined
      : named(this.found, setting, noun, wanted, this.inventory.ofType(types, within));
  }

  /** Asked once, however many machines need it. */
  async property<T>(ref: Ref, path: string): Promise<T> {
    const { vcenter, signal } = this;
    const value = await vcenter.answers.answer([ref, path], signal, () => vcenter.property<T>(ref, path, signal));
    if (value !== undefined) return value;
    const fix = "Give the user the role Read-only on it.";
    throw new CloudError("cloud-permission", `vCenter does not show ${path} of ${ref.type} ${ref["#text"]}.`, { fix });
  }

  /** A datastore cluster stands for its datastore with the most room. */
  async datastore(setting: SettingPath, wanted: string | undefined): Promise<Entity | undefined> {
    const entity = this.named(setting, "datastore", wanted, ["Datastore", "StoragePod"]);
    if (entity?.ref.type !== "StoragePod") return entity;
    let best: { store: Entity; free: number } | undefined;
    for (const store of this.inventory.ofType(["Datastore"], entity)) {
      if ((await this.property(store.ref, "summary.accessible")) !== "true") continue;
      const free = Number(await this.property(store.ref, "summary.freeSpace"));
      if (!best || free > best.free) best = { store, free };
    }
    return best?.store ?? this.found.unavailable(setting, `No datastore of ${wanted} is accessible.`);
  }
}

export interface Placement {
  finder: Finder;
  source?: Vm;
  folder?: Ref;
  pool?: Ref;
  host?: Ref;
  datastore?: Entity;
}

export async function placementFor(
  vcenter: VCenter,
  { settings }: VmSpec,
  found: Findings,
  signal: AbortSignal,
): Promise<Placement> {
  const { clonefrom, image, resourcepool } = settings;
  const inventory = await Inventory.of(vcenter, signal);
  const finder = new Finder(vcenter, inventory, found, signal);
  const datacenter = finder.named("datacenter", "datacenter", settings.datacenter, ["Datacenter"]);
  finder.datacenter = datacenter;
  const original = finder.named("clonefrom", "VM or template", clonefrom, ["VirtualMachine"]);
  const source =
    original && (await vcenter.answers.answer([original.ref], signal, () => vmAt(vcenter, original.ref, signal)));
  if (original && !source)
    found.add("clonefrom", "not-in-cloud", `${clonefrom} has just been removed.`, "Choose another.");

  const cluster = finder.named("cluster", "cluster", settings.cluster, ["ClusterComputeResource"]);
  const host = finder.named("host", "host", settings.host, ["HostSystem"], cluster);
  const computing = cluster ?? host?.parent;
  const pool = resourcepool
    ? finder.named("resourcepool", "resource pool", resourcepool, ["ResourcePool", "VirtualApp"], cluster)?.ref
    : computing && (await finder.property<Ref>(computing.ref, "resourcePool"));

  // Hosts, networks and datastores have folders too, under other top folders than "vm".
  const holdsVms = (folder: Entity) =>
    lineOf(folder).some(({ name, parent }) => name === "vm" && parent?.ref.type === "Datacenter");
  const folder = settings.folder
    ? named(found, "folder", "folder", settings.folder, inventory.ofType(["Folder"], datacenter).filter(holdsVms))?.ref
    : datacenter
      ? await finder.property<Ref>(datacenter.ref, "vmFolder")
      : original?.parent?.ref;
  const datastore = await finder.datastore("datastore", settings.datastore);

  const needs = (setting: string, what: string) => found.missing(setting, `${what} needs ${setting}.`, "Add it.");
  if (!resourcepool && !settings.cluster && !settings.host && (!clonefrom || (source && isTemplate(source)))) {
    needs("cluster", clonefrom ? "A clone of a template" : "A VM with no clonefrom");
  }
  if (!clonefrom && !image) needs("image", "A VM with no clonefrom");
  if (!clonefrom && !settings.datastore) needs("datastore", "A VM with no clonefrom");
  if (!settings.folder && !settings.datacenter && (!clonefrom || (original && !folder))) needs("datacenter", "This VM");
  if (settings.instant_clone && source && !isOn(source)) {
    found.unavailable(
      "instant_clone",
      `An instant clone needs a running source, and ${clonefrom} is not.`,
      "Start it.",
    );
  }
  return { finder, source, folder, pool, host: host?.ref, datastore };
}
