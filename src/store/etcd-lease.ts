import { setMaxListeners } from "node:events";
import { setTimeout as pause } from "node:timers/promises";
import { messageOf } from "../common/errors.js";
import type { EtcdClient } from "../etcd/client.js";

type Cleanup = (signal: AbortSignal) => Promise<unknown>;

const REVOKE_TIMEOUT_MS = 2000;

/** The lease that all of a process's locks hang on. It renews itself, without keeping the process alive. */
export class Lease {
  readonly id: string;
  /** Told why, once, when the lease is lost. */
  readonly onLost = new Set<(why: string) => void>();
  readonly #cleanups = new Set<Cleanup>();
  readonly #client: EtcdClient;
  readonly #ended = new AbortController();

  constructor(client: EtcdClient, id: string) {
    this.#client = client;
    this.id = id;
    // Every lock that is being released listens to it.
    setMaxListeners(0, this.#ended.signal);
    this.#keepAlive().catch((error) => this.lose(`its lease could not be renewed (${messageOf(error)})`));
  }

  get ended(): boolean {
    return this.#ended.signal.aborted;
  }

  lose(why: string): void {
    if (this.ended) return;
    this.#ended.abort();
    for (const tell of this.onLost) tell(why);
  }

  async revoke(): Promise<void> {
    if (this.ended) return;
    this.lose("the store was closed");
    const timeoutMs = Math.min(REVOKE_TIMEOUT_MS, this.#client.profile.timeoutMs);
    // A lease that cannot be revoked expires by itself.
    await this.#client.revokeLease(this.id, timeoutMs, new AbortController().signal).catch(() => undefined);
  }

  async #keepAlive(): Promise<void> {
    const { lockTtl, timeoutMs } = this.#client.profile;
    const { signal } = this.#ended;
    const ttlMs = lockTtl * 1000;
    let failingSince: number | undefined;
    for (;;) {
      await pause(Math.min(ttlMs / 4, 5000), undefined, { signal, ref: false });
      try {
        if (!(await this.#client.renewLease(this.id, Math.min(ttlMs, timeoutMs), signal))) break;
        failingSince = undefined;
        for (const cleanup of [...this.#cleanups]) void this.attempt(cleanup);
      } catch (error) {
        // A new leader starts every lease afresh, so one may well outlive an election. Writes are guarded meanwhile.
        failingSince ??= performance.now();
        if (performance.now() - failingSince > Math.max(ttlMs, timeoutMs)) throw error;
      }
    }
    this.lose(`its lease of ${lockTtl} s expired, as happens when a run is paused or cut off from etcd`);
  }

  /** Does `cleanup` now or, if that fails, after a later renewal. */
  async attempt(cleanup: Cleanup): Promise<void> {
    this.#cleanups.delete(cleanup);
    await cleanup(this.#ended.signal).catch(() => this.later(cleanup));
  }

  later(cleanup: Cleanup): void {
    this.#cleanups.add(cleanup);
  }
}
