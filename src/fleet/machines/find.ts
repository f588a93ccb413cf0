import { ConfigError, describeError, SalternError } from "../../common/errors.js";
import { isGlob } from "../../common/glob.js";
import type { Selection } from "../api.js";
import type { Workspace } from "../workspace.js";
import { warnUnasked, withMasterHosts } from "./master-hosts.js";
import { withRecordedProfiles } from "./recall.js";
import { chooseSpecs, isFromFile, readSpecs } from "./select.js";
import { headOfMap, type Known, keyOf, keyText, type Subject, subjectOf } from "./subject.js";
import {
  damagedIn,
  isCurrent,
  knownIn,
  notConfigured,
  type Survey,
  surveyAll,
  surveyFor,
  unaskedIn,
} from "./survey.js";
import { namesFor, pick } from "./targets.js";

/** A known machine, with its settings if a map or roster gave them. */
export type Found = Known & Partial<Subject>;

export interface Search {
  found: Found[];
  /** Names that no machine has. */
  missing: string[];
  /** What could not be asked or told apart. No machine that it concerns is in `found`. */
  errors: string[];
  survey: Survey;
}

function ambiguous(name: string, candidates: Known[]): string {
  const oneProvider = candidates.every(({ cloud }) => cloud === candidates[0]?.cloud);
  const list = candidates.map(({ cloud, machine }) =>
    cloud.existingHosts ? cloud.label : `${cloud.label} (${machine?.id ?? "gone"})`,
  );
  const fix = oneProvider ? "Give the id in place of the name." : "Say which with --provider.";
  return describeError(
    new SalternError("ambiguous-name", `${name} is ambiguous: there is one under ${list.join(" and ")}.`, { fix }),
  );
}

/** Each machine of a map or roster, under its own provider. One that does not exist has neither machine nor record. */
export async function findInFile(
  workspace: Workspace,
  selection: Selection,
): Promise<Search & { found: (Found & Subject)[] }> {
  const { map, roster, profile } = selection;
  const read = await readSpecs(workspace.config, selection);
  const isBareRoster = map === undefined && roster !== undefined && profile === undefined;
  const all = isBareRoster ? await withRecordedProfiles(workspace, roster, read) : read;
  const chosen = chooseSpecs(all, selection);
  const head = map === undefined ? undefined : headOfMap(all);
  const subjects = await Promise.all(chosen.map((spec) => subjectOf(workspace, spec, head)));
  const surveyed = await surveyFor(workspace, subjects);
  const errors = unaskedIn(surveyed);
  const index = new Map<string, Known[]>();
  // One provider at a time: a machine that two aliases see is wanted under the map's.
  for (const listing of surveyed.listings) {
    for (const known of knownIn({ ...surveyed, listings: new Map([listing]) }).filter(isCurrent)) {
      index.set(keyText(keyOf(known)), [...(index.get(keyText(keyOf(known))) ?? []), known]);
    }
  }
  const damaged = new Map(surveyed.damaged.map((record) => [keyText(record), record.message]));
  const found = subjects.flatMap((subject) => {
    const key = keyText(keyOf(subject));
    const namesakes = index.get(key) ?? [];
    const known = namesakes.find(({ record }) => record) ?? namesakes[0];
    const fault =
      damaged.get(key) ?? (namesakes.length > 1 && !known?.record ? ambiguous(subject.name, namesakes) : undefined);
    if (fault) errors.push(fault);
    return fault || surveyed.unasked.has(subject.cloud.label) ? [] : { ...subject, ...known };
  });
  return { found, missing: [], errors, survey: surveyed };
}

export async function providerOf({ config }: Workspace, { provider, profile }: Selection): Promise<string | undefined> {
  if (provider !== undefined || profile === undefined) return provider;
  const [spec] = await config.fromProfile(profile, [profile]);
  return `${spec?.provider.alias}:${spec?.provider.driver}`;
}

function withoutProvider({ records, damaged }: Survey, name: string): string | undefined {
  const record = [...records.values(), ...damaged].find((one) => one.name === name);
  return record && notConfigured(record);
}

