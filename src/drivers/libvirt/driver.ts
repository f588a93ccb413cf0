import { userInfo } from "node:os";
import {
  type Action,
  AskOnce,
  CloudError,
  cloudDriver,
  type Driver,
  type DriverContext,
  type Machine,
  type Machines,
  type Mapping,
  needsLogin,
  ONE_OF_A_NAME,
  refuseOthers,
  SharedPoll,
  trueOrFalse,
  uuidOf,
  waitFor,
  withoutArguments,
} from "../kit/index.js";
import { check, checkOffline } from "./check.js";
import { buildAndStart, define } from "./create.js";
import { removeDomain, removeOrphans } from "./destroy.js";
import { type Domain, Domains, isOff, isRunning, labelsXml, sizeOf, toMachine } from "./domains.js";
import { keyFileOf, type LibvirtProvider, type LibvirtSettings, usesCloudInit } from "./settings.js";
import { listPools } from "./storage.js";
import { Virsh } from "./virsh.js";
import { all, parse, textAt } from "./xml.js";

export interface Hypervisor {
  virsh: Virsh;
  domains: Domains;
  /** What the checks have been told of pools, networks and base domains. */
  answers: AskOnce;
}

/** libvirt's own host UUID will not do: where it cannot read the firmware's, it makes up a new one at each start. */
async function accountOf(virsh: Virsh, signal: AbortSignal): Promise<string> {
  const [uri = "", host, sysinfo] = await virsh.read(
    [["uri"], ["hostname"], ["sysinfo"]],
    signal,
    ([name]) => name === "sysinfo",
  );
  const { protocol, pathname, username, searchParams } = new URL(uri);
  // One host may run several daemons, each on a socket of its own.
  const socket = searchParams.has("socket") ? ` at ${searchParams.get("socket")}` : "";
  const where = `${protocol.replace(/(\+.*)?:$/, "")}:///${pathname.slice(1)}${socket}`;
  if (pathname === "/session") return `${where} of ${username || userInfo().username} on ${host}`;
  const uuid = sysinfo && all(parse(sysinfo), "system/entry").find((entry) => textAt(entry, "@name") === "uuid");
  return `${where} on ${host}${uuid ? ` (${uuid.textContent})` : ""}`;
}

function powerActions({ domains }: Hypervisor, machines: Machines<LibvirtSettings, Domain>): Record<string, Action> {
  const result = (domain: Domain, action: string): Mapping => ({ state: toMachine(domain).summary.state, action });
  async function start(machine: Machine, signal: AbortSignal): Promise<Domain> {
    if ((await machines.present(machine, signal)).build?.ready === false) {
      const fix = "Run the command that creates it again, or destroy it.";
      throw new CloudError("action-failed", `The disks of ${machine.name} are not complete.`, { fix });
    }
    const commands: Record<string, string[]> = {
      "shut off": ["start"],
      paused: ["resume"],
      pmsuspended: ["dompmwakeup"],
    };
    await domains.change(machine.id, signal, ({ state }) => commands[state]);
    return machines.until(machine, "run", isRunning, machines.waiting(signal));
  }
  async function stop(machine: Machine, force: boolean, signal: AbortSignal): Promise<Domain> {
    const message = `${machine.name} has not shut down in wait_for_ip_timeout.`;
    const onTimeout = () => new CloudError("action-failed", message, { fix: "To cut its power, add force=true." });
    // A guest that is still booting misses the request, so it is repeated.
    async function askAndLook(): Promise<Domain | undefined> {
      let refusal: unknown;
      const ask = (now: Domain) => (force ? ["destroy"] : isRunning(now) ? ["shutdown"] : undefined);
      await domains
        .change(machine.id, signal, (now) => (isOff(now) ? undefined : ask(now)))
        .catch((error) => {
          refusal = error;
        });
      const domain = await machines.present(machine, signal);
      if (isOff(domain)) return domain;
      if (refusal) throw refusal;
    }
    return waitFor(`${machine.name} to stop`, askAndLook, { ...machines.waiting(signal), intervalMs: 1000, onTimeout });
  }
  function forced(args: Record<string, string>): boolean {
    refuseOthers(args, ["force"]);
    return trueOrFalse(args, "force") ?? false;
  }
  return {
    start: withoutArguments(async (machine, signal) => result(await start(machine, signal), "start")),
    stop: async (machine, args, signal) => result(await stop(machine, forced(args), signal), "stop"),
    // `virsh reboot` gives no sign of whether the guest has obeyed.
    async reboot(machine, args, signal) {
      await stop(machine, forced(args), signal);
      return result(await start(machine, signal), "reboot");
    },
  };
}

