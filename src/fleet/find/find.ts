import { ConfigError, describeError, SalternError } from "../../common/errors.js";
import { isGlob } from "../../common/glob.js";
import type { Selection } from "../api.js";
import { isOfProject, isOtherProjects, otherProject, preferOwn } from "../identity.js";
import { type Found, isCurrent, keyOf, keyText, masterOfMap, type Target, targetOf } from "../machine/target.js";
import type { Workspace } from "../workspace.js";
import { warnUnasked, withMasterHosts } from "./master-hosts.js";
import { withRecordedProfiles } from "./recall.js";
import { chooseSpecs, isFromFile, readSpecs } from "./select.js";
import {
  allIn,
  damagedIn,
  isSurveyed,
  matcherOf,
  notConfigured,
  type Survey,
  surveyAll,
  surveyFor,
  unaskedIn,
} from "./survey.js";
import { namesFor, pick } from "./targets.js";

export interface Search {
  /** Each is identified. It has its settings if a map or roster gave them. */
  found: (Found & Partial<Target>)[];
  /** Names that no machine has. */
  missing: string[];
  /** What could not be asked, identified or told apart. No machine that it concerns is in `found`. */
  errors: string[];
  survey: Survey;
}

function ambiguous(name: string, candidates: Found[]): string {
  const oneProvider = candidates.every(({ cloud }) => cloud === candidates[0]?.cloud);
  const list = candidates.map(({ cloud, machine }) =>
    cloud.existingHosts ? cloud.label : `${cloud.label} (${machine?.id ?? "gone"})`,
  );
  const fix = oneProvider ? "Give the id in place of the name." : "Say which with --provider.";
  return describeError(
    new SalternError("ambiguous-name", `${name} is ambiguous: there is one under ${list.join(" and ")}.`, { fix }),
  );
}

function withoutRefused(search: Search): Search {
  const refusals = search.found.flatMap(({ refusal }) => (refusal ? describeError(refusal) : []));
  return { ...search, found: search.found.filter(({ refusal }) => !refusal), errors: [...search.errors, ...refusals] };
}

/** Each machine of a map or roster, under its own provider. One that does not exist has neither machine nor record. */
export async function findInFile(workspace: Workspace, selection: Selection): Promise<Search> {
  const { map, roster, profile } = selection;
  const read = await readSpecs(workspace.config, selection);
  const isBareRoster = map === undefined && roster !== undefined && profile === undefined;
  const all = isBareRoster ? await withRecordedProfiles(workspace, roster, read) : read;
  const mapMaster = map === undefined ? undefined : masterOfMap(all);
  const targets = await Promise.all(chooseSpecs(all, selection).map((spec) => targetOf(workspace, spec, mapMaster)));
  const survey = await surveyFor(workspace, targets);
  const errors = unaskedIn(survey);
  const match = matcherOf(workspace, survey);
  const damaged = new Map(survey.damaged.map((record) => [keyText(record), record.message]));
  const found = targets.flatMap((target) => {
    const namesakes = match(target);
    const meant = namesakes.find(({ record }) => record) ?? namesakes[0];
    const isAmbiguous = namesakes.length > 1 && !meant?.record;
    const fault = damaged.get(keyText(keyOf(target))) ?? (isAmbiguous ? ambiguous(target.name, namesakes) : undefined);
    if (fault) errors.push(fault);
    return fault || survey.unasked.has(target.cloud.label) ? [] : { ...target, ...meant };
  });
  return withoutRefused({ found, missing: [], errors, survey });
}

export async function providerOf({ config }: Workspace, { provider, profile }: Selection): Promise<string | undefined> {
  if (provider !== undefined || profile === undefined) return provider;
  const [spec] = await config.fromProfile(profile, [profile]);
  return `${spec?.provider.alias}:${spec?.provider.driver}`;
}

/** Why a name that none of our machines has is an error, and does not count as destroyed already. */
function outOfReach(
  workspace: Workspace,
  survey: Survey,
  name: string,
  selector: string | undefined,
): string | undefined {
  const [other] = allIn(survey).filter((found) => found.name === name && isOtherProjects(found) && isCurrent(found));
  if (other) return describeError(other.refusal);
  const record = survey.records.find((one) => one.name === name && (selector === undefined || isSurveyed(survey, one)));
  if (record && isSurveyed(survey, record)) return describeError(otherProject(record));
  if (record?.project !== undefined && !isOfProject(workspace, record)) return describeError(otherProject(record));
  const orphan = record ?? (selector === undefined ? survey.damaged.find((one) => one.name === name) : undefined);
  return orphan && notConfigured(orphan);
}

