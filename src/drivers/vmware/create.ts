import {
  CloudError,
  type CreateRequest,
  Findings,
  keyToLetIn,
  type LaunchRequest,
  type Mapping,
  uuidOf,
} from "../kit/index.js";
import { DeviceChanges } from "./devices.js";
import { awaitCustomization, customizationFor, guestInfo, isCustomized } from "./guest.js";
import { placementFor } from "./placement.js";
import { megabytes, staysOff, usesCloudInit, type VmSpec, type VmwareSettings } from "./settings.js";
import type { Ref } from "./soap.js";
import type { VCenter } from "./vcenter.js";
import {
  changeVm,
  currentSnapshot,
  devicesOf,
  extraOf,
  isOn,
  isTemplate,
  labelOption,
  options,
  type Vm,
  vmAt,
  vmByUuid,
} from "./vms.js";

/** Holds the token once the VM has its profile's hardware. A clone inherits its source's, which is another token. */
const CONFIGURED = "saltern.configured";

/** Makes the VM, switched off and labelled, and waits for that task. */
export async function launch(vcenter: VCenter, request: LaunchRequest<VmwareSettings>): Promise<string> {
  const { spec, labels, intent, announce, signal } = request;
  const { name, settings } = spec;
  const found = new Findings(spec);
  const { source, folder, pool, host, datastore } = await placementFor(vcenter, spec, found, signal);
  found.throwIfAny();
  const { clonefrom, datacenter, cluster, resourcepool, num_cpus, memory } = settings;
  announce("requesting", "requesting instance", {
    kwargs: { name, clonefrom, datacenter, cluster, resourcepool, num_cpus, memory },
  });

  const instanceUuid = uuidOf(labels.token);
  const extraConfig = options(labelOption({ ...labels, id: instanceUuid }));
  const perform = (method: string, target: Ref | undefined, args: Mapping) =>
    vcenter.perform(method, target as Ref, args, { intent, signal }, settings);
  if (!source) {
    const files = { vmPathName: `[${datastore?.name}]` };
    await perform("CreateVM_Task", folder, {
      config: { name, version: versionOf(spec), instanceUuid, guestId: settings.image, files, extraConfig },
      pool,
      host,
    });
  } else if (settings.instant_clone) {
    const config = options({ ...settings.extra_config, ...labelOption({ ...labels, id: `bios-${instanceUuid}` }) });
    const location = { folder, datastore: datastore?.ref, pool, host };
    const made = await perform("InstantClone_Task", source.ref, {
      spec: { name, location, config, biosUuid: instanceUuid },
    });
    const id = made && (await vmAt(vcenter, made, signal))?.["config.instanceUuid"];
    if (!id) throw new CloudError("machine-gone", `${name} was removed as soon as it was made.`);
    return id;
  } else {
    const diskMoveType = settings.snapshot?.disk_move_type;
    const snapshot =
      diskMoveType === "createNewChildDiskBacking" ? await currentSnapshot(vcenter, source.ref, signal) : undefined;
    const location = { datastore: datastore?.ref, diskMoveType, pool, host };
    await perform("CloneVM_Task", source.ref, {
      folder,
      name,
      spec: { location, template: false, config: { instanceUuid, extraConfig }, powerOn: false, snapshot },
    });
  }
  return instanceUuid;
}

const versionOf = ({ settings: { hardware_version } }: VmSpec): string | undefined =>
  hardware_version ? `vmx-${`${hardware_version}`.padStart(2, "0")}` : undefined;

/** `changeVersion` makes vCenter refuse it if the VM has changed since it was read, so no disk is added twice. */
function hardwareFor(
  { spec: { settings }, labels }: CreateRequest<VmwareSettings>,
  vm: Vm,
  deviceChange: Mapping[],
): Mapping {
  return {
    changeVersion: vm["config.changeVersion"],
    annotation: settings.annotation,
    numCPUs: settings.num_cpus,
    numCoresPerSocket: settings.cores_per_socket,
    memoryMB: settings.memory && megabytes(settings.memory),
    memoryHotAddEnabled: settings.mem_hot_add,
    cpuHotAddEnabled: settings.cpu_hot_add,
    cpuHotRemoveEnabled: settings.cpu_hot_remove,
    deviceChange,
    extraConfig: options({ ...settings.extra_config, [CONFIGURED]: labels.token }),
    nestedHVEnabled: settings.nested_hv,
    vPMCEnabled: settings.vpmc,
  };
}

/** Does what is still to do of: hardware, what the guest is told, and starting it. */
async function prepare(vcenter: VCenter, request: CreateRequest<VmwareSettings>, vm: Vm): Promise<void> {
  const { spec, labels, signal } = request;
  const { settings } = spec;
  const perform = (method: string, args: Mapping = {}) => vcenter.perform(method, vm.ref, args, { signal }, settings);
  if (isTemplate(vm)) return;
  const found = new Findings(spec);
  const { finder, source } = await placementFor(vcenter, spec, found, signal);
  const isConfigured = extraOf(vm, CONFIGURED) === labels.token;
  // Once it is configured, its devices have vCenter's labels and not the profile's.
  const before = isConfigured ? (source ? devicesOf(source) : []) : devicesOf(vm);
  const devices = await DeviceChanges.for(
    finder,
    before,
    isConfigured ? { network: settings.devices?.network } : settings.devices,
  );
  const customization = await customizationFor(finder, spec, vm, devices.adapters);
  found.throwIfAny();

  const version = versionOf(spec);
  if (version && version > `${vm["config.version"]}`) await perform("UpgradeVM_Task", { version });
  const current = async (): Promise<Vm> => (await vmAt(vcenter, vm.ref, signal)) ?? vm;
  if (!isConfigured) await perform("ReconfigVM_Task", { spec: hardwareFor(request, await current(), devices.changes) });
  if (isOn(vm)) return;
  if (usesCloudInit(spec)) {
    const loginKey = await keyToLetIn(request, settings.private_key);
    const extraConfig = options(guestInfo({ ...request, loginKey }, await current(), devices.adapters));
    await perform("ReconfigVM_Task", { spec: { extraConfig } });
  }
  if (settings.template) return vcenter.call("MarkAsTemplate", vm.ref, {}, { signal });
  if (customization && !vm["config.tools.pendingCustomization"])
    await perform("CustomizeVM_Task", { spec: customization });
  if (settings.power_on) await perform("PowerOnVM_Task");
}

export async function setUp(vcenter: VCenter, id: string, request: CreateRequest<VmwareSettings>): Promise<void> {
  const { spec, signal } = request;
  const vm = await vmByUuid(vcenter, id, signal);
  if (!vm || !(await changeVm(vcenter, vm, signal, (now) => prepare(vcenter, request, now)))) {
    throw new CloudError("machine-gone", `${spec.name} (VM ${id}) was removed before it ran.`);
  }
  if (isCustomized(spec) && !staysOff(spec)) await awaitCustomization(vcenter, vm, request);
}
