import pLimit from "p-limit";
import { isMapping, type Mapping } from "../../common/data.js";
import { sha256 } from "../../common/digest.js";
import { codeOf, messageOf, SalternError } from "../../common/errors.js";
import type { Reporter } from "../../common/events.js";
import { tailOf } from "../../common/lines.js";
import { fingerprint, sameKey } from "../../common/salt-keys.js";
import { abortable, type Deadline } from "../../common/wait.js";
import type { ApiMasterSettings } from "../../config/settings.js";
import { Dispatcher } from "../dispatcher.js";
import { denied, unreachable } from "../errors.js";
import { EventFeed, type EventSource } from "../event-feed.js";
import type { Job, JobTarget } from "../job.js";
import { assertMinionId, fingerprintsById, KEY_FOLDERS, keyState } from "../key-lists.js";
import { Lifetime } from "../lifetime.js";
import type { KeyState, Master, MasterInfo, MinionWatch, SaltCall, SaltReturn } from "../master.js";
import { SharedWork } from "../shared-work.js";
import { ApiClient, type Command } from "./client.js";
import { EventQueue, type QueuedEvent } from "./event-queue.js";
import { readServerEvents } from "./event-stream.js";
import { publishWithApi } from "./publish.js";

const REQUEST_MS = 180_000;
/** A proxy that buffers never lets the event stream begin. */
const STREAM_START_MS = 5000;
/** A key function holds one of the master's five workers, which its minions need too. */
const KEY_REQUESTS = 3;
const JOB_REQUESTS = 8;

/** A master behind salt-api. */
export class ApiMaster implements Master {
  readonly label: string;
  readonly takesKeys = false;
  readonly #report: Reporter;
  readonly #lifetime = new Lifetime();
  readonly #client: ApiClient;
  readonly #feed: EventFeed;
  readonly #jobs: Dispatcher;
  readonly #info = new SharedWork(() => this.#inspect());
  readonly #version = new SharedWork(() => this.#askVersion());
  readonly #clusterFingerprints = new Map<string, SharedWork<string | undefined>>();
  readonly #running = new SharedWork(() => this.#jobs.probe(this.#lifetime.signal));
  readonly #events = new EventQueue((events) => this.#sendEvents(events));
  readonly #keyRequests = pLimit(KEY_REQUESTS);
  /** An accepted key has been replaced since the last deletion. */
  #hasRevoked = false;

