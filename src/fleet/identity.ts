import { isAbsolute, relative } from "node:path";
import { ConfigError, SalternError } from "../common/errors.js";
import { realPath } from "../common/files.js";
import type { MachineSpec } from "../config/config.js";
import type { Machine } from "../drivers/driver.js";
import { recordedHost } from "../drivers/saltify/machine.js";
import type { MachineRecord } from "../store/record.js";
import { acceptsRecordedKey } from "./find/evidence.js";
import { matchesProvider } from "./find/select.js";
import { type Found, isCurrent, type Target } from "./machine/target.js";
import type { Cloud, Workspace } from "./workspace.js";

// Decides which records and which listed machines are ours. Every operation gets its machines from `identify`.

export interface Inquiry {
  cloud: Cloud;
  /** Of every project. */
  records: readonly MachineRecord[];
  /** The machines of this provider that the command has settings for. */
  targets: readonly Target[];
  /** Lists the provider, in these locations too. */
  list(locations: (string | undefined)[]): Promise<Machine[]>;
}

type Placed = Pick<MachineRecord, "name" | "profile" | "location">;

export function forgetAdvice(name: string): string {
  return `If it is gone for good, run: saltern forget ${name}`;
}

/** Such a machine is no concern of a command that takes all machines, or a glob. */
export function isOtherProjects({ refusal }: Found): boolean {
  return refusal?.code === "other-project";
}

export function otherProject({ name, project, provider, driver }: MachineRecord): SalternError {
  const message = `${name} is recorded under ${provider}:${driver} for ${project ? `the project ${project}` : "another configuration"}, in a place that these settings do not describe. It was left alone.`;
  const fix = `Use -c with that configuration, or -m with the map that says where it is.${project ? ` If this is that project, moved, set \`project: ${project}\`.` : ""}`;
  return new SalternError("other-project", message, { fix });
}

/** Folders move, so a record of another folder may be ours. Two projects that were given different names are two. */
function isNamedApart({ project }: Workspace, record: MachineRecord): boolean {
  const theirs = record.project ?? project;
  return theirs !== project && !isAbsolute(theirs) && !isAbsolute(project);
}

function placeTaken({ name, project }: MachineRecord): Pick<Found, "refusal" | "inOurPlace"> {
  const message = `${name} is a machine of the project ${project}, in the place that these settings describe. It was left alone.`;
  const fix = "Use -c with that project's configuration. For a machine of your own, choose another name or place.";
  return { refusal: new SalternError("other-project", message, { fix }), inOurPlace: true };
}

/** A record of format 1 names no project, but one whose map lies in our folder is ours. */
export function isOfProject({ project, config }: Workspace, record: MachineRecord): boolean {
  if (record.project !== undefined) return record.project === project;
  const file = record.map ?? record.roster;
  return file !== undefined && isAbsolute(file) && !relative(realPath(config.dir), file).startsWith("..");
}

function isSamePlace(one: string | undefined, other: string | undefined): boolean {
  return one === undefined || other === undefined || one === other;
}

/**
 * Whether our settings would put a machine of this name and profile in this location. The provider's own location
 * counts only where a profile leaves it at that, since it is often just a default.
 */
function describer({ config }: Workspace, { cloud, targets }: Inquiry): (machine: Placed) => boolean {
  const { settings } = cloud.provider;
  const locationOf = (own: typeof settings): string | undefined => cloud.driver.locationOf?.(own);
  const byName = new Map(targets.map(({ name, spec }) => [name, locationOf(spec.settings)]));
  const byProfile = new Map<string | undefined, Set<string | undefined>>();
  const note = (profile: string | undefined, location: string | undefined): void => {
    byProfile.set(profile, (byProfile.get(profile) ?? new Set()).add(location));
  };
  for (const { name, location } of config.profiles().filter((profile) => matchesProvider(profile, cloud.label)))
    note(name, locationOf(location ? { ...settings, location } : settings));
  for (const { name, spec } of targets) note(spec.profile, byName.get(name));
  const anywhere = byProfile.size > 0 ? [...byProfile.values()].flatMap((set) => [...set]) : [locationOf(settings)];
  return ({ name, profile, location }) => {
    const described = byName.has(name) ? [byName.get(name)] : [...(byProfile.get(profile) ?? anywhere)];
    const known = described.filter((one) => one !== undefined);
    return location === undefined || known.length === 0 || known.includes(location);
  };
}

/** Clouds hand out an id again, and a copy carries the original's tags, so neither alone is enough. */
function isMachineOf(record: MachineRecord, { id, name, phase, labels }: Machine): boolean {
  if (record.machineId === undefined) return labels.token === record.token;
  if (id !== record.machineId) return false;
  return labels.token
    ? labels.token === record.token
    : record.adopted === true || name === record.name || phase === "gone";
}

function recordFinder(records: readonly MachineRecord[]): (machine: Machine) => MachineRecord | undefined {
  const index = new Map<string, MachineRecord[]>();
  for (const record of records) {
    const key = record.machineId ?? record.token;
    index.set(key, [...(index.get(key) ?? []), record]);
  }
  return (machine) =>
    [machine.id, machine.labels.token ?? ""]
      .flatMap((key) => index.get(key) ?? [])
      .find((one) => isMachineOf(one, machine));
}

/** Why the absence of a record's machine does not show that it is gone, if it does not. */
function doubtAbout(record: MachineRecord, { label }: Cloud, account: string): SalternError | undefined {
  const { name, machineId = "never finished" } = record;
  if (record.account === account) return undefined;
  if (record.account !== undefined) {
    const message = `${name} (${machineId}) is in the account ${record.account}, but the credentials of ${label} are those of ${account}.`;
    return new SalternError("wrong-account", message, {
      fix: `Use its own account's credentials. If these files serve several accounts, give each its own \`project\`. ${forgetAdvice(name)}`,
    });
  }
  const message = `${name} (${machineId}) is not in the account ${account}, and its record does not say which account it is in.`;
  const fix = `If it is in another, run saltern verify once with that one's configuration. ${forgetAdvice(name)}`;
  return new SalternError("unidentified", message, { fix });
}

