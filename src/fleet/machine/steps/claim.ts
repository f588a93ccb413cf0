import { fleetTag } from "../labels.js";
import { overriddenIn, ownership } from "../record.js";
import type { Step } from "../step.js";

/** A machine belongs to the project and the map that applied it last, even if it then fails to verify. */
export const claim: Step = {
  name: "claim",
  silent: true,
  async run({ workspace, target, record, request: { origin }, signal }) {
    const { cloud, machine, spec } = target;
    const { map, roster, fleet, project = workspace.project } = record.value;
    if (project !== workspace.project) {
      const message = `It was recorded for the project ${project}. These settings describe the same place, so it counts as this project's.`;
      workspace.report({ type: "warning", machine: target.name, problem: { code: "project-changed", message } });
    }
    const isMoved = (origin.map ?? origin.roster) !== undefined && (origin.map !== map || origin.roster !== roster);
    const owner = isMoved
      ? { map: origin.map, roster: origin.roster, fleet: origin.fleet }
      : { fleet: origin.fleet ?? fleet };
    record.note({
      ...(await ownership(workspace, target)),
      ...owner,
      profile: spec.profile,
      overridden: overriddenIn(spec, origin),
      destroyRequested: undefined,
    });
    if (target.record?.token === record.value.token) await record.saveIfChanged();
    // A runner with no records prunes by this label.
    const label = owner.fleet && fleetTag(owner.fleet);
    if (machine?.labels.token && machine.labels.fleet !== label && (target.record || label))
      await cloud.driver.relabel?.(machine, { fleet: label }, signal);
  },
};
