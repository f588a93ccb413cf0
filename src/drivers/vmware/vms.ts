import { isIP } from "node:net";
import {
  labelPairs,
  labelsFrom,
  type Mapping,
  patienceOf,
  retrying,
  type ShownMachine,
  type StoredLabels,
  sortAddresses,
} from "../kit/index.js";
import { unescapeName } from "./inventory.js";
import { many, type Ref, TYPE, typed } from "./soap.js";
import type { Found, VCenter } from "./vcenter.js";

export interface Device extends Mapping {
  [TYPE]: string;
  key: string;
  deviceInfo?: { label: string; summary: string };
  backing?: Mapping;
  controllerKey?: string;
  unitNumber?: string;
}

interface GuestAdapter {
  network?: string;
  ipAddress?: string | string[];
  macAddress?: string;
  connected: string;
  deviceConfigId: string;
}

const TEXTS = [
  ...["name", "runtime.powerState", "config.instanceUuid", "config.uuid", "config.changeVersion", "config.template"],
  ...["config.version", "config.guestId", "config.guestFullName", "config.files.vmPathName"],
  ...["config.hardware.numCPU", "config.hardware.memoryMB", "config.tools.pendingCustomization"],
  ...["guest.hostName", "guest.ipAddress", "guest.toolsStatus", "guest.guestFamily"],
  ...["summary.storage.committed", "summary.storage.uncommitted", "summary.storage.unshared"],
] as const;

interface Properties extends Record<(typeof TEXTS)[number], string> {
  "config.hardware.device": Device[];
  "config.extraConfig": { key: string; value: string }[];
  "guest.net": GuestAdapter[];
  "layoutEx.file": { key: string; name: string; type: string; size: string }[];
}

export type Vm = Found<Properties>;

const PATHS: (keyof Properties)[] = [
  ...TEXTS,
  "config.hardware.device",
  "config.extraConfig",
  "guest.net",
  "layoutEx.file",
];
const LABELS = "saltern.labels";

export const devicesOf = (vm: Vm | undefined): Device[] =>
  [...(vm?.["config.hardware.device"] ?? [])].sort((a, b) => Number(a.key) - Number(b.key));
export const isAdapter = (device: Device): boolean => /Vmxnet|E1000|PCNet|Ethernet/.test(device[TYPE]);
export const isDisk = (device: Device): boolean => device[TYPE] === "VirtualDisk";
export const isTemplate = (vm: Vm): boolean => vm["config.template"] === "true";
export const isOn = (vm: Vm): boolean => vm["runtime.powerState"] === "poweredOn";
export const extraOf = (vm: Vm, key: string): string | undefined =>
  vm["config.extraConfig"]?.filter((option) => option.key === key).at(-1)?.value;

export const options = (values: Record<string, string>): Mapping[] =>
  Object.entries(values).map(([key, value]) => ({ key, value: typed("xsd:string", { "#text": value }) }));
export const labelOption = (labels: StoredLabels): Record<string, string> => ({
  [LABELS]: `${new URLSearchParams(labelPairs(labels))}`,
});

export const allVms = async (vcenter: VCenter, signal: AbortSignal): Promise<Vm[]> =>
  (await vcenter.every<Properties>("VirtualMachine", PATHS, signal)).filter((vm) => vm["config.instanceUuid"]);

export const vmAt = (vcenter: VCenter, ref: Ref, signal: AbortSignal): Promise<Vm | undefined> =>
  vcenter.read<Properties>(ref, PATHS, signal);

export async function vmByUuid(
  vcenter: VCenter,
  uuid: string,
  signal: AbortSignal,
  instanceUuid = true,
): Promise<Vm | undefined> {
  const ref = await vcenter.ask<Ref | undefined>(
    "searchIndex",
    "FindByUuid",
    { uuid, vmSearch: true, instanceUuid },
    signal,
  );
  return ref && vmAt(vcenter, ref, signal);
}

/**
 * Runs `change` on the VM as it is once its tasks have ended, and again after a failure that may pass. So `change`
 * must do only what is still to do. Resolves to false if the VM is gone.
 */
export function changeVm(
  vcenter: VCenter,
  { ref }: Vm,
  signal: AbortSignal,
  change: (now: Vm) => Promise<unknown>,
): Promise<boolean> {
  async function attempt(): Promise<boolean> {
    await vcenter.settle(ref, signal);
    const now = await vmAt(vcenter, ref, signal);
    if (now) await change(now);
    return now !== undefined;
  }
  return retrying(attempt, { timeoutMs: patienceOf(vcenter.settings).apiMs, signal });
}

