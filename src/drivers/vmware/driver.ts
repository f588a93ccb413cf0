import { isIPv4 } from "node:net";
import {
  CloudError,
  chooseAddress,
  cloudDriver,
  type Driver,
  type DriverContext,
  type Machine,
  type Mapping,
  needsLogin,
  ONE_OF_A_NAME,
  type ProviderSpec,
  type Removal,
  registerSecret,
  tlsOf,
  uuidOf,
  withoutApiPassword,
} from "../kit/index.js";
import { vmActions } from "./actions.js";
import { check, checkOffline, fixedAddresses, wantsLoginKey } from "./check.js";
import { launch, setUp } from "./create.js";
import { catalog, vcenterFunctions } from "./functions.js";
import { megabytes, staysOff, usesCloudInit, type VmSpec, type VmwareSettings } from "./settings.js";
import { VCenter } from "./vcenter.js";
import {
  allVms,
  changeVm,
  type Device,
  devicesOf,
  isDisk,
  isOn,
  isTemplate,
  labelOption,
  options,
  read,
  type Vm,
  vmByUuid,
} from "./vms.js";

/** Who cloud-init gives the key to. Root is last, since cloud-init lets it log in only to print a refusal. */
const DEFAULT_USERS = ["ubuntu", "debian", "cloud-user", "rocky", "almalinux", "root"];

const FIXED = `clonefrom image datacenter folder resourcepool cluster host datastore num_cpus cores_per_socket memory
  cpu_hot_add cpu_hot_remove mem_hot_add nested_hv vpmc hardware_version devices customization_spec dns_servers snapshot
  instant_clone extra_config annotation`.split(/\s+/);

/** A fixed address, else the first adapter's. A later adapter counts only once the earlier ones are ruled out. */
function address({ details }: Machine, spec: VmSpec): string | undefined {
  const { ignore_cidr: ignore, customization, customization_spec } = spec.settings;
  const fixed = customization && !customization_spec ? chooseAddress(fixedAddresses(spec), { ignore }) : undefined;
  const reported = (details.addresses_by_adapter as string[][]).map((all) => all.filter((one) => isIPv4(one)));
  const first = reported.find((all) => all.length === 0 || chooseAddress(all, { ignore }));
  return fixed ?? chooseAddress(first ?? [], { ignore });
}

/** A VM shows neither its UUID nor its labels until the task that makes it has ended. */
async function withToken(vcenter: VCenter, token: string, signal: AbortSignal): Promise<Vm[]> {
  const { taskManager } = await vcenter.service(signal);
  await vcenter.settle(taskManager, signal, /\.(clone|instantClone|createVm)$/);
  const vm =
    (await vmByUuid(vcenter, uuidOf(token), signal)) ?? (await vmByUuid(vcenter, uuidOf(token), signal, false));
  return vm ? [vm] : [];
}

/** vCenter does not say which disk boots. Unless the first by slot is also the first by label, any may hold data. */
function dataDisks(vm: Vm): Device[] {
  const disks = devicesOf(vm).filter(isDisk);
  return disks.length === 1 || disks[0]?.deviceInfo?.label === "Hard disk 1" ? disks.slice(1) : disks;
}

async function remove(vcenter: VCenter, vm: Vm, removal: Removal<Vm>): Promise<void> {
  const { rollback, keepData, signal } = removal.request;
  await changeVm(vcenter, vm, signal, async (now) => {
    const perform = (method: string, args: Mapping = {}) => vcenter.perform(method, now.ref, args, { signal });
    if (isTemplate(now) && !rollback) {
      const fix = "Delete it in vCenter, or drop its record with saltern forget.";
      throw new CloudError("not-destroyed", `${read(now).name} is a template, which saltern never deletes.`, { fix });
    }
    if (isOn(now)) await perform("PowerOffVM_Task");
    // vCenter deletes every attached disk, even one that has a life of its own, such as a Kubernetes volume.
    const spared = dataDisks(now).filter((disk) => keepData || disk.vDiskId);
    if (spared.length > 0) {
      await perform("ReconfigVM_Task", {
        spec: { deviceChange: spared.map((device) => ({ operation: "remove", device })) },
      });
    }
    for (const { backing } of spared) removal.keep(`disk ${backing?.fileName}`, "it may hold data");
    await perform("Destroy_Task");
  });
}

async function settingsFor(spec: VmSpec): Promise<Mapping> {
  // A record keeps extra_config to tell drift by, and must not keep user data that is passed in it.
  for (const [key, value] of Object.entries(spec.settings.extra_config))
    if (/^guestinfo\..*data$/.test(key)) registerSecret(value);
  return {
    ...withoutApiPassword(spec),
    ...(staysOff(spec) && { deploy: false }),
    ...(spec.layerOf("wait_for_ip_timeout") === undefined && { wait_for_ip_timeout: 1200 }),
  };
}

function observe(vm: Vm, { settings: { num_cpus, memory } }: VmSpec): Mapping {
  const real = `${vm["config.hardware.memoryMB"]}`;
  return {
    ...(num_cpus && { num_cpus: Number(vm["config.hardware.numCPU"]) }),
    ...(memory && { memory: `${megabytes(memory)}` === real ? memory : real }),
  };
}

export async function vmwareDriver(
  provider: ProviderSpec<VmwareSettings>,
  context: DriverContext,
): Promise<Driver<VmwareSettings>> {
  const vcenter = new VCenter(provider, context.report, await tlsOf(provider));
  const claims = new Map<string, string>();
  return cloudDriver<VmwareSettings, Vm>(provider, {
    title: "vCenter",
    noun: "VM",
    // An ESXi host by itself has no UUID to show.
    account: async (signal) => `vmware:${(await vcenter.service(signal)).about.instanceUuid ?? provider.settings.url}`,
    settingsFor,
    wantsLoginKey,
    read,
    checkOffline,
    check: (spec, signal) => check(vcenter, claims, spec, signal),
    // A template that saltern made is listed, so that a map does not ask for it again.
    list: async (_locations, signal) =>
      (await allVms(vcenter, signal)).filter(
        (vm) => !isTemplate(vm) || read(vm).labels.id === vm["config.instanceUuid"],
      ),
    get: (id, _location, signal) => vmByUuid(vcenter, id, signal),
    withToken: (token, _location, signal) => withToken(vcenter, token, signal),

    launch: (request) => launch(vcenter, request),
    setUp: (id, request) => setUp(vcenter, id, request),
    goal: (spec) => (staysOff(spec) ? "exists" : needsLogin(spec) ? "address" : "running"),
    async setLabels(vm, labels, signal) {
      const spec = { extraConfig: options(labelOption(labels)) };
      await changeVm(vcenter, vm, signal, ({ ref }) => vcenter.perform("ReconfigVM_Task", ref, { spec }, { signal }));
    },

    address,
    noAddressFix: "VMware Tools must run, and report an IPv4 address for the first adapter. Or set ssh_host.",
    keySetting: "private_key",
    login: (_machine, spec) => ({ usernames: usesCloudInit(spec) ? DEFAULT_USERS : ["root"] }),

    remove: (vm, removal) => remove(vcenter, vm, removal),
    removeConfirms: true,

    settingKinds: { fixed: FIXED, tags: [] },
    observe,
    blocksSuccessor: (spec) => (fixedAddresses(spec).length > 0 ? "its address is fixed" : ONE_OF_A_NAME),
    catalog: (kind, signal) => catalog(vcenter, kind, signal),
    actions: (machines) => vmActions(vcenter, machines),
    functions: vcenterFunctions(vcenter),
    close: () => vcenter.close(),
  });
}