async function identifyMachines(workspace: Workspace, inquiry: Inquiry): Promise<Found[]> {
  const { cloud } = inquiry;
  const { alias, driver } = cloud.provider;
  const records = inquiry.records.filter((record) => record.driver === driver);
  const account = records.length > 0 ? await cloud.account() : "";
  const isDescribed = describer(workspace, inquiry);
  const isOurs = (record: MachineRecord): boolean => {
    if (record.provider === alias && isOfProject(workspace, record)) return true;
    const inAccount = record.account === undefined ? record.provider === alias : record.account === account;
    return inAccount && isDescribed(record) && !isNamedApart(workspace, record);
  };
  const ours = records.filter(isOurs);
  const locations = [
    ...ours.map(({ location }) => location),
    ...inquiry.targets.map(({ spec }) => locationIn(cloud, spec)),
  ];
  const listed = await inquiry.list(locations);

  // Without its token, a machine of that id in another account is a stranger.
  const isTelling = (record: MachineRecord, { labels }: Machine): boolean =>
    labels.token !== undefined || (record.account ?? account) === account;
  const ourRecordOf = recordFinder(ours);
  const otherRecordOf = recordFinder(records.filter((record) => !isOurs(record)));
  const predecessorOf = recordFinder(ours.flatMap(({ predecessor }) => predecessor ?? []));
  const tokens = new Set(records.map(({ token }) => token));
  const machines = new Map<MachineRecord, Machine>();
  const unrecorded: Found[] = [];
  for (const machine of listed) {
    const { name, id, location, labels } = machine;
    const record = ourRecordOf(machine);
    if (record && !machines.has(record) && isTelling(record, machine)) {
      machines.set(record, machine);
      continue;
    }
    const other = labels.token ? otherRecordOf(machine) : undefined;
    const found: Found = { name, cloud, machine };
    if (other && isNamedApart(workspace, other) && isDescribed(other)) Object.assign(found, placeTaken(other));
    else if (other) found.refusal = otherProject(other);
    else if (predecessorOf(machine)) found.refusal = beingReplaced(machine);
    else if (labels.token && tokens.has(labels.token)) found.machine = { ...machine, labels: {}, isCopy: true };
    else if (labels.token && !isDescribed({ name, location, profile: labels.profile }))
      found.refusal = elsewhere(name, id, location);
    unrecorded.push(found);
  }

  let second: Promise<Machine[]> | undefined;
  const listAgain = (): Promise<Machine[]> => (second ??= inquiry.list(locations));
  const lookUp = async (record: MachineRecord): Promise<Machine | undefined> => {
    const { machineId, location } = record;
    if (machineId === undefined) return undefined;
    const found = cloud.driver.get
      ? [await cloud.driver.get(machineId, location, workspace.signal)]
      : await listAgain();
    return found.find((machine) => machine && isMachineOf(record, machine) && isTelling(record, machine));
  };
  const recorded = ours.map(async (record): Promise<Found> => {
    const machine = machines.get(record) ?? (await lookUp(record));
    return {
      name: record.name,
      cloud,
      machine,
      record,
      refusal: machine ? undefined : doubtAbout(record, cloud, account),
    };
  });
  return [...(await Promise.all(recorded)), ...unrecorded];
}

function beingReplaced({ name, id }: Machine): SalternError {
  const fix = `Finish that with saltern replace ${name}, or destroy both with saltern -d ${name}.`;
  return new SalternError("other-project", `${id} is the old ${name}, which is being replaced.`, { fix });
}

