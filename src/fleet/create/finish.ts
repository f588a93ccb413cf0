import { hasWorkLeft } from "../../deploy/after/index.js";
import type { Life } from "./life.js";

const NOT_DEPLOYED = { deployed: false, verified: "none", Message: "Salt was not deployed, as asked." };

const PROOFS: Record<string, string> = {
  ping: "verified: it answers its master's ping",
  connected: "verified: it is connected to its master",
  pending: "verified: it has reached its master, where its key may await acceptance",
  local: "verified: salt-call --local works",
  master: "verified: its master takes commands",
  none: "not verified, as asked",
};

export function summaryOf({ deployed, verified, host_checked }: Record<string, unknown>): string {
  if (!deployed) return "not deployed, as asked";
  return `${PROOFS[String(verified)]}${host_checked === false ? " (there is no login to check the host)" : ""}`;
}

/** From verified to finished. What it took to undo the deploy is no longer needed once the follow-ups are done. */
export async function finish(life: Life): Promise<void> {
  const { record, site, output } = life;
  const { followUps, exports = {}, status } = record.value;
  if (!site.spec.settings.deploy) Object.assign(output, NOT_DEPLOYED);
  if (status === "unfinished") {
    const verified = { status: "verified", step: "follow-up" } as const;
    if (hasWorkLeft(site.spec, { followUps, exports })) await record.save(verified);
    else record.note(verified);
  }
  await life.followUp();
  if (status === "finished") return;
  const verified = record.value;
  try {
    await record.save({ status: "finished", step: "done", previous: undefined, replacedKeys: undefined });
  } catch (error) {
    // It is not finished until the store says so. Until then it is to be listed, or undone.
    record.note(verified);
    throw error;
  }
}
