import { codeOf, describeError, messageOf } from "../../common/errors.js";
import { FOLLOW_UP_RESULTS } from "../../deploy/after/index.js";
import { restoreHost } from "../../deploy/backup.js";
import type { Recorded, Undo } from "../../deploy/context.js";
import { withdrawKey } from "../../deploy/preseed.js";
import { removeUploads } from "../../deploy/upload.js";
import { isNoVerdict } from "../../deploy/verify.js";
import type { MachineRecord } from "../../store/record.js";
import { inCloud } from "../machines/holdings.js";
import { forgetLogin } from "../machines/login.js";
import type { Ending } from "../run/track.js";
import type { Life } from "./life.js";

/** What was there before this run. */
export interface History {
  /** An earlier run began this machine. */
  earlier: boolean;
  /** The record to put back once this run's work is undone. */
  before?: MachineRecord;
}

function removeMachine({ subject, record, creation }: Life): Undo<Recorded> {
  const { cloud } = subject;
  return {
    name: "create",
    leaves: () => inCloud(record.value, cloud),
    async run({ signal }) {
      const { token, location, adopted } = record.value;
      const keepMachine = adopted && creation.options.onError !== "destroy";
      await record.save({ status: "destroying", step: keepMachine ? "release" : "destroy" });
      const request = { machine: subject.machine, token, location, keepMachine, journal: record.journal, signal };
      const { leftBehind } = await cloud.driver.destroy({ ...request, rollback: true });
      if (leftBehind.length === 0)
        await forgetLogin(creation.workspace, { ...subject, record: record.value }, signal).catch(record.onFault);
      return leftBehind;
    },
  };
}

/** All that the machine's record shows to exist. */
export function everythingLeft(life: Life): string[] {
  const undos = [removeMachine(life), ...life.site.masters.map(withdrawKey), removeUploads, restoreHost];
  // What is in a cloud machine goes with it.
  const own = life.subject.cloud.existingHosts ? undos : undos.slice(0, -1);
  return own.flatMap((undo) => undo.leaves({ ...life.site, record: life.record }));
}

/** Runs undos one by one. One that fails stops none of the others. */
class Undoing {
  readonly leftBehind: string[] = [];
  /** Nothing is left that a later run would need the record for. */
  whole = true;
  readonly #life: Life;
  readonly #context: Recorded;

  constructor(life: Life) {
    this.#life = life;
    // The run's own signal may be aborted by now.
    this.#context = { ...life.site, record: life.record, signal: life.turn.lock.lost };
  }

  /** Whether it left nothing. */
  async run(undo: Undo<Recorded>): Promise<boolean> {
    const { name: machine } = this.#life.subject;
    const { report } = this.#context;
    if (undo.leaves(this.#context).length === 0) return true;
    this.#life.turn.track.current = `undo ${undo.name}`;
    try {
      const left = await undo.run(this.#context);
      this.leftBehind.push(...left);
      report({ type: "step-undone", machine, step: undo.name });
      return left.length === 0;
    } catch (error) {
      const leftBehind = undo.leaves(this.#context).map((thing) => `${thing} (${messageOf(error)})`);
      this.leftBehind.push(...leftBehind);
      this.whole = false;
      report({ type: "undo-failed", machine, step: undo.name, error: describeError(error), leftBehind });
      return false;
    }
  }

  leave(undo: Undo<Recorded>): void {
    this.leftBehind.push(...undo.leaves(this.#context));
  }
}

/** The key goes first: a minion that is put back must find its own key accepted again. */
async function undoAll(life: Life, { before }: History): Promise<Ending> {
  const { subject, site, record, turn, creation } = life;
  const undoing = new Undoing(life);
  const staysUp = subject.cloud.existingHosts || (record.value.adopted && creation.options.onError !== "destroy");
  for (const master of site.masters) if (staysUp || master !== site.ownMaster) await undoing.run(withdrawKey(master));
  if (staysUp) {
    await undoing.run(removeUploads);
    await undoing.run(restoreHost);
  }
  if (!(await undoing.run(removeMachine(life)))) undoing.whole = false;
  if (undoing.whole) await (before ? turn.lock.save(before) : record.remove()).catch(record.onFault);
  const Comment =
    "Salt's configuration and keys on the host are as they were. Whatever else was installed or uploaded stays.";
  // What the follow-ups said may be all that explains the failure. The rest tells of a minion that is no more.
  const lasting = [...FOLLOW_UP_RESULTS, ...(staysUp ? ["tmp_dir"] : [])];
  const output = {
    ...(staysUp && undoing.whole && life.touched && { Comment }),
    ...Object.fromEntries(Object.entries(life.output).filter(([key]) => lasting.includes(key))),
  };
  return { outcome: undoing.whole ? "rolled-back" : "failed", leftBehind: undoing.leftBehind, output };
}

async function keepForRerun(life: Life): Promise<Ending> {
  const { subject, site, record } = life;
  const undoing = new Undoing(life);
  undoing.leave(removeMachine(life));
  for (const master of site.masters) await undoing.run(withdrawKey(master));
  await undoing.run(removeUploads);
  if (subject.cloud.existingHosts) undoing.leave(restoreHost);
  // The script has to run again, since what it left could not be verified.
  if (record.value.step === "verify") await record.save({ step: "bootstrap" });
  return { outcome: "kept", leftBehind: undoing.leftBehind, output: life.output };
}

async function applyPolicy(life: Life, error: unknown, history: History): Promise<Ending> {
  const { subject, record, turn, touched, output } = life;
  const { onError = "rollback" } = life.creation.options;
  const { status } = record.value;
  const isHost = subject.cloud.existingHosts;
  const asItIs = (outcome: Ending["outcome"]): Ending => ({ outcome, output, leftBehind: everythingLeft(life) });
  if (status === "finished" || (isHost && !history.earlier && !record.written)) return { outcome: "failed", output };
  try {
    await record.confirm();
  } catch {
    // Another run may be at work on it. `error` is this loss too, or else came first.
    return asItIs("failed");
  }
  if (turn.track.failedStep === "verify" && isNoVerdict(error)) return asItIs("kept");
  // A host that was a minion before this run is not this run's to remove.
  if (onError === "destroy" && (touched || history.earlier || !isHost)) return undoAll(life, history);
  if (status === "verified" || output.deployed || (history.earlier && !touched)) return asItIs("kept");
  return onError === "keep" || (history.earlier && !isHost) ? keepForRerun(life) : undoAll(life, history);
}

/** Applies `--on-error` to a machine that failed. */
export async function settleFailure(life: Life, error: unknown, history: History): Promise<Ending> {
  const { subject, record, turn, announce } = life;
  const { name } = subject;
  turn.track.failedStep ??= turn.track.current;
  record.onFault = (fault) => {
    if (codeOf(fault) === "lock-lost") throw fault;
    const message = `Its record could not be brought up to date: ${messageOf(fault)}`;
    life.site.report({ type: "warning", machine: name, problem: { code: "record-not-written", message } });
  };
  const ending = await applyPolicy(life, error, history).catch(
    (): Ending => ({ outcome: "failed", leftBehind: everythingLeft(life) }),
  );
  announce("failed", "failed create", {
    name,
    step: turn.track.failedStep,
    error: messageOf(error),
    outcome: ending.outcome,
  });
  return { ...ending, error };
}
