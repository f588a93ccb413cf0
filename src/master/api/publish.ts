import { isMapping } from "../../common/data.js";
import { newJid } from "../../common/jid.js";
import type { EventFeed } from "../event-feed.js";
import { grainTarget, type Job, NO_MINION, saltReturn } from "../job.js";
import type { ApiClient, Command } from "./client.js";

/** How long past a job's own timeout salt-api may take to reply. */
const REPLY_MS = 60_000;

/**
 * Publishes a job through salt-api, which replies only once every minion has answered or timed out. So the job gets a
 * jid of ours, and each answer is taken from the event stream as it comes. Without that stream, the reply gives them.
 */
export async function publishWithApi(client: ApiClient, feed: EventFeed, job: Job): Promise<void> {
  const jid = newJid();
  // The stream only saves time. What keeps it from opening will show in the request.
  await Promise.allSettled([feed.connect(job.signal)]);
  job.signal.throwIfAborted();
  await new Promise<void>((resolve) => {
    const stopListening = feed.listen({ hear: (event) => job.hear(jid, event) && resolve() });
    job.signal.addEventListener("abort", () => {
      stopListening();
      resolve();
    });
    takeReply(client, job, jid).then(
      () => job.end(),
      (error: unknown) => job.fail(error),
    );
  });
}

async function takeReply(client: ApiClient, job: Job, jid: string): Promise<void> {
  const { target, call, timeoutMs, signal } = job;
  const command: Command = {
    client: "local",
    ...("ids" in target
      ? { tgt: target.ids, tgt_type: "list" }
      : { tgt: grainTarget(target.grain), tgt_type: "compound" }),
    fun: call.fun,
    arg: call.args ?? [],
    kwarg: call.kwargs ?? {},
    jid,
    // It also bounds how long salt-api waits for a busy master to take the job.
    timeout: Math.max(Math.ceil(timeoutMs / 1000), 3),
    gather_job_timeout: 1,
    full_return: true,
  };
  const [answers] = await client.run([command], { timeoutMs: timeoutMs + REPLY_MS, signal });
  if (!isMapping(answers)) throw client.unexpected(call.fun);
  // A minion that stayed silent is listed as `false`.
  for (const [id, answer] of Object.entries(answers)) {
    if (isMapping(answer) && "ret" in answer) job.answer(id, saltReturn(answer.ret, answer.retcode));
    else if (answer !== false) throw client.unexpected(call.fun);
  }
  // So is every minion of a master that went away meanwhile. A job for no minion fails if that is how it is.
  if (!Object.values(answers).includes(false)) return;
  const probe: Command = { client: "local", tgt: [NO_MINION], tgt_type: "list", fun: "test.ping", timeout: 3 };
  await client.run([probe], { timeoutMs: REPLY_MS, signal });
}
