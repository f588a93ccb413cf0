import { sameKey } from "../../../common/salt-keys.js";
import { removeKeys } from "../../../deploy/preseed.js";
import { userdataOf } from "../../../deploy/userdata.js";
import { appliedToMachine } from "../../plan/changes.js";
import { kindOf } from "../kinds/index.js";
import { labelsFor } from "../labels.js";
import { inCloud } from "../left-behind.js";
import { forgetLogin, loginKeyFile, provideLoginKey } from "../login.js";
import type { Step } from "../step.js";
import { prepareAhead } from "./connect.js";

export const create: Step = {
  name: "create",
  async run(run) {
    const { workspace, target, spec, record, output, announce, signal } = run;
    const { cloud, name } = target;
    const { token, step } = record.value;
    prepareAhead(run);
    run.login.booting = true;
    announce("creating", "starting create", {
      name,
      profile: spec.profile,
      provider: cloud.label,
      driver: cloud.provider.driver,
    });
    // A machine that an earlier run made keeps the settings that it was made with.
    if (step === "create") record.note({ applied: appliedToMachine(target, token) });
    const loginKey = cloud.driver.wantsLoginKey?.(spec) ? await provideLoginKey(workspace, token) : undefined;
    const machine = await cloud.driver.create({
      ...{ spec, loginKey, announce, signal },
      labels: labelsFor(record.value),
      resumed: target.record?.token === token,
      journal: record.journal,
      userdata: await userdataOf(workspace, spec),
    });
    target.machine = machine;
    const { id, location = record.value.location } = machine;
    await record.save({ machineId: id, location, step: step === "create" ? "connect" : step });
    Object.assign(output, machine.details, machine.summary);
    run.track.detailFields = Object.keys(machine.details).filter((field) => !Object.hasOwn(machine.summary, field));
    if (!loginKey) return;
    output.key_filename = loginKeyFile(workspace, token);
    run.report({ type: "notice", machine: name, message: `Its login key is ${loginKeyFile(workspace, token)}` });
  },
  leaves: ({ record }) => inCloud(record.value),
  async undo(run) {
    const { workspace, target, record, signal } = run;
    const { leftBehind } = await kindOf(run).release(run, "rollback");
    // Until it was gone, a minion that waited to be accepted went on offering its key.
    for (const master of run.masters.filter(({ takesKeys }) => !takesKeys && run.deploying))
      await removeKeys(
        master,
        run.minionId,
        (key) => sameKey(key, run.keys?.publicKey) && !run.existing?.heldKey,
        signal,
      );
    if (leftBehind.length === 0)
      await forgetLogin(workspace, { ...target, record: record.value }, signal).catch(record.onFault);
    return leftBehind;
  },
};

export const announceCreated: Step = {
  name: "created",
  silent: true,
  async run({ target: { name, cloud, machine }, spec, announce, releaseEvents }) {
    const { driver } = cloud.provider;
    // As salt-cloud's drivers send them.
    const facts =
      driver === "ec2" ? { provider: driver, volumes: spec.written.volumes } : { provider: cloud.label, driver };
    announce("created", "created instance", { name, profile: spec.profile, instance_id: machine?.id, ...facts });
    releaseEvents("tagging");
  },
};
