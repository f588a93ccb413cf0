import type {
  IKeyValue,
  ILeaseGrantResponse,
  ILeaseKeepAliveResponse,
  IRangeResponse,
  IRequestOp,
  ITxnRequest,
  ITxnResponse,
} from "etcd3";
import { codeOf } from "../common/errors.js";
import { Cluster } from "./cluster.js";
import type { Rpc } from "./member.js";
import type { EtcdProfile } from "./profile.js";

export type Entry = IKeyValue;

const RANGE: Rpc = ["KV", "range"];
/** etcd's defaults allow 128 operations and 1.5 MiB in one request. */
const BATCH = { operations: 128, bytes: 1_000_000 };
// etcd counts all the keys that remain for each page, so small pages would make a listing quadratic.
const PAGE = { first: 256, most: 100_000, bytes: 8_000_000 };

/** `path` with exactly one slash at its end. */
export function folderOf(path: string): string {
  return `${path.replace(/\/+$/, "")}/`;
}

/** The range of the keys in a folder: `/p/web1` does not include `/p/web10`. */
export function rangeUnder(path: string): { key: Buffer; range_end: Buffer } {
  const folder = folderOf(path);
  return { key: Buffer.from(folder), range_end: Buffer.from(`${folder.slice(0, -1)}0`) };
}

export function getOp(key: string): IRequestOp {
  return { request_range: { key: Buffer.from(key) } };
}

export function putOp(key: string, value: Buffer, lease?: string): IRequestOp {
  return { request_put: { key: Buffer.from(key), value, lease } };
}

export function deleteOp(key: string): IRequestOp {
  return { request_delete_range: { key: Buffer.from(key) } };
}

type Comparison = NonNullable<ITxnRequest["compare"]>[number];

/** True while the key's last change is `revision`. "0" means that there is no such key. */
export function unchangedSince(key: string, revision: string): Comparison {
  return { key: Buffer.from(key), target: "Mod", result: "Equal", mod_revision: revision };
}

/** What the `getOp`s of a transaction found, in their order. */
export function entriesOf(reply: ITxnResponse): (Entry | undefined)[] {
  return reply.responses.map((response) => response.response_range?.kvs[0]);
}

/** For a request beside the one that was asked for, which the user's role need not cover. */
export function unlessDenied<Reply>(reply: Promise<Reply>): Promise<Reply | undefined> {
  return reply.catch((error) => (codeOf(error) === "etcd-denied" ? undefined : Promise.reject(error)));
}

function* batchesOf(operations: IRequestOp[]): Generator<IRequestOp[]> {
  let batch: IRequestOp[] = [];
  let bytes = 0;
  for (const operation of operations) {
    const size = (operation.request_put?.key?.length ?? 0) + (operation.request_put?.value?.length ?? 0);
    if (batch.length === BATCH.operations || (batch.length > 0 && bytes + size > BATCH.bytes)) {
      yield batch;
      [batch, bytes] = [[], 0];
    }
    batch.push(operation);
    bytes += size;
  }
  if (batch.length > 0) yield batch;
}

/** etcd's v3 API, on bytes. "No such key" is a value; all else is thrown as a `SalternError` that names the endpoint. */
export class EtcdClient {
  readonly profile: EtcdProfile;
  readonly cluster: Cluster;

  constructor(profile: EtcdProfile) {
    this.profile = profile;
    this.cluster = new Cluster(profile);
  }

  /** A key's place, for messages. */
  where(key: string): string {
    return `${key} in etcd at ${this.profile.endpoints.join(",")}`;
  }

  async get(key: string, signal: AbortSignal): Promise<Entry | undefined> {
    return (await this.#call<IRangeResponse>(`read ${key}`, RANGE, { key: Buffer.from(key) }, signal)).kvs[0];
  }

  /** Every key in the folder, sorted, as of one moment. */
  async list(path: string, signal: AbortSignal, { keysOnly = false } = {}): Promise<Entry[]> {
    for (let tries = 1; ; tries++) {
      try {
        return await this.#listPages(path, keysOnly, signal);
      } catch (error) {
        // The moment of the first page may be compacted away before the last is read.
        if (codeOf(error) !== "etcd-compacted" || tries === 3) throw error;
      }
    }
  }

  async #listPages(path: string, keysOnly: boolean, signal: AbortSignal): Promise<Entry[]> {
    const pages: Entry[][] = [];
    const request = { ...rangeUnder(path), keys_only: keysOnly, limit: PAGE.first, revision: "0" };
    for (;;) {
      const { kvs, more, header } = await this.#call<IRangeResponse>(`list ${folderOf(path)}`, RANGE, request, signal);
      pages.push(kvs);
      const last = kvs.at(-1);
      if (!more || !last) return pages.flat();
      const bytes = kvs.reduce((sum, { key, value }) => sum + key.length + value.length, 0);
      request.key = Buffer.concat([last.key, Buffer.of(0)]);
      request.limit = Math.min(Math.ceil((PAGE.bytes * kvs.length) / bytes), PAGE.most);
      if (request.revision === "0") request.revision = header.revision;
    }
  }

  async getMany(subject: string, keys: string[], signal: AbortSignal): Promise<(Entry | undefined)[]> {
    return (await this.runAll(subject, keys.map(getOp), signal)).flatMap(entriesOf);
  }

  /** In order, in as few transactions as etcd allows. */
  async runAll(subject: string, operations: IRequestOp[], signal: AbortSignal): Promise<ITxnResponse[]> {
    const replies: ITxnResponse[] = [];
    for (const success of batchesOf(operations)) replies.push(await this.txn(subject, { success }, signal));
    return replies;
  }

  /** A request whose reply was lost is sent again, so it may meet its own earlier write. */
  txn(subject: string, request: ITxnRequest, signal: AbortSignal): Promise<ITxnResponse> {
    return this.#call(subject, ["KV", "txn"], request, signal);
  }

  async grantLease(TTL: number, signal: AbortSignal): Promise<string> {
    return (await this.#call<ILeaseGrantResponse>("grant a lease", ["Lease", "leaseGrant"], { TTL }, signal)).ID;
  }

  /** False if the lease has expired. */
  renewLease(ID: string, timeoutMs: number, signal: AbortSignal): Promise<boolean> {
    const onReply = ({ TTL }: ILeaseKeepAliveResponse, done: (alive: boolean) => void): void => done(Number(TTL) > 0);
    return this.cluster.ask(
      "renew a lease",
      signal,
      (attempt) => attempt.member.stream(["Lease", "leaseKeepAlive"], { ID }, attempt.signal, onReply),
      timeoutMs,
    );
  }

  async revokeLease(ID: string, timeoutMs: number, signal: AbortSignal): Promise<void> {
    await this.#call("end a lease", ["Lease", "leaseRevoke"], { ID }, signal, timeoutMs);
  }

  close(): Promise<void> {
    return this.cluster.close();
  }

  #call<Reply>(subject: string, rpc: Rpc, request: object, signal: AbortSignal, timeoutMs?: number): Promise<Reply> {
    return this.cluster.ask(subject, signal, (attempt) => attempt.member.call(rpc, request, attempt.signal), timeoutMs);
  }
}

const shared = new Map<string, EtcdClient>();

/** One client for each profile, for readers that have no moment at which to close it. */
export function sharedClient(profile: EtcdProfile): EtcdClient {
  const id = JSON.stringify(profile);
  const client = shared.get(id) ?? new EtcdClient(profile);
  shared.set(id, client);
  return client;
}
