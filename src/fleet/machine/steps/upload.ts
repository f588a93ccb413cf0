import { removeUploads, upload as sendFiles } from "../../../deploy/upload.js";
import { noteFilesWritten } from "../../plan/changes.js";
import { asDeployment } from "../run.js";
import type { Step } from "../step.js";
import { needsInstall } from "./preseed.js";

export const upload: Step = {
  name: "upload",
  needed: needsInstall,
  async run(run) {
    await noteFilesWritten(run);
    await sendFiles.run(asDeployment(run));
  },
  inMachine: true,
  undoneEvenIfKept: true,
  leaves: removeUploads.leaves,
  undo: removeUploads.run,
};
