import type { HostContext } from "./context.js";

/** Whether any master hears from the minion. With no answer, one that could not be asked is thrown: that is no verdict. */
export function answersPing({ masters, minionId, signal }: HostContext, timeoutMs: number): Promise<boolean> {
  const pings = masters.map((master) => master.ping(minionId, { timeoutMs, signal }));
  return new Promise((resolve, reject) => {
    for (const ping of pings) ping.then((answered) => answered && resolve(true)).catch(() => {});
    void Promise.allSettled(pings).then((outcomes) => {
      const failed = outcomes.find((outcome) => outcome.status === "rejected");
      if (failed) reject(failed.reason);
      else resolve(false);
    });
  });
}
