import type { Action as CloudAction, Droplet } from "digitalocean-js";
import { type Action, type Machine, SalternError } from "../kit/index.js";
import type { Account } from "./account.js";
import { isBusy } from "./failure.js";
import type { Services } from "./services.js";

export interface Errand {
  /** The path of the thing's actions. */
  path: string;
  type: string;
  /** Completes "DigitalOcean failed to ...". */
  subject: string;
  send(services: Services): Promise<CloudAction>;
}

/** Starts an action once, whatever replies are lost, and waits for it to complete. */
export async function perform(account: Account, errand: Errand, signal: AbortSignal): Promise<CloudAction> {
  const { path, type, subject, send } = errand;
  const history = () =>
    account.call({ signal, pages: "actions" }, ({ other }) => other<CloudAction[]>("GET", path, "actions"));
  const before = new Set((await history()).map(({ id }) => id));
  const { timeoutMs } = account.waiting(signal);
  const action = await account.makeOnce({
    signal,
    make: () => account.call({ signal, patience: (error) => (isBusy(error) ? timeoutMs : undefined) }, send),
    find: async () => (await history()).find((one) => !before.has(one.id) && one.type.startsWith(type)),
  });
  return account.finish(action, subject, signal);
}

export function dropletActions(account: Account): Record<string, Action> {
  async function present({ id, name }: Machine, signal: AbortSignal): Promise<Droplet> {
    const droplet = (await account.byId.once(id, signal)) ?? (await account.droplet(id, { signal }));
    if (!droplet) throw new SalternError("machine-gone", `${name} (droplet ${id}) no longer exists.`);
    return droplet;
  }

  async function power(
    { id, name }: Droplet,
    [verb, type, status]: [string, string, string],
    send: (services: Services["power"]) => Promise<CloudAction>,
    signal: AbortSignal,
  ) {
    const errand = { path: `/droplets/${id}/actions`, type, subject: `${verb} ${name}` };
    const action = await perform(account, { ...errand, send: ({ power }) => send(power) }, signal);
    // A completed shutdown only means that the droplet was told.
    const arrived = (droplet: Droplet | undefined) => droplet?.status === status;
    await account.byId.until(`${name} to be ${status}`, `${id}`, arrived, account.waiting(signal));
    return { success: true, action: action.type, state: action.status };
  }

  const already = (action: string, status: string, word: string) => ({
    success: true,
    action,
    status,
    msg: `Machine is already ${word}.`,
  });

  return {
    show_instance: (machine, _args, signal) => present(machine, signal),
    async start(machine, _args, signal) {
      const droplet = await present(machine, signal);
      if (droplet.status === "active") return already("start", "active", "running");
      return power(droplet, ["start", "power_on", "active"], (on) => on.powerOnDroplet(droplet.id), signal);
    },
    async stop(machine, _args, signal) {
      const droplet = await present(machine, signal);
      if (droplet.status === "off") return already("stop", "off", "off");
      return power(droplet, ["stop", "shutdown", "off"], (on) => on.shutdownDroplet(droplet.id), signal);
    },
    async reboot(machine, _args, signal) {
      const droplet = await present(machine, signal);
      if (droplet.status === "off") {
        throw new SalternError("machine-stopped", `${machine.name} is off.`, { fix: "Start it with -a start." });
      }
      return power(droplet, ["reboot", "reboot", "active"], (on) => on.rebootDroplet(droplet.id), signal);
    },
  };
}
