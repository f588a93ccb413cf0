import { SalternError } from "../../common/errors.js";
import { inspectMinion } from "../../deploy/existing-minion.js";
import { userdataOf } from "../../deploy/userdata.js";
import type { MachineRecord } from "../../store/record.js";
import { onMasters } from "../machines/holdings.js";
import { labelsFor } from "../machines/labels.js";
import { forgetLogin, loginKeyFile, provideLoginKey } from "../machines/login.js";
import { newRecord } from "../machines/new-record.js";
import { type Announce, holdingVolumeEvents } from "../machines/salt-events.js";
import { LockedRecord } from "../machines/saved-record.js";
import type { OpenSite } from "../machines/site.js";
import type { Subject } from "../machines/subject.js";
import { summaryOf } from "../results.js";
import type { LockedTurn } from "../run/run.js";
import type { Ending } from "../run/track.js";
import { finish } from "./finish.js";
import { type Creation, Life } from "./life.js";
import type { Decision } from "./plan.js";
import { everythingLeft, settleFailure } from "./rollback.js";

/** Removes what is left of a machine that is gone, or whose rollback was cut short. Gives what the new record inherits. */
async function clearAway(
  { workspace }: Creation,
  subject: Subject,
  turn: LockedTurn,
  old: MachineRecord,
): Promise<Partial<MachineRecord>> {
  const { signal, lock } = turn;
  const { token, location, status, adopted, machineId, fingerprints, keyRequested, replacedKeys, masters } = old;
  const { journal } = new LockedRecord(old, lock);
  if (status !== "destroying") {
    const message = `The machine that was recorded (${machineId ?? "never finished"}) is gone. A new one is made.`;
    workspace.report({ type: "notice", machine: subject.name, message });
  }
  const rollback = status === "destroying" || status === "unfinished";
  const keepMachine = adopted && old.step !== "destroy";
  const { leftBehind } = await subject.cloud.driver.destroy({
    token,
    location,
    rollback,
    keepMachine,
    journal,
    signal,
  });
  if (leftBehind.length > 0) {
    throw new SalternError(
      "not-cleared",
      `What an earlier machine of this name left could not be removed: ${leftBehind.join("; ")}.`,
      {
        fix: "Remove it, and run again.",
      },
    );
  }
  await forgetLogin(workspace, { ...subject, record: old }, signal);
  return { fingerprints, keyRequested, replacedKeys, masters };
}

async function createMachine(life: Life, resumed: boolean, announce: Announce): Promise<void> {
  const { subject, site, record, output, turn } = life;
  const { workspace } = life.creation;
  const { cloud, name } = subject;
  const { spec } = site;
  const { token } = record.value;
  announce("creating", "starting create", {
    name,
    profile: spec.profile,
    provider: cloud.label,
    driver: cloud.provider.driver,
  });
  const loginKey = cloud.driver.wantsLoginKey?.(spec) ? await provideLoginKey(workspace, token) : undefined;
  const request = { spec, labels: labelsFor(record.value), resumed, loginKey, journal: record.journal, announce };
  const machine = await cloud.driver.create({
    ...request,
    userdata: await userdataOf(workspace, spec),
    signal: turn.signal,
  });
  subject.machine = machine;
  const { id: machineId, location = record.value.location } = machine;
  await record.save({ machineId, location, step: record.value.step === "create" ? "connect" : record.value.step });
  Object.assign(output, machine.details, machine.summary);
  if (!loginKey) return;
  output.key_filename = loginKeyFile(workspace, token);
  workspace.report({ type: "notice", machine: name, message: `Its login key is ${output.key_filename}` });
}

async function build(life: Life, resumed: boolean): Promise<void> {
  const { subject, site, record, turn } = life;
  const { announce, release } = holdingVolumeEvents(life.announce);
  const { name, cloud } = subject;
  const { replaceKey = false } = life.creation.options;
  life.prepareKeys();
  site.login.booting = true;
  await turn.track.step("create", () => createMachine(life, resumed, announce));
  if (site.spec.settings.deploy) {
    const address = { ip_address: site.login.access().host };
    announce("waiting_for_ssh", "waiting for ssh", address);
    const state = await life.connect();
    if ("reactor" in site.spec.settings && site.spec.settings.reactor)
      announce("ssh_ready_reactor", "ssh is available", address);
    release("attaching_volumes");
    const claim = { record: record.value, replaceKey, ownMachine: !record.value.adopted };
    await life.deploy(state, await inspectMinion(site, state, claim), replaceKey);
  } else release("attaching_volumes");
  const { driver } = cloud.provider;
  const facts =
    driver === "ec2" ? { provider: driver, volumes: site.spec.written.volumes } : { provider: cloud.label, driver };
  await finish(life);
  announce("created", "created instance", {
    name,
    profile: site.spec.profile,
    instance_id: subject.machine?.id,
    ...facts,
  });
  release("tagging");
}

/** Makes a cloud machine, or goes on with one that an earlier run began. */
export async function provisionMachine(
  creation: Creation,
  subject: Subject,
  turn: LockedTurn,
  site: OpenSite,
  { change, record: old, machine }: Decision,
): Promise<Ending> {
  const { track, lock } = turn;
  const resumed = change === "resume" ? old : undefined;
  const inherited = old && !resumed ? await track.step("clear", () => clearAway(creation, subject, turn, old)) : {};
  if (old && !resumed) track.resources = () => onMasters(old);
  const fresh = newRecord(subject, track.jid, creation.origin);
  const value = resumed ? { ...resumed, jid: track.jid, minionId: fresh.minionId } : { ...fresh, ...inherited };
  const life = new Life(creation, subject, turn, site, new LockedRecord(value, lock));
  await track.step("record", () => life.record.save({}));
  track.resources = () => everythingLeft(life);
  try {
    await build(life, resumed !== undefined);
    return { outcome: "created", summary: summaryOf(life.output), output: life.output };
  } catch (error) {
    return await settleFailure(life, error, { earlier: machine !== undefined });
  } finally {
    subject.record = life.record.value;
  }
}
