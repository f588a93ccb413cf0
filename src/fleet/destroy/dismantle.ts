import type { Mapping } from "../../common/data.js";
import { codeOf, messageOf, SalternError } from "../../common/errors.js";
import { fingerprint } from "../../common/salt-keys.js";
import { restoreHost } from "../../deploy/backup.js";
import { probe } from "../../deploy/probe.js";
import { powerLater, removeMinion, removeMinionThrough } from "../../deploy/remove.js";
import { removeUploads } from "../../deploy/upload.js";
import type { SaltifySettings } from "../../drivers/saltify/index.js";
import { inCloud, onMasters } from "../machines/holdings.js";
import { forgetLogin } from "../machines/login.js";
import { newRecord } from "../machines/new-record.js";
import { announcer } from "../machines/salt-events.js";
import { LockedRecord } from "../machines/saved-record.js";
import { type OpenSite, withSite } from "../machines/site.js";
import { asDeployed, isOwnHead, type Subject, withSettings } from "../machines/subject.js";
import { currentRecord, liveMachine, type Survey } from "../machines/survey.js";
import type { LockedTurn } from "../run/run.js";
import type { Ending } from "../run/track.js";
import type { Workspace } from "../workspace.js";
import { type KeyRemoval, removeOwnKey } from "./remove-key.js";

interface Removed {
  output: Mapping;
  leftBehind: string[];
  /** There was no minion of ours on the host. */
  nothing?: boolean;
}

/** Takes our minion off a host, which itself always stays. The key that it held is noted in `record`. */
async function unsaltify(subject: Subject, site: OpenSite, record: LockedRecord): Promise<Removed> {
  const { name } = subject;
  const { remove_config_on_destroy: config, shutdown_on_destroy: shutdown } = site.spec
    .settings as unknown as SaltifySettings;
  const removed = { output: { Destroyed: `${name} was destroyed.` }, leftBehind: [] };
  const [master] = site.masters;
  if (subject.record && subject.record.minionId === undefined) return removed;
  if (master && !(await site.login.isPossible())) {
    await removeMinionThrough(master, site, { config, shutdown });
    return removed;
  }
  const context = { ...site, record };
  if (record.value.uploads) await removeUploads.run(context);
  if (record.value.status === "unfinished" && record.value.previous) {
    await restoreHost.run(context);
    return removed;
  }
  const state = await probe(site);
  const isOurs = state.id === site.minionId;
  if (!isOurs && !subject.record)
    return { output: { Message: `${name} has no such minion.` }, leftBehind: [], nothing: true };
  if (!isOurs && state.id !== undefined) {
    const Comment = `The host is now the minion "${state.id}", and was left alone.`;
    return { ...removed, output: { ...removed.output, Comment } };
  }
  // The host shows which key is its own, whatever became of the record.
  if (isOurs && state.publicKey)
    await record.save({ fingerprints: [...new Set([...record.value.fingerprints, fingerprint(state.publicKey)])] });
  await removeMinion(site, { config, shutdown });
  if (shutdown) await powerLater(site, "poweroff");
  return removed;
}

function destroyMachine(subject: Subject, record: LockedRecord, signal: AbortSignal): Promise<Removed> {
  const { token, location, status } = subject.record ?? { token: subject.machine?.labels.token };
  const rollback = status === "destroying";
  return subject.cloud.driver.destroy({
    machine: liveMachine(subject),
    token,
    location,
    rollback,
    journal: record.journal,
    signal,
  });
}

async function takeDown(
  workspace: Workspace,
  subject: Subject,
  site: OpenSite,
  { track, lock, signal }: LockedTurn,
  everything: () => Promise<Survey>,
): Promise<Ending> {
  const { name, cloud, machine } = subject;
  const record = new LockedRecord(subject.record ?? newRecord(subject, track.jid), subject.record && lock);
  const announce = announcer(workspace, subject, { masters: isOwnHead(subject) ? [] : site.masters });
  const facts = { name, ...(!cloud.existingHosts && { instance_id: machine?.id ?? record.value.machineId }) };
  const thing = cloud.existingHosts
    ? `the minion on ${name}`
    : `machine ${facts.instance_id ?? name} under ${cloud.label}`;
  // A destroy that fails may have removed the machine all the same, and then these are all that is left of it.
  track.resources = () => [thing, ...inCloud(record.value, cloud).slice(1), ...onMasters(record.value)];
  await record.confirm();
  announce("destroying", "destroying instance", facts);
  const removed = await track.step("destroy", () =>
    cloud.existingHosts ? unsaltify(subject, site, record) : destroyMachine(subject, record, signal),
  );
  if (removed.nothing) return { outcome: "unchanged", summary: "it has no such minion", output: removed.output };

  track.resources = () => [`perhaps the accepted key ${site.minionId}`];
  const key = await track
    .step("remove-key", () => removeOwnKey(workspace, subject, site, record.value, everything))
    .catch((error): KeyRemoval => {
      const leftBehind = site.masters.map(({ label }) => `any accepted key ${site.minionId} on ${label}`);
      return { said: `not removed: ${messageOf(error)}`, error, leftBehind };
    });
  track.resources = () => [];
  announce("destroyed", "destroyed instance", facts);
  const leftBehind = [...removed.leftBehind, ...(key.leftBehind ?? [])];
  const output = { ...removed.output, ...(key.said && { minion_key: key.said }) };
  if (leftBehind.length > 0) {
    const fix = subject.record ? "Its record is kept: run the same command again to finish." : "Remove that by hand.";
    const why = key.error === undefined ? "" : ` ${messageOf(key.error)}`;
    const error = new SalternError(
      codeOf(key.error) ?? "left-behind",
      `${name} is destroyed, but not all that belonged to it.${why}`,
      { fix },
    );
    return { outcome: "failed", error, leftBehind, output, unblocks: true };
  }
  await forgetLogin(workspace, subject, signal);
  await record.remove();
  return { outcome: "destroyed", summary: key.said ? `its key: ${key.said}` : "it had no key", output };
}

/** Destroys one machine, and then its own key and its record. */
export async function dismantle(
  workspace: Workspace,
  planned: Subject,
  turn: LockedTurn,
  everything: () => Promise<Survey>,
): Promise<Ending> {
  const subject = asDeployed({ ...planned, record: await currentRecord(workspace, planned, turn.signal) });
  const work = (one: Subject): Promise<Ending> =>
    withSite(workspace, one, turn.signal, (site) => takeDown(workspace, one, site, turn, everything));
  return work(subject).catch((error) => {
    if (codeOf(error) !== "master-gone") throw error;
    // Its key went with that master.
    return work({
      ...subject,
      head: undefined,
      spec: withSettings(subject.spec, { master_access: "none" }),
      record: subject.record && { ...subject.record, masters: [] },
    });
  });
}
