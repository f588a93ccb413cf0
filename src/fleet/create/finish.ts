import { hasWorkLeft } from "../../deploy/after/index.js";
import { progressOf } from "../machines/saved-record.js";
import type { Life } from "./life.js";

const NOT_DEPLOYED = { deployed: false, verified: "none", Message: "Salt was not deployed, as asked." };

/** From verified to finished. What it took to undo the deploy is no longer needed once the follow-ups are done. */
export async function finish(life: Life): Promise<void> {
  const { record, site, output } = life;
  const { status } = record.value;
  if (!site.spec.settings.deploy) Object.assign(output, NOT_DEPLOYED);
  if (status === "unfinished") {
    const verified = { status: "verified", step: "follow-up" } as const;
    if (hasWorkLeft(site.spec, progressOf(record.value))) await record.save(verified);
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
