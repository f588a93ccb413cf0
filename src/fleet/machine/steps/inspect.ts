import { SalternError } from "../../../common/errors.js";
import { fingerprint } from "../../../common/salt-keys.js";
import { hasWorkLeft } from "../../../deploy/after/index.js";
import { progressOf } from "../../../deploy/after/plan.js";
import { type ExistingMinion, inspectMinion } from "../../../deploy/existing-minion.js";
import { acceptedKeys, isRecordedKey } from "../../../deploy/preseed.js";
import type { HostState } from "../../../deploy/probe.js";
import type { MachineRecord } from "../../../store/record.js";
import { forgetAdvice } from "../../identity.js";
import { changesOf } from "../../plan/changes.js";
import type { MachineRun, Request } from "../run.js";
import { deployArguments } from "../salt-events.js";
import type { Step } from "../step.js";

/** Whether the host is the minion that this record describes. */
export function isMinionOf({ minionId, fingerprints }: MachineRecord, { id, publicKey }: HostState): boolean {
  if (id === undefined || id !== minionId) return false;
  return fingerprints.length === 0 || (publicKey !== undefined && fingerprints.includes(fingerprint(publicKey)));
}

/** A name that is pointed at another host must not make us forget the first. A host may only have a new address. */
function followAddress(run: MachineRun, state: HostState | undefined): void {
  const { earlier, record, target, request } = run;
  if (!target.cloud.existingHosts || !earlier || earlier.token === record.value.token) return;
  if (state && isMinionOf(earlier, state)) {
    const { login, project, format, map, roster, fleet } = record.value;
    record.value = { ...earlier, login, project, format, ...((map ?? roster) && { map, roster, fleet }) };
    run.changes = changesOf(target);
  } else if (state || hasWorkLeft(run.spec, progressOf(undefined))) {
    const { name } = target;
    const which = state?.id === undefined || state.id === run.minionId ? "" : `, but "${state.id}"`;
    const message = `${name} is recorded as the host ${earlier.login?.host}, and ${run.login.access().host} is not that minion${which}.`;
    if (request.replaceKey) {
      const problem = {
        code: "old-host-stays",
        message,
        fix: "The first keeps its minion's files. Remove them there.",
      };
      run.report({ type: "warning", machine: name, problem });
      return;
    }
    const fix = `Choose another name, destroy the first with saltern -d ${name}, or pass --replace-key. ${forgetAdvice(name)}`;
    throw new SalternError("other-host", message, { fix });
  }
}

/** `force_minion_config` takes over a stranger's minion, but not one that we keep under another name. */
async function refuseSecondName({ workspace, target, request, minionId }: MachineRun, state: HostState): Promise<void> {
  if (request.replaceKey || state.id === undefined || state.id === minionId) return;
  const { records } = await workspace.records({ fresh: true });
  const owner = records.find((record) => record.name !== target.name && isMinionOf(record, state));
  if (!owner) return;
  throw new SalternError("foreign-minion", `The host is the minion "${state.id}" already, recorded as ${owner.name}.`, {
    fix: `A host has one minion. Correct ssh_host or, to make it "${minionId}" instead, pass --replace-key.`,
  });
}

/** For each command: the machine name that was first used for each host, by the host's machine id and addresses. */
const namesOfHosts = new WeakMap<Request["origin"], Map<string, string>>();

/** Two entries may spell one host differently, which only the host itself shows. */
function refuseSecondEntry({ target: { name }, spec, request }: MachineRun, { machineId, addresses }: HostState): void {
  if (addresses.length === 0) return;
  const { ssh_gateway, gateway, minion_config_dir } = spec.settings;
  const key = JSON.stringify([machineId, addresses.toSorted(), ssh_gateway ?? gateway?.ssh_gateway, minion_config_dir]);
  const names = namesOfHosts.get(request.origin) ?? new Map<string, string>();
  const first = names.get(key) ?? name;
  namesOfHosts.set(request.origin, names.set(key, first));
  if (first === name) return;
  const message = `${first} and ${name} are the same host (${addresses.join(", ")}), which can be only one minion.`;
  throw new SalternError("duplicate-host", message, { fix: "Give each its own ssh_host." });
}

/** What the host has of a minion, and whether it may become this one. Changes nothing; throws a refusal. */
export async function inspectHost(run: MachineRun, state: HostState): Promise<ExistingMinion> {
  const { target, record, request } = run;
  followAddress(run, state);
  const ownMachine = !target.cloud.existingHosts && !record.value.adopted;
  if (!ownMachine) await refuseSecondName(run, state);
  if (target.cloud.existingHosts) refuseSecondEntry(run, state);
  // The key of the machine that this one repairs or replaces is ours to replace, and to put back after a failure.
  const owner = record.value.predecessor ?? (record.value.status === "unfinished" ? undefined : record.value);
  const isOurs = (key: string | undefined): boolean => key === undefined || isRecordedKey(owner, key);
  if (owner && (await acceptedKeys(run)).every(isOurs)) run.replaceKey = true;
  const replaceKey = ownMachine ? run.replaceKey : (request.replaceKey ?? false);
  return inspectMinion(run, state, { record: record.value, replaceKey, ownMachine });
}

export const inspect: Step = {
  name: "inspect",
  silent: true,
  async run(run) {
    const { target, spec, before, record, request, login, signal } = run;
    if (target.machine) await target.cloud.driver.afterLogin?.(target.machine, record.journal, signal);
    run.releaseEvents("attaching_volumes");
    if (!before) return followAddress(run, undefined);
    run.existing = await inspectHost(run, before);
    if (run.existing.heldKey) run.keys = { publicKey: run.existing.heldKey };
    if (request.showDeployArgs) run.output.deploy_kwargs = deployArguments(spec, login.access().host);
  },
};
