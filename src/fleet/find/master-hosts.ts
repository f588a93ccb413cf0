import { isMapping, type Mapping } from "../../common/data.js";
import { ConfigError, messageOf } from "../../common/errors.js";
import type { Sourced } from "../../config/config.js";
import { isNoVerdict } from "../../deploy/verify.js";
import { saltifiedMachine, withState } from "../../drivers/saltify/machine.js";
import type { Master } from "../../master/master.js";
import type { Found } from "../machine/target.js";
import type { Cloud, Workspace } from "../workspace.js";
import { addressesIn } from "./evidence.js";
import { matchesProvider } from "./select.js";
import type { Survey } from "./survey.js";

const ANSWER_MS = 5000;
/** As in salt-cloud, these are too long or too fleeting for a listing. */
const OMITTED = ["cpu_flags", "disks", "pythonpath", "dns", "gpus"];

/** The masters of a provider and of its profiles, each with the settings that name it. */
export async function mastersOf({ config, masters }: Workspace, cloud: Cloud): Promise<[Master, Sourced][]> {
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

function hostOf(id: string, grains: Mapping, clouds: Cloud[]): Found {
  const mark = isMapping(grains["salt-cloud"]) ? grains["salt-cloud"] : {};
  const cloud = clouds.find(({ provider }) => matchesProvider(provider, String(mark.provider))) ?? (clouds[0] as Cloud);
  const shown = Object.fromEntries(Object.entries(grains).filter(([name]) => !OMITTED.includes(name)));
  const labels = { profile: typeof mark.profile === "string" ? mark.profile : undefined, minionId: id };
  return { name: id, cloud, machine: saltifiedMachine(id, labels, addressesIn(grains), shown) };
}

/**
 * `known`, with what the masters can add: the hosts that salt-cloud saltified, and the grains of ours. `unasked` is
 * told of a master that could not be asked; whether one was `expected` there tells how much that matters.
 */
export async function withMasterHosts(
  workspace: Workspace,
  known: Found[],
  survey: Survey,
  unasked: (message: string, expected: boolean) => void,
): Promise<Found[]> {
  const clouds = [...survey.machines.keys()].filter(({ existingHosts }) => existingHosts);
  const masters = new Map((await Promise.all(clouds.map((cloud) => mastersOf(workspace, cloud)))).flat());
  const answered = new Map<string, Found>();
  const asked = new Set<string>();
  const own = new Set(known.map(({ record }) => record));
  // A minion that another project's record claims is no host of salt-cloud's.
  const claimed = new Set(
    survey.records
      .filter((record) => record.driver === "saltify" && !own.has(record))
      .flatMap(({ minionId, masters = [] }) => masters.map((label) => `${label}/${minionId}`)),
  );
  const ourIds = new Set(known.map(({ record }) => record?.minionId));
  const ask = async ([master, spec]: [Master, Sourced]): Promise<void> => {
    const deadline = { timeoutMs: ANSWER_MS, signal: workspace.signal };
    try {
      for (const [id, { value }] of await master.call(
        { grain: "salt-cloud:driver:saltify" },
        { fun: "grains.items" },
        deadline,
      )) {
        if (isMapping(value) && (ourIds.has(id) || !claimed.has(`${master.label}/${id}`)))
          answered.set(id, hostOf(id, value, clouds));
      }
      asked.add(master.label);
    } catch (error) {
      if (!isNoVerdict(error)) throw error;
      const message = `Only the hosts that saltern saltified are known, and not those that salt-cloud did. ${messageOf(error)}`;
      unasked(message, !workspace.masters.isUnconfigured(spec));
    }
  };
  await Promise.all([...masters].map(ask));
  const ours = known.map((one): Found => {
    const { machine, record, cloud } = one;
    if (!machine || !record?.minionId || !cloud.existingHosts) return one;
    const heard = answered.get(record.minionId)?.machine;
    answered.delete(record.minionId);
    if (heard)
      return {
        ...one,
        machine: saltifiedMachine(one.name, machine.labels, [...heard.privateIps, ...heard.publicIps], heard.details),
      };
    if (record.status === "unfinished") return one;
    const wasAsked = record.masters?.some((label) => asked.has(label));
    return { ...one, machine: withState(machine, wasAsked ? "silent" : "unknown") };
  });
  return [...ours, ...answered.values()];
}

export function warnUnasked({ report }: Workspace): (message: string) => void {
  return (message) => report({ type: "warning", problem: { code: "master-not-asked", message } });
}
