import type { Action as CloudAction, Droplet } from "digitalocean-js";
import { type Action, CloudError, type Machine, type Machines, withoutArguments } from "../kit/index.js";
import type { Account } from "./account.js";
import type { DigitalOceanSettings } from "./settings.js";

export type ActionRequest = { type: string; droplet_id?: number };

/** Starts an action once, whatever replies are lost. `path` is that of the thing's actions. */
export async function startAction(
  account: Account,
  path: string,
  body: ActionRequest,
  signal: AbortSignal,
  /** Stands for an action that has had its effect and is not listed. */
  unlisted?: () => Promise<CloudAction | undefined>,
): Promise<CloudAction> {
  const history = () => account.fetch<CloudAction[]>("GET", path, "actions", { signal, pages: "actions" });
  const before = new Set((await history()).map(({ id }) => id));
  return account.makeOnce({
    signal,
    make: () => account.fetch<CloudAction>("POST", path, "action", { ...account.whenFree(signal), body }),
    find: async () =>
      (await history()).find((one) => !before.has(one.id) && one.type.startsWith(body.type)) ?? unlisted?.(),
  });
}

export function dropletActions(
  account: Account,
  machines: Machines<DigitalOceanSettings, Droplet>,
): Record<string, Action> {
  async function power(machine: Machine, verb: string, type: string, status: string, signal: AbortSignal) {
    const started = await startAction(account, `/droplets/${machine.id}/actions`, { type }, signal);
    const action = await account.finish(started, `${verb} ${machine.name}`, signal);
    // A completed shutdown only means that the droplet was told.
    await machines.until(machine, `be ${status}`, (droplet) => droplet.status === status, account.waiting(signal));
    return { success: true, action: action.type, state: action.status };
  }

  function switchTo(status: string, word: string, verb: string, type: string): Action {
    return withoutArguments(async (machine, signal) => {
      if ((await machines.present(machine, signal)).status !== status)
        return power(machine, verb, type, status, signal);
      return { success: true, action: verb, status, msg: `Machine is already ${word}.` };
    });
  }

  return {
    show_instance: (machine, _args, signal) => machines.present(machine, signal),
    start: switchTo("active", "running", "start", "power_on"),
    stop: switchTo("off", "off", "stop", "shutdown"),
    reboot: withoutArguments(async (machine, signal) => {
      if ((await machines.present(machine, signal)).status === "off") {
        throw new CloudError("machine-stopped", `${machine.name} is off.`, { fix: "Start it with -a start." });
      }
      return power(machine, "reboot", "reboot", "active", signal);
    }),
  };
}
