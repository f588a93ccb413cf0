import { existsSync } from "node:fs";
import { isAbsolute } from "node:path";
import { ConfigError, describeError } from "../../common/errors.js";
import type { MachineSpec } from "../../config/config.js";
import type { CreateOptions, PlanEntry } from "../api.js";
import { destroyEntry, destroyTasks } from "../destroy/destroy.js";
import { oursIn } from "../find/find.js";
import { allIn, damagedIn, isSurveyed, matcherOf, notConfigured, surveyAll, unaskedIn } from "../find/survey.js";
import { pick } from "../find/targets.js";
import { isOfProject, isOtherProjects } from "../identity.js";
import { fleetTag } from "../machine/labels.js";
import type { Origin } from "../machine/record.js";
import { type Found, isAdopted, liveMachine, type Target } from "../machine/target.js";
import { planEntry } from "../results.js";
import type { Task } from "../run/run.js";
import type { Workspace } from "../workspace.js";

export interface Pruning {
  plan: PlanEntry[];
  tasks: Task[];
  errors: string[];
  /** The exclusions that concern the map's own machines. */
  exclude: string[];
}

function belongsTo({ map, fleet }: Origin, { record, machine }: Pick<Found, "record" | "machine">): boolean {
  if (fleet === undefined) return record !== undefined && record.map === map && record.fleet === undefined;
  return record ? record.fleet === fleet : machine?.labels.fleet === fleetTag(fleet);
}

/** A map that may have lost its machines by accident must not destroy them. */
export async function checkPruning(
  workspace: Workspace,
  { map, fleet }: CreateOptions,
  origin: Origin,
  all: MachineSpec[],
): Promise<void> {
  const { config } = workspace;
  const refuse = (code: string, message: string, fix: string): never => {
    throw new ConfigError({ code, message, fix });
  };
  if (map === undefined) return refuse("usage", "--hard needs a map.", "Add -m FILE.");
  if (!config.run.enable_hard_maps)
    refuse(
      "hard-maps-disabled",
      "--hard destroys machines, and is not enabled.",
      "Set `enable_hard_maps: true` in the main configuration file.",
    );
  if (all.length === 0) {
    const { records } = await workspace.records();
    const made = records.filter((record) => isOfProject(workspace, record) && belongsTo(origin, { record }));
    const names = made.flatMap(({ name, adopted }) => (adopted ? [] : name)).sort();
    refuse(
      "hard-map-empty",
      `${map} names no machine, so --hard would destroy all that it ever made.`,
      `If that is meant, destroy them by name: saltern -d ${names.join(" ") || "NAME..."}`,
    );
  }
  const { read, unset } = await config.environmentOf(map);
  if (unset.length > 0)
    refuse(
      "hard-map-unset",
      `${map} reads ${unset.join(", ")}, which is not set or is empty, so --hard cannot tell what the map should name.`,
      "Set it, or give it a default in the map.",
    );
  if (read.length > 0 && fleet === undefined)
    refuse(
      "hard-needs-fleet",
      `${map} reads ${read.join(", ")} from the environment, so one file may stand for several fleets.`,
      "Name this one with --fleet NAME, each time that it is applied.",
    );
}

/** `--hard`: what this map applied last and no longer names. `all` is the whole map, so that no filter widens it. */
export async function planPruning(
  workspace: Workspace,
  options: CreateOptions,
  origin: Origin,
  all: Target[],
): Promise<Pruning> {
  const survey = await surveyAll(workspace, options.provider, all);
  const names = new Set(all.map(({ name }) => name));
  const meant = all.flatMap(matcherOf(workspace, survey));
  const keyOf = ({ cloud, record, machine }: Found): unknown =>
    record ?? `${cloud.provider.driver}/${machine?.id}/${machine?.name}`;
  const named = new Set(meant.map(keyOf));
  // A namesake under another provider or in another location is what an entry that was moved leaves behind.
  const unnamed = oursIn(workspace, survey).filter((found) => !named.has(keyOf(found)));
  const ours = unnamed.filter((found) => belongsTo(origin, found) && !isAdopted(found));
  const orphans = survey.records.filter((record) => {
    const isLost = options.provider === undefined && !isSurveyed(survey, record) && !record.adopted;
    const isOurs = record.project === undefined ? record.map === origin.map : isOfProject(workspace, record);
    return isLost && isOurs && belongsTo(origin, { record });
  });
  const chosen = new Set(pick([...all, ...ours, ...orphans], { exclude: options.exclude }).map(({ name }) => name));
  const doomed = ours.filter(({ name }) => chosen.has(name));
  const others = allIn(survey).filter(
    (found) => isOtherProjects(found) && !found.cloud.existingHosts && liveMachine(found),
  );
  const strangers = [...unnamed.filter((found) => !ours.includes(found)), ...others];
  // A damaged record may be this map's.
  const untold = damagedIn(survey, (name) => !names.has(name) && !ours.some((found) => found.name === name));
  const identified = doomed.filter(({ refusal }) => !refusal);
  const tasks = await destroyTasks(workspace, identified, survey, {
    label: (name, { cloud }) => (names.has(name) ? `${name} (${cloud.label})` : name),
    place: (_, label) => ["destroyed", label],
    stillDue: (found) => belongsTo(origin, found),
  });
  return {
    plan: [
      ...strangers.map((one) => planEntry(one, "stranger")),
      ...(await Promise.all(identified.map((one) => destroyEntry(one)))),
    ],
    tasks,
    errors: [
      ...unaskedIn(survey),
      ...untold.values(),
      ...doomed.flatMap(({ refusal }) => (refusal ? describeError(refusal) : [])),
      ...orphans.filter(({ name }) => chosen.has(name)).map(notConfigured),
      ...ofMovedMap(workspace, strangers, meant),
    ],
    exclude: [...names].filter((name) => !chosen.has(name)),
  };
}

/** A map that was moved or renamed can never prune what it made under its old path. */
function ofMovedMap(workspace: Workspace, strangers: Found[], meant: Found[]): string[] {
  const earlierMaps = new Set(meant.map(({ record }) => record?.map));
  return strangers.flatMap(({ name, record }) => {
    const map = record?.map;
    if (
      !record ||
      map === undefined ||
      record.fleet !== undefined ||
      record.adopted ||
      !isAbsolute(map) ||
      existsSync(map)
    )
      return [];
    if (!isOfProject(workspace, record) && !earlierMaps.has(map)) return [];
    return `${name} was applied by ${map}, which is no longer there, so no map prunes it. Name it in a map, or destroy it with saltern -d ${name}.`;
  });
}
