import { adviceOn, type Mapping } from "../kit/index.js";
import type { Finder } from "./placement.js";
import type { AdapterSettings, VmSpec } from "./settings.js";
import { type Ref, TYPE, typed } from "./soap.js";
import { type Device, isAdapter, isDisk } from "./vms.js";

type Devices = NonNullable<VmSpec["settings"]["devices"]>;
type SettingsOf<Kind extends keyof Devices> = NonNullable<Devices[Kind]>[string];

const ADAPTERS = {
  vmxnet: "VirtualVmxnet",
  vmxnet2: "VirtualVmxnet2",
  vmxnet3: "VirtualVmxnet3",
  e1000: "VirtualE1000",
  e1000e: "VirtualE1000e",
};
const CONTROLLERS = {
  lsilogic: "VirtualLsiLogicController",
  lsilogic_sas: "VirtualLsiLogicSASController",
  paravirtual: "ParaVirtualSCSIController",
};
/** The order of the fields that are set here, among those that a device may come with. */
const ORDER = `${TYPE} key deviceInfo backing connectable slotInfo controllerKey unitNumber capacityInKB capacityInBytes
  busNumber device hotAddRemove sharedBus addressType macAddress`.split(/\s+/);
const CONNECTED = { startConnected: true, allowGuestControl: true, connected: false };
const KB_IN_GB = 1024 * 1024;

const isScsi = (device: Device): boolean => "sharedBus" in device;
const isIde = (device: Device): boolean => device[TYPE] === "VirtualIDEController";
const labelOf = ({ deviceInfo }: Device): string => deviceInfo?.label ?? "";
const inOrder = (device: Mapping): Mapping => ({
  ...Object.fromEntries(ORDER.map((field) => [field, undefined])),
  ...device,
});

/** Works out the changes that give a VM the devices of its profile. A label that it has edits; any other adds. */
export class DeviceChanges {
  readonly changes: Mapping[] = [];
  /** The settings of each adapter that the VM will have, in their order. */
  readonly adapters: (AdapterSettings | undefined)[];
  readonly #finder: Finder;
  readonly #devices: Device[];

  private constructor(finder: Finder, present: Device[]) {
    this.#finder = finder;
    this.#devices = [...present];
    this.adapters = present.filter(isAdapter).map(() => undefined);
  }

