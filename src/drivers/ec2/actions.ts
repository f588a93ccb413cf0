import { type Machine, required } from "../kit/index.js";
import { decodedConsole, readConsole } from "./access.js";
import { isProtected, setProtection } from "./destroy.js";
import type { Seen } from "./machine.js";
import { notSupported, type Operation } from "./operation.js";
import { deleteTags, getTags, setTags } from "./tagging.js";
import { attach, createAndAttach, deleteOnDestroy, deleteVolume, detach } from "./volume-operations.js";
import { setOf, treeOf } from "./xml.js";

type Ec2Action = (operation: Operation, machine: Machine) => Promise<unknown>;

function changeState(call: "StartInstances" | "StopInstances", goal: string): Ec2Action {
  return async ({ region, signal }, { id, summary }) => {
    // EC2 refuses either call while the instance is still on its way to the other state.
    if (summary.state === "pending" || summary.state === "stopping") {
      await region.instanceUntil(id, "settle", ({ state }) => state !== summary.state, signal);
    }
    const reply = await region.call(call, { InstanceIds: [id] }, signal);
    const { tree } = await region.instanceUntil(id, `be ${goal}`, ({ state }) => state === goal, signal);
    return setOf([reply], "instancesSet").map((change) => ({ ...change, currentState: tree.instanceState }));
  };
}

function protection(wanted: boolean): Ec2Action {
  return async ({ region, signal }, { id }) => {
    await setProtection(region, id, wanted, signal);
    const shown = async (): Promise<boolean> => (await isProtected(region, id, signal)) === wanted;
    await region.shown(`the protection of ${id}`, shown, signal);
    return `${wanted}`;
  };
}

function monitoring(call: "MonitorInstances" | "UnmonitorInstances", goal: string): Ec2Action {
  return async ({ region, signal }, { id }) => {
    await region.call(call, { InstanceIds: [id] }, signal);
    const isSet = ({ Monitoring }: Seen): boolean => Monitoring?.State === goal;
    return (await region.instanceUntil(id, `have monitoring ${goal}`, isSet, signal)).tree.monitoring;
  };
}

export const ACTIONS: Record<string, Ec2Action> = {
  start: changeState("StartInstances", "running"),
  stop: changeState("StopInstances", "stopped"),
  async reboot({ region, signal }, { id }) {
    await region.call("RebootInstances", { InstanceIds: [id] }, signal);
    await region.instanceUntil(id, "be running", ({ state }) => state === "running", signal);
    return { Reboot: "Complete" };
  },
  async rename({ region, args, signal }, { id }) {
    const { newname } = required(args, "newname");
    await setTags(region, id, { Name: newname }, signal);
    return { newname };
  },
  set_tags: ({ region, args, signal }, { id }) => setTags(region, id, args, signal),
  get_tags: ({ region, signal }, { id }) => getTags(region, id, signal),
  del_tags: ({ region, args, signal }, { id }) => deleteTags(region, id, args, signal),
  show_term_protect: async ({ region, signal }, { id }) => `${await isProtected(region, id, signal)}`,
  enable_term_protect: protection(true),
  disable_term_protect: protection(false),
  show_detailed_monitoring: async (_, { details }) => details.monitoring,
  enable_detailed_monitoring: monitoring("MonitorInstances", "enabled"),
  disable_detailed_monitoring: monitoring("UnmonitorInstances", "disabled"),
  show_delvol_on_destroy: deleteOnDestroy(),
  keepvol_on_destroy: deleteOnDestroy(false),
  delvol_on_destroy: deleteOnDestroy(true),
  attach_volume: attach,
  detach_volume: detach,
  delete_volume: deleteVolume,
  create_attach_volumes: createAndAttach,
  async get_console_output({ region, signal }, { id }) {
    const reply = await readConsole(region, id, signal);
    const { output: _, ...fields } = treeOf(reply);
    return { ...fields, output_decoded: decodedConsole(reply.Output) };
  },
  get_password_data: notSupported("Windows passwords are"),
  ssm_create_association: notSupported("SSM associations are"),
  ssm_describe_association: notSupported("SSM associations are"),
};