/** Taken as the name of a machine that is gone, it would let a destroy succeed and leave them all. */
function refuseInexact(name: string, known: Found[]): void {
  const names = known.map((one) => one.name);
  const meant = isGlob(name) ? namesFor(name, names) : names.filter((other) => other.startsWith(`${name}.`));
  if (meant.length === 0) return;
  const message = `"${name}" is a ${isGlob(name) ? "glob" : "short name"}, and -d and -a take exact names.`;
  throw new ConfigError({ code: "bad-target", message, fix: `Give the names, such as ${meant[0]}, or a map.` });
}

/** The machines that exist or have a record, less those of other projects. */
export function oursIn(workspace: Workspace, survey: Survey): Found[] {
  const byName = new Map<string, Found[]>();
  for (const found of allIn(survey).filter((one) => isCurrent(one) && !isOtherProjects(one))) {
    const key = keyText(keyOf(found));
    byName.set(key, [...(byName.get(key) ?? []), found]);
  }
  return [...byName.values()].flatMap((namesakes) => preferOwn(workspace, namesakes));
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
  const survey = await surveyAll(workspace, selector);
  const errors = unaskedIn(survey);
  if (errors.length > 0) {
    const advice = "Nothing was changed, since that provider may have one of these names. --provider leaves it out.";
    return { found: [], missing: [], errors: [...errors, advice], survey };
  }
  let known = oursIn(workspace, survey);
  const matches = (name: string): Found[] =>
    known.filter((one) => [one.name, one.machine?.name, one.machine?.id].includes(name));
  let masterUnasked = false;
  if (names.some((name) => matches(name).length === 0)) {
    const recorded = new Set(known.map(({ name }) => name));
    const all = await withMasterHosts(workspace, known, survey, (message, expected) => {
      masterUnasked ||= expected;
      if (expected) errors.push(message);
      else warnUnasked(workspace)(message);
    });
    known = [...known, ...all.filter(({ name }) => !recorded.has(name))];
  }
  const damaged = damagedIn(survey, (name) => names.includes(name));
  errors.push(...damaged.values());
  const found = new Set<Found>();
  const missing: string[] = [];
  for (const name of names.filter((one) => !damaged.has(one))) {
    const candidates = matches(name);
    if (candidates.length === 0) refuseInexact(name, known);
    const obstacle = candidates.length === 0 && outOfReach(workspace, survey, name, selector);
    if (candidates.length > 1) errors.push(ambiguous(name, candidates));
    else if (candidates[0]) found.add(candidates[0]);
    else if (obstacle) errors.push(obstacle);
    else if (!masterUnasked) missing.push(name);
  }
  return withoutRefused({ found: [...found], missing, errors, survey });
}

/** Machines by names, globs and short names, or all of a map or roster. */
export async function findByTarget(workspace: Workspace, selection: Selection): Promise<Search> {
  if (isFromFile(selection)) return findInFile(workspace, selection);
  const { names = [] } = selection;
  const selector = await providerOf(workspace, selection);
  const survey = await surveyAll(workspace, selector);
  let known = oursIn(workspace, survey);
  const all = known.map(({ name }) => name);
  const isSettled = (target: string): boolean => !isGlob(target) && namesFor(target, all).length > 0;
  if (names.length === 0 || !names.every(isSettled))
    known = await withMasterHosts(workspace, known, survey, warnUnasked(workspace));
  const damaged = damagedIn(
    survey,
    (name) => names.length === 0 || names.some((target) => namesFor(target, [name]).length > 0),
  );
  const errors = [...unaskedIn(survey), ...damaged.values()];
  try {
    return withoutRefused({ found: pick(known, selection), missing: [], errors, survey });
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    const unmatched = errors.length > 0 ? [] : names.filter((name) => !known.some((one) => one.name === name));
    errors.push(...unmatched.flatMap((name) => outOfReach(workspace, survey, name, selector) ?? []));
    // A target that matches nothing is no mistake of the user's if its machine may be where we could not look.
    if (errors.length === 0) throw error;
    return { found: [], missing: [], errors: [...errors, error.message], survey };
  }
}