/** Taken as the name of a machine that is gone, it would let a destroy succeed and leave them all. */
function refuseInexact(name: string, known: Known[]): void {
  const names = known.map((one) => one.name);
  const meant = isGlob(name) ? namesFor(name, names) : names.filter((other) => other.startsWith(`${name}.`));
  if (meant.length === 0) return;
  const message = `"${name}" is a ${isGlob(name) ? "glob" : "short name"}, and -d and -a take exact names.`;
  throw new ConfigError({ code: "bad-target", message, fix: `Give the names, such as ${meant[0]}, or a map.` });
}

/**
 * Machines by exact name or id, or those of a map or roster. A name is refused while a provider that might also have it
 * cannot be asked.
 */
export async function findByName(workspace: Workspace, selection: Selection): Promise<Search> {
  if (isFromFile(selection)) return findInFile(workspace, selection);
  const wanted = [...new Set(selection.names)].map((name) => ({ name }));
  const names = pick(wanted, { exclude: selection.exclude }).map(({ name }) => name);
  if (wanted.length === 0)
    throw new ConfigError({ code: "no-machines", message: "No machine was named.", fix: "Give names or a map." });
  const selector = await providerOf(workspace, selection);
  const surveyed = await surveyAll(workspace, selector);
  const errors = unaskedIn(surveyed);
  if (errors.length > 0) {
    const advice = "Nothing was changed, since that provider may have one of these names. --provider leaves it out.";
    return { found: [], missing: [], errors: [...errors, advice], survey: surveyed };
  }
  let known = knownIn(surveyed).filter(isCurrent);
  const matches = (name: string): Known[] =>
    known.filter((one) => [one.name, one.machine?.name, one.machine?.id].includes(name));
  let blind = false;
  if (names.some((name) => matches(name).length === 0)) {
    const recorded = new Set(known.map(({ name }) => name));
    const all = await withMasterHosts(workspace, known, surveyed.listings.keys(), (message, expected) => {
      blind ||= expected;
      if (expected) errors.push(message);
      else warnUnasked(workspace)(message);
    });
    known = [...known, ...all.filter(({ name }) => !recorded.has(name))];
  }
  const damaged = damagedIn(surveyed, (name) => names.includes(name));
  errors.push(...damaged.values());
  const found = new Set<Known>();
  const missing: string[] = [];
  for (const name of names.filter((one) => !damaged.has(one))) {
    const candidates = matches(name);
    if (candidates.length === 0) refuseInexact(name, known);
    const orphan = candidates.length === 0 && selector === undefined && withoutProvider(surveyed, name);
    if (candidates.length > 1) errors.push(ambiguous(name, candidates));
    else if (candidates[0]) found.add(candidates[0]);
    else if (orphan) errors.push(orphan);
    else if (!blind) missing.push(name);
  }
  return { found: [...found], missing, errors, survey: surveyed };
}

/** Machines by the one matcher: names, globs and short names, or all of a map or roster. */
export async function findByTarget(workspace: Workspace, selection: Selection): Promise<Search> {
  if (isFromFile(selection)) return findInFile(workspace, selection);
  const { names = [] } = selection;
  const surveyed = await surveyAll(workspace, await providerOf(workspace, selection));
  let known = knownIn(surveyed).filter(isCurrent);
  const all = known.map(({ name }) => name);
  const isSettled = (target: string): boolean => !isGlob(target) && namesFor(target, all).length > 0;
  if (names.length === 0 || !names.every(isSettled)) {
    known = await withMasterHosts(workspace, known, surveyed.listings.keys(), warnUnasked(workspace));
  }
  const damaged = damagedIn(
    surveyed,
    (name) => names.length === 0 || names.some((target) => namesFor(target, [name]).length > 0),
  );
  const errors = [...unaskedIn(surveyed), ...damaged.values()];
  try {
    return { found: pick(known, selection), missing: [], errors, survey: surveyed };
  } catch (error) {
    // A target that matches nothing is no mistake of the user's if its machine may be where we could not look.
    if (errors.length === 0 || !(error instanceof ConfigError)) throw error;
    return { found: [], missing: [], errors: [...errors, error.message], survey: surveyed };
  }
}
