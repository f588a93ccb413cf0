import { randomBytes } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { isMapping } from "../../common/data.js";
import { sha256 } from "../../common/digest.js";
import { SalternError } from "../../common/errors.js";
import type { MachineSpec } from "../../config/config.js";
import type { SavedRecord } from "../../deploy/context.js";
import { minionIdOf } from "../../deploy/intent.js";
import type { Journal, Resource } from "../../drivers/driver.js";
import { type MachineRecord, RECORD_FORMAT, type RecordKey } from "../../store/record.js";
import type { Lock } from "../../store/store.js";
import { locationIn } from "../identity.js";
import type { Workspace } from "../workspace.js";
import { createdAt, expiryOf } from "./labels.js";
import { type Found, keyOf, type Target } from "./target.js";

/** What named the machine. */
export type Origin = Pick<MachineRecord, "map" | "roster" | "fleet">;

/** The dotted names of the settings that came with the command, and that no later reading of the files will show. */
export function overriddenIn(spec: MachineSpec, { map, roster }: Origin): string[] | undefined {
  // With no map, a machine's overrides stand in the map's layer.
  const layers = (map ?? roster) ? ["command line"] : ["command line", "map"];
  const under = (value: unknown, path: string[]): string[] => {
    if (isMapping(value)) return Object.entries(value).flatMap(([key, item]) => under(item, [...path, key]));
    return layers.includes(spec.layerOf(...path) ?? "") ? [path.join(".")] : [];
  };
  const names = under(spec.written, []);
  return names.length > 0 ? names : undefined;
}

export function newRecord(target: Target, jid: string, origin: Origin = {}): MachineRecord {
  const { cloud, spec, mapMaster } = target;
  const adoptedId = cloud.driver.adopts?.(spec);
  const record: MachineRecord = {
    format: RECORD_FORMAT,
    ...keyOf(target),
    profile: spec.profile,
    ...origin,
    overridden: overriddenIn(spec, origin),
    token: randomBytes(16).toString("hex"),
    jid,
    createdAt: new Date().toISOString(),
    status: "unfinished",
    step: "create",
    location: locationIn(cloud, spec),
    ...(adoptedId !== undefined && { adopted: true, machineId: adoptedId }),
    resources: [],
    minionId: spec.settings.deploy ? minionIdOf(spec) : undefined,
    fingerprints: [],
    master: mapMaster && { name: mapMaster.name, provider: mapMaster.provider, driver: mapMaster.driver },
    followUps: [],
  };
  return { ...record, expires: expiryOf(spec.settings.ttl, createdAt(record)) };
}

/** For a machine that has no record. It lives in memory only. */
export function recordFromLabels(target: Target, jid: string): MachineRecord {
  const record = newRecord(target, jid);
  const { token = record.token, minionId = record.minionId, adopted } = target.machine?.labels ?? {};
  return { ...record, token, minionId, adopted };
}

/** What makes a record this project's. */
export async function ownership({ project }: Workspace, { cloud }: Found): Promise<Partial<MachineRecord>> {
  return { format: RECORD_FORMAT, project, account: cloud.existingHosts ? undefined : await cloud.account() };
}

/** Where a new record may go: under its plain name or, if another project has that, in this project's slot. */
export function placesFor({ project }: Workspace, found: Found): [plain: RecordKey, slotted: RecordKey] {
  return [keyOf(found), { ...keyOf(found), slot: sha256(project).slice(0, 12) }];
}

/** The machine's record as it is now that the lock is ours. Throws if it has since become another machine's. */
export async function currentRecord(
  workspace: Workspace,
  found: Found,
  signal: AbortSignal,
): Promise<MachineRecord | undefined> {
  const { name, record: planned, machine, cloud } = found;
  const store = await workspace.store();
  const records = await Promise.all(
    (planned ? [planned] : placesFor(workspace, found)).map((key) => store.get(key, signal)),
  );
  const token = planned?.token ?? machine?.labels.token;
  const same = records.find((record) => record && record.token === token);
  const isRival = (record?: MachineRecord): boolean =>
    record !== undefined && (planned !== undefined || (cloud.existingHosts && record.project === workspace.project));
  if (same || !records.some(isRival)) return same;
  throw new SalternError("machine-changed", `Another run has made a new ${name} since the plan was shown.`, {
    fix: "Nothing was done to it. Run the command again.",
  });
}

function isSame(one: Resource, other: Resource): boolean {
  return one.kind === other.kind && one.id === other.id;
}

/** A record in memory and in the store. Writes go in the order that they were asked for. */
export class LockedRecord implements SavedRecord {
  value: MachineRecord;
  /** Whether this run has written it. */
  written = false;
  /** Set while undoing: a full disk must not keep a machine from being removed. */
  onFault: ((error: unknown) => void) | undefined;
  readonly #lock: Lock | undefined;
  readonly #jid: string;
  #stored: string;
  #writing: Promise<unknown> = Promise.resolve();

  /** With no lock it lives in memory only. */
  constructor(value: MachineRecord, lock: Lock | undefined, jid = value.jid) {
    this.value = value;
    this.#jid = jid;
    this.#stored = JSON.stringify(value);
    this.#lock = lock;
  }

  get isStored(): boolean {
    return this.#lock !== undefined;
  }

  /** Changes that can wait for the next `save`. */
  note(changes: Partial<MachineRecord>): void {
    this.value = { ...this.value, ...changes };
  }

  save(changes: Partial<MachineRecord>): Promise<void> {
    this.note({ ...changes, jid: this.#jid });
    const write = this.#writing.then(async () => {
      const { value } = this;
      await this.#lock?.save(value);
      this.#stored = JSON.stringify(value);
      this.written = this.isStored;
    });
    this.#writing = write.catch(() => {});
    return this.onFault ? write.catch(this.onFault) : write;
  }

  /** A run that found all in order leaves the record as it was. */
  async saveIfChanged(changes: Partial<MachineRecord> = {}): Promise<void> {
    this.note(changes);
    if (!isDeepStrictEqual(JSON.parse(JSON.stringify(this.value)), JSON.parse(this.#stored))) await this.save({});
  }

  /** Another record of the same name. */
  sharingLock(value: MachineRecord): LockedRecord {
    return new LockedRecord(value, this.#lock, this.#jid);
  }

  /** Puts back a record just as it was. */
  async restore(value: MachineRecord): Promise<void> {
    await this.#writing;
    await this.#lock?.save(value);
  }

  async confirm(): Promise<void> {
    await this.#lock?.confirm();
  }

  async remove(): Promise<void> {
    await this.#writing;
    await this.#lock?.remove(this.value);
  }

  get journal(): Journal {
    return journalOf(
      () => this.value.resources,
      (resources) => this.save({ resources }),
    );
  }
}

export function journalOf(read: () => Resource[], write: (resources: Resource[]) => Promise<void>): Journal {
  const without = (resource: Resource): Resource[] => read().filter((other) => !isSame(other, resource));
  return {
    get resources() {
      return read();
    },
    add: (resource) => write([...without(resource), resource]),
    remove: (resource) => write(without(resource)),
  };
}
