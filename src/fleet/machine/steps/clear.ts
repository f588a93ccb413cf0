import { SalternError } from "../../../common/errors.js";
import { kindOf } from "../kinds/index.js";
import { forgetLogin } from "../login.js";
import type { Step } from "../step.js";

/** Removes what is left of a machine that is gone, or whose rollback was cut short. Its key passes to the new one. */
export const clear: Step = {
  name: "clear",
  needed: ({ target, record }) =>
    target.record !== undefined && target.record.token !== record.value.token && !record.value.predecessor,
  async run(run) {
    const { workspace, target, record, signal } = run;
    const old = { ...run, record: record.sharingLock(target.record ?? record.value) };
    const { status, machineId = "never finished", fingerprints, replacedKeys, masters, predecessor } = old.record.value;
    if (status !== "destroying") {
      const message = `The machine that was recorded (${machineId}) is gone. A new one is made.`;
      run.report({ type: "notice", machine: target.name, message });
    }
    const { leftBehind } = await kindOf(old).release(old, "clear");
    if (leftBehind.length > 0) {
      const message = `What an earlier machine of this name left could not be removed: ${leftBehind.join("; ")}.`;
      throw new SalternError("not-cleared", message, { fix: "Remove it, and run again." });
    }
    await forgetLogin(workspace, target, signal);
    record.note({ fingerprints, replacedKeys, masters, predecessor });
  },
};
