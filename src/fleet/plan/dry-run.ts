import { isDeepStrictEqual } from "node:util";
import { listTree } from "../../deploy/after/host-tree.js";
import { readTree } from "../../deploy/after/local-tree.js";
import { keepsTree, progressOf } from "../../deploy/after/plan.js";
import { ROOT_SETTINGS, rootsOf } from "../../deploy/after/roots.js";
import { displacedMinion } from "../../deploy/existing-minion.js";
import { probe } from "../../deploy/probe.js";
import { newRecord } from "../machine/record.js";
import { type MachineRun, type Request, withRun } from "../machine/run.js";
import { inspectHost } from "../machine/steps/inspect.js";
import type { Target } from "../machine/target.js";
import type { Workspace } from "../workspace.js";
import type { Decision } from "./decide.js";
import { changesFor } from "./entries.js";

// What a dry run learns by logging in. Nothing here changes anything.

/** Whether a masterless host's copies of its roots differ from the local files in name or content. */
async function hasStaleRoots(run: MachineRun): Promise<boolean> {
  const [theirs, ours] = await Promise.all([listTree(run, "/dev/null"), readTree(rootsOf(run.spec), run.signal)]);
  const copies = [...theirs.hashes].filter(([path]) => ROOT_SETTINGS.some((root) => path.startsWith(`${root}/`)));
  return !isDeepStrictEqual(new Map(copies), new Map([...ours.files].map(([path, { hash }]) => [path, hash])));
}

/** Whether an existing host needs no deploy. Throws a refusal. */
async function isInPlace(run: MachineRun, isEdited: boolean): Promise<boolean> {
  if (!run.spec.settings.deploy) return run.host(run.signal).then(() => true);
  const state = await probe(run);
  run.before = state;
  const hasMasters = run.masters.length > 0;
  if (run.servesItself && !state.has.has("master-key")) run.masters.length = 0;
  const { inPlace, heldKey } = await inspectHost(run, state);
  const isUpdatable = isEdited && state.id === run.minionId && (heldKey !== undefined || !hasMasters);
  return (inPlace || isUpdatable) && (!hasMasters || state.pids.minion !== undefined);
}

/** The decision, corrected by what an existing host, or a kept machine's roots, show. Throws a refusal. */
export async function afterLogin(
  workspace: Workspace,
  request: Request,
  planned: Target,
  decision: Decision,
): Promise<Decision> {
  const { cloud, spec } = planned;
  const { change, machine, record } = decision;
  const hasRoots = keepsTree(spec, progressOf(record));
  const isWorthALogin = cloud.existingHosts
    ? change !== "refuse" && !spec.settings.wake_on_lan_mac
    : change === "keep" && hasRoots && record && machine?.phase === "running";
  if (!isWorthALogin) return decision;
  const target = { ...planned, machine, record };
  const opening = cloud.existingHosts && {
    record: change === "create" ? newRecord(target, "") : record,
    earlier: record,
  };
  return withRun(workspace, target, { request, ...opening }, async (run) => {
    const inPlace = !cloud.existingHosts || (await isInPlace(run, changesFor(target, decision).length > 0));
    const displaces = run.before && displacedMinion(run.before, run.minionId);
    if (!inPlace || change === "resume")
      return { ...decision, change: change === "create" ? change : "resume", displaces };
    return { ...decision, change: "keep", staleRoots: hasRoots && (await hasStaleRoots(run)) };
  });
}
