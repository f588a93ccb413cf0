import type { Mapping } from "../common/data.js";
import { ConfigError } from "../common/errors.js";
import type { StampedEvent } from "../common/events.js";
import type { Config } from "../config/config.js";
import { loadConfig } from "../config/load.js";
import { findDriver } from "../drivers/registry.js";
import { EtcdClient } from "../etcd/client.js";
import { listFolder, readTree, removeKeys, setValue } from "../etcd/keys.js";
import { hasPillar, readPillar } from "../etcd/pillar.js";
import { defaultProfileName, LONGEST_TTL, readProfile, readReturnerSettings } from "../etcd/profile.js";
import { decodeValue } from "../etcd/values.js";
import { type EtcdChange, type WatchOptions, watchKey } from "../etcd/watch.js";
import { EtcdStore } from "../store/etcd-store.js";
import { type ImportResult, importReturns, importState } from "../store/import-state.js";
import { Returner } from "../store/returner.js";
import type { Job } from "../store/store.js";
import type { Cancellable, OpenOptions } from "./api.js";
import { safeReporter } from "./reporting.js";

export type { EtcdChange, ImportResult, WatchOptions };

export interface EtcdOptions extends OpenOptions, Cancellable {
  /** Default: the `etcd.*` keys at the top level of the configuration, or else its only etcd profile. */
  profile?: string;
}

/** What `etcd.returner` holds, whether saltern or Salt wrote it. */
export interface EtcdReturns {
  /** Oldest first. */
  jids(options?: Cancellable): Promise<string[]>;
  job(jid: string, options?: Cancellable): Promise<Job | undefined>;
  /** The job's request. */
  load(jid: string, options?: Cancellable): Promise<Mapping | undefined>;
  /** In the order in which they happened. */
  events(jid: string, options?: Cancellable): Promise<StampedEvent[]>;
  /** What each minion whose latest job ran `fun` returned. */
  lastReturns(fun: string, options?: Cancellable): Promise<Mapping>;
  /** Each minion, with the jid of its latest job. */
  minions(options?: Cancellable): Promise<Record<string, string>>;
}

/** "No such key" is a value. A failure rejects with a `SalternError` whose code starts with `etcd-`. */
export interface Etcd {
  /** `undefined` if there is no such key. With `recurse`, the folder as nested mappings. */
  get(key: string, options?: Cancellable & { recurse?: boolean }): Promise<unknown>;
  /** `ttl` is in seconds. */
  set(key: string, value: unknown, options?: Cancellable & { ttl?: number }): Promise<{ changed: boolean }>;
  /** A folder's own keys with their values, and its folders as `"/name/": {}`. */
  ls(path: string, options?: Cancellable): Promise<Mapping>;
  /** With `recurse`, also the keys in the folder of that name. */
  rm(key: string, options?: Cancellable & { recurse?: boolean }): Promise<{ removed: number }>;
  watch(key: string, options?: WatchOptions): AsyncGenerator<EtcdChange>;
  /** What the etcd entries of `ext_pillar` give this minion. */
  pillar(minionId: string, options?: Cancellable): Promise<Mapping>;
  readonly returns: EtcdReturns;
  /** Copies `state_dir` into `profile`, or else `state_store`, and its jobs to the returner. It overwrites nothing. */
  importState(options?: Cancellable): Promise<ImportResult>;
  /** Sends the returner only the jobs that a run could not write to it. */
  importReturns(options?: Cancellable): Promise<Pick<ImportResult, "ok" | "jobs" | "skipped">>;
  close(): Promise<void>;
}

function refuse(code: string, message: string, fix?: string): never {
  throw new ConfigError({ code, message, fix });
}

/** An unset shell variable must not come to mean every key. */
function named(text: string, what = "key"): string {
  return text || refuse("bad-usage", `The ${what} is empty.`);
}

function checkTtl(ttl: number | undefined): void {
  if (ttl === undefined || (Number.isInteger(ttl) && ttl >= 1 && ttl <= LONGEST_TTL)) return;
  refuse("bad-usage", `The TTL must be a whole number of seconds from 1 to ${LONGEST_TTL}, not ${ttl}.`);
}

function signalOf(options: Cancellable | undefined): AbortSignal {
  return options?.signal ?? new AbortController().signal;
}

