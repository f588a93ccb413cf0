import {
  type Action,
  type Arguments,
  badArgument,
  CloudError,
  type Machine,
  type Machines,
  type Mapping,
  noSuch,
  refuseOthers,
  required,
  trueOrFalse,
} from "../kit/index.js";
import { unescapeName } from "./inventory.js";
import type { VmwareSettings } from "./settings.js";
import { idOf, many, type Ref } from "./soap.js";
import type { VCenter } from "./vcenter.js";
import { isOn, isTemplate, type Vm } from "./vms.js";

export interface SnapshotTree {
  snapshot: Ref;
  name: string;
  description: string;
  createTime: string;
  state: string;
  childSnapshotList?: SnapshotTree | SnapshotTree[];
}

interface Snapshot {
  ref: Ref;
  shown: Mapping & { name: string; path: string };
}

export const SNAPSHOTS = "snapshot.rootSnapshotList";

export function snapshotsIn(trees: SnapshotTree[] = [], parent = ""): Snapshot[] {
  return trees.flatMap(({ snapshot: ref, description, createTime, state, childSnapshotList, ...tree }) => {
    const name = unescapeName(tree.name);
    const shown = {
      name,
      description,
      created: createTime.slice(0, 19).replace("T", " "),
      state,
      path: `${parent}/${name}`,
    };
    return [{ ref, shown }, ...snapshotsIn(many(childSnapshotList), shown.path)];
  });
}

/** What one action is given. */
interface Acting {
  vm: Vm;
  machine: Machine;
  args: Arguments;
  signal: AbortSignal;
  perform(method: string, args?: Mapping, target?: Ref): Promise<Ref | undefined>;
}

function demandOn({ vm, machine }: Acting, verb: string): void {
  if (!isOn(vm))
    throw new CloudError("machine-stopped", `Cannot ${verb} ${machine.name}: it is ${vm["runtime.powerState"]}.`);
}

export function vmActions(vcenter: VCenter, machines: Machines<VmwareSettings, Vm>): Record<string, Action> {
  const action =
    (known: string[], run: (acting: Acting) => Promise<unknown>): Action =>
    async (machine, args, signal) => {
      refuseOthers(args, known);
      const vm = await machines.present(machine, signal);
      if (isTemplate(vm))
        throw new CloudError("action-failed", `${machine.name} is a template, which saltern never changes.`);
      const perform: Acting["perform"] = (method, sent = {}, target = vm.ref) =>
        vcenter.perform(method, target, sent, { signal });
      return run({ vm, machine, args, signal, perform });
    };
  const isOff = (vm: Vm): boolean => vm["runtime.powerState"] === "poweredOff";
  const untilOff = async (method: string, { vm, machine, signal }: Acting): Promise<void> => {
    await vcenter.call(method, vm.ref, {}, { signal });
    await machines.until(machine, "be off", isOff, machines.waiting(signal));
  };
  const snapshotsOf = async ({ vm, signal }: Acting): Promise<Snapshot[]> =>
    snapshotsIn(await vcenter.property<SnapshotTree[]>(vm.ref, SNAPSHOTS, signal));

  async function namedSnapshot(acting: Acting): Promise<Ref> {
    const { snapshot_name: wanted } = required(acting.args, "snapshot_name");
    const all = await snapshotsOf(acting);
    const [first, ...others] = all.filter(({ shown }) => shown.name === wanted || shown.path === wanted);
    const names = all.map(({ shown }) => shown.name);
    if (!first) throw noSuch("snapshot", wanted, names);
    if (others.length > 0)
      throw badArgument(`More than one snapshot is called "${wanted}".`, "Give its path, from -f list_snapshots.");
    return first.ref;
  }

  return {
    start: action([], async ({ vm, perform }) => {
      if (isOn(vm)) return "already powered on";
      await perform("PowerOnVM_Task");
      return "powered on";
    }),
    stop: action(["soft"], async (acting) => {
      if (isOff(acting.vm)) return "already powered off";
      await (trueOrFalse(acting.args, "soft") ? untilOff("ShutdownGuest", acting) : acting.perform("PowerOffVM_Task"));
      return "powered off";
    }),
    terminate: action([], async (acting) => {
      if (isOff(acting.vm)) return "already powered off";
      await untilOff("TerminateVM", acting);
      return "terminated";
    }),
    suspend: action([], async (acting) => {
      if (acting.vm["runtime.powerState"] === "suspended") return "already suspended";
      demandOn(acting, "suspend");
      await acting.perform("SuspendVM_Task");
      return "suspended";
    }),
    reset: action(["soft"], async (acting) => {
      const { vm, args, signal, perform } = acting;
      demandOn(acting, "reset");
      await (trueOrFalse(args, "soft") ? vcenter.call("RebootGuest", vm.ref, {}, { signal }) : perform("ResetVM_Task"));
      return "reset";
    }),
    upgrade_tools: action(["reboot"], async (acting) => {
      const { vm, args, perform } = acting;
      if (vm["guest.toolsStatus"] === "toolsOk") return "VMware tools is already up to date";
      demandOn(acting, "upgrade the tools of");
      const noReboot = vm["guest.guestFamily"] === "windowsGuest" && !trueOrFalse(args, "reboot");
      await perform("UpgradeTools_Task", { installerOptions: noReboot ? '/S /v"/qn REBOOT=R"' : undefined });
      return "VMware tools upgrade succeeded";
    }),
    create_snapshot: action(["snapshot_name", "description", "memdump", "quiesce"], async (acting) => {
      const { vm, args, perform } = acting;
      const memory = isOn(vm) && (trueOrFalse(args, "memdump") ?? true);
      const quiesce = isOn(vm) && !memory && (trueOrFalse(args, "quiesce") ?? false);
      const name = required(args, "snapshot_name").snapshot_name;
      const made = await perform("CreateSnapshot_Task", { name, description: args.description, memory, quiesce });
      return {
        "Snapshot created successfully": (await snapshotsOf(acting)).find(({ ref }) => idOf(ref) === idOf(made))?.shown,
      };
    }),
    revert_to_snapshot: action(["snapshot_name", "power_off"], async (acting) => {
      const { args, perform } = acting;
      const sent = { suppressPowerOn: trueOrFalse(args, "power_off") ?? false };
      if (args.snapshot_name === undefined) {
        await perform("RevertToCurrentSnapshot_Task", sent);
        return "reverted to current snapshot";
      }
      await perform("RevertToSnapshot_Task", sent, await namedSnapshot(acting));
      return `reverted to snapshot ${args.snapshot_name}`;
    }),
    remove_snapshot: action(["snapshot_name", "remove_children"], async (acting) => {
      const removeChildren = trueOrFalse(acting.args, "remove_children") ?? false;
      await acting.perform("RemoveSnapshot_Task", { removeChildren }, await namedSnapshot(acting));
      const left = (await snapshotsOf(acting)).map(({ shown }) => [shown.path, shown]);
      return left.length > 0
        ? { "Snapshot removed successfully": Object.fromEntries(left) }
        : "Snapshots removed successfully";
    }),
    remove_all_snapshots: action(["merge_snapshots"], async ({ args, perform }) => {
      await perform("RemoveAllSnapshots_Task", { consolidate: trueOrFalse(args, "merge_snapshots") });
      return "Removed all snapshots";
    }),
    convert_to_template: action([], async ({ vm, machine, signal }) => {
      await vcenter.call("MarkAsTemplate", vm.ref, {}, { signal });
      return `${machine.name} converted to template`;
    }),
  };
}
