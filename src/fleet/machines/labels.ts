import { sha256 } from "../../common/digest.js";
import type { Labels } from "../../drivers/driver.js";
import type { MachineRecord } from "../../store/record.js";

const UNIT_SECONDS: Record<string, number> = { s: 1, m: 60, h: 3600, d: 86_400, w: 604_800 };

/** A fleet's name may be any text, and a tag may not. */
export function fleetTag(fleet: string): string {
  return sha256(fleet).slice(0, 32);
}

/** When a `ttl` such as `1d12h` runs out, in seconds since the epoch. */
export function expiryOf(ttl: string): number {
  const parts = [...ttl.matchAll(/([\d.]+)([smhdw])/g)].map(
    ([, count, unit = ""]) => Number(count) * (UNIT_SECONDS[unit] ?? 0),
  );
  return Math.ceil(parts.reduce((sum, part) => sum + part, Date.now() / 1000));
}

export function labelsFor({ token, profile, minionId, fleet, expires }: MachineRecord): Labels & { token: string } {
  return { token, profile, minionId, fleet: fleet && fleetTag(fleet), expires };
}
