import { isMapping, type Mapping } from "../../common/data.js";
import { ConfigError, messageOf } from "../../common/errors.js";
import type { Sourced } from "../../config/config.js";
import { isNoVerdict } from "../../deploy/verify.js";
import { saltifiedMachine, withState } from "../../drivers/saltify/machine.js";
import type { Master } from "../../master/master.js";
import type { Cloud, Workspace } from "../workspace.js";
import { matchesProvider } from "./select.js";
import type { Known } from "./subject.js";

const ANSWER_MS = 5000;
/** As in salt-cloud, these are too long or too fleeting for a listing. */
const OMITTED = ["cpu_flags", "disks", "pythonpath", "dns", "gpus"];

/** The masters of a provider and of its profiles, each with the settings that name it. */
async function mastersOf({ config, masters }: Workspace, cloud: Cloud): Promise<[Master, Sourced][]> {
  const profiles = config.profiles().filter((profile) => matchesProvider(profile, cloud.label));
  // A profile with faults has been warned of, and names no master that we could ask.
  const skipFaulty = (error: unknown): [] | Promise<never> =>
    error instanceof ConfigError ? [] : Promise.reject(error);
  const specs = (
    await Promise.all(profiles.map(({ name }) => config.fromProfile(name, [name]).catch(skipFaulty)))
  ).flat();
  return (specs.length > 0 ? specs : [cloud.provider]).flatMap((spec) =>
    masters.of(spec).map((master): [Master, Sourced] => [master, spec]),
  );
}

function hostOf(id: string, grains: Mapping, clouds: Cloud[]): Known {
  const mark = isMapping(grains["salt-cloud"]) ? grains["salt-cloud"] : {};
  const cloud = clouds.find(({ provider }) => matchesProvider(provider, String(mark.provider))) ?? (clouds[0] as Cloud);
  const addresses = [grains.ipv4, grains.ipv6]
    .flat()
    .filter((ip) => typeof ip === "string" && !/^(127\.|::1$)/.test(ip));
  const shown = Object.fromEntries(Object.entries(grains).filter(([name]) => !OMITTED.includes(name)));
  const labels = { profile: typeof mark.profile === "string" ? mark.profile : undefined, minionId: id };
  return { name: id, cloud, machine: saltifiedMachine(id, labels, addresses as string[], shown) };
}

/**
 * `known`, with what the masters can add: the hosts that salt-cloud saltified, and the grains of ours. `unasked` is
 * told of a master that could not be asked; whether one was `expected` there tells how much that matters.
 */
export async function withMasterHosts(
  workspace: Workspace,
  known: Known[],
  allClouds: Iterable<Cloud>,
  unasked: (message: string, expected: boolean) => void,
): Promise<Known[]> {
  const clouds = [...allClouds].filter(({ provider }) => provider.driver === "saltify");
  const masters = new Map((await Promise.all(clouds.map((cloud) => mastersOf(workspace, cloud)))).flat());
  const answered = new Map<string, Known>();
  const asked = new Set<string>();
  const ask = async ([master, spec]: [Master, Sourced]): Promise<void> => {
    const deadline = { timeoutMs: ANSWER_MS, signal: workspace.signal };
    try {
      for (const [id, { value }] of await master.call(
        { grain: "salt-cloud:driver:saltify" },
        { fun: "grains.items" },
        deadline,
      )) {
        if (isMapping(value)) answered.set(id, hostOf(id, value, clouds));
      }
      asked.add(master.label);
    } catch (error) {
      if (!isNoVerdict(error)) throw error;
      const message = `Only the hosts that saltern saltified are known, and not those that salt-cloud did. ${messageOf(error)}`;
      unasked(message, !workspace.masters.isUnconfigured(spec));
    }
  };
  await Promise.all([...masters].map(ask));
  const ours = known.map((one): Known => {
    const { machine, record, cloud } = one;
    if (!machine || !record?.minionId || !cloud.existingHosts) return one;
    const heard = answered.get(record.minionId)?.machine;
    answered.delete(record.minionId);
    if (heard)
      return {
        ...one,
        machine: saltifiedMachine(one.name, machine.labels, [...heard.privateIps, ...heard.publicIps], heard.details),
      };
    const silent = record.status !== "unfinished" && record.masters?.some((label) => asked.has(label));
    return silent ? { ...one, machine: withState(machine, "silent") } : one;
  });
  return [...ours, ...answered.values()];
}

export function warnUnasked({ report }: Workspace): (message: string) => void {
  return (message) => report({ type: "warning", problem: { code: "master-not-asked", message } });
}
