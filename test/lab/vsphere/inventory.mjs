// What the fake vCenter holds. Each object keeps its properties by their paths, in the form in which they are sent.
import { randomUUID } from "node:crypto";
import { Refusal } from "../fake-api.mjs";
import { idOf, many, typed } from "./soap.mjs";

const KINDS = [
  [/Disk$/, "Hard disk", 2000, 1],
  [/Vmxnet|E1000/, "Network adapter", 4000, 1],
  [/Cdrom/, "CD/DVD drive", 3000, 1],
  [/IDE/, "IDE", 200, 0],
  [/Controller/, "SCSI controller", 1000, 0],
];

export const refusal = (kind, message, details) => new Refusal(500, kind, message, details);
export const isAdapter = (device) => /Vmxnet|E1000/.test(device["xsi:type"]);

export class Inventory {
  objects = new Map();
  /** The paths of the virtual disks that exist. */
  files = new Set();
  #made = 0;

  add(type, name, parent, properties = {}) {
    const ref = { type, "#text": `${type.toLowerCase()}-${++this.#made}` };
    const object = { ref, name, parent: parent?.ref, recentTask: [], ...properties };
    this.objects.set(idOf(ref), object);
    return object;
  }

  at(ref) {
    const object = this.objects.get(idOf(ref));
    if (object) return object;
    const obj = { type: ref.type, "#text": idOf(ref) };
    throw refusal("ManagedObjectNotFound", "The object has already been deleted or has not been created", { obj });
  }

  all = (type) => [...this.objects.values()].filter(({ ref }) => ref.type === type);
  named = (name) => [...this.objects.values()].find((object) => object.name === name);

  addVm(name, folder, properties = {}) {
    const vm = this.add("VirtualMachine", name, folder, {
      ...{ "config.instanceUuid": randomUUID(), "config.uuid": randomUUID(), "config.changeVersion": "1" },
      ...{ "config.template": false, "config.version": "vmx-13", "runtime.powerState": "poweredOff" },
      ...{ "config.guestId": "debian12_64Guest", "config.guestFullName": "Debian GNU/Linux 12 (64-bit)" },
      ...{ "config.hardware.numCPU": 1, "config.hardware.memoryMB": 1024, "config.hardware.device": [] },
      ...{ "config.extraConfig": [], "config.files.vmPathName": `[fast] ${name}/${name}.vmx`, "guest.net": [] },
      ...properties,
    });
    const ide = (busNumber) => ({ operation: "add", device: typed("VirtualIDEController", { key: -1, busNumber }) });
    if (vm["config.hardware.device"].length === 0) this.changeDevices(vm, [ide(0), ide(1)]);
    return vm;
  }

  changeDevices(vm, changes) {
    const devices = structuredClone(vm["config.hardware.device"]);
    const given = new Map();
    for (const [deviceIndex, { operation, fileOperation, device }] of many(changes).entries()) {
      const invalid = refusal("InvalidDeviceSpec", `Invalid configuration for device '${deviceIndex}'.`, {
        deviceIndex,
      });
      const at = devices.findIndex(({ key }) => `${key}` === `${device.key}`);
      if (operation !== "add") {
        if (at < 0 || devices[at]["xsi:type"] !== device["xsi:type"]) throw invalid;
        devices.splice(at, 1, ...(operation === "edit" ? [{ ...devices[at], ...device }] : []));
        continue;
      }
      const [, noun, firstKey, firstNumber] = KINDS.find(([pattern]) => pattern.test(device["xsi:type"]));
      let key = firstKey;
      while (devices.some((other) => Number(other.key) === key)) key++;
      given.set(`${device.key}`, key);
      const added = { ...device, key, deviceInfo: { label: `${noun} ${key - firstKey + firstNumber}`, summary: noun } };
      if (device.controllerKey) {
        const controllerKey = `${given.get(`${device.controllerKey}`) ?? device.controllerKey}`;
        const isTaken = (other) =>
          `${other.controllerKey}/${other.unitNumber}` === `${controllerKey}/${device.unitNumber}`;
        const isThere = devices.some((other) => `${other.key}` === controllerKey);
        if (!isAdapter(device) && (!isThere || devices.some(isTaken) || `${device.unitNumber}` === "7")) throw invalid;
        added.controllerKey = controllerKey;
      }
      if (isAdapter(device))
        added.macAddress ??= `00:50:56:00:${(16 + (++this.#made % 200)).toString(16)}:0${key % 10}`;
      if (fileOperation === "create") added.backing = this.newFile(vm, added);
      const { "xsi:type": type, key: _, deviceInfo, ...rest } = added;
      devices.push(typed(type, { key, deviceInfo, ...rest }));
    }
    vm["config.hardware.device"] = devices;
  }

