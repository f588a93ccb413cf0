import { ConfigError, SalternError } from "../../common/errors.js";
import type { MachineSpec } from "../../config/config.js";
import { isOwnHead, type Subject, subjectOf } from "../machines/subject.js";
import type { Workspace } from "../workspace.js";
import { type Decision, refusal } from "./plan.js";

/** What a machine waits for: all that it requires, and the master that its map makes. */
export function awaited(subject: Subject): string[] {
  const { head, spec } = subject;
  return head && !isOwnHead(subject) ? [...new Set([head.name, ...spec.requires])] : spec.requires;
}

/** Machines that were left out, but that a chosen one waits for, at any remove. They are verified, and never made. */
export async function supportOf(
  workspace: Workspace,
  chosen: Subject[],
  all: MachineSpec[],
  head: MachineSpec | undefined,
): Promise<Subject[]> {
  const leftOut = new Map(all.map((spec) => [spec.name, spec]));
  for (const { name } of chosen) leftOut.delete(name);
  const subjects = [...chosen];
  for (const subject of subjects) {
    for (const spec of awaited(subject).flatMap((name) => leftOut.get(name) ?? [])) {
      leftOut.delete(spec.name);
      subjects.push(await subjectOf(workspace, spec, head));
    }
  }
  return subjects.slice(chosen.length);
}

/** Such a machine has to be there. Whether an existing host is, verifying it will show. */
export function asSupport({ name, cloud }: Subject, decision: Decision): Decision {
  if (decision.change === "keep" || decision.change === "refuse" || cloud.existingHosts) return decision;
  const fix = "Name it too, or apply the whole map.";
  return refusal(new SalternError("required-missing", `${name} is required, but is not there yet.`, { fix }));
}

/** `requires` alone has no loop, but the wait for a map's master can close one. */
export function refuseWaitingHead(head: MachineSpec | undefined, subjects: Subject[]): void {
  const byName = new Map(subjects.map((subject) => [subject.name, subject]));
  if (!head || !byName.has(head.name)) return;
  const needed = new Set(head.requires);
  for (const name of needed) {
    const subject = byName.get(name);
    for (const next of subject?.spec.requires ?? []) needed.add(next);
    if (!subject?.head) continue;
    throw new ConfigError({
      code: "requires-loop",
      at: head.positionOf("requires"),
      message: `${head.name} requires ${name}, which has to wait for ${head.name} as its master.`,
      fix: `Remove that, or give ${name} another master with minion.local_master.`,
    });
  }
}
