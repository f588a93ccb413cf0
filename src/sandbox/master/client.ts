import { readFileSync } from "node:fs";
import { join } from "node:path";
import { messageOf } from "../../common/errors.js";
import { Channel } from "../channel.js";
import type { Job, JobReturn } from "../job.js";
import type { Options } from "../options.js";

export interface Published {
  /** Absent if no accepted key matches the target. */
  jid?: string;
  minions: string[];
  returns: Map<string, JobReturn>;
}

/** Hears of a job's progress as it is made. */
export interface Progress {
  onSent?(jid: string): void;
  onReturn?(id: string, answer: JobReturn): void;
}

/** Whoever can read this file may publish jobs. */
export function rootKeyFile(options: Options): string {
  return join(options.cachedir, ".root_key");
}

async function reachMaster(options: Options): Promise<Channel> {
  const host = { "0.0.0.0": "127.0.0.1", "::": "::1" }[options.interface] ?? options.interface;
  try {
    return await Channel.open(host, options.ret_port);
  } catch (error) {
    throw new Error(`Salt request timed out. The master is not responding. (${messageOf(error)})`);
  }
}

/**
 * Publishes a job through the running master, and waits `timeoutMs` for its returns, or with none not at all. As in
 * Salt, a minion that is still at work on it is waited for beyond that.
 */
export async function publish(
  options: Options,
  job: Job,
  timeoutMs?: number,
  progress: Progress = {},
): Promise<Published> {
  const channel = await reachMaster(options);
  try {
    const key = readFileSync(rootKeyFile(options), "utf8");
    const sent = await channel.request<Omit<Published, "returns">>({ cmd: "publish", key, job, timeoutMs });
    if (sent.jid) progress.onSent?.(sent.jid);
    const returns = new Map<string, JobReturn>();
    while (timeoutMs !== undefined && returns.size < sent.minions.length) {
      const message = await channel.receive();
      if (!message || message.done) break;
      const answer = { return: message.return, retcode: Number(message.retcode) };
      returns.set(String(message.id), answer);
      progress.onReturn?.(String(message.id), answer);
    }
    return { ...sent, returns };
  } finally {
    channel.close();
  }
}
