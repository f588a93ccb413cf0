import { ownership } from "../record.js";
import type { Step } from "../step.js";

/** The token is stored before the cloud hears of it, so that whatever the request makes can be found again. */
export const record: Step = {
  name: "record",
  run: async ({ workspace, target, record }) => record.save(await ownership(workspace, target)),
};
