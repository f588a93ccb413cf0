import { codeOf } from "../common/errors.js";
import type { Result, Selection } from "./api.js";
import { findByTarget } from "./machines/find.js";
import { recall } from "./machines/recall.js";
import { reverify } from "./machines/reverify.js";
import { isFromFile } from "./machines/select.js";
import { withSite } from "./machines/site.js";
import { asDeployed, type Subject } from "./machines/subject.js";
import { plainResult, summaryOf } from "./results.js";
import { runTasks, type Turn } from "./run/run.js";
import type { Ending } from "./run/track.js";
import { unlockedTasks } from "./run/unlocked.js";
import type { Workspace } from "./workspace.js";

/** Checking changes nothing, so it goes side by side without being asked to. */
const AT_ONCE = 50;

export async function verify(workspace: Workspace, selection: Selection): Promise<Result> {
  const { names = [], map, roster } = selection;
  const { found, errors, survey } = await findByTarget(workspace, selection);
  const everyone = names.length === 0 && !isFromFile(selection);
  const records = [...survey.records.values()];
  if (found.length === 0) return plainResult({}, errors.length > 0 ? errors : ["There is no machine to verify."]);

  const check = async (subject: Subject, { track, signal }: Turn): Promise<Ending> => {
    try {
      const output = await track.step("verify", () =>
        withSite(workspace, subject, signal, (site) => reverify(subject, site, records)),
      );
      return { outcome: "unchanged", summary: summaryOf(output), output };
    } catch (error) {
      // An account may hold machines that were never meant to be minions.
      const isStranger = everyone && !subject.record && !subject.machine?.labels.token;
      if (!isStranger || codeOf(error) !== "key-missing") throw error;
      const Message = "Not made by saltern, and no key is accepted under its name.";
      return { outcome: "skipped", summary: Message, output: { verified: "none", Message } };
    }
  };
  const subjects = await Promise.all(found.map(async (known) => asDeployed(await recall(workspace, known))));
  const tasks = unlockedTasks(subjects, check, { verified: false });
  const poolSize = workspace.config.run.pool_size ?? AT_ONCE;
  return runTasks(workspace, { fun: "cloud.verify", request: { map, roster }, tasks, poolSize, errors });
}
