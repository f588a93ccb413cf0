import { ConfigError } from "../../common/errors.js";
import type { MachineSpec } from "../../config/config.js";
import type { CreateOptions, PlanEntry } from "../api.js";
import { destroyTasks } from "../destroy/destroy.js";
import { fleetTag } from "../machines/labels.js";
import type { Origin } from "../machines/new-record.js";
import type { Known } from "../machines/subject.js";
import { damagedIn, isCurrent, knownIn, notConfigured, surveyAll, unaskedIn } from "../machines/survey.js";
import { pick } from "../machines/targets.js";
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

function isMadeBy({ map, fleet }: Origin, { record, machine }: Pick<Known, "record" | "machine">): boolean {
  if (record?.adopted) return false;
  if (fleet === undefined) return record !== undefined && record.map === map && record.fleet === undefined;
  return record ? record.fleet === fleet : machine?.labels.fleet === fleetTag(fleet);
}

/** `--hard`: what this map made and no longer names. `all` is the whole map, so that no filter widens it. */
export async function planPruning(
  workspace: Workspace,
  options: CreateOptions,
  origin: Origin,
  all: MachineSpec[],
): Promise<Pruning> {
  if (origin.map === undefined)
    throw new ConfigError({ code: "usage", message: "--hard needs a map.", fix: "Add -m FILE." });
  if (!workspace.config.run.enable_hard_maps) {
    const fix = "Set `enable_hard_maps: true` in the main configuration file.";
    throw new ConfigError({
      code: "hard-maps-disabled",
      message: "--hard destroys machines, and is not enabled.",
      fix,
    });
  }
  const found = await surveyAll(workspace, options.provider);
  const named = new Set(all.map(({ name }) => name));
  const unnamed = knownIn(found).filter((known) => isCurrent(known) && !named.has(known.name));
  const ours = unnamed.filter((known) => isMadeBy(origin, known));
  const labels = new Set([...found.unasked.keys(), ...[...found.listings.keys()].map(({ label }) => label)]);
  const orphans = [...found.records.values()].filter((record) => {
    const isLost = options.provider === undefined && !labels.has(`${record.provider}:${record.driver}`);
    return isLost && record.map === origin.map && !named.has(record.name) && isMadeBy(origin, { record });
  });
  const kept = new Set(pick([...all, ...ours, ...orphans], { exclude: options.exclude }).map(({ name }) => name));
  const doomed = ours.filter(({ name }) => kept.has(name));
  const strangers = unnamed.filter((known) => !ours.includes(known));
  // A damaged record may be this map's.
  const untold = damagedIn(found, (name) => !named.has(name) && !ours.some((known) => known.name === name));
  return {
    plan: [...strangers.map((one) => planEntry(one, "stranger")), ...doomed.map((one) => planEntry(one, "destroy"))],
    tasks: await destroyTasks(workspace, doomed, found, (_, label) => ["destroyed", label]),
    errors: [
      ...unaskedIn(found),
      ...untold.values(),
      ...orphans.filter(({ name }) => kept.has(name)).map(notConfigured),
    ],
    exclude: [...named].filter((name) => !kept.has(name)),
  };
}
