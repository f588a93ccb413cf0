import { generateKeyPairSync, randomBytes } from "node:crypto";
import { setMaxListeners } from "node:events";
import { type Mapping, mergeDeep } from "../common/data.js";
import type { RunEvent } from "../common/events.js";
import type { MachineSpec, ProviderSpec, Sourced } from "../config/config.js";
import { machineSettings } from "../config/settings.js";
import type {
  CreateRequest,
  Destroyed,
  DestroyRequest,
  Driver,
  DriverDefinition,
  Journal,
  Labels,
  Machine,
  Resource,
} from "../drivers/driver.js";

const PROFILE = "bench";

export class MemoryJournal implements Journal {
  resources: readonly Resource[] = [];

  async add(resource: Resource): Promise<void> {
    await this.remove(resource);
    this.resources = [...this.resources, structuredClone(resource)];
  }

  async remove({ kind, id }: Resource): Promise<void> {
    this.resources = this.resources.filter((other) => other.kind !== kind || other.id !== id);
  }
}

function freshPublicKey(): string {
  const raw = generateKeyPairSync("ed25519").publicKey.export({ type: "spki", format: "der" }).subarray(-32);
  const blob = Buffer.concat([Buffer.from("\0\0\0\x0bssh-ed25519\0\0\0\x20", "latin1"), raw]);
  return `ssh-ed25519 ${blob.toString("base64")} saltern`;
}

export interface BenchOptions {
  definition: DriverDefinition;
  /** The provider's settings and a profile's together, as they would be written in YAML. */
  settings: Mapping;
  /** A folder that the driver may write to. */
  stateDir: string;
}

/** A driver with what saltern would give it, but no configuration files, store, SSH or Salt. */
export class DriverBench {
  readonly signal: AbortSignal = new AbortController().signal;
  /** All that the driver has reported. */
  readonly events: RunEvent[] = [];
  /** Stands for the store's records, by token. */
  readonly records = new Map<string, Machine>();
  readonly #options: BenchOptions;
  readonly #provider: ProviderSpec;
  readonly #opened: Driver[] = [];

  private constructor(options: BenchOptions) {
    const { name } = options.definition;
    this.#options = options;
    setMaxListeners(0, this.signal);
    this.#provider = { alias: "bench", driver: name, driverSource: name, ...this.#sourced(options.settings) };
  }

  static async open(options: BenchOptions): Promise<DriverBench> {
    const bench = new DriverBench(options);
    await bench.reopen();
    return bench;
  }

  get driver(): Driver {
    return this.#opened.at(-1) as Driver;
  }

  /** Replaces `driver` with one that remembers nothing, as a later run would have. */
  async reopen(): Promise<void> {
    const driver = await this.#options.definition.open(this.#provider, {
      stateDir: this.#options.stateDir,
      report: (event) => this.events.push(event),
      recorded: async () => [...this.records.values()],
      profiles: [PROFILE],
      profile: (name) => this.spec(name),
    });
    this.#opened.push(driver);
  }

  async account(): Promise<string> {
    const { account } = this.driver;
    return typeof account === "function" ? account.call(this.driver, this.signal) : account;
  }

  /** `extra` is laid over the bench's settings, as a map entry is. */
  async spec(name: string, extra: Mapping = {}): Promise<MachineSpec> {
    const specOf = (written: Mapping): MachineSpec => {
      const provider = this.#provider;
      return { name, entry: name, profile: PROFILE, provider, requires: [], written, ...this.#sourced(written) };
    };
    const spec = specOf(mergeDeep(this.#options.settings, extra));
    const demanded = await this.driver.settingsFor?.(spec, this.signal);
    return demanded ? specOf(mergeDeep(spec.written, demanded)) : spec;
  }

  /** A first request for a machine, with a new token and an empty journal. */
  async request(name: string, extra: Mapping = {}, labels: Labels = {}): Promise<CreateRequest> {
    const spec = await this.spec(name, extra);
    return {
      spec,
      labels: { token: randomBytes(16).toString("hex"), ...labels },
      resumed: false,
      userdata: spec.settings.userdata,
      loginKey: this.driver.wantsLoginKey?.(spec) ? freshPublicKey() : undefined,
      journal: new MemoryJournal(),
      announce: () => {},
      signal: this.signal,
    };
  }

  async create(request: CreateRequest): Promise<Machine> {
    const machine = await this.driver.create(request);
    this.records.set(request.labels.token, machine);
    return machine;
  }

  /** Rolls a request back, knowing only its token and journal. `how` changes that. */
  async undo({ spec, labels, journal }: CreateRequest, how: Partial<DestroyRequest> = {}): Promise<Destroyed> {
    const { location } = spec.settings;
    const destroyed = await this.driver.destroy({
      token: labels.token,
      location: typeof location === "string" ? location : undefined,
      rollback: true,
      journal,
      signal: this.signal,
      ...how,
    });
    if (!how.keepMachine) this.records.delete(labels.token);
    return destroyed;
  }

  /** The machines that are not gone. */
  async live(): Promise<Machine[]> {
    return (await this.driver.list([], this.signal)).filter(({ phase }) => phase !== "gone");
  }

  async close(): Promise<void> {
    for (const driver of this.#opened) await driver.close?.();
  }

  /** As in a user's files, `null` unsets a setting. */
  #sourced(all: Mapping): Sourced {
    const written = Object.fromEntries(Object.entries(all).filter(([, value]) => value !== null));
    return {
      settings: { ...machineSettings.parse(written), ...this.#options.definition.settings.parse(written) },
      positionOf: () => undefined,
      layerOf: (key) => (written[key] === undefined ? undefined : "provider"),
    };
  }
}
