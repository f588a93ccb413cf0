import { codeOf } from "../common/errors.js";
import { abortable } from "../common/wait.js";
import { deleteOp, type Entry, EtcdClient, entriesOf, folderOf, getOp, putOp, unchangedSince } from "../etcd/client.js";
import type { EtcdProfile } from "../etcd/profile.js";
import type { HostKeyMemory } from "../ssh/host.js";
import { Lease } from "./etcd-lease.js";
import { EtcdLock, storedRecord } from "./etcd-lock.js";
import { HOST_KEYS, hostKeysText, parseRecord, parseRecords, parseStored, storedText } from "./formats.js";
import { describeHolder, type Holder, holderState, LOCK, newHolder } from "./holder.js";
import { recordPath, segmentOf } from "./names.js";
import type { MachineRecord, RecordKey } from "./record.js";
import type { Lock, Store } from "./store.js";

const UNANSWERED = ["etcd-timeout", "etcd-unreachable"];

function hostKeysIn(client: EtcdClient, folder: string): HostKeyMemory {
  const keyOf = (identity: string): string => folder + segmentOf(identity);
  return {
    async get(identity, signal) {
      const entry = await client.get(keyOf(identity), signal);
      return entry ? parseStored(HOST_KEYS, entry.value.toString(), client.where(keyOf(identity))).keys : [];
    },
    async set(identity, keys, signal) {
      const success = [putOp(keyOf(identity), Buffer.from(hostKeysText(identity, keys)))];
      await client.txn(`write ${keyOf(identity)}`, { success }, signal);
    },
    async remove(identity, signal) {
      await client.txn(`remove ${keyOf(identity)}`, { success: [deleteOp(keyOf(identity))] }, signal);
    },
  };
}

/** Records, locks and host keys under a prefix in etcd, as the same JSON that the file store writes. */
export class EtcdStore implements Store {
  readonly label: string;
  readonly hostKeys: HostKeyMemory;
  readonly #client: EtcdClient;
  readonly #records: string;
  readonly #locks: string;
  /** The names that this store holds or is asking for. */
  readonly #held = new Map<string, Holder>();
  #lease: Lease | undefined;
  #granting: Promise<Lease> | undefined;
  readonly #closed = new AbortController();

  constructor(profile: EtcdProfile) {
    const prefix = folderOf(profile.prefix);
    this.#client = new EtcdClient(profile);
    this.#records = `${prefix}records/`;
    this.#locks = `${prefix}locks/`;
    this.label = this.#client.where(prefix);
    this.hostKeys = hostKeysIn(this.#client, `${prefix}host-keys/`);
  }

  async get(key: RecordKey, signal: AbortSignal): Promise<MachineRecord | undefined> {
    const entry = await this.#client.get(this.#records + recordPath(key), signal);
    return entry && parseRecord(storedRecord(this.#client, this.#records, entry));
  }

  async list(signal: AbortSignal): ReturnType<Store["list"]> {
    const entries = await this.#client.list(this.#records, signal);
    return parseRecords(entries.map((entry) => storedRecord(this.#client, this.#records, entry)));
  }

  async tryLock(name: string, jid: string, signal: AbortSignal): Promise<Lock | { heldBy: string }> {
    const own = this.#held.get(name);
    if (own) return { heldBy: describeHolder(own) };
    const holder = newHolder(name, jid);
    const onRelease = (): void => void (this.#held.get(name) === holder && this.#held.delete(name));
    this.#held.set(name, holder);
    const taken = await this.#take(holder, onRelease, signal).catch((error) => {
      onRelease();
      throw error;
    });
    if ("heldBy" in taken) onRelease();
    return taken;
  }

  async close(): Promise<void> {
    this.#closed.abort(new Error("The store was closed."));
    await this.#lease?.revoke();
    await this.#client.close();
  }

  async #take(holder: Holder, onRelease: () => void, signal: AbortSignal): Promise<Lock | { heldBy: string }> {
    const { name } = holder;
    const key = this.#locks + segmentOf(name);
    const value = Buffer.from(storedText(holder));
    let found: Entry | undefined;
    for (let expiries = 0; ; ) {
      const lease = await abortable(this.#currentLease(), signal);
      const compare = [unchangedSince(key, found?.mod_revision ?? "0")];
      const request = { compare, success: [putOp(key, value, lease.id)], failure: [getOp(key)] };
      try {
        const reply = await this.#client.txn(`lock ${key}`, request, signal);
        if (reply.succeeded && !lease.ended) {
          const { revision } = reply.header;
          return new EtcdLock(this.#client, { name, key, revision, lease, records: this.#records, onRelease });
        }
        [found] = reply.succeeded ? [] : entriesOf(reply);
      } catch (error) {
        if (signal.aborted || UNANSWERED.includes(codeOf(error) ?? "")) this.#abandon(lease, key, value);
        if (codeOf(error) !== "etcd-lease-expired" || ++expiries === 3) throw error;
        lease.lose("its lease expired");
      }
      const heldBy = found && this.#livingHolder(found, lease);
      if (heldBy) return { heldBy };
    }
  }

  /** `undefined` if the lock is free to take: it is our own, from a request whose reply was lost, or its holder died. */
  #livingHolder(entry: Entry, lease: Lease): string | undefined {
    if (entry.lease === lease.id) return undefined;
    const holder = parseStored(LOCK, entry.value.toString(), this.#client.where(entry.key.toString()));
    // Only a boot id proves that a holder with our host name shared our machine. For all others the lease decides.
    return holder.boot && holderState(holder) === "exited" ? undefined : describeHolder(holder);
  }

  /** A request that failed may have taken the lock all the same, and our lease would then keep it. */
  #abandon(lease: Lease, key: string, value: Buffer): void {
    const compare = [{ key: Buffer.from(key), target: "Value", result: "Equal", value } as const];
    lease.later((signal) => this.#client.txn(`release ${key}`, { compare, success: [deleteOp(key)] }, signal));
  }

  async #currentLease(): Promise<Lease> {
    if (this.#lease && !this.#lease.ended) return this.#lease;
    this.#granting ??= this.#grant().finally(() => {
      this.#granting = undefined;
    });
    return this.#granting;
  }

  async #grant(): Promise<Lease> {
    const id = await this.#client.grantLease(this.#client.profile.lockTtl, this.#closed.signal);
    this.#lease = new Lease(this.#client, id);
    return this.#lease;
  }
}
