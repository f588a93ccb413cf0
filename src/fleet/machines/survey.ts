import { ConfigError, describeError, SalternError } from "../../common/errors.js";
import type { ProviderSpec } from "../../config/config.js";
import type { Machine } from "../../drivers/driver.js";
import type { MachineRecord, RecordKey } from "../../store/record.js";
import type { DamagedRecord } from "../../store/store.js";
import type { Cloud, Workspace } from "../workspace.js";
import { matchesProvider } from "./select.js";
import { type Known, keyOf, keyText, type Subject } from "./subject.js";

/** The records, and then what the providers list. In that order, a machine is never newer than the listing. */
export interface Survey {
  records: Map<string, MachineRecord>;
  damaged: DamagedRecord[];
  listings: Map<Cloud, Machine[]>;
  /** By `alias:driver`. */
  unasked: Map<string, SalternError>;
}

function isUnder({ provider }: Cloud, key: RecordKey): boolean {
  return key.provider === provider.alias && key.driver === provider.driver;
}

export function isRecordOf(record: MachineRecord, machine: Machine): boolean {
  return record.machineId === machine.id || record.token === machine.labels.token;
}

export function notAsked(label: string, cause: unknown): SalternError {
  const message = `The provider ${label} could not be asked. ${describeError(cause)}`;
  return new SalternError("provider-unreachable", message, { cause });
}

/** For a record whose provider has left the configuration: its machine may well exist. */
export function notConfigured({ name, provider, driver }: RecordKey): string {
  const advice = "Put that provider back, or use -c with the folder that has it.";
  return `${name} was made under ${provider}:${driver}, which is not configured. ${advice}`;
}

export function unaskedIn({ unasked }: Survey): string[] {
  return [...unasked.values()].map(describeError);
}

/** The wanted records that cannot be read, under the providers that were listed: what is wrong with each, by name. */
export function damagedIn({ damaged, listings }: Survey, isWanted: (name: string) => boolean): Map<string, string> {
  const clouds = [...listings.keys()];
  const relevant = damaged.filter((record) => isWanted(record.name) && clouds.some((cloud) => isUnder(cloud, record)));
  return new Map(relevant.map(({ name, message }) => [name, message]));
}

/** Lists the provider's own location, its profiles', and `locations`. */
export async function listCloud(workspace: Workspace, cloud: Cloud, locations: unknown[]): Promise<Machine[]> {
  const profiles = workspace.config.profiles().filter((profile) => matchesProvider(profile, cloud.label));
  const all = [...profiles.map(({ location }) => location), ...locations].filter((one) => typeof one === "string");
  try {
    return await cloud.driver.list([...new Set(all)], workspace.signal);
  } catch (error) {
    workspace.signal.throwIfAborted();
    throw error instanceof ConfigError ? error : notAsked(cloud.label, error);
  }
}

/** Asks the providers side by side. `locationsOf` adds places that only a map names. */
export async function survey(
  workspace: Workspace,
  clouds: Cloud[],
  locationsOf: (cloud: Cloud) => unknown[] = () => [],
): Promise<Survey> {
  const { records, damaged } = await (await workspace.store()).list(workspace.signal);
  const failures = new Map<string, SalternError>();
  const asked = await Promise.all(
    [...new Set(clouds)].map(async (cloud): Promise<[Cloud, Machine[]][]> => {
      const recorded = records.filter((record) => isUnder(cloud, record)).map(({ location }) => location);
      try {
        return [[cloud, await listCloud(workspace, cloud, [...recorded, ...locationsOf(cloud)])]];
      } catch (error) {
        if (!(error instanceof SalternError) || workspace.signal.aborted) throw error;
        failures.set(cloud.label, error);
        return [];
      }
    }),
  );
  const byKey = new Map(records.map((record) => [keyText(record), record]));
  return { records: byKey, damaged, listings: new Map(asked.flat()), unasked: failures };
}

export function locationsUnder(cloud: Cloud, subjects: Iterable<Subject>): unknown[] {
  return [...subjects].filter((one) => one.cloud === cloud).map(({ spec }) => spec.settings.location);
}

/** Asks only the providers of these machines. */
export function surveyFor(workspace: Workspace, subjects: Subject[]): Promise<Survey> {
  const clouds = subjects.map(({ cloud }) => cloud);
  return survey(workspace, clouds, (cloud) => locationsUnder(cloud, subjects));
}

