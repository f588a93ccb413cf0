import type { Mapping } from "../common/data.js";
import { ConfigError } from "../common/errors.js";
import { callOnHost, FUNCTION_NAME } from "../deploy/after/index.js";
import type { CallOptions, Result } from "./api.js";
import { findByTarget } from "./find/find.js";
import { recall } from "./find/recall.js";
import { kindOf } from "./machine/kinds/index.js";
import { withRun } from "./machine/run.js";
import type { Target } from "./machine/target.js";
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

  const callOne = (target: Target, turn: Turn): Promise<Ending> =>
    withRun(workspace, target, { turn }, async (run) => {
      const { track } = run;
      await track.step("connect", () => kindOf(run).logIn(run));
      const answer: Mapping = {};
      const note = (ret: unknown, retcode: number): void => void Object.assign(answer, { ret, retcode });
      return track
        .step("call", () => callOnHost(run, fun, args, note))
        .then(
          ({ value }): Ending => ({ outcome: "done", summary: fun, output: value }),
          (error): Ending => ({ outcome: "failed", error, output: answer }),
        );
    });
  const tasks = unlockedTasks(await Promise.all(found.map((known) => recall(workspace, known))), callOne);
  // The arguments stay out of the job, since they may hold a secret.
  return runTasks(workspace, { fun, request: { map, roster }, tasks, poolSize: batch ?? Infinity, errors });
}
