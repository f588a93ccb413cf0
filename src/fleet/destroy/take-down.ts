import { codeOf, messageOf, SalternError } from "../../common/errors.js";
import type { Survey } from "../find/survey.js";
import { forgetAdvice } from "../identity.js";
import { kindOf, type Released } from "../machine/kinds/index.js";
import { inCloud, onMasters } from "../machine/left-behind.js";
import { forgetLogin } from "../machine/login.js";
import { type MachineRun, withRun } from "../machine/run.js";
import { retirePredecessor } from "../machine/steps/retire.js";
import { asDeployed, type Target, withSettings } from "../machine/target.js";
import type { LockedTurn } from "../run/run.js";
import type { Ending } from "../run/track.js";
import type { Workspace } from "../workspace.js";
import { identifyKey, type KeyRemoval, removeOwnKey } from "./remove-key.js";

async function release(run: MachineRun): Promise<Released> {
  const { record } = run;
  if (record.value.predecessor) await retirePredecessor(run, "destroy");
  const released = await kindOf(run).release(run, "destroy");
  if (released.leftBehind.length > 0) await record.save({ destroyRequested: true });
  return released;
}

async function destroyOne(run: MachineRun, everything: () => Promise<Survey>): Promise<Ending> {
  const { workspace, target, record, track, minionId, announce, signal } = run;
  const { name, cloud, machine } = target;
  const facts = { name, ...(!cloud.existingHosts && { instance_id: machine?.id ?? record.value.machineId }) };
  const [, ...attached] = inCloud(record.value);
  const thing = cloud.existingHosts
    ? `the minion on ${name}`
    : `machine ${facts.instance_id ?? name} under ${cloud.label}`;
  // A destroy that fails may have removed the machine all the same, and then these are all that is left of it.
  track.resources = () => [
    thing,
    ...attached.filter((one) => inCloud(record.value).includes(one)),
    ...onMasters(record.value),
  ];
  await record.confirm();
  // Only a machine that is still there can show which key is its own.
  const [identified] = await Promise.allSettled([identifyKey(run, everything)]);
  signal.throwIfAborted();
  announce("destroying", "destroying instance", facts);
  const released = await track.step("destroy", () => release(run));
  if (released.untouched) return { outcome: "unchanged", summary: "it has no such minion", output: released.output };

  track.resources = () => [`perhaps the accepted key ${minionId}`];
  const key = await track
    .step("remove-key", () => removeOwnKey(run, identified))
    .catch((error): KeyRemoval => {
      const leftBehind = run.masters.map(({ label }) => `any accepted key ${minionId} on ${label}`);
      return { said: `not removed: ${messageOf(error)}`, error, leftBehind };
    });
  track.resources = () => [];
  if (!released.stays) announce("destroyed", "destroyed instance", facts);
  const leftBehind = [...released.leftBehind, ...(key.leftBehind ?? [])];
  const output = {
    ...released.output,
    ...(key.said && { minion_key: key.said }),
    ...(run.kept.length > 0 && { kept: run.kept }),
  };
  if (leftBehind.length > 0) {
    const again = `Its record is kept: run the same command again to finish. ${forgetAdvice(name)}`;
    const why = key.error === undefined ? "" : ` ${messageOf(key.error)}`;
    const message = `${name} is ${released.stays ? "given back" : "destroyed"}, but not all that belonged to it is gone.${why}`;
    const error = new SalternError(codeOf(key.error) ?? "left-behind", message, {
      fix: target.record ? again : "Remove that by hand.",
    });
    return { outcome: "failed", error, leftBehind, output, unblocks: true };
  }
  await forgetLogin(workspace, target, signal);
  await record.remove();
  const summary = key.said ? `its key: ${key.said}` : "it had no key";
  if (!released.stays) return { outcome: "destroyed", summary, output };
  const Comment = "It was adopted, and its create was undone. The machine stays.";
  return { outcome: "done", summary: `${Comment} ${summary}`, output: { ...output, Comment } };
}

/** Destroys one machine, and then its own key and its record. */
export function takeDown(
  workspace: Workspace,
  planned: Target,
  turn: LockedTurn,
  everything: () => Promise<Survey>,
): Promise<Ending> {
  const target = asDeployed(planned);
  const work = (one: Target): Promise<Ending> =>
    withRun(workspace, one, { turn }, (run) => destroyOne(run, everything));
  return work(target).catch((error) => {
    if (codeOf(error) !== "master-gone") throw error;
    return work(withoutMaster(target));
  });
}

/** For a machine whose map's master is gone, and its key with it. */
export function withoutMaster(target: Target): Target {
  const spec = withSettings(target.spec, { master_access: "none" });
  return { ...target, spec, mapMaster: undefined, record: target.record && { ...target.record, masters: [] } };
}