async function images({ virsh, domains }: Hypervisor, signal: AbortSignal): Promise<Mapping> {
  const [pools, every] = await Promise.all([listPools(virsh, signal), domains.list(signal)]);
  const disks = every.flatMap((domain) => toMachine(domain).details.disks as string[]);
  const spare = pools.flatMap(({ volumes }) => volumes).filter(({ path }) => !disks.includes(path));
  const isShared = (name: string): boolean => spare.filter((volume) => volume.name === name).length > 1;
  return Object.fromEntries(spare.map((volume) => [isShared(volume.name) ? volume.path : volume.name, volume]));
}

export function libvirtDriver(provider: LibvirtProvider, { report }: DriverContext): Driver<LibvirtSettings> {
  const virsh = new Virsh(provider, report);
  const domains = new Domains(virsh, provider.settings);
  const hypervisor = { virsh, domains, answers: new AskOnce() };
  const byId = async (ids: string[], signal: AbortSignal) =>
    new Map((await domains.some(ids, signal)).map((domain) => [domain.id, domain]));

  return cloudDriver<LibvirtSettings, Domain>(provider, {
    title: "libvirt",
    noun: "domain",
    account: (signal) => accountOf(virsh, signal),
    check: (spec, signal) => check(hypervisor, spec, signal),
    checkOffline,
    catalog: async (kind, signal) => (kind === "images" ? images(hypervisor, signal) : {}),

    list: (_locations, signal) => domains.list(signal),
    get: (id, _location, signal) => domains.get(id, signal),
    withToken: (token, _location, signal) => domains.some([uuidOf(token)], signal),
    poll: () => new SharedPoll(byId, provider.settings.wait_for_ip_interval * 10),
    read: toMachine,

    launch: (request) => define(hypervisor, request),
    setUp: (id, request) => buildAndStart(hypervisor, id, request),
    goal: (spec) => (needsLogin(spec) && !spec.settings.ssh_host ? "address" : "running"),
    setLabels: (domain, labels, signal) => domains.setMetadata(domain, "labels", labelsXml(labels), signal),
    wantsLoginKey: (spec) => usesCloudInit(spec) && !keyFileOf(spec),
    noAddressFix:
      "Watch it boot with virsh console. It must ask for an address by DHCP, or run the agent: see ip_source.",
    keySetting: "private_key",
    login: ({ details }) => ({ port: details.ssh_port as number | undefined }),

    remove: (domain, removal) => removeDomain(hypervisor, domain, removal),
    removeConfirms: true,
    cleanUp: (removal) => removeOrphans(hypervisor, removal),

    actions: (machines) => powerActions(hypervisor, machines),
    settingKinds: {
      fixed: [
        ...["base_domain", "image", "image_file", "clone_strategy", "pool", "disk_size", "memory", "num_cpus"],
        ...["network", "bridge", "virt_type", "firmware", "cloud_init"],
      ],
      tags: [],
    },
    observe: (domain, { settings }) =>
      Object.fromEntries(Object.entries(sizeOf(domain)).filter(([key]) => key in settings)),
    blocksSuccessor: () => ONE_OF_A_NAME,
  });
}
