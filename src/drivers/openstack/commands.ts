import {
  type Action,
  badArgument,
  CloudError,
  type DriverFunction,
  didYouMean,
  type Machine,
  type Machines,
  refuseOthers,
  required,
  trueOrFalse,
  withoutArguments,
} from "../kit/index.js";
import type { Api } from "./api.js";
import { type Kind, LISTINGS, listOf } from "./catalog.js";
import { pathOf, type Server, taskOf } from "./servers.js";
import type { OpenStackSettings } from "./settings.js";

const WAYS_TO_START: Record<string, string> = {
  PAUSED: "unpause",
  SUSPENDED: "resume",
  SHELVED: "unshelve",
  SHELVED_OFFLOADED: "unshelve",
};

export function powerActions(api: Api, machines: Machines<OpenStackSettings, Server>): Record<string, Action> {
  /** Nova notes its task before it answers, so a server with no task has either done it or failed to. */
  async function outcome(machine: Machine, action: string, status: string, signal: AbortSignal) {
    const server = await machines.until(machine, action, (now) => !taskOf(now), machines.waiting(signal));
    if (server.status === status) return { state: status, action };
    const reason = server.fault ? `: ${server.fault.message}` : "";
    throw new CloudError("action-failed", `${machine.name} did not ${action}. It is ${server.status}${reason}.`);
  }

  async function switchTo(machine: Machine, action: "start" | "stop", status: string, signal: AbortSignal) {
    const server = await machines.present(machine, signal);
    if (server.status !== status) {
      const body = { [(action === "start" && WAYS_TO_START[server.status]) || `os-${action}`]: null };
      await api
        .call("compute", "POST", pathOf(machine.id, "/action"), { body, signal, repeatable: true })
        .catch(async (error) => {
          // After a lost reply, the second request finds the first one under way or done.
          const now = error instanceof CloudError && error.status === 409 && (await machines.present(machine, signal));
          if (!now || (now.status !== status && !taskOf(now))) throw error;
        });
    }
    return outcome(machine, action, status, signal);
  }

  return {
    start: withoutArguments((machine, signal) => switchTo(machine, "start", "ACTIVE", signal)),
    stop: withoutArguments((machine, signal) => switchTo(machine, "stop", "SHUTOFF", signal)),
    async reboot(machine, args, signal) {
      refuseOthers(args, ["force"]);
      const body = { reboot: { type: trueOrFalse(args, "force") ? "HARD" : "SOFT" } };
      await api.call("compute", "POST", pathOf(machine.id, "/action"), { body, signal });
      return outcome(machine, "reboot", "ACTIVE", signal);
    },
    async request_instance({ name }) {
      throw badArgument(`${name} exists already.`, "To make a server and install nothing, use -p with --no-deploy.");
    },
  };
}

export function functions(api: Api): Record<string, DriverFunction> {
  return {
    list_networks: (_args, signal) => listOf(api, "network", signal),
    async list_subnets(args, signal) {
      const { network } = required(args, "network");
      const networks = await listOf(api, "network", signal);
      const named = networks.filter(({ id, name }) => id === network || name === network);
      if (named.length > 0) return listOf(api, "subnet", signal, { network_id: named.map(({ id }) => id) });
      const names = networks.map(({ name }) => name);
      throw badArgument(`The project has no network "${network}".`, didYouMean(network, names));
    },
    /** salt-cloud's reaches every method of its Python library. These are the ones that list. */
    async call(args, signal) {
      const { func } = required(args, "func");
      refuseOthers(args, ["func"]);
      const kinds = new Map(Object.keys(LISTINGS).map((kind) => [`list_${kind}s`, kind as Kind]));
      const kind = kinds.get(func);
      if (kind) return listOf(api, kind, signal);
      throw badArgument(`func=${func} is not supported.`, `Use one of ${[...kinds.keys()].join(", ")}.`);
    },
  };
}
