import type { MinionWatch } from "../master/master.js";
import type { HostContext } from "./context.js";
import { enabling, RESTART } from "./install-plan.js";
import { platformOf } from "./platform/index.js";
import type { Started } from "./verify-minion.js";

/** Listens for the minion's start event, where a ping is to follow. */
export function watchForStart({ spec, masters, minionId, signal }: HostContext): Promise<MinionWatch[]> {
  const listening = (spec.settings.verify ?? "ping") === "ping" ? masters : [];
  return Promise.all(listening.map((master) => master.watch(minionId, signal)));
}

/** Also enables the service, and gives the minion's `user` its keys. Gives where its log stood. */
export async function restartMinion(context: HostContext): Promise<number> {
  const platform = platformOf(context);
  const state = await platform.probe();
  await platform.service("restarting the minion", [...enabling(context.spec, state), ...RESTART]);
  return state.logSize;
}

/** Does `work`, which starts the minion, and gives what `verifyHost` takes as `started`. That closes the watches. */
export async function watchingStart(context: HostContext, work: () => Promise<number>): Promise<Started> {
  const watches = await watchForStart(context);
  try {
    return { logFrom: await work(), watches };
  } catch (error) {
    for (const watch of watches) watch.close();
    throw error;
  }
}

export function restartAndWatch(context: HostContext): Promise<Started> {
  return watchingStart(context, () => restartMinion(context));
}
