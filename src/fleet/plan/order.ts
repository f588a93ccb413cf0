import { ConfigError, SalternError } from "../../common/errors.js";
import type { MachineSpec } from "../../config/config.js";
import { isOwnMaster, type Target } from "../machine/target.js";
import { type Decision, refusal } from "./decide.js";

/** What a machine waits for: all that it requires, and the master that its map makes. */
export function awaited(target: Target): string[] {
  const { mapMaster, spec } = target;
  return mapMaster && !isOwnMaster(target) ? [...new Set([mapMaster.name, ...spec.requires])] : spec.requires;
}

/** Machines that were left out, but that a chosen one waits for, at any remove. They are verified, and never made. */
export async function requiredBy(
  chosen: Target[],
  all: MachineSpec[],
  targetOf: (spec: MachineSpec) => Promise<Target>,
): Promise<Target[]> {
  const leftOut = new Map(all.map((spec) => [spec.name, spec]));
  for (const { name } of chosen) leftOut.delete(name);
  const targets = [...chosen];
  for (const target of targets) {
    for (const spec of awaited(target).flatMap((name) => leftOut.get(name) ?? [])) {
      leftOut.delete(spec.name);
      targets.push(await targetOf(spec));
    }
  }
  return targets.slice(chosen.length);
}

/** A machine that was left out has to be there. Whether an existing host is, verifying it will show. */
export function asLeftOut({ name, cloud }: Target, decision: Decision): Decision {
  if (decision.change === "keep" || decision.change === "refuse" || cloud.existingHosts) return decision;
  const fix = "Name it too, or apply the whole map.";
  return refusal(new SalternError("required-missing", `${name} is required, but is not there yet.`, { fix }));
}

/** `requires` alone has no loop, but the wait for a map's master can close one. */
export function refuseWaitingMaster(master: MachineSpec | undefined, targets: Target[]): void {
  const byName = new Map(targets.map((target) => [target.name, target]));
  if (!master || !byName.has(master.name)) return;
  const needed = new Set(master.requires);
  for (const name of needed) {
    const target = byName.get(name);
    for (const next of target?.spec.requires ?? []) needed.add(next);
    if (!target?.mapMaster) continue;
    throw new ConfigError({
      code: "requires-loop",
      at: master.positionOf("requires"),
      message: `${master.name} requires ${name}, which has to wait for ${master.name} as its master.`,
      fix: `Remove that, or give ${name} another master with minion.local_master.`,
    });
  }
}