  static async for(finder: Finder, present: Device[], wanted: Devices = {}): Promise<DeviceChanges> {
    const plan = new DeviceChanges(finder, present);
    plan.#refuseMisspelt(wanted);
    const sorted = <T>(devices: Record<string, T> = {}) =>
      Object.entries(devices).sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true }));
    for (const [label, settings] of sorted(wanted.scsi)) plan.#scsi(label, settings);
    for (const [label] of sorted(wanted.ide)) plan.#ide(label);
    for (const [label, settings] of sorted(wanted.disk)) await plan.#disk(label, settings);
    for (const [label, settings] of sorted(wanted.cd)) plan.#drive(label, settings);
    for (const [label, settings] of sorted(wanted.network)) await plan.#adapter(label, settings);
    return plan;
  }

  /** Such a label would add a second device, where an edit was meant. */
  #refuseMisspelt(wanted: Devices): void {
    const labels = this.#devices.map(labelOf);
    const bare = (label: string): string => label.toLowerCase().replace(/[\s_-]/g, "");
    for (const [kind, devices = {}] of Object.entries(wanted)) {
      for (const label of Object.keys(devices).filter((one) => !labels.includes(one))) {
        const meant = labels.find((one) => bare(one) === bare(label));
        if (meant) this.#fault([kind, label], `The source has no "${label}".`, `Did you mean "${meant}"?`);
      }
    }
  }

  #find(label: string, isOfKind: (device: Device) => boolean): Device | undefined {
    return this.#devices.find((device) => isOfKind(device) && labelOf(device) === label);
  }

  #fault(path: string[], message: string, fix: string): undefined {
    return this.#finder.found.bad(["devices", ...path], message, fix);
  }

  #edit(device: Device, fields: Mapping): void {
    this.changes.push({ operation: "edit", device: inOrder({ ...device, ...fields }) });
  }

  /** Until vCenter gives it a key, a new device has a negative one, by which others can refer to it. */
  #add(label: string, type: string, fields: Mapping, fileOperation?: string): Device {
    const device = {
      ...fields,
      [TYPE]: type,
      key: `${-100 - this.changes.length}`,
      deviceInfo: { label, summary: label },
    };
    this.#devices.push(device);
    this.changes.push({ operation: "add", fileOperation, device: inOrder(device) });
    return device;
  }

  #freeBus(isOfKind: (device: Device) => boolean): number {
    const taken = this.#devices.filter(isOfKind).map(({ busNumber }) => Number(busNumber));
    return [...taken.keys(), taken.length].find((bus) => !taken.includes(bus)) ?? 0;
  }

  /** The first free place on the named controller, or on any of its kind. */
  #slot(path: string[], wanted: string | undefined, isOfKind: (device: Device) => boolean): Mapping | undefined {
    const controllers = this.#devices.filter((device) => (wanted ? "busNumber" in device : isOfKind(device)));
    const usable = controllers.filter((device) => !wanted || labelOf(device) === wanted);
    if (wanted && usable.length === 0) {
      return this.#fault(
        [...path, "controller"],
        `The VM has no controller "${wanted}".`,
        adviceOn(wanted, controllers.map(labelOf)),
      );
    }
    for (const controller of usable) {
      const taken = this.#devices
        .filter((one) => one.controllerKey === controller.key)
        .map((one) => Number(one.unitNumber));
      // A SCSI controller is itself unit 7 of its bus.
      const units = [...Array(isIde(controller) ? 2 : 16).keys()].filter((unit) => unit !== 7);
      const unit = units.find((one) => !taken.includes(one));
      if (unit !== undefined) return { controllerKey: controller.key, unitNumber: `${unit}` };
    }
    return this.#fault(path, `No controller has room for "${path[1]}".`, "Add one under devices.scsi or devices.ide.");
  }

  #scsi(label: string, { type, bus_sharing }: SettingsOf<"scsi">): void {
    const [present, sharedBus] = [this.#find(label, isScsi), `${bus_sharing || "no"}Sharing`];
    if (bus_sharing === true)
      this.#fault(["scsi", label], "bus_sharing does not say how.", "Write virtual or physical.");
    else if (present && bus_sharing !== undefined && present.sharedBus !== sharedBus)
      this.#edit(present, { sharedBus });
    else if (!present && type) this.#add(label, CONTROLLERS[type], { busNumber: this.#freeBus(isScsi), sharedBus });
    else if (!present)
      this.#fault(["scsi", label], `The new controller "${label}" needs a type.`, "Add type: paravirtual.");
  }

  #ide(label: string): void {
    if (!this.#find(label, isIde)) this.#add(label, "VirtualIDEController", { busNumber: this.#freeBus(isIde) });
  }

  async #disk(
    label: string,
    { size, mode, thin_provision, eagerly_scrub, controller, datastore }: SettingsOf<"disk">,
  ): Promise<void> {
    const [path, present] = [["disk", label], this.#find(label, isDisk)];
    const diskMode = mode === "dependent" ? "persistent" : mode;
    const capacityInKB = size ? Math.round(size * KB_IN_GB) : Number(present?.capacityInKB);
    if (present) {
      const had = Number(present.capacityInKB);
      if (capacityInKB < had)
        this.#fault(
          [...path, "size"],
          `"${label}" has ${had / KB_IN_GB} GB, and cannot shrink.`,
          "Give at least that.",
        );
      const backing = diskMode ? { ...present.backing, diskMode } : present.backing;
      if (capacityInKB > had || diskMode)
        this.#edit(present, { capacityInKB, capacityInBytes: capacityInKB * 1024, backing });
      return;
    }
    if (!size)
      return this.#fault(
        path,
        `The source has no "${label}", and a new disk needs a size.`,
        adviceOn(label, this.#devices.filter(isDisk).map(labelOf)),
      );
    const store = await this.#finder.datastore(["devices", ...path, "datastore"], datastore);
    // With no path, vCenter puts the file into a folder of the VM's name.
    const backing = typed("VirtualDiskFlatVer2BackingInfo", {
      ...{ fileName: store ? `[${store.name}]` : "", datastore: store?.ref, diskMode: diskMode ?? "persistent" },
      ...{ thinProvisioned: thin_provision, eagerlyScrub: eagerly_scrub },
    });
    this.#add(label, "VirtualDisk", { backing, capacityInKB, ...this.#slot(path, controller, isScsi) }, "create");
  }

  #drive(label: string, { device_type, mode, iso_path, controller }: SettingsOf<"cd">): void {
    const [path, present] = [["cd", label], this.#find(label, (device) => device[TYPE] === "VirtualCdrom")];
    let backing =
      mode === "atapi"
        ? typed("VirtualCdromRemoteAtapiBackingInfo", { deviceName: "" })
        : typed("VirtualCdromRemotePassthroughBackingInfo", { deviceName: "", exclusive: false });
    const isImage = device_type ? device_type === "datastore_iso_file" : iso_path !== undefined;
    if (isImage) {
      const store = /^\[(.+?)\] ?\S/.exec(iso_path ?? "")?.[1];
      if (!store)
        this.#fault([...path, "iso_path"], `"${label}" names no image.`, 'Write iso_path: "[datastore] path.iso".');
      const datastore = this.#finder.named(["devices", ...path, "iso_path"], "datastore", store, ["Datastore"])?.ref;
      backing = typed("VirtualCdromIsoBackingInfo", { fileName: iso_path, datastore });
    }
    const fields = { backing, connectable: { ...CONNECTED, startConnected: isImage } };
    if (!present) this.#add(label, "VirtualCdrom", { ...fields, ...this.#slot(path, controller, isIde) });
    else if (isImage || device_type) this.#edit(present, fields);
  }

  async #network(label: string, { name, switch_type }: AdapterSettings): Promise<Mapping | undefined> {
    const kinds = { standard: ["Network"], distributed: ["DistributedVirtualPortgroup"] };
    const finder = this.#finder;
    const types = switch_type ? kinds[switch_type] : Object.values(kinds).flat();
    const noun = switch_type ? `${switch_type} network` : "network";
    const network = finder.named(["devices", "network", label, "name"], noun, name, types);
    if (!network) return undefined;
    if (network.ref.type === "Network") {
      return typed("VirtualEthernetCardNetworkBackingInfo", {
        deviceName: await finder.property(network.ref, "name"),
        network: network.ref,
      });
    }
    const switchUuid = await finder.property(
      await finder.property<Ref>(network.ref, "config.distributedVirtualSwitch"),
      "uuid",
    );
    const port = { switchUuid, portgroupKey: await finder.property(network.ref, "key") };
    return typed("VirtualEthernetCardDistributedVirtualPortBackingInfo", { port });
  }

  async #adapter(label: string, settings: AdapterSettings): Promise<void> {
    const { adapter_type, mac } = settings;
    const present = this.#find(label, isAdapter);
    const type = adapter_type ? ADAPTERS[adapter_type] : (present?.[TYPE] ?? ADAPTERS.vmxnet3);
    const fields = {
      backing: await this.#network(label, settings),
      connectable: CONNECTED,
      ...(mac && { addressType: "manual", macAddress: mac }),
    };
    this.adapters[present ? this.#devices.filter(isAdapter).indexOf(present) : this.adapters.length] = settings;
    if (present?.[TYPE] === type) return this.#edit(present, fields);
    // An adapter's type cannot be edited. A new one in the same place keeps its position among the adapters.
    if (present) this.changes.push({ operation: "remove", device: inOrder(present) });
    this.#add(label, type, { ...fields, controllerKey: present?.controllerKey, unitNumber: present?.unitNumber });
  }
}
