import type { Mapping } from "../../common/data.js";
import { fingerprint } from "../../common/salt-keys.js";
import { FOLLOW_UP_RESULTS } from "../../deploy/after/index.js";
import type { Ending } from "../run/track.js";
import type { MachineRun } from "./run.js";

// A machine's entry in the result, built from what its run found out and did.

const PROOFS: Record<string, string> = {
  ping: "verified: it answers its master's ping",
  connected: "verified: it is connected to its master",
  pending: "verified: it has reached its master, where its key may await acceptance",
  local: "verified: salt-call --local works",
  master: "verified: its master takes commands",
  none: "not verified, as asked",
};

export function summaryOf({ spec, proof, hostNotChecked }: MachineRun): string {
  if (!spec.settings.deploy) return "not deployed, as asked";
  return `${PROOFS[proof ?? "none"]}${hostNotChecked ? " (there is no login to check the host)" : ""}`;
}

export function outputOf({
  spec,
  output,
  proof,
  minionId,
  keys,
  hostNotChecked,
  kept,
  changes,
  replaced,
}: MachineRun): Mapping {
  const minion = proof && {
    deployed: true,
    verified: proof,
    minion_id: minionId,
    ...(keys && { fingerprint: fingerprint(keys.publicKey) }),
    ...(hostNotChecked && { host_checked: false }),
  };
  return {
    ...output,
    ...(spec.settings.deploy ? minion : { deployed: false, verified: "none" }),
    ...(changes.length > 0 && { changes }),
    ...(kept.length > 0 && { kept }),
    ...(replaced && { replaced }),
  };
}

/** What follow-ups said may be all that explains the failure. The rest tells of a minion that is no more. */
export function undoneOutput(
  { output, deploying, kept, replaced }: MachineRun,
  stays: boolean,
  whole: boolean,
): Mapping {
  const Comment =
    "Salt's configuration and keys on the host are as they were. Whatever else was installed or uploaded stays.";
  const lasting = [...FOLLOW_UP_RESULTS, ...(stays ? ["tmp_dir"] : [])];
  return {
    ...(stays && whole && deploying && { Comment }),
    ...Object.fromEntries(Object.entries(output).filter(([key]) => lasting.includes(key))),
    ...(kept.length > 0 && { kept }),
    ...(replaced && { replaced }),
  };
}

export function createdEnding(run: MachineRun): Ending {
  const Message = run.spec.settings.deploy ? undefined : "Salt was not deployed, as asked.";
  return { outcome: "created", summary: summaryOf(run), output: { ...outputOf(run), ...(Message && { Message }) } };
}

/** For a machine that needed no deploy. */
export function existingEnding(run: MachineRun, Message: string, wasUnfinished = false): Ending {
  const { changes, followedUp, target } = run;
  const names = (by: (by: string) => boolean): string =>
    changes
      .filter((one) => by(one.by))
      .map(({ setting }) => setting)
      .join(", ");
  const [updated, drifted] = [names((by) => by === "update"), names((by) => by !== "update")];
  if (drifted) {
    const commands = new Set(
      changes.filter(({ by }) => by !== "update").map(({ by }) => `saltern ${by} ${target.name}`),
    );
    const message = `It no longer matches its settings: ${drifted}. It was left as it is.`;
    const fix = `Run ${[...commands].join(" or ")}, or list the setting in ignore_changes.`;
    run.report({ type: "warning", machine: target.name, problem: { code: "drifted", message, fix } });
  }
  const outcome = updated
    ? "updated"
    : drifted
      ? "drifted"
      : followedUp || run.recovered || wasUnfinished
        ? "done"
        : "unchanged";
  const summary = [updated && `set ${updated}`, drifted && `differs in ${drifted}`, summaryOf(run)]
    .filter(Boolean)
    .join("; ");
  return { outcome, summary, output: { ...outputOf(run), Message } };
}

export function hostEnding(run: MachineRun): Ending {
  const { spec, login, deploying, restarted, earlier, minionId } = run;
  if (!spec.settings.deploy) {
    const Message = `Logged in to ${login.label}. Salt was not deployed, as asked.`;
    return {
      outcome: "done",
      summary: "the login works; not deployed, as asked",
      output: { ...outputOf(run), Message },
    };
  }
  if (!deploying && !restarted) return existingEnding(run, "It was a working minion already.");
  if (earlier?.minionId !== minionId || earlier.token !== run.record.value.token) return createdEnding(run);
  const Message = `${run.before?.hasPrivateKey ? "It was a minion already" : "It had lost its minion"}, and was repaired.`;
  return { outcome: "done", summary: `repaired; ${summaryOf(run)}`, output: { ...outputOf(run), Message } };
}
