import { sha256 } from "../../common/digest.js";
import { secondsIn } from "../../common/duration.js";
import type { Labels } from "../../drivers/driver.js";
import type { MachineRecord } from "../../store/record.js";

/** A fleet's name may be any text, and a tag may not. */
export function fleetTag(fleet: string): string {
  return sha256(fleet).slice(0, 32);
}

/** When a `ttl` such as `1d12h` runs out, counted from `created`. Both are in seconds since the epoch. */
export function expiryOf(ttl: string | undefined, created: number): number | undefined {
  return ttl === undefined ? undefined : Math.ceil(created + (secondsIn(ttl) ?? 0));
}

export function createdAt(record: MachineRecord): number {
  return Math.ceil(Date.parse(record.createdAt) / 1000);
}

export function labelsFor(record: MachineRecord): Labels & { token: string } {
  const { token, profile, minionId, fleet, expires, adopted } = record;
  const created = expires === undefined ? undefined : createdAt(record);
  return { token, profile, minionId, fleet: fleet && fleetTag(fleet), expires, created, adopted };
}
