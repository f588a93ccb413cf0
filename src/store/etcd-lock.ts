import pLimit from "p-limit";
import { deleteOp, type Entry, type EtcdClient, entriesOf, getOp, putOp, unchangedSince } from "../etcd/client.js";
import type { Lease } from "./etcd-lease.js";
import { parseRecord, recordText, type StoredRecord } from "./formats.js";
import { lockLost } from "./holder.js";
import { recordPath } from "./names.js";
import type { MachineRecord, RecordKey } from "./record.js";
import type { Lock } from "./store.js";

export interface HeldLock {
  name: string;
  key: string;
  /** The revision at which we took it. */
  revision: string;
  lease: Lease;
  /** The folder of records. */
  records: string;
  onRelease(): void;
}

export function storedRecord(client: EtcdClient, folder: string, entry: Entry): StoredRecord {
  const key = entry.key.toString();
  return { path: key.slice(folder.length), where: client.where(key), text: entry.value.toString() };
}

/** Every write is a transaction that etcd applies only while the lock's key is the one that we made. */
export class EtcdLock implements Lock {
  readonly #client: EtcdClient;
  readonly #held: HeldLock;
  readonly #lost = new AbortController();
  readonly #inTurn = pLimit(1);
  /** The last change that we saw of each record. */
  readonly #revisions = new Map<string, string>();
  #released = false;

  constructor(client: EtcdClient, held: HeldLock) {
    this.#client = client;
    this.#held = held;
    held.lease.onLost.add(this.#lose);
  }

  get lost(): AbortSignal {
    return this.#lost.signal;
  }

  async confirm(): Promise<void> {
    this.#checkHeld();
    this.#checkOurs(await this.#client.get(this.#held.key, this.lost));
  }

  async save(record: MachineRecord): Promise<void> {
    const value = Buffer.from(recordText(record));
    await this.#inTurn(() => this.#replace(record, value));
  }

  remove(key: RecordKey): Promise<void> {
    return this.#inTurn(() => this.#replace(key, undefined));
  }

  /** Never fails: a lock that etcd could not be told of goes after the next renewal, or with the lease. */
  release(): Promise<void> {
    return this.#inTurn(async () => {
      if (this.#released) return;
      this.#released = true;
      const { key, revision, lease, onRelease } = this.#held;
      lease.onLost.delete(this.#lose);
      const request = { compare: [unchangedSince(key, revision)], success: [deleteOp(key)] };
      if (!this.lost.aborted) await lease.attempt((signal) => this.#client.txn(`release ${key}`, request, signal));
      onRelease();
    });
  }

  readonly #lose = (why: string): void => {
    this.#lost.abort(lockLost(this.#held.name, why));
    this.#held.onRelease();
  };

  #checkHeld(): void {
    if (this.#released) throw lockLost(this.#held.name, "it was released");
    this.lost.throwIfAborted();
  }

  #checkOurs(entry: Entry | undefined): void {
    if (entry?.mod_revision === this.#held.revision) return;
    this.#lose(`${this.#client.where(this.#held.key)} ${entry ? "is another run's now" : "expired or was removed"}`);
    throw this.lost.reason;
  }

  async #replace(record: RecordKey, value: Buffer | undefined): Promise<void> {
    const { key: lockKey, revision, records } = this.#held;
    const key = records + recordPath(record);
    for (;;) {
      this.#checkHeld();
      // Comparing the record too keeps a damaged one safe, and an attempt that was given up from landing late.
      const compare = [unchangedSince(lockKey, revision), unchangedSince(key, this.#revisions.get(key) ?? "0")];
      const success = [value ? putOp(key, value) : deleteOp(key)];
      const failure = [getOp(lockKey), getOp(key)];
      const reply = await this.#client.txn(`write ${key}`, { compare, success, failure }, this.lost);
      if (reply.succeeded) return void this.#revisions.set(key, value ? reply.header.revision : "0");
      const [lock, found] = entriesOf(reply);
      this.#checkOurs(lock);
      if (found) parseRecord(storedRecord(this.#client, records, found));
      this.#revisions.set(key, found?.mod_revision ?? "0");
      if (value && found?.value.equals(value)) return;
    }
  }
}
