import { Findings, needsLogin, otherAccount, type Problem } from "../kit/index.js";
import { DeviceChanges } from "./devices.js";
import { checkGuest, customizationFor, isWindows } from "./guest.js";
import { placementFor } from "./placement.js";
import { usesCloudInit, type VmSpec } from "./settings.js";
import { many, typed } from "./soap.js";
import type { VCenter } from "./vcenter.js";
import { currentSnapshot, type Device, devicesOf, isOn, type Vm } from "./vms.js";

/** An instant clone shares its source's memory and starts as it is made. */
const NOT_WHEN_INSTANT = [
  ...["num_cpus", "cores_per_socket", "memory", "hardware_version", "devices", "snapshot", "customization_spec"],
  ...["cpu_hot_add", "cpu_hot_remove", "mem_hot_add", "nested_hv", "vpmc", "template"],
  ...["cloud_init", "userdata", "userdata_file"],
] as const;

/** What vSphere gives every new VM. */
const BUILT_IN_DEVICES = [0, 1].map(
  (busNumber) =>
    typed("VirtualIDEController", {
      key: `${200 + busNumber}`,
      deviceInfo: { label: `IDE ${busNumber}` },
      busNumber,
    }) as Device,
);

function hasLogin({ settings }: VmSpec): boolean {
  return Boolean(settings.private_key || settings.key_filename || settings.password || settings.ssh_agent);
}

export function wantsLoginKey(spec: VmSpec): boolean {
  const hasOwnMetadata = "guestinfo.metadata" in spec.settings.extra_config;
  return needsLogin(spec) && usesCloudInit(spec) && !hasLogin(spec) && !hasOwnMetadata;
}

export const fixedAddresses = ({ settings }: VmSpec): string[] =>
  Object.values(settings.devices?.network ?? {}).flatMap(({ ip }) => ip ?? []);

export async function checkOffline(spec: VmSpec): Promise<Problem[]> {
  const { name, settings } = spec;
  const found = new Findings(spec);
  checkGuest(spec, found);
  found.addresses("ignore_cidr", settings.ignore_cidr);
  if (!/^[^/\\%]{1,80}$/.test(name)) {
    found.add(
      "name",
      "bad-name",
      `vCenter would change the name "${name}".`,
      "Use up to 80 characters, and none of / \\ %.",
    );
  }
  for (const setting of NOT_WHEN_INSTANT.filter((key) => settings.instant_clone && settings[key])) {
    found.add(
      setting,
      "unsupported-setting",
      `An instant clone cannot be given ${setting}.`,
      "Remove it, or instant_clone.",
    );
  }
  const { num_cpus = 0, cores_per_socket = 1 } = settings;
  if (num_cpus % cores_per_socket !== 0) {
    const message = `${num_cpus} CPUs do not fill sockets of ${cores_per_socket} cores.`;
    found.bad("cores_per_socket", message, "Make num_cpus a multiple of it.");
  }
  if (settings.instant_clone && !(settings.clonefrom && settings.power_on)) {
    found.bad("instant_clone", "An instant clone needs clonefrom, and always runs.", "Correct the profile.");
  }
  if (settings.cloud_init === false && (settings.userdata || settings.userdata_file)) {
    found.bad("cloud_init", "User data reaches a VM only through cloud-init.", "Remove one of the two.");
  }
  return [...found.problems, ...otherAccount(spec, ["url", "port", "protocol", "user"])];
}

async function holderOf(vcenter: VCenter, address: string, signal: AbortSignal): Promise<string | undefined> {
  const ask = () =>
    vcenter.every<Omit<Vm, "ref">>("VirtualMachine", ["name", "runtime.powerState", "guest.net"], signal);
  const vms = await vcenter.answers.answer(["addresses"], signal, ask);
  return vms.find((vm) => isOn(vm) && vm["guest.net"]?.some(({ ipAddress }) => many(ipAddress).includes(address)))
    ?.name;
}

/** `claims` holds the fixed addresses of the machines that this run has checked. */
export async function check(
  vcenter: VCenter,
  claims: Map<string, string>,
  spec: VmSpec,
  signal: AbortSignal,
): Promise<Problem[]> {
  const { name, settings } = spec;
  const found = new Findings(spec);
  const { finder, source } = await placementFor(vcenter, spec, found, signal);
  if (source || !settings.clonefrom) {
    const present = source ? devicesOf(source) : BUILT_IN_DEVICES;
    const { adapters } = await DeviceChanges.for(finder, present, settings.devices);
    await customizationFor(finder, spec, source, adapters);
  }
  for (const address of fixedAddresses(spec)) {
    // The login would reach whichever VM has the address already.
    const running = needsLogin(spec) ? await holderOf(vcenter, address, signal) : undefined;
    const holder = running ?? claims.get(address) ?? name;
    claims.set(address, holder);
    if (holder !== name)
      found.add("devices", "already-taken", `The address ${address} is taken by ${holder}.`, `Give ${name} its own.`);
  }
  const isLinked = settings.snapshot?.disk_move_type === "createNewChildDiskBacking";
  if (source && isLinked && !(await currentSnapshot(vcenter, source.ref, signal))) {
    found.unavailable("snapshot", `${settings.clonefrom} has no snapshot to link to.`, "Make one, or remove snapshot.");
  }
  if (needsLogin(spec) && isWindows(source)) {
    found.add("clonefrom", "unsupported-setting", "saltern does not deploy to Windows.", "Set deploy: false.");
  } else if (needsLogin(spec) && !hasLogin(spec) && !wantsLoginKey(spec)) {
    const fix = "Set private_key, password or ssh_agent in the profile, or cloud_init: true to have a key made.";
    found.missing("clonefrom", "There is no way to log in to the VM.", fix);
  }
  return [...(await checkOffline(spec)), ...found.problems];
}
