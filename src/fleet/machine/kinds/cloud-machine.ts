import { restoreHost } from "../../../deploy/backup.js";
import { removeUploads } from "../../../deploy/uploads.js";
import type { DestroyRequest } from "../../../drivers/driver.js";
import type { MachineRun } from "../run.js";
import { demandRunning } from "../steps/verify-again.js";
import { liveMachine } from "../target.js";
import type { MachineKind, Released, ReleaseReason } from "./index.js";

async function remove(run: MachineRun, why: ReleaseReason, overrides: Partial<DestroyRequest> = {}): Promise<Released> {
  const { target, record, signal } = run;
  const recorded = why === "destroy" && !target.record ? undefined : record.value;
  const { token = target.machine?.labels.token, machineId, location, status, destroyRequested } = recorded ?? {};
  const machine = liveMachine(target);
  const wasFound = !machine && machineId !== undefined && status !== "destroying";
  const released = await target.cloud.driver.destroy({
    ...{ machine, machineId, location, signal },
    // Clearing up after a finished machine must never find one to delete.
    token: why === "clear" && wasFound && status !== "unfinished" ? undefined : token,
    rollback: status === "destroying" || (why === "clear" && status === "unfinished"),
    keepData: why === "replace" || (wasFound && !destroyRequested),
    journal: record.journal,
    ...overrides,
  });
  for (const thing of released.kept ?? []) {
    run.kept.push(thing);
    run.report({ type: "notice", machine: target.name, message: `Kept: ${thing}` });
  }
  return released;
}

/** The cloud has shown which machine it is, and its host key is remembered under its id. */
async function logIn(run: MachineRun): Promise<void> {
  await demandRunning(run);
  await run.host(run.signal);
}

export const made: MachineKind = {
  outlivesUndo: () => false,
  logIn,
  async release(run, why) {
    if (why === "rollback") await run.record.save({ status: "destroying", step: "destroy" });
    return remove(run, why);
  },
};

/** Someone else made it. It goes only when it is named, and its termination protection is never lifted. */
export const adopted: MachineKind = {
  outlivesUndo: ({ request }) => request.onError !== "destroy",
  logIn,
  async release(run, why) {
    const { record } = run;
    if (why === "rollback")
      await record.save({ status: "destroying", step: adopted.outlivesUndo(run) ? "release" : "destroy" });
    const { status, step } = record.value;
    const stays = why === "clear" ? step !== "destroy" : status === "destroying" && step === "release";
    if (!stays) return remove(run, why, { rollback: false });
    if (why === "destroy" && liveMachine(run.target)) {
      if (run.record.value.uploads) await removeUploads(run);
      if (run.record.value.previous) await restoreHost(run);
    }
    return { ...(await remove(run, why, { rollback: true, keepMachine: true })), stays };
  },
};
