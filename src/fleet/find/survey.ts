import { ConfigError, describeError, SalternError } from "../../common/errors.js";
import type { ProviderSpec } from "../../config/config.js";
import type { Machine } from "../../drivers/driver.js";
import { recordPath } from "../../store/names.js";
import type { MachineRecord, RecordKey } from "../../store/record.js";
import type { DamagedRecord } from "../../store/store.js";
import { type Inquiry, identify, isOtherProjects, machinesMatching } from "../identity.js";
import type { Found, Target } from "../machine/target.js";
import type { Cloud, Workspace } from "../workspace.js";
import { matchesProvider } from "./select.js";

/** The records, and then what the providers list. In that order, a machine is never newer than the listing. */
export interface Survey {
  /** Of every project. */
  records: MachineRecord[];
  damaged: DamagedRecord[];
  /** The providers that were asked, each with its machines. */
  machines: Map<Cloud, Found[]>;
  /** By `alias:driver`. */
  unasked: Map<string, SalternError>;
}

export function notAsked(label: string, cause: unknown): SalternError {
  const message = `The provider ${label} could not be asked. ${describeError(cause)}`;
  return new SalternError("provider-unreachable", message, { cause });
}

/** For a record whose provider has left the configuration: its machine may well exist. */
export function notConfigured({ name, provider, driver }: RecordKey): string {
  const advice = `Put that provider back, or use -c with the folder that has it. To let it go: saltern forget ${name}`;
  return `${name} was made under ${provider}:${driver}, which is not configured. ${advice}`;
}

export function unaskedIn({ unasked }: Survey): string[] {
  return [...unasked.values()].map(describeError);
}

export function isSurveyed({ machines, unasked }: Survey, { provider, driver }: RecordKey): boolean {
  const label = `${provider}:${driver}`;
  return unasked.has(label) || [...machines.keys()].some((cloud) => cloud.label === label);
}

/** The wanted records that cannot be read, under the providers that were asked: what is wrong with each, by name. */
export function damagedIn(survey: Survey, isWanted: (name: string) => boolean): Map<string, string> {
  const relevant = survey.damaged.filter((record) => isWanted(record.name) && isSurveyed(survey, record));
  return new Map(relevant.map(({ name, message }) => [name, message]));
}

/** Lists the provider's own location, its profiles', and `locations`. */
export function listCloud(
  { config, signal }: Workspace,
  cloud: Cloud,
  locations: (string | undefined)[],
): Promise<Machine[]> {
  const profiles = config.profiles().filter((profile) => matchesProvider(profile, cloud.label));
  const all = [...profiles.map(({ location }) => location), ...locations].filter((one) => one !== undefined);
  return cloud.driver.list([...new Set(all)], signal);
}

/** Any failure to ask is `provider-unreachable`. */
export async function askProvider(workspace: Workspace, inquiry: Inquiry): Promise<Found[]> {
  try {
    return await identify(workspace, inquiry);
  } catch (error) {
    workspace.signal.throwIfAborted();
    throw error instanceof ConfigError ? error : notAsked(inquiry.cloud.label, error);
  }
}

/** Asks the providers side by side. `targets` add the places that only a map names. */
export async function survey(workspace: Workspace, clouds: Cloud[], targets: readonly Target[] = []): Promise<Survey> {
  const { records, damaged } = await workspace.records({ fresh: true });
  const unasked = new Map<string, SalternError>();
  const asked = await Promise.all(
    [...new Set(clouds)].map(async (cloud): Promise<[Cloud, Found[]][]> => {
      const list: Inquiry["list"] = (locations) => listCloud(workspace, cloud, locations);
      try {
        const own = targets.filter((target) => target.cloud === cloud);
        return [[cloud, await askProvider(workspace, { cloud, records, list, targets: own })]];
      } catch (error) {
        if (!(error instanceof SalternError) || workspace.signal.aborted) throw error;
        unasked.set(cloud.label, error);
        return [];
      }
    }),
  );
  return { records, damaged, machines: new Map(asked.flat()), unasked };
}

/** Asks only the providers of these machines. */
export function surveyFor(workspace: Workspace, targets: Target[]): Promise<Survey> {
  return survey(
    workspace,
    targets.map(({ cloud }) => cloud),
    targets,
  );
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
  const { config } = workspace;
  const { records, damaged } = await workspace.records();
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

export async function surveyAll(
  workspace: Workspace,
  selector: string | undefined,
  targets: Target[] = [],
): Promise<Survey> {
  const { clouds, unopened } = await openClouds(workspace, selector);
  const found = await survey(workspace, clouds, targets);
  return { ...found, unasked: new Map([...unopened, ...found.unasked]) };
}

/** Each machine once, even if two aliases see it: under the one that has its record, or else the first. */
export function allIn({ machines }: Pick<Survey, "machines">): Found[] {
  const rank = (found: Found): number => {
    if (isOtherProjects(found)) return 0;
    return !found.record ? 1 : found.record.provider === found.cloud.provider.alias ? 3 : 2;
  };
  const distinct = new Map<string, Found>();
  for (const found of [...machines.values()].flat()) {
    const { cloud, machine, record } = found;
    // Two accounts may well use the same ids.
    const listed = machine &&
      !cloud.existingHosts && [cloud.provider.driver, machine.id, machine.name, machine.labels.token];
    const key = JSON.stringify(listed || recordPath(record as MachineRecord));
    const rival = distinct.get(key);
    if (!rival || rank(found) > rank(rival)) distinct.set(key, found);
  }
  return [...distinct.values()];
}

/** Gives the machines that a target's settings can mean. */
export function matcherOf(workspace: Workspace, { machines }: Pick<Survey, "machines">): (target: Target) => Found[] {
  const index = new Map<string, Found[]>();
  const keyOf = ({ cloud, name }: Found): string => `${cloud.label}/${name}`;
  for (const found of [...machines.values()].flat())
    index.set(keyOf(found), [...(index.get(keyOf(found)) ?? []), found]);
  return (target) => machinesMatching(workspace, target, index.get(keyOf(target)) ?? []);
}
