import type { Mapping } from "../../common/data.js";
import { sentence } from "../../common/errors.js";
import type { WaitOptions } from "../../common/wait.js";
import type { MachineSpec, ProviderSpec } from "../../config/config.js";
import type { MachineSettings } from "../../config/settings.js";
import type { Labels, Machine } from "../driver.js";
import type { Cloud } from "./cloud.js";
import { CloudError } from "./errors.js";
import type { Patience } from "./intent.js";
import { ownLabels, sameLabels } from "./labels.js";
import { addressesIn, chooseAddress } from "./login.js";
import { SharedPoll } from "./poll.js";
import { patienceOf, waitingOf } from "./settings.js";

export interface MachineRef {
  id: string;
  location?: string;
}

type Settings<Own> = ProviderSpec<Own>["settings"];

/** A copy carries the original's labels, and none of them is its own. */
function markAsCopy(machine: Machine): void {
  machine.labels = {};
  machine.isCopy = true;
}

/** One provider's machines: finding them, telling them from their copies, and waiting for them. */
export class Machines<Own, Raw> {
  readonly cloud: Cloud<Own, Raw>;
  readonly patience: Patience;
  readonly #settings: Settings<Own>;
  readonly #polls = new Map<string | undefined, SharedPoll<Raw>>();
  readonly #listing: SharedPoll<Raw[]>;
  readonly #sources = new WeakMap<Machine, Raw>();

