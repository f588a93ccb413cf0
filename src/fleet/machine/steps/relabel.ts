import { appliedToMachine, isTagSetting, wantedExpiry } from "../../plan/changes.js";
import type { MachineRun } from "../run.js";
import type { Step } from "../step.js";

function has({ changes }: MachineRun, isMeant: (setting: string) => boolean): boolean {
  return changes.some(({ setting, by }) => by === "update" && isMeant(setting));
}

/** Applies an edit of `ttl` or of the tags. */
export const relabel: Step = {
  name: "relabel",
  needed: (run) => has(run, (setting) => setting === "ttl" || isTagSetting(run.target, setting)),
  async run(run) {
    const { target, record, signal } = run;
    const { cloud, machine, spec } = target;
    const { applied = {}, token } = record.value;
    if (has(run, (setting) => setting === "ttl")) {
      const labels = wantedExpiry(target);
      if (machine) await cloud.driver.relabel?.(machine, labels, signal);
      await record.save({ expires: labels.expires });
    }
    if (machine && has(run, (setting) => isTagSetting(target, setting))) {
      const tagsIn = (settings: object) =>
        Object.fromEntries(Object.entries(settings).filter(([key]) => isTagSetting(target, key)));
      await cloud.driver.retag?.(machine, spec, tagsIn(applied), signal);
      await record.save({ applied: { ...applied, ...tagsIn(appliedToMachine(target, token)) } });
    }
  },
};
