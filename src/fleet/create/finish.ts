import type { TreeChanges } from "../../deploy/after/host-tree.js";
import { hasWorkLeft } from "../../deploy/after/index.js";
import { progressOf } from "../machines/saved-record.js";
import type { Life } from "./life.js";

const NOT_DEPLOYED = { deployed: false, verified: "none", Message: "Salt was not deployed, as asked." };

/**
 * From verified to finished. What it took to undo the deploy is no longer needed once the follow-ups are done. Gives
 * whether those changed anything.
 */
export async function finish(life: Life): Promise<boolean> {
  const { record, site, output } = life;
  const { status, followUps } = record.value;
  if (!site.spec.settings.deploy) Object.assign(output, NOT_DEPLOYED);
  if (status === "unfinished") {
    const verified = { status: "verified", step: "follow-up" } as const;
    if (hasWorkLeft(site.spec, progressOf(record.value))) await record.save(verified);
    else record.note(verified);
  }
  await life.followUp();
  const { sent = 0, removed = 0 } = (output.sync ?? {}) as Partial<TreeChanges>;
  const changed = record.value.followUps !== followUps || sent + removed > 0;
  if (status === "finished") return changed;
  const verified = record.value;
  try {
    await record.save({ status: "finished", step: "done", previous: undefined, replacedKeys: undefined });
  } catch (error) {
    // It is not finished until the store says so. Until then it is to be listed, or undone.
    record.note(verified);
    throw error;
  }
  return changed;
}
