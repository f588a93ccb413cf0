import {
  type Action,
  CloudError,
  type Machine,
  type Machines,
  noSuch,
  refuseOthers,
  required,
  trueOrFalse,
  withoutArguments,
} from "../kit/index.js";
import type { Project, Server } from "./api.js";
import type { HetznerSettings } from "./settings.js";

const GOALS = { poweron: "running", poweroff: "off", shutdown: "off" };

export function serverActions(project: Project, machines: Machines<HetznerSettings, Server>): Record<string, Action> {
  async function power(machine: Machine, verb: keyof typeof GOALS, signal: AbortSignal): Promise<void> {
    const isThere = ({ status }: Server): boolean => status === GOALS[verb];
    if (isThere(await machines.present(machine, signal))) return;
    await project.perform("POST", `/servers/${machine.id}/actions/${verb}`, { signal, repeatable: true });
    await machines.until(machine, `be ${GOALS[verb]}`, isThere, machines.waiting(signal));
  }

  const powerAction = (verb: keyof typeof GOALS, key: string, words: string): Action =>
    withoutArguments(async (machine, signal) => {
      await power(machine, verb, signal);
      return { [key]: `${machine.name} was ${words}.` };
    });

  return {
    start: powerAction("poweron", "Started", "started"),
    stop: powerAction("poweroff", "Stopped", "stopped"),
    shutdown: powerAction("shutdown", "Stopped", "shut down"),

    reboot: withoutArguments(async (machine, signal) => {
      if ((await machines.present(machine, signal)).status === "off") {
        throw new CloudError("machine-stopped", `${machine.name} is off.`, { fix: "Start it with -a start." });
      }
      await project.perform("POST", `/servers/${machine.id}/actions/reboot`, { signal });
      return { Rebooted: `${machine.name} was rebooted.` };
    }),

    async resize(machine, args, signal) {
      refuseOthers(args, ["size", "upgrade_disk"]);
      const { size } = required(args, "size");
      const body = { server_type: size, upgrade_disk: trueOrFalse(args, "upgrade_disk") ?? false };
      const sizes = (await project.all("server_types", signal)).map(({ name }) => name);
      if (!sizes.includes(size)) throw noSuch("server type", size, sizes);
      const { status, server_type } = await machines.present(machine, signal);
      if (server_type.name === size) return { Resized: `${machine.name} is already a ${size}.` };
      await power(machine, "shutdown", signal);
      try {
        await project.perform("POST", `/servers/${machine.id}/actions/change_type`, { signal, body });
      } finally {
        await power(machine, status === "off" ? "shutdown" : "poweron", signal);
      }
      return { Resized: `${machine.name} was resized.` };
    },
  };
}