function returnsOf(returner: () => Returner): EtcdReturns {
  return {
    jids: async (options) => returner().jids(signalOf(options)),
    job: async (jid, options) => returner().job(jid, signalOf(options)),
    load: async (jid, options) => returner().load(jid, signalOf(options)),
    events: async (jid, options) => returner().events(named(jid, "jid"), signalOf(options)),
    lastReturns: async (fun, options) => returner().lastReturns(fun, signalOf(options)),
    minions: async (options) => Object.fromEntries(await returner().minions(signalOf(options))),
  };
}

class OpenEtcd implements Etcd {
  readonly returns: EtcdReturns = returnsOf(() => this.#requireReturner());
  readonly #config: Config;
  readonly #profile: string | undefined;
  readonly #returner: Returner | undefined;
  #opened: EtcdClient | undefined;

  constructor(config: Config, profile: string | undefined) {
    this.#config = config;
    this.#profile = profile;
    if (profile !== undefined) this.#opened = new EtcdClient(readProfile(config, profile));
    const settings = readReturnerSettings(config);
    this.#returner = settings && new Returner(settings);
  }

  async get(key: string, options?: Cancellable & { recurse?: boolean }): Promise<unknown> {
    if (options?.recurse) return readTree(this.#client, named(key), signalOf(options));
    const entry = await this.#client.get(named(key), signalOf(options));
    return entry && decodeValue(this.#client, entry);
  }

  async set(key: string, value: unknown, options?: Cancellable & { ttl?: number }): Promise<{ changed: boolean }> {
    checkTtl(options?.ttl);
    return { changed: await setValue(this.#client, { key: named(key), value, ttl: options?.ttl }, signalOf(options)) };
  }

  async ls(path: string, options?: Cancellable): Promise<Mapping> {
    return listFolder(this.#client, named(path, "path"), signalOf(options));
  }

  async rm(key: string, options?: Cancellable & { recurse?: boolean }): Promise<{ removed: number }> {
    if (options?.recurse && /^\/+$/.test(key)) refuse("bad-usage", "Refusing to remove all of /.", "Name a folder.");
    return { removed: await removeKeys(this.#client, named(key), options?.recurse === true, signalOf(options)) };
  }

  async *watch(key: string, options: WatchOptions = {}): AsyncGenerator<EtcdChange> {
    yield* watchKey(this.#client, named(key), options);
  }

  async pillar(minionId: string, options?: Cancellable): Promise<Mapping> {
    const config = this.#config;
    if (!hasPillar(config)) {
      const fix = 'Add ext_pillar: [{etcd: "PROFILE root=/p/%(minion_id)s"}] to the main configuration.';
      refuse("no-etcd-pillar", "ext_pillar has no etcd entry.", fix);
    }
    return readPillar(config, named(minionId, "minion id"), signalOf(options));
  }

  async importState(options?: Cancellable): Promise<ImportResult> {
    const { state_dir, state_store } = this.#config.run;
    const name = this.#profile ?? state_store;
    if (!name) refuse("no-state-store", "There is no etcd profile to copy into.", "Set state_store to one.");
    const store = new EtcdStore(readProfile(this.#config, name, "state_store"));
    return importState(state_dir, store, this.#returner, signalOf(options)).finally(() => store.close());
  }

  async importReturns(options?: Cancellable): ReturnType<Etcd["importReturns"]> {
    return importReturns(this.#config.run.state_dir, this.#requireReturner(), signalOf(options));
  }

  async close(): Promise<void> {
    await Promise.all([this.#opened?.close(), this.#returner?.close()]);
  }

  /** Chosen late: the pillar and the returner name their own profiles. */
  get #client(): EtcdClient {
    this.#opened ??= new EtcdClient(readProfile(this.#config, defaultProfileName(this.#config.opts)));
    return this.#opened;
  }

  #requireReturner(): Returner {
    return this.#returner ?? refuse("no-returner", "No returner is set.", "Set etcd.returner to an etcd profile.");
  }
}

/** etcd, as the configuration describes it. Bad usage or configuration rejects with a `ConfigError`. */
export async function openEtcd(options: EtcdOptions = {}): Promise<Etcd> {
  const { configDir, overrides, reporter, profile } = options;
  const report = safeReporter(reporter);
  const config = await loadConfig({
    configDir,
    overrides,
    findDriver,
    warn: (problem) => report({ type: "warning", problem }),
    signal: signalOf(options),
  });
  return new OpenEtcd(config, profile);
}
