import type { Mapping } from "../../common/data.js";
import type { Problem } from "../../common/problem.js";
import type { MachineSpec, ProviderSpec } from "../../config/config.js";
import type { Access, Driver, Machine } from "../driver.js";
import type { Cloud } from "./cloud.js";
import { create } from "./create.js";
import { destroy } from "./destroy.js";
import { CloudError } from "./errors.js";
import { keyFileProblems } from "./key-file.js";
import { byName } from "./listing.js";
import { needsLogin } from "./login.js";
import { removeLoginKeys } from "./login-key.js";
import { Machines } from "./machines.js";

function keyFileOf<Own, Raw>({ keySetting }: Cloud<Own, Raw>, { settings }: MachineSpec<Own>): string | undefined {
  return keySetting && (settings[keySetting] as string | undefined);
}

async function check<Own, Raw>(
  cloud: Cloud<Own, Raw>,
  spec: MachineSpec<Own>,
  signal: AbortSignal,
): Promise<Problem[]> {
  const ofKey = await keyFileProblems(spec, cloud.keySetting ?? "", keyFileOf(cloud, spec));
  return [...ofKey, ...((await (cloud.check ?? cloud.checkOffline)?.(spec, signal)) ?? [])];
}

/** `--explain` may not have the key's passphrase. */
async function checkOffline<Own, Raw>(cloud: Cloud<Own, Raw>, spec: MachineSpec<Own>): Promise<Problem[]> {
  const ofKey = await keyFileProblems(spec, cloud.keySetting ?? "", keyFileOf(cloud, spec));
  return [...ofKey.filter(({ code }) => code !== "key-passphrase"), ...((await cloud.checkOffline?.(spec)) ?? [])];
}

function accessTo<Own, Raw>(machines: Machines<Own, Raw>, machine: Machine, spec: MachineSpec<Own>): Access {
  const { cloud } = machines;
  const anyAddress = needsLogin(spec) ? undefined : (machine.privateIps[0] ?? machine.publicIps[0]);
  const host = machines.loginAddress(machine, spec) ?? anyAddress;
  if (!host) {
    const { ssh_interface } = spec.settings as Mapping;
    const message = `${machine.name} (${machine.summary.state}) has no address${ssh_interface ? ` in ${ssh_interface}` : ""}.`;
    const fix = machine.phase === "running" ? cloud.noAddressFix : "Start it with -a start.";
    throw new CloudError("no-address", message, { fix });
  }
  const { usernames = ["root"], saltAddress = host, ...rest } = cloud.login?.(machine, spec) ?? {};
  return { host, usernames, saltAddress, keyFile: keyFileOf(cloud, spec), ...rest };
}

/** A whole driver, from what is particular to one cloud. `cloud` is a plain object: its members are used without `this`. */
export function cloudDriver<Own, Raw>(provider: ProviderSpec<Own>, cloud: Cloud<Own, Raw>): Driver<Own> {
  const machines = new Machines(provider, cloud);
  const { account, locationOf, settingKinds, blocksSuccessor, wantsLoginKey, settingsFor, adopts, close } = cloud;
  const { locations, observe, retag } = cloud;
  return {
    ...{ account, locationOf, settingKinds, wantsLoginKey, settingsFor, adopts, close },
    locations,
    staysOff: (spec) => cloud.goal?.(spec) === "exists",
    blocksSuccessor:
      blocksSuccessor &&
      ((spec) => (spec.settings.ssh_host ? "its address is fixed by ssh_host" : blocksSuccessor(spec))),
    check: (spec, signal) => check(cloud, spec, signal),
    checkOffline: (spec) => checkOffline(cloud, spec),
    catalog: cloud.catalog ?? (async () => ({})),
    functions: {
      list_nodes_min: async (_args, signal) =>
        byName(await machines.list([], signal), ({ id, summary }) => ({ state: summary.state, id })),
      ...cloud.functions,
    },
    actions: cloud.actions?.(machines) ?? {},
    list: (others, signal) => machines.list(others, signal),
    get: (id, location, signal) => machines.get({ id, location }, signal),
    create: (request) => create(machines, request),
    access: (machine, spec) => accessTo(machines, machine, spec),
    destroy: (request) => destroy(machines, request),
    async afterLogin(machine, journal, signal) {
      if (cloud.loginKeys) await removeLoginKeys(cloud.loginKeys, journal, signal);
      await cloud.afterLogin?.(machine, journal, signal);
    },
    relabel: cloud.setLabels && ((machine, labels, signal) => machines.relabel(machine, labels, signal)),
    observe:
      observe && (async (machine, spec, signal) => observe(await machines.asListed(machine, signal), spec, signal)),
    retag:
      retag &&
      (async (machine, spec, before, signal) => retag(await machines.present(machine, signal), spec, before, signal)),
  };
}
