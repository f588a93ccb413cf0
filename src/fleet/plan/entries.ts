import { describeError } from "../../common/errors.js";
import { followUpsOf } from "../../deploy/after/plan.js";
import type { PlanEntry, SettingChange } from "../api.js";
import type { Target } from "../machine/target.js";
import { planEntry } from "../results.js";
import { changesOf } from "./changes.js";
import type { Decision } from "./decide.js";

/** The edits that a machine which is kept has yet to follow. */
export function changesFor(target: Target, { change, machine, record, baseline }: Decision): SettingChange[] {
  if (!machine || change !== "keep") return [];
  return changesOf({ ...target, machine, record }, baseline);
}

/** The follow-ups that will run on a machine which works already. */
function stepsLeft({ cloud, spec }: Target, { record }: Decision): string[] {
  // A host is given a new record, but a cloud machine that has none is only verified.
  if (!record && !cloud.existingHosts) return [];
  const isFirstSight = !record && spec.settings.deploy;
  return followUpsOf(spec)
    .filter(({ id, kind }) => !record?.followUps.includes(id) && (!isFirstSight || kind === "post_deploy"))
    .map((followUp) => (followUp.kind === "post_deploy" ? `post_deploy: ${followUp.step.name}` : followUp.kind));
}

function reasonFor(target: Target, decision: Decision): string | undefined {
  const { change, record, staleRoots } = decision;
  const steps = [...new Set(stepsLeft(target, decision))];
  // Only a dry run logs in, and so knows whether such a host is a minion already.
  if (change === "create" && target.cloud.existingHosts && steps.length > 0) return `it will run ${steps.join(", ")}`;
  if (change !== "keep") return undefined;
  if (steps.length > 0) return `it has follow-ups left: ${steps.join(", ")}`;
  return record?.status === "verified" ? "it has follow-ups left" : staleRoots ? "its roots have changed" : undefined;
}

export function entryOf(target: Target, decision: Decision): PlanEntry {
  const { change, machine, record, error, displaces } = decision;
  const remarks = [displaces && `it REPLACES the minion "${displaces}" on that host`, reasonFor(target, decision)];
  const reason = error === undefined ? remarks.filter(Boolean).join("; ") || undefined : describeError(error);
  const changes = changesFor(target, decision);
  const kept = changes.some(({ by }) => by === "update")
    ? "update"
    : reason
      ? "resume"
      : changes.length > 0
        ? "drift"
        : "keep";
  const found = { ...target, machine, record: change === "create" ? undefined : record };
  const entry = planEntry(found, change === "keep" || change === "replace" ? kept : change, reason);
  return { ...entry, profile: target.spec.profile, ...(changes.length > 0 && { changes }) };
}
