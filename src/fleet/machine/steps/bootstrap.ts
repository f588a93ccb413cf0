import { restoreHost } from "../../../deploy/backup.js";
import { bootstrap as runScript } from "../../../deploy/bootstrap.js";
import { asDeployment } from "../run.js";
import type { Step } from "../step.js";
import { needsInstall } from "./preseed.js";

export const bootstrap: Step = {
  name: "bootstrap",
  needed: needsInstall,
  run: (run) => runScript.run(asDeployment(run)),
  inMachine: true,
  leaves: restoreHost.leaves,
  undo: restoreHost.run,
};