function elsewhere(name: string, id: string, location: string | undefined): SalternError {
  const message = `${name} (${id}) was made in ${location}, where these settings would not put it, and has no record here. It was left alone.`;
  return new SalternError("other-project", message, { fix: "If it is yours, use -m with the map that made it." });
}

export function locationIn({ driver }: Cloud, { settings }: MachineSpec): string | undefined {
  return driver.locationOf?.(settings) ?? (typeof settings.location === "string" ? settings.location : undefined);
}

/** An address that came from a secret is not recorded, and then the settings are all that there is. */
export function isSameHost({ login }: MachineRecord, { name, settings }: MachineSpec): boolean {
  if (login?.host === undefined) return true;
  return login.host === (settings.ssh_host ?? name) && (login.port ?? 22) === (settings.ssh_port ?? 22);
}

/** What our own files say of a recorded host, if they say anything. */
async function ourSettingsFor(
  { config }: Workspace,
  { name, profile }: MachineRecord,
): Promise<MachineSpec | undefined> {
  if (!config.profiles().some((one) => one.name === profile)) return undefined;
  const specs = await config.fromProfile(profile as string, [name]).catch((error) => {
    // A faulty profile describes no host.
    if (error instanceof ConfigError) return [];
    throw error;
  });
  return specs[0];
}

async function hostRefusal(
  workspace: Workspace,
  record: MachineRecord,
  target: Target | undefined,
): Promise<Pick<Found, "refusal" | "inOurPlace">> {
  if (isOfProject(workspace, record)) return {};
  const spec = target?.spec ?? (await ourSettingsFor(workspace, record));
  const isPlaced = record.login?.host !== undefined;
  if (spec && isPlaced && isSameHost(record, spec)) return isNamedApart(workspace, record) ? placeTaken(record) : {};
  if (record.project !== undefined) return { refusal: otherProject(record) };
  return { refusal: await refusalWithNoProject(workspace, record, spec, target) };
}

/** For a host whose record is of format 1. */
async function refusalWithNoProject(
  workspace: Workspace,
  record: MachineRecord,
  spec: MachineSpec | undefined,
  target: Target | undefined,
): Promise<SalternError | undefined> {
  // A host that `-b` saltified was never described by any configuration.
  if ((record.profile ?? record.map ?? record.roster) === undefined) return undefined;
  if (!spec && record.profile !== undefined) return otherProject(record);
  const accepted = await acceptsRecordedKey(workspace, record, spec);
  if (accepted !== undefined) return accepted ? undefined : otherProject(record);
  if (target) return otherProject(record);
  const message = `The record of ${record.name} (${record.login?.host}) names no project, and neither these settings nor a master show that it is of this one.`;
  const fix = `Name its map or roster, or run saltern verify once with a configuration that has its address. ${forgetAdvice(record.name)}`;
  return new SalternError("unidentified", message, { fix });
}

/** Existing hosts are known only from their records. */
async function identifyHosts(workspace: Workspace, { cloud, records, targets }: Inquiry): Promise<Found[]> {
  const { alias, driver } = cloud.provider;
  const byName = new Map(targets.map((target) => [target.name, target]));
  const hosts = records.filter((record) => record.provider === alias && record.driver === driver);
  return Promise.all(
    hosts.map(async (record) => {
      const refusal = await hostRefusal(workspace, record, byName.get(record.name));
      return { name: record.name, cloud, record, ...refusal, machine: recordedHost(record) };
    }),
  );
}

/** The provider's machines, each with its record. One that may not be touched has a `refusal`. */
export function identify(workspace: Workspace, inquiry: Inquiry): Promise<Found[]> {
  return (inquiry.cloud.existingHosts ? identifyHosts : identifyMachines)(workspace, inquiry);
}

/** Our own project's record beats any other that happens to describe a place of ours. */
export function preferOwn(workspace: Workspace, namesakes: Found[]): Found[] {
  const isOwn = ({ record }: Found): boolean => record !== undefined && isOfProject(workspace, record);
  return namesakes.some(isOwn) ? namesakes.filter((one) => isOwn(one) || !one.record) : namesakes;
}

/** Of the machines that have the target's name under its provider, those that its settings can mean. */
export function machinesMatching(workspace: Workspace, { cloud, spec }: Target, namesakes: readonly Found[]): Found[] {
  const location = cloud.driver.locationOf?.(spec.settings);
  const meant = namesakes.filter((found) => {
    const { record, machine } = found;
    if ((isOtherProjects(found) && !found.inOurPlace) || !isCurrent(found)) return false;
    if (record?.provider === cloud.provider.alias && isOfProject(workspace, record)) return true;
    return isSamePlace(location, machine?.location ?? record?.location);
  });
  return preferOwn(workspace, meant);
}