/** `-b` and a roster need no provider in a file, but their hosts must be found again. */
async function bareSaltify({ config }: Workspace, selector: string | undefined): Promise<ProviderSpec[]> {
  const { provider } = await config.withoutProfile("host", "saltify");
  const written = config.providerNames().some(({ alias, driver }) => alias === provider.alias && driver === "saltify");
  return written || (selector !== undefined && !matchesProvider(provider, selector)) ? [] : [provider];
}

/** Every provider that `selector` matches, or all. One that cannot be opened counts as one that could not be asked. */
export async function openClouds(
  workspace: Workspace,
  selector: string | undefined,
): Promise<{ clouds: Cloud[]; unopened: Map<string, SalternError> }> {
  const { config, signal } = workspace;
  const { records, damaged } = await (await workspace.store()).list(signal);
  const bare = [...records, ...damaged].some(({ provider, driver }) => provider === "saltify" && driver === "saltify")
    ? await bareSaltify(workspace, selector)
    : [];
  const onlyBare = bare.length > 0 && selector && !config.providerNames().some((one) => matchesProvider(one, selector));
  const { usable, broken } = onlyBare ? { usable: [], broken: [] } : await config.providers(selector);
  const unopened = new Map<string, SalternError>();
  const note = (label: string, error: unknown): [] => {
    unopened.set(label, notAsked(label, error));
    return [];
  };
  for (const { alias, driver, problems } of broken) note(`${alias}:${driver}`, new ConfigError(problems));
  const clouds = await Promise.all(
    [...usable, ...bare].map((provider) =>
      workspace.cloud(provider).catch((error) => {
        if (selector !== undefined && error instanceof ConfigError) throw error;
        return note(`${provider.alias}:${provider.driver}`, error);
      }),
    ),
  );
  return { clouds: clouds.flat(), unopened };
}

export async function surveyAll(workspace: Workspace, selector: string | undefined): Promise<Survey> {
  const { clouds, unopened } = await openClouds(workspace, selector);
  const found = await survey(workspace, clouds);
  return { ...found, unasked: new Map([...unopened, ...found.unasked]) };
}

/**
 * Each machine once, even if two aliases see it: under the one that has its record, or else the first. A record whose
 * machine is not listed is there too, with no machine.
 */
export function knownIn({ records, listings }: Survey): Known[] {
  const known = new Map<string, Known>();
  for (const [cloud, machines] of listings) {
    const own = [...records.values()].filter((record) => isUnder(cloud, record));
    const byToken = new Map(own.map((record) => [record.token, record]));
    const byId = new Map(own.map((record) => [record.machineId, record]));
    const unlisted = new Set(own);
    for (const machine of machines) {
      const record = byId.get(machine.id) ?? byToken.get(machine.labels.token ?? "");
      const identity = JSON.stringify([
        cloud.existingHosts ? cloud.label : cloud.provider.driver,
        machine.id,
        machine.name,
        // Two accounts may well use the same ids.
        machine.labels.token,
      ]);
      if (record) unlisted.delete(record);
      if (known.has(identity) && (!record || known.get(identity)?.record)) continue;
      known.set(identity, { name: record?.name ?? machine.name, cloud, machine, record });
    }
    for (const record of unlisted) known.set(keyText(record), { name: record.name, cloud, record });
  }
  return [...known.values()];
}

/** Terminated machines do not count, but a record of one has yet to be cleared away. */
export function isCurrent({ machine, record }: Known): boolean {
  return record !== undefined || (machine !== undefined && machine.phase !== "gone");
}

export function liveMachine({ machine }: Known): Machine | undefined {
  return machine?.phase === "gone" ? undefined : machine;
}

/** The record as it is now that the lock is ours. One of another machine of that name is not this machine's. */
export async function currentRecord(
  workspace: Workspace,
  subject: Known,
  signal: AbortSignal,
): Promise<MachineRecord | undefined> {
  const record = await (await workspace.store()).get(keyOf(subject), signal);
  if (!record || subject.cloud.existingHosts) return record;
  return record.token === subject.record?.token || (subject.machine && isRecordOf(record, subject.machine))
    ? record
    : undefined;
}