  constructor(provider: ProviderSpec<Own>, cloud: Cloud<Own, Raw>) {
    this.cloud = cloud;
    this.patience = patienceOf(provider.settings);
    this.#settings = provider.settings;
    this.#listing = new SharedPoll(async (locations, signal) => {
      const all = await cloud.list(locations.filter(Boolean), signal);
      return new Map(locations.map((location) => [location, all]));
    }, this.#gapMs());
  }

  locationOf(settings: Settings<Own>): string | undefined {
    return this.cloud.locationOf?.(settings);
  }

  waiting(signal: AbortSignal, settings: MachineSettings = this.#settings): WaitOptions {
    return waitingOf(settings, signal);
  }

  toMachine(raw: Raw): Machine {
    const shown = this.cloud.read(raw);
    const machine: Machine = { ...shown, labels: ownLabels(shown.labels, shown.id) };
    if (shown.labels.token && !machine.labels.token) markAsCopy(machine);
    this.#sources.set(machine, raw);
    return machine;
  }

  loginAddress(machine: Machine, spec: MachineSpec<Own>): string | undefined {
    if (spec.settings.ssh_host) return spec.settings.ssh_host;
    if (this.cloud.address) return this.cloud.address(machine, spec);
    return chooseAddress(addressesIn(machine, (spec.settings as Mapping).ssh_interface));
  }

  async list(locations: string[], signal: AbortSignal): Promise<Machine[]> {
    const all = await this.cloud.list(locations, signal);
    const machines = new Map(all.map((raw) => [raw, this.toMachine(raw)]));
    const taken = new Set<string>();
    for (const raw of this.#originalsFirst(all)) {
      const machine = machines.get(raw);
      const token = machine?.labels.token;
      if (!machine || !token || machine.phase === "gone") continue;
      if (taken.has(token)) markAsCopy(machine);
      taken.add(token);
    }
    return [...machines.values()];
  }

  async get({ id, location }: MachineRef, signal: AbortSignal): Promise<Machine | undefined> {
    const raw = await this.cloud.get(id, location, signal);
    return raw === undefined ? undefined : this.#identify(raw, signal);
  }

  /** The machines that this token made, gone or not, with the original first. Never one that is known to be a copy. */
  async withToken(token: string, location: string | undefined, signal: AbortSignal): Promise<Raw[]> {
    const found = await (this.cloud.withToken?.(token, location, signal) ?? this.#listing.once(location ?? "", signal));
    return this.#originalsFirst((found ?? []).filter((raw) => this.toMachine(raw).labels.token === token));
  }

  /** The machine as it is now, if there is one. The cloud may deny knowing a new one for `lagMs`. */
  async find({ id, location }: MachineRef, signal: AbortSignal, lagMs = 0): Promise<Raw | undefined> {
    const polled = await this.poll(location).whenShown(id, lagMs, signal);
    // A cloud's own poll may go by a listing, and a listing can miss a machine that is there.
    return polled ?? (this.cloud.poll && this.cloud.get(id, location, signal));
  }

  /** The machine as it is now. Throws `machine-gone` if it is not there, or if its id has passed to another. */
  async present(machine: Machine, signal: AbortSignal): Promise<Raw> {
    const raw = await this.find(machine, signal);
    if (raw !== undefined && this.isSame(raw, machine)) return raw;
    throw new CloudError("machine-gone", `${machine.name} (${this.cloud.noun} ${machine.id}) no longer exists.`);
  }

  /** The cloud's form of a machine as it was listed, with no new request if that is at hand. */
  async asListed(machine: Machine, signal: AbortSignal): Promise<Raw> {
    return this.#sources.get(machine) ?? this.present(machine, signal);
  }

  /** Whether what was found under an id is still the machine that had this token, or failing that, this name. */
  isSame(raw: Raw, { name, labels: { token } }: { name?: string; labels: Labels }): boolean {
    if (!this.cloud.reusesIds) return true;
    const now = this.toMachine(raw);
    return token ? now.labels.token === token : now.name === name;
  }

  /** Waits for a machine to pass `test`. `goal` completes "waiting for it to ...". Fails at once if it goes instead. */
  until(machine: MachineRef, goal: string, test: (raw: Raw) => unknown, options: WaitOptions): Promise<Raw> {
    const passes = (raw: Raw | undefined): Raw | undefined => {
      if (raw !== undefined) this.refuseGone(raw);
      return raw !== undefined && test(raw) ? raw : undefined;
    };
    const { id, location } = machine;
    return this.poll(location).until(`${this.cloud.noun} ${id} to ${goal}`, id, passes, options);
  }

  refuseGone(raw: Raw): void {
    const { id, phase, summary } = this.cloud.read(raw);
    if (phase !== "gone") return;
    const reason = this.cloud.failure?.(raw)?.replace(/\.$/, "") ?? `${this.cloud.title} gives no reason`;
    throw new CloudError("machine-gone", `${sentence(this.cloud.noun)} ${id} is ${summary.state}: ${reason}.`);
  }

  async relabel(machine: Machine, changes: Labels, signal: AbortSignal): Promise<void> {
    const raw = await this.present(machine, signal);
    // A copy starts from no labels, or writing its own id would make the original's labels its own.
    const merged = { ...(await this.#identify(raw, signal)).labels, ...changes, id: machine.id };
    const labels = Object.fromEntries(Object.entries(merged).filter(([, value]) => value !== undefined));
    await this.cloud.setLabels?.(raw, labels, signal);
    const shown = (now: Raw): boolean => sameLabels(this.cloud.read(now).labels, labels);
    await this.until(machine, "show its labels", shown, this.waiting(signal));
  }

  poll(location: string | undefined): SharedPoll<Raw> {
    const getEach = async (ids: string[], signal: AbortSignal): Promise<Map<string, Raw | undefined>> =>
      new Map(await Promise.all(ids.map(async (id) => [id, await this.cloud.get(id, location, signal)] as const)));
    const poll = this.#polls.get(location) ?? this.cloud.poll?.(location) ?? new SharedPoll(getEach, this.#gapMs());
    this.#polls.set(location, poll);
    return poll;
  }

  /** Labels that do not name their machine, as those of saltern 0.1.0, belong to the oldest one that carries them. */
  async #identify(raw: Raw, signal: AbortSignal): Promise<Machine> {
    const machine = this.toMachine(raw);
    if (!machine.labels.token || this.cloud.read(raw).labels.id) return machine;
    const [original = raw] = await this.withToken(machine.labels.token, machine.location, signal);
    const { id, phase } = this.cloud.read(original);
    if (id !== machine.id && phase !== "gone") markAsCopy(machine);
    return machine;
  }

  /** The living before the gone, then those whose labels name them, then by id, which most clouds count upwards. */
  #originalsFirst(all: Raw[]): Raw[] {
    const ranked = all.map((raw) => {
      const { id, phase, labels } = this.cloud.read(raw);
      return { raw, id, rank: (phase === "gone" ? 2 : 0) + (labels.id === id ? 0 : 1) };
    });
    ranked.sort((a, b) => a.rank - b.rank || a.id.length - b.id.length || (a.id < b.id ? -1 : 1));
    return ranked.map(({ raw }) => raw);
  }

  #gapMs(): number {
    return Math.max((this.#settings.wait_for_ip_interval * 1000) / 100, 5);
  }
}
