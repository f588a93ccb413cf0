import { join } from "node:path";
import type { Mapping } from "../common/data.js";
import { messageOf } from "../common/errors.js";
import type { Reporter } from "../common/events.js";
import { pathSegment, realPath } from "../common/files.js";
import type { Config, MachineSpec, ProviderSpec } from "../config/config.js";
import { Scripts } from "../deploy/script.js";
import type { Driver, DriverDefinition } from "../drivers/driver.js";
import { findDriver } from "../drivers/registry.js";
import { recordedHost } from "../drivers/saltify/machine.js";
import { createConnector } from "../ssh/connector.js";
import type { Connector } from "../ssh/host.js";
import { openJobs, openStore } from "../store/open.js";
import type { Jobs, Store } from "../store/store.js";
import type { InFlight } from "./api.js";
import { Masters } from "./masters.js";

/** A provider with its driver open. */
export interface Cloud {
  /** `alias:driver`. */
  label: string;
  provider: ProviderSpec;
  driver: Driver;
  existingHosts: boolean;
  /** The project that it is configured in. */
  project: string;
  /** The account as the cloud names it. Asked once. */
  account(): Promise<string>;
}

/** What one operation works with. Each part is opened when first needed. */
export class Workspace {
  readonly config: Config;
  readonly signal: AbortSignal;
  /** Whose records this operation reads and writes. */
  readonly project: string;
  readonly scripts: Scripts;
  readonly connector: Connector;
  readonly masters: Masters;
  /** Also told of every event. */
  readonly listeners = new Set<Reporter>();
  readonly inFlight = new Set<() => InFlight>();
  readonly report: Reporter;
  readonly #clouds = new Map<string, Promise<Cloud>>();
  #store: Promise<Store> | undefined;
  #jobs: Promise<Jobs> | undefined;
  #records: ReturnType<Store["list"]> | undefined;

  constructor(config: Config, reporter: Reporter, signal: AbortSignal) {
    this.config = config;
    this.signal = signal;
    this.project = config.run.project ?? realPath(config.dir);
    this.report = (event) => {
      for (const listener of this.listeners) listener(event);
      reporter(event);
    };
    this.scripts = new Scripts(config, this.report);
    const memory = async () => (await this.store()).hostKeys;
    this.connector = createConnector({
      report: this.report,
      hostKeys: {
        get: async (...args) => (await memory()).get(...args),
        set: async (...args) => (await memory()).set(...args),
        remove: async (...args) => (await memory()).remove(...args),
      },
    });
    this.masters = new Masters(config, this.connector, this.report);
  }

  store(): Promise<Store> {
    this.#store ??= openStore(this.config);
    return this.#store;
  }

  /** The records of every project, as they were when last listed. */
  records({ fresh = false } = {}): ReturnType<Store["list"]> {
    if (fresh || !this.#records) this.#records = this.store().then((store) => store.list(this.signal));
    return this.#records;
  }

  jobs(): Promise<Jobs> {
    this.#jobs ??= openJobs(this.config);
    return this.#jobs;
  }

  cloud(provider: ProviderSpec): Promise<Cloud> {
    const label = `${provider.alias}:${provider.driver}`;
    const cloud = this.#clouds.get(label) ?? this.#open(label, provider);
    this.#clouds.set(label, cloud);
    return cloud;
  }

  /** A machine's pillar from etcd, read once and only if it is asked for. */
  pillarOf(minionId: string, signal: AbortSignal): () => Promise<Mapping> {
    const { opts } = this.config;
    const read = async (): Promise<Mapping> => {
      if (!opts.ext_pillar) return {};
      const { readPillar } = await import("../etcd/pillar.js");
      return readPillar(this.config, minionId, signal);
    };
    let pillar: Promise<Mapping> | undefined;
    return () => (pillar ??= read());
  }

  /** What could not be closed is a warning: the operation's own result stands. */
  async close(): Promise<void> {
    const closing = async (part: () => unknown): Promise<void> => {
      try {
        await part();
      } catch (error) {
        this.report({ type: "warning", problem: { code: "not-closed", message: messageOf(error) } });
      }
    };
    // One that failed to open has been reported by whoever asked for it.
    const opened = <T>(part: Promise<T> | undefined) => part?.catch(() => undefined);
    await closing(() => this.masters.close());
    this.connector.close();
    await Promise.all([
      ...[...this.#clouds.values()].map((cloud) => closing(async () => (await opened(cloud))?.driver.close?.())),
      closing(async () => (await opened(this.#store))?.close()),
      closing(async () => (await opened(this.#jobs))?.close()),
    ]);
  }

  async #open(label: string, provider: ProviderSpec): Promise<Cloud> {
    const { config } = this;
    const { alias, driver: name } = provider;
    const definition = (await findDriver(provider.driverSource, config.dir)) as DriverDefinition;
    const driver = await definition.open(provider, {
      stateDir: join(config.run.state_dir, "providers", pathSegment(`${alias}.${name}`)),
      report: this.report,
      recorded: async () => {
        const { records } = await this.records({ fresh: true });
        return records.filter((record) => record.provider === alias && record.driver === name).map(recordedHost);
      },
      profiles: config.profiles().flatMap((one) => (one.alias === alias && one.driver === name ? one.name : [])),
      profile: async (profile) => (await config.fromProfile(profile, [profile]))[0] as MachineSpec,
    });
    let asked: Promise<string> | undefined;
    const account = (): Promise<string> =>
      (asked ??= typeof driver.account === "string" ? Promise.resolve(driver.account) : driver.account(this.signal));
    return {
      label,
      provider,
      driver,
      account,
      project: this.project,
      existingHosts: definition.existingHosts ?? false,
    };
  }
}
