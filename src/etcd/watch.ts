import type { IWatchResponse } from "etcd3";
import { SalternError } from "../common/errors.js";
import { type EtcdClient, folderOf, rangeUnder } from "./client.js";
import type { Attempt } from "./cluster.js";
import { decodeValue } from "./values.js";

export interface EtcdChange {
  action: "set" | "delete";
  key: string;
  /** `null` for a key that was removed or has expired. */
  value: unknown;
  revision: number;
}

export interface WatchOptions {
  /** Also watch the keys in the folder of that name. */
  recurse?: boolean;
  /** Start with the changes made at this revision. Default: from now on. */
  revision?: number;
  /** Told the revision from which no change is missed. */
  onStart?(revision: number): void;
  /** Ends the watch. */
  signal?: AbortSignal;
}

type Round = Pick<IWatchResponse, "events"> & { revision: number };

/** One short watch. An open stream cannot tell a quiet key from a silent server, so it is made anew every few seconds. */
function watchOnce({ member, signal, allowedMs }: Attempt, request: object): Promise<Round> {
  let quiet: NodeJS.Timeout | undefined;
  const onReply = (reply: IWatchResponse, done: (round: Round) => void): void => {
    const round = { events: reply.events, revision: Number(reply.header.revision) };
    if (Number(reply.compact_revision) > 0) {
      const message = `etcd at ${member.endpoint} has dropped its history before revision ${reply.compact_revision}.`;
      throw new SalternError("etcd-compacted", message, { fix: "Watch from that revision or a later one." });
    }
    if (reply.canceled) throw new Error(reply.cancel_reason || "it cancelled the watch");
    if (reply.events.length > 0) done(round);
    else quiet ??= setTimeout(done, allowedMs / 2, round);
  };
  return member
    .converse(["Watch", "watch"], { create_request: request }, signal, onReply)
    .finally(() => clearTimeout(quiet));
}

/** Every change, in order, through failovers. It ends when the signal aborts, and throws if etcd stops answering. */
export async function* watchKey(client: EtcdClient, path: string, options: WatchOptions): AsyncGenerator<EtcdChange> {
  const { recurse, signal = new AbortController().signal } = options;
  const own = recurse ? path.replace(/(?<=.)\/+$/, "") : path;
  const range = { key: Buffer.from(own), range_end: recurse ? rangeUnder(path).range_end : undefined };
  const subject = `watch ${path}`;
  try {
    let next = options.revision ?? Number((await client.txn(subject, {}, signal)).header.revision) + 1;
    options.onStart?.(next);
    let lastQuiet = 0;
    for (;;) {
      const request = { ...range, start_revision: next };
      const { events, revision } = await client.cluster.ask(subject, signal, (attempt) => watchOnce(attempt, request));
      for (const { type, kv } of events) {
        const key = kv.key.toString();
        next = Number(kv.mod_revision) + 1;
        if (key !== own && !key.startsWith(folderOf(path))) continue;
        const value = type === "Put" ? decodeValue(client, kv) : null;
        yield { action: type === "Put" ? "set" : "delete", key, value, revision: next - 1 };
      }
      // Keeping up keeps clear of compaction. It lags by a round, in case this process slept through one.
      if (events.length === 0) next = Math.max(next, lastQuiet);
      lastQuiet = events.length === 0 ? revision + 1 : 0;
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  }
}
