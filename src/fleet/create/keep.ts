import { reverify } from "../machines/reverify.js";
import { LockedRecord } from "../machines/saved-record.js";
import type { OpenSite } from "../machines/site.js";
import type { Subject } from "../machines/subject.js";
import { summaryOf } from "../results.js";
import type { LockedTurn } from "../run/run.js";
import type { Ending } from "../run/track.js";
import { finish } from "./finish.js";
import { type Creation, Life } from "./life.js";
import { everythingLeft, settleFailure } from "./rollback.js";

/** A machine that exists is verified again and, if it is ours, given the follow-ups that it lacks. */
export async function keepMachine(
  creation: Creation,
  subject: Subject,
  turn: LockedTurn,
  site: OpenSite,
): Promise<Ending> {
  const { machine, record } = subject;
  const proof = await turn.track.step("verify", () => reverify(subject, site, creation.records));
  const output = { ...machine?.summary, ...proof, Message: "It exists already." };
  if (!record) return { outcome: "unchanged", summary: summaryOf(output), output };

  const life = new Life(creation, subject, turn, site, new LockedRecord({ ...record, jid: turn.track.jid }, turn.lock));
  Object.assign(life.output, output);
  if (record.status !== "finished") turn.track.resources = () => everythingLeft(life);
  try {
    const followedUp = await finish(life);
    const { fleet } = creation.origin;
    if (fleet !== undefined && record.fleet === undefined && record.map === creation.origin.map)
      await life.record.save({ fleet });
    const outcome = record.status === "finished" && !followedUp ? "unchanged" : "done";
    return { outcome, summary: summaryOf(output), output: life.output };
  } catch (error) {
    return await settleFailure(life, error, { earlier: true });
  } finally {
    subject.record = life.record.value;
  }
}
