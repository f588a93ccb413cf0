import { SalternError } from "../../common/errors.js";
import { hasWorkLeft } from "../../deploy/after/index.js";
import { type Claim, inspectMinion } from "../../deploy/existing-minion.js";
import { acceptedKeys, isRecordedKey } from "../../deploy/preseed.js";
import { callThrough } from "../../deploy/remove.js";
import type { SaltifySettings } from "../../drivers/saltify/index.js";
import type { MachineRecord } from "../../store/record.js";
import { newRecord } from "../machines/new-record.js";
import { LockedRecord, progressOf } from "../machines/saved-record.js";
import type { OpenSite } from "../machines/site.js";
import type { Subject } from "../machines/subject.js";
import { summaryOf } from "../results.js";
import type { LockedTurn } from "../run/run.js";
import type { Ending } from "../run/track.js";
import { finish } from "./finish.js";
import { type Creation, Life } from "./life.js";
import type { Decision } from "./plan.js";
import { everythingLeft, settleFailure } from "./rollback.js";

const REFUSALS = ["foreign-minion", "key-exists", "key-rejected"];

/** A name can be pointed at another host, of which its record says nothing. */
function isSameHost({ login }: MachineRecord, site: OpenSite): boolean {
  const now = site.login.describe();
  return login?.host === now?.host && (login?.port ?? 22) === (now?.port ?? 22);
}

export function claimOf({ options }: Creation, site: OpenSite, old: MachineRecord | undefined): Claim {
  return {
    record: old && isSameHost(old, site) ? old : undefined,
    replaceKey: options.replaceKey ?? false,
    ownMachine: false,
  };
}

async function wake({ creation, site, turn }: Life): Promise<void> {
  const { settings } = site.spec;
  const {
    wake_on_lan_mac: mac,
    wol_sender_node: sender,
    wol_boot_wait,
  } = settings as typeof settings & SaltifySettings;
  if (!mac || !sender) return;
  const [master] = [...site.masters, ...creation.workspace.masters.of(site.spec)];
  await turn.track.step("wake", async () => {
    if (!master)
      throw new SalternError("no-master", "Wake-on-LAN goes through a master.", { fix: "Set master_access." });
    await callThrough(master, sender, { fun: "network.wol", args: [mac] }, turn.signal);
  });
  site.login.booting = true;
  site.login.timeout = (settings.ssh_connect_timeout ?? 30) + wol_boot_wait;
}

async function testLogin(life: Life, hasRecord: boolean): Promise<Ending> {
  const { site, turn, record, output } = life;
  const { label, username } = await turn.track.step("connect", () => site.host(turn.signal));
  record.note({ login: site.login.describe(username) });
  // A host that was only logged in to is no machine of ours, unless there are steps to remember.
  if (hasRecord || hasWorkLeft(site.spec, progressOf(undefined))) await finish(life);
  const Message = `Logged in to ${label}. Salt was not deployed, as asked.`;
  return {
    outcome: "done",
    summary: "the login works; not deployed, as asked",
    output: { ...output, deployed: false, verified: "none", Message },
  };
}

async function saltify(life: Life, claim: Claim, done: MachineRecord | undefined): Promise<Ending> {
  const { site, record, output } = life;
  if (!done) life.prepareKeys();
  const state = await life.connect();
  const existing = await inspectMinion(site, state, claim);
  // The key of a finished host is ours to replace, but also one to put back if the repair fails.
  const ours = done && (await acceptedKeys(site)).every((key) => key === undefined || isRecordedKey(done, key));
  const { changed } = await life.deploy(state, existing, claim.replaceKey || Boolean(ours));
  const fingerprints = [
    ...new Set([...record.value.fingerprints, ...(output.fingerprint ? [String(output.fingerprint)] : [])]),
  ];
  record.note({ fingerprints, masters: site.masters.map(({ label }) => label) });
  if (done && !life.touched && fingerprints.every((one) => done.fingerprints.includes(one))) record.value = done;
  const followedUp = await finish(life);
  if (changed && state.hasPrivateKey && state.id !== undefined && state.id !== site.minionId) {
    const problem = {
      code: "old-key-stays",
      message: `The host was the minion "${state.id}", whose key may still be accepted on its master.`,
      fix: "Remove it there with salt-key -d, or with saltern -d if saltern saltified it.",
    };
    site.report({ type: "warning", machine: site.spec.name, problem });
  }
  const summary = summaryOf(output);
  if (!changed) {
    output.Message = "It was a working minion already.";
    return { outcome: followedUp ? "done" : "unchanged", summary, output };
  }
  if (done?.minionId !== site.minionId) return { outcome: "created", summary, output };
  output.Message = "It was a minion already, and was repaired.";
  return { outcome: "done", summary: `repaired; ${summary}`, output };
}

/** Saltifies a host that exists. Nothing is recorded until something is about to change. */
export async function provisionHost(
  creation: Creation,
  subject: Subject,
  turn: LockedTurn,
  site: OpenSite,
  { record: old }: Decision,
): Promise<Ending> {
  const { track, lock } = turn;
  const claim = claimOf(creation, site, old);
  const done = claim.record?.status === "unfinished" ? undefined : claim.record;
  const fresh = newRecord(subject, track.jid, creation.origin);
  const { token, createdAt, followUps, exports, expires } = done ?? fresh;
  const again = claim.record && (!done || !site.spec.settings.deploy);
  const value = again
    ? { ...fresh, ...claim.record, jid: track.jid }
    : { ...fresh, token, createdAt, followUps, exports, expires };
  const life = new Life(creation, subject, turn, site, new LockedRecord(value, lock));
  track.resources = () => everythingLeft(life);
  try {
    await wake(life);
    return await (site.spec.settings.deploy ? saltify(life, claim, done) : testLogin(life, claim.record !== undefined));
  } catch (error) {
    if (!life.touched && error instanceof SalternError && REFUSALS.includes(error.code)) {
      track.failedStep = "check";
      return { outcome: "refused", error };
    }
    return await settleFailure(life, error, { earlier: Boolean(again), before: again ? undefined : old });
  } finally {
    subject.record = life.record.value;
  }
}
