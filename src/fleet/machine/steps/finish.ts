import type { Step } from "../step.js";
import { keepsRecord } from "./follow-ups.js";

/** Marks the record finished, and drops what a rollback would have needed. */
export const finish: Step = {
  name: "finish",
  silent: true,
  needed: keepsRecord,
  async run({ record }) {
    const unfinished = record.value;
    try {
      await record.saveIfChanged({ status: "finished", step: "done", previous: undefined, replacedKeys: undefined });
    } catch (error) {
      // It is not finished until the store says so. Until then it is to be listed, or undone.
      record.value = unfinished;
      throw error;
    }
  },
};
