import { messageOf } from "../../common/errors.js";
import type { Reporter } from "../../common/events.js";
import { newJid } from "../../common/jid.js";
import { abortable } from "../../common/wait.js";
import { cutOff } from "../errors.js";
import type { EventFeed } from "../event-feed.js";
import type { Job } from "../job.js";
import type { SaltClient } from "./salt-client.js";

/** How long the bus may take to show a ping that the master has sent. */
const ECHO_MS = 5000;

export interface Pinging {
  label: string;
  feed: EventFeed;
  client: SaltClient;
  report: Reporter;
}

/**
 * Publishes a ping with Salt's client, and has its answers taken from the bus. This only saves time: `false` means that
 * the job is still to be sent, by the `salt` command, which also tells what is wrong.
 */
export async function pingQuickly({ label, feed, client, report }: Pinging, job: Job): Promise<boolean> {
  const { target, call, signal } = job;
  if (!("ids" in target) || call.fun !== "test.ping" || call.args || call.kwargs || !client.isUsable) return false;
  if (!(await feed.connect(signal))) return false;
  const jid = newJid();
  const onBus = (): boolean => job.publishedAt !== undefined;
  const stopListening = feed.listen({
    hear: (event) => job.hear(jid, event),
    lost: () => onBus() && job.fail(cutOff(label, call.fun)),
  });
  try {
    if ((await abortable(client.ping(jid, target.ids), signal)) === "no-minions") job.end();
    else await job.until(onBus, ECHO_MS, signal);
  } catch (error) {
    const message = `Salt's Python client sent no ping through ${label}: ${messageOf(error)}`;
    if (!signal.aborted) report({ type: "log", level: "debug", message });
  }
  if (onBus() && !signal.aborted) signal.addEventListener("abort", stopListening);
  else stopListening();
  return onBus() || signal.aborted;
}
