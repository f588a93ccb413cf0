import { once } from "node:events";
import { PassThrough } from "node:stream";
import type { IEvent, ITxnResponse, IWatchResponse } from "etcd3";
import { SalternError } from "../common/errors.js";
import { abortable, sleep, withDeadline } from "../common/wait.js";
import { type EtcdClient, folderOf, rangeUnder, unlessDenied } from "./client.js";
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

/** How many changes may wait for a slow reader before etcd is left to hold the rest. */
const MOST_UNREAD = 10_000;
const PAUSE_MS = 100;

interface Range {
  key: Buffer;
  range_end?: Buffer;
}

/** Passes on the events of one range, from one stream for as long as its member serves it, and then from another's. */
class RangeWatch {
  /** The first revision whose events have not been passed on. 0 until it is known, for a watch from now on. */
  next: number;
  readonly #client: EtcdClient;
  readonly #subject: string;
  readonly #range: Range;
  readonly #events: PassThrough;

  constructor(client: EtcdClient, subject: string, range: Range, events: PassThrough, from = 0) {
    [this.#client, this.#subject, this.#range, this.#events, this.next] = [client, subject, range, events, from];
  }

  /** Ends only by throwing. */
  async run(onOpen: () => void, signal: AbortSignal): Promise<void> {
    for (;;) {
      const stop = new AbortController();
      const lifetime = AbortSignal.any([signal, stop.signal]);
      const open = await this.#client.cluster.ask(this.#subject, signal, (attempt) => this.#open(attempt, lifetime));
      onOpen();
      try {
        await Promise.race([open.ended, this.#keepChecking(open.attempt, lifetime)]);
      } catch (error) {
        // If the connection broke for a reason that lasts, opening the next stream says so.
        if (error instanceof SalternError && error.code !== "timeout") throw error;
      } finally {
        stop.abort();
      }
      if (this.#events.writableNeedDrain) await once(this.#events, "drain", { signal });
      await sleep(PAUSE_MS, signal);
    }
  }

  async #open(attempt: Attempt, lifetime: AbortSignal): Promise<{ attempt: Attempt; ended: Promise<void> }> {
    const { member } = attempt;
    const giveUp = new AbortController();
    const signal = AbortSignal.any([lifetime, giveUp.signal]);
    let onCreated = (): void => {};
    const created = new Promise<void>((resolve) => {
      onCreated = resolve;
    });
    const onReply = (reply: IWatchResponse, done: () => void): void => {
      if (signal.aborted) return;
      if (Number(reply.compact_revision) > 0) {
        const message = `etcd at ${member.endpoint} has dropped its history before revision ${reply.compact_revision}.`;
        throw new SalternError("etcd-compacted", message, { fix: "Watch from that revision or a later one." });
      }
      if (reply.canceled) throw new Error(reply.cancel_reason || "it cancelled the watch");
      this.next ||= Number(reply.header.revision) + 1;
      for (const event of reply.events) {
        this.#events.write(event);
        this.next = Number(event.kv.mod_revision) + 1;
      }
      onCreated();
      if (this.#events.writableNeedDrain) done();
    };
    const request = { create_request: { ...this.#range, start_revision: this.next } };
    const ended = member.stream<IWatchResponse, void>(["Watch", "watch"], request, signal, onReply);
    await abortable(Promise.race([created, ended]), attempt.signal).catch((error) => {
      giveUp.abort();
      throw error;
    });
    return { attempt, ended };
  }

  /** An open stream cannot tell a quiet key from a silent server, so the member is asked for its revision now and then. */
  async #keepChecking({ member, allowedMs }: Attempt, signal: AbortSignal): Promise<void> {
    const ask = (inner: AbortSignal): Promise<ITxnResponse> => member.call(["KV", "txn"], {}, inner);
    for (let earlier = 0; ; ) {
      const before = this.next;
      await sleep(allowedMs / 2, signal);
      const { header } = await withDeadline(this.#subject, { timeoutMs: allowedMs, signal }, ask);
      // The next stream must not start in history that has been compacted. After a whole round with no event, all that
      // came before that round has arrived.
      if (this.next === before) this.next = Math.max(this.next, earlier);
      earlier = Number(header.revision) + 1;
    }
  }
}

/** One range keeps a key and its folder in order. It also spans keys such as `KEY.old`, which a role may not cover. */
async function rangesFor(client: EtcdClient, key: string, signal: AbortSignal): Promise<Range[]> {
  const [own, folder] = [{ key: Buffer.from(key) }, rangeUnder(key)];
  const mayRead = async (range: Range): Promise<boolean> => {
    const success = [{ request_range: { ...range, keys_only: true, limit: 1 } }];
    return (await unlessDenied(client.txn(`watch ${key}`, { success }, signal))) !== undefined;
  };
  const both = { ...own, range_end: folder.range_end };
  if (await mayRead(both)) return [both];
  return (await mayRead(own)) ? [own, folder] : [folder];
}

/** Every change, in order, through failovers. It ends when the signal aborts, and throws if etcd stops answering. */
export async function* watchKey(client: EtcdClient, path: string, options: WatchOptions): AsyncGenerator<EtcdChange> {
  const stop = new AbortController();
  const signal = AbortSignal.any([stop.signal, ...(options.signal ? [options.signal] : [])]);
  const own = options.recurse ? path.replace(/(?<=.)\/+$/, "") : path;
  const events = new PassThrough({ objectMode: true, highWaterMark: MOST_UNREAD });
  let failure: unknown;
  try {
    const ranges = options.recurse ? await rangesFor(client, own, signal) : [{ key: Buffer.from(own) }];
    const starts = new Map<RangeWatch, number>();
    for (const range of ranges) {
      const watch = new RangeWatch(client, `watch ${path}`, range, events, options.revision);
      const onOpen = (): void => {
        if (starts.has(watch)) return;
        starts.set(watch, options.revision ?? watch.next);
        if (starts.size === ranges.length) options.onStart?.(Math.max(...starts.values()));
      };
      // The changes that have arrived are still given before the error.
      watch.run(onOpen, signal).catch((error) => {
        failure ??= error;
        stop.abort();
        events.end();
      });
    }
    for await (const { type, kv } of events as AsyncIterable<IEvent>) {
      if (options.signal?.aborted) return;
      const key = kv.key.toString();
      if (key !== own && !key.startsWith(folderOf(path))) continue;
      const value = type === "Put" ? decodeValue(client, kv) : null;
      yield { action: type === "Put" ? "set" : "delete", key, value, revision: Number(kv.mod_revision) };
    }
    throw failure;
  } catch (error) {
    if (!options.signal?.aborted) throw error;
  } finally {
    stop.abort();
  }
}