  constructor(settings: ApiMasterSettings, report: Reporter) {
    this.#report = report;
    this.#client = new ApiClient(settings, report, this.#lifetime.signal);
    this.label = this.#client.label;
    this.#feed = new EventFeed(() => this.#openEvents(), report);
    const publish = (job: Job): Promise<void> => publishWithApi(this.#client, this.#feed, job);
    this.#jobs = new Dispatcher({ label: this.label, width: JOB_REQUESTS, publish });
  }

  async check({ running }: { running: boolean }, signal: AbortSignal): Promise<MasterInfo> {
    const info = await this.#info.get(signal);
    if (running) await this.#running.get(signal);
    return info;
  }

  async key(id: string, signal: AbortSignal): Promise<KeyState> {
    assertMinionId(id);
    // `match` is a list of globs. A comma cannot be escaped, so more may match, and the id is picked from the reply.
    const match = id.replace(/[*?[]/g, "[$&]").replaceAll(",", "?");
    const found = await this.#wheel("key.print", { match }, signal);
    return keyState((list) => textAt(found[KEY_FOLDERS[list]], id));
  }

  async acceptedIds(signal: AbortSignal): Promise<string[]> {
    const ids = (await this.#wheel("key.list_all", {}, signal))[KEY_FOLDERS.accepted];
    if (!Array.isArray(ids) || ids.some((id) => typeof id !== "string")) throw this.#client.unexpected("key.list_all");
    return ids.sort();
  }

  async fingerprints(signal: AbortSignal): Promise<Map<string, KeyState>> {
    const found = await this.#wheel("key.print", { match: "*" }, signal);
    return fingerprintsById((list) => {
      const keys = found[KEY_FOLDERS[list]];
      return Object.keys(isMapping(keys) ? keys : {}).map((id) => [id, textAt(keys, id) ?? ""]);
    });
  }

  async accept(id: string, publicKey: string, signal: AbortSignal): Promise<void> {
    const notOffered = (): SalternError =>
      new SalternError("key-not-offered", `The key of "${id}" is not the one that is pending on ${this.label}.`, {
        fix: `Look for another minion with that id. Ours has the fingerprint ${fingerprint(publicKey)}`,
      });
    const before = await this.key(id, signal);
    if (sameKey(before.accepted, publicKey)) return;
    const list = before.accepted !== undefined && sameKey(before.denied, publicKey) ? "denied" : "pending";
    if (!sameKey(before[list], publicKey)) throw notOffered();
    await this.#wheel("key.accept_dict", { match: { [KEY_FOLDERS[list]]: [id] }, include_denied: true }, signal);
    if (before.accepted !== undefined) this.#hasRevoked = true;
    // Salt accepts by id, so the key may have changed since we read it. It also reports success if it could not write.
    const { accepted } = await this.key(id, signal);
    if (sameKey(accepted, publicKey)) return;
    if (accepted === undefined) throw denied(`The key of ${id} is not accepted, though ${this.label} reported it so.`);
    if (!sameKey(accepted, before.accepted)) await this.remove(id, ["accepted"], signal);
    throw notOffered();
  }

  async remove(id: string, lists: (keyof KeyState)[], signal: AbortSignal): Promise<void> {
    const holding = async (): Promise<string[]> => {
      const keys = await this.key(id, signal);
      return lists.filter((list) => keys[list] !== undefined).map((list) => KEY_FOLDERS[list]);
    };
    // Every deletion makes all minions sign in again, so none is asked for in vain.
    const folders = await holding();
    if (folders.length === 0) return;
    await this.#delete(Object.fromEntries(folders.map((name) => [name, [id]])), signal);
    // Salt reports success even if it could not remove the file.
    const [left] = await holding();
    if (left) throw denied(`The key of ${id} is still in ${left}, though ${this.label} reported it deleted.`);
  }

  /** Salt asks for the rotation itself at each deletion, even of nothing, but not when one key replaces another. */
  async endSessions(signal: AbortSignal): Promise<void> {
    if (this.#hasRevoked) await this.#delete({}, signal);
  }

  async #delete(match: Mapping, signal: AbortSignal): Promise<void> {
    const hadRevoked = this.#hasRevoked;
    this.#hasRevoked = false;
    await this.#wheel("key.delete_dict", { match }, signal).catch((error) => {
      this.#hasRevoked ||= hadRevoked;
      throw error;
    });
  }

  watch(id: string, signal: AbortSignal): Promise<MinionWatch> {
    return this.#feed.watch(id, signal);
  }

  ping(id: string, deadline: Deadline): Promise<boolean> {
    return this.#jobs.ping(id, deadline);
  }

  call(target: JobTarget, call: SaltCall, deadline: Deadline): Promise<Map<string, SaltReturn>> {
    return this.#jobs.call(target, call, deadline);
  }

  async fire(tag: string, data: Mapping, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    await abortable(this.#events.push({ tag, data }), signal);
  }

  async close(): Promise<void> {
    await this.#jobs.close();
    await this.#events.drained();
    this.#lifetime.end();
  }

  async #inspect(): Promise<MasterInfo> {
    const { signal } = this.#lifetime;
    const { local } = await this.#wheel("key.list_all", {}, signal);
    // A function that is called without its argument does nothing, but is refused if the user may not run it.
    const rights = ["key.print", "key.accept_dict", "key.delete_dict"];
    await Promise.all(
      rights.map((fun) => this.#client.run([{ client: "wheel", fun }], { timeoutMs: REQUEST_MS, signal })),
    );
    // The address in `url` may be a proxy's, so it says nothing of the master's own.
    const info = { addresses: [], version: (caller: AbortSignal) => this.#version.get(caller) };
    const asking = this.#wheel("key.master_key_str", {}, signal);
    const isCluster = Array.isArray(local) && local.includes("cluster.pub");
    // The 3008 line names the key after the master's id.
    const own = (await (isCluster ? asking : this.#optional(asking)))?.local;
    const key = isMapping(own) ? textAt(own, Object.keys(own)[0] ?? "") : undefined;
    if (isCluster && !(key && isDigestOf(await this.#clusterFinger("sha256", signal), key)))
      return { ...info, fingerprint: (hashType, caller) => this.#clusterFinger(hashType, caller) };
    return { ...info, fingerprint: async (hashType) => key && fingerprint(key, hashType) };
  }

  /** In a cluster, 3007's `key.master_key_str` gives the one master's own key, which no minion sees. */
  #clusterFinger(hash_type: string, signal: AbortSignal): Promise<string | undefined> {
    const ask = async (): Promise<string | undefined> => {
      const found = await this.#wheel("key.finger", { match: "cluster.pub", hash_type }, this.#lifetime.signal);
      return textAt(found.local, "cluster.pub");
    };
    const work = this.#clusterFingerprints.get(hash_type) ?? new SharedWork(ask);
    this.#clusterFingerprints.set(hash_type, work);
    return work.get(signal);
  }

  async #askVersion(): Promise<string | undefined> {
    const command: Command = { client: "runner", fun: "salt.cmd", arg: ["test.version"], full_return: true };
    const [version] = (await this.#optional(this.#succeed([command], this.#lifetime.signal))) ?? [];
    return typeof version === "string" ? /^\d+(\.\d+)*/.exec(version)?.[0] : undefined;
  }

  /** For what we can do without, if the user lacks the permission or the master the function. */
  async #optional<T>(work: Promise<T>): Promise<T | undefined> {
    try {
      return await work;
    } catch (error) {
      if (!codeOf(error)?.startsWith("master-")) throw error;
      this.#report({ type: "log", level: "debug", message: messageOf(error) });
      return undefined;
    }
  }

  async #openEvents(): Promise<EventSource | undefined> {
    const late = new AbortController();
    const timer = setTimeout(() => late.abort(), STREAM_START_MS);
    try {
      const stream = await this.#client.openEvents(AbortSignal.any([this.#lifetime.signal, late.signal]));
      return stream && { events: readServerEvents(stream) };
    } catch (error) {
      if (late.signal.aborted) return undefined;
      throw error;
    } finally {
      clearTimeout(timer);
    }
  }

  async #sendEvents(events: QueuedEvent[]): Promise<void> {
    const [first, ...rest] = events.map(
      ({ tag, data }): Command => ({ client: "runner", fun: "event.send", kwarg: { tag, data }, full_return: true }),
    );
    if (first) await this.#succeed([first, ...rest], this.#lifetime.signal);
  }

  async #wheel(fun: string, args: Mapping, signal: AbortSignal): Promise<Mapping> {
    const request = this.#keyRequests(() => this.#succeed([{ client: "wheel", fun, ...args }], signal));
    const [value] = await abortable(request, signal);
    if (!isMapping(value)) throw this.#client.unexpected(fun);
    return value;
  }

  /** What wheel or runner functions returned. One that failed comes under HTTP 200 too. */
  async #succeed(commands: [Command, ...Command[]], signal: AbortSignal): Promise<unknown[]> {
    const { fun } = commands[0];
    const results = await this.#client.run(commands, { timeoutMs: REQUEST_MS, signal });
    return results.map((result) => {
      const data = isMapping(result) ? result.data : undefined;
      if (!isMapping(data) || typeof data.success !== "boolean") throw this.#client.unexpected(fun);
      if (data.success) return data.return;
      const output = tailOf(typeof data.return === "string" ? data.return : (JSON.stringify(data.return) ?? ""));
      const failure = /PermissionError/.test(output) ? denied : unreachable;
      throw failure(`The master behind ${this.label} failed to run ${fun}.`, { output, fix: "Look at its log." });
    });
  }
}

/** The 3008 line's `key.finger` digests a key's whole text, and so is not the fingerprint that its minions check. */
function isDigestOf(finger: string | undefined, key: string): boolean {
  const digests = [fingerprint(key).replaceAll(":", ""), sha256(key.trim()), sha256(`${key.trim()}\n`)];
  return digests.includes(finger?.replaceAll(":", "") ?? "");
}

function textAt(mapping: unknown, key: string): string | undefined {
  // The 3008 line gives a list where an id has several denied keys.
  const value = isMapping(mapping) ? [mapping[key]].flat().at(-1) : undefined;
  return typeof value === "string" ? value : undefined;
}
