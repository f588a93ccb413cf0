import type { TreeChanges } from "../../../deploy/after/host-tree.js";
import { exportsOf, hasWorkLeft, runFollowUps } from "../../../deploy/after/index.js";
import { followUpsOf, progressOf } from "../../../deploy/after/plan.js";
import { type MachineRun, withRun } from "../run.js";
import type { Step } from "../step.js";
import { type Target, withSettings } from "../target.js";

/** The values that the machines which `target` requires have exported. */
async function importsOf(run: MachineRun, target: Target): Promise<Record<string, string>> {
  const { workspace, request } = run;
  const values: Record<string, string> = {};
  for (const other of target.spec.requires.flatMap((name) => request.targets.get(name) ?? [])) {
    if (!other.spec.settings.post_deploy.some((step) => step.export)) continue;
    // Opening it as a master would close the SSH connection that its minions share.
    const plain = { ...other, mapMaster: undefined, spec: withSettings(other.spec, { make_master: false }) };
    const exported = await withRun(workspace, plain, {}, (theirs) =>
      exportsOf({ ...theirs, imports: () => importsOf(run, other) }, progressOf(other.record)),
    );
    for (const [name, value] of Object.entries(exported)) {
      if (Object.hasOwn(values, name) && values[name] !== value) {
        const message = `Several machines that ${target.name} requires export ${name}. It gets that of ${other.name}.`;
        run.report({ type: "warning", machine: target.name, problem: { code: "export-clash", message } });
      }
      values[name] = value;
    }
  }
  return values;
}

/** A working minion that someone else set up has had what salt-cloud runs after an install. */
export function noteAdoption({ spec, record }: MachineRun): void {
  const afterInstall = followUpsOf(spec).filter(({ kind }) => kind !== "post_deploy");
  record.note({ adopted: true, followUps: afterInstall.map(({ id }) => id) });
}

/** A cloud machine with no record is only verified. A host that was only logged in to needs one only for its steps. */
export function keepsRecord({ target, spec, record }: MachineRun): boolean {
  if (record.written || target.record?.token === record.value.token) return true;
  return record.isStored && (spec.settings.deploy || hasWorkLeft(spec, progressOf(undefined)));
}

/** Runs the follow-ups that are not done yet, each as a step of its own. */
export const followUps: Step = {
  name: "follow-up",
  silent: true,
  needed: keepsRecord,
  async run(run) {
    const { spec, target, record, track } = run;
    const isFirstSight = target.cloud.existingHosts && target.record?.token !== record.value.token;
    if (isFirstSight && run.proof && !run.deploying) noteAdoption(run);
    const progress = progressOf(record.value);
    if (record.value.status === "unfinished") {
      record.note({ status: "verified", step: "follow-up" });
      if (hasWorkLeft(spec, progress)) await record.save({});
    }
    const output: { sync?: TreeChanges } = {};
    const imports = (): Promise<Record<string, string>> => importsOf(run, target);
    await runFollowUps({ ...run, imports, output, step: track.step }).finally(() => Object.assign(run.output, output));
    const { sent = 0, removed = 0 } = output.sync ?? {};
    run.followedUp = record.value.followUps !== progress.followUps || sent + removed > 0;
  },
};