/** What VMware Tools reports for each virtual adapter, in their order. A bridge inside the guest is left out. */
function addressesByAdapter(vm: Vm): string[][] {
  const reported = vm["guest.net"] ?? [];
  if (reported.length === 0) return [many(vm["guest.ipAddress"])];
  const own = reported.filter(({ deviceConfigId, connected }) => Number(deviceConfigId) >= 0 && connected === "true");
  return own
    .sort((a, b) => Number(a.deviceConfigId) - Number(b.deviceConfigId))
    .map(({ ipAddress }) => many(ipAddress));
}

const numberOr = (text: string | undefined): number | string => (text === undefined ? "N/A" : Number(text));

function deviceDetails({ [TYPE]: type, deviceInfo, backing, connectable, ...device }: Device): Mapping {
  const { [TYPE]: _, ...connection } = (connectable ?? {}) as Mapping;
  const { key, unitNumber, controllerKey, busNumber, addressType, macAddress, capacityInKB } = device;
  const disk = capacityInKB ? { capacityInKB, diskMode: backing?.diskMode, fileName: backing?.fileName } : {};
  const all = { key, unitNumber, controllerKey, busNumber, addressType, macAddress, ...connection, ...disk };
  const given = Object.entries(all).filter(([, value]) => value !== undefined);
  const values = given.map(([name, text]) => [
    name,
    /^(\d+|true|false)$/.test(`${text}`) ? JSON.parse(`${text}`) : text,
  ]);
  return { label: deviceInfo?.label, summary: deviceInfo?.summary, type, ...Object.fromEntries(values) };
}

export function read(vm: Vm): ShownMachine {
  const [id, name] = [`${vm["config.instanceUuid"]}`, unescapeName(vm.name ?? "")];
  const stored = new URLSearchParams(extraOf(vm, LABELS));
  const labels = labelsFrom((key) => stored.get(key));
  // An instant clone can be given only its BIOS UUID, which its first labels therefore name.
  if (labels.id === `bios-${vm["config.uuid"]}`) labels.id = id;
  const byAdapter = addressesByAdapter(vm).map((addresses) => {
    const { publicIps, privateIps } = sortAddresses(addresses.filter((address) => isIP(address)));
    return [...privateIps, ...publicIps];
  });
  const [cpu, memory] = [numberOr(vm["config.hardware.numCPU"]), `${numberOr(vm["config.hardware.memoryMB"])} MB`];
  const summary = {
    ...{ id, image: `${vm["config.guestFullName"] ?? "N/A"} (Detected)`, size: `cpu: ${cpu}\nram: ${memory}` },
    ...{ size_dict: { cpu, memory }, state: vm["runtime.powerState"], private_ips: byAdapter.flat(), public_ips: [] },
  };
  const networks = (vm["guest.net"] ?? []).map(({ network = "N/A", connected, ipAddress, macAddress }) => [
    network,
    { connected: connected === "true", ip_addresses: many(ipAddress), mac_address: macAddress },
  ]);
  const files = (vm["layoutEx.file"] ?? []).map(({ key, name, type, size }) => [
    key,
    { key: +key, name, type, size: +size },
  ]);
  const details = {
    ...summary,
    devices: Object.fromEntries(
      devicesOf(vm).map((device) => [device.deviceInfo?.label ?? device.key, deviceDetails(device)]),
    ),
    storage: {
      committed: numberOr(vm["summary.storage.committed"]),
      uncommitted: numberOr(vm["summary.storage.uncommitted"]),
      unshared: numberOr(vm["summary.storage.unshared"]),
    },
    ...{ files: Object.fromEntries(files), networks: Object.fromEntries(networks), addresses_by_adapter: byAdapter },
    mac_addresses: devicesOf(vm).flatMap(({ macAddress }) => macAddress ?? []),
    ...{ guest_id: vm["config.guestId"] ?? "N/A", hostname: vm["guest.hostName"] ?? "N/A" },
    ...{ path: vm["config.files.vmPathName"] ?? "N/A", tools_status: vm["guest.toolsStatus"] ?? "N/A" },
  };
  const phase = isOn(vm) ? "running" : "stopped";
  return { id, name, phase, publicIps: [], privateIps: byAdapter.flat(), labels, summary, details };
}

export const currentSnapshot = (vcenter: VCenter, vm: Ref, signal: AbortSignal): Promise<Ref | undefined> =>
  vcenter.property(vm, "snapshot.currentSnapshot", signal);
