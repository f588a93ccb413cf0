import { randomBytes } from "node:crypto";
import { minionIdOf } from "../../deploy/intent.js";
import { type MachineRecord, RECORD_FORMAT } from "../../store/record.js";
import { expiryOf } from "./labels.js";
import { keyOf, type Subject } from "./subject.js";

/** What named the machine. */
export type Origin = Pick<MachineRecord, "map" | "roster" | "fleet">;

export function newRecord(subject: Subject, jid: string, origin: Origin = {}): MachineRecord {
  const { cloud, spec, head } = subject;
  const { deploy, ttl, location } = spec.settings;
  return {
    format: RECORD_FORMAT,
    ...keyOf(subject),
    profile: spec.profile,
    ...origin,
    token: randomBytes(16).toString("hex"),
    jid,
    createdAt: new Date().toISOString(),
    status: "unfinished",
    step: "create",
    location: typeof location === "string" ? location : undefined,
    expires: ttl === undefined ? undefined : expiryOf(ttl),
    adopted: cloud.driver.adopts?.(spec) === undefined ? undefined : true,
    resources: [],
    minionId: deploy ? minionIdOf(spec) : undefined,
    fingerprints: [],
    master: head && { name: head.name, provider: head.provider, driver: head.driver },
    followUps: [],
  };
}
