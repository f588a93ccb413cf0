import type { Mapping } from "../common/data.js";
import { ConfigError } from "../common/errors.js";
import { callOnHost, FUNCTION_NAME } from "../deploy/after/index.js";
import type { CallOptions, Result } from "./api.js";
import { findByTarget } from "./machines/find.js";
import { recall } from "./machines/recall.js";
import { saltHostOf, withSite } from "./machines/site.js";
import type { Subject } from "./machines/subject.js";
import { plainResult } from "./results.js";
import { runTasks, type Turn } from "./run/run.js";
import type { Ending } from "./run/track.js";
import { unlockedTasks } from "./run/unlocked.js";
import type { Workspace } from "./workspace.js";

export async function call(workspace: Workspace, options: CallOptions): Promise<Result> {
  const { fun, args = [], batch, map, roster } = options;
  if (!FUNCTION_NAME.test(fun)) {
    const fix = "Write it as module.function, such as test.ping.";
    throw new ConfigError({ code: "bad-function", message: `"${fun}" is not the name of a Salt function.`, fix });
  }
  const { found, errors } = await findByTarget(workspace, options);
  if (found.length === 0) return plainResult({}, errors.length > 0 ? errors : ["There is no machine to call."]);

  const run = (subject: Subject, { track, signal }: Turn): Promise<Ending> =>
    withSite(workspace, subject, signal, async (site) => {
      await track.step("connect", () => site.host(signal));
      const answer: Mapping = {};
      const note = (ret: unknown, retcode: number): void => void Object.assign(answer, { ret, retcode });
      return track
        .step("call", () => callOnHost(saltHostOf(workspace, site), fun, args, note))
        .then(
          ({ value }): Ending => ({ outcome: "done", summary: fun, output: value }),
          (error): Ending => ({ outcome: "failed", error, output: answer }),
        );
    });
  const tasks = unlockedTasks(await Promise.all(found.map((known) => recall(workspace, known))), run);
  // The arguments stay out of the job, since they may hold a secret.
  return runTasks(workspace, { fun, request: { map, roster }, tasks, poolSize: batch ?? Infinity, errors });
}