  newFile(vm, { key, backing }) {
    const [store] = /^\[.*\]/.exec(backing.fileName) ?? /^\[.*\]/.exec(vm["config.files.vmPathName"]);
    const fileName = `${store} ${vm.name}/${idOf(vm.ref)}-${key}.vmdk`;
    this.files.add(fileName);
    return { ...backing, fileName };
  }
}

/** Two datacenters. Both have a network "VM Network" and a folder "web". */
export function furnished() {
  const inventory = new Inventory();
  const add = inventory.add.bind(inventory);
  const root = add("Folder", "Datacenters");
  const [east] = ["east", "west"].map((name) => {
    const datacenter = add("Datacenter", name, root);
    const [vm, host, datastore, network] = ["vm", "host", "datastore", "network"].map((kind) =>
      add("Folder", kind, datacenter),
    );
    datacenter.vmFolder = vm.ref;
    const cluster = add("ClusterComputeResource", `${name}-cluster`, host);
    const pool = add("ResourcePool", "Resources", cluster);
    cluster.resourcePool = pool.ref;
    const adapter = {
      key: "hba0",
      device: "vmhba0",
      bus: 0,
      status: "online",
      model: "iSCSI Adapter",
      driver: "iscsi",
    };
    add("HostSystem", `${name}-esx1`, cluster, {
      "config.storageDevice.hostBusAdapter": [typed("HostBlockHba", adapter)],
    });
    add("Network", "VM Network", network);
    add("Folder", "web", vm);
    return { vm, datastore, network, pool };
  });
  add("ResourcePool", "gold", east.pool);
  const pod = add("StoragePod", "pod", east.datastore);
  const stores = { fast: [east.datastore, 5], "pod-small": [pod, 1], "pod-large": [pod, 9] };
  for (const [name, [parent, free]] of Object.entries(stores)) {
    add("Datastore", name, parent, { "summary.accessible": true, "summary.freeSpace": free * 2 ** 40 });
  }
  const dvs = add("VmwareDistributedVirtualSwitch", "dvs", east.network, { uuid: "50 00 11 22" });
  add("DistributedVirtualPortgroup", "10.0.0.0%2f24", east.network, {
    key: "dvportgroup-1",
    "config.distributedVirtualSwitch": dvs.ref,
  });
  const template = inventory.addVm("debian-12", add("Folder", "templates", east.vm), { "config.template": true });
  const file = typed("VirtualDiskFlatVer2BackingInfo", { fileName: "", diskMode: "persistent" });
  const devices = [
    typed("ParaVirtualSCSIController", { key: -1, busNumber: 0, sharedBus: "noSharing" }),
    typed("VirtualDisk", { key: -2, backing: file, controllerKey: -1, unitNumber: 0, capacityInKB: 8 * 2 ** 20 }),
    typed("VirtualVmxnet3", {
      key: -3,
      backing: typed("VirtualEthernetCardNetworkBackingInfo", { deviceName: "VM Network" }),
      connectable: { startConnected: true, allowGuestControl: true, connected: false },
    }),
  ];
  const adding = (device) => ({ operation: "add", fileOperation: device.capacityInKB && "create", device });
  inventory.changeDevices(template, devices.map(adding));
  return { inventory, root, east, template };
}
