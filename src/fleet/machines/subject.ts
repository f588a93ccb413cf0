import { isMapping, type Mapping, mergeDeep } from "../../common/data.js";
import type { MachineSpec } from "../../config/config.js";
import { isMasterless, isSyndic } from "../../deploy/intent.js";
import type { Machine } from "../../drivers/driver.js";
import type { MachineRecord, RecordKey } from "../../store/record.js";
import type { Cloud, Workspace } from "../workspace.js";

/** A machine that a provider lists, that a record shows, or both. */
export interface Known {
  name: string;
  cloud: Cloud;
  machine?: Machine;
  record?: MachineRecord;
}

/** A machine with its settings: what an operation works on. */
export interface Subject extends Known {
  spec: MachineSpec;
  /** The machine that is its master, which may be itself. A map has its settings at hand. */
  head?: RecordKey & { spec?: MachineSpec };
}

export function keyOf({ name, cloud: { provider } }: Known): RecordKey {
  return { name, provider: provider.alias, driver: provider.driver };
}

export function keyText({ provider, driver, name }: RecordKey): string {
  return `${provider}:${driver}/${name}`;
}

export function isOwnHead(subject: Subject): boolean {
  return subject.head !== undefined && keyText(subject.head) === keyText(keyOf(subject));
}

export function withSettings(spec: MachineSpec, settings: Mapping): MachineSpec {
  const { name, entry, profile, provider, requires, written } = spec;
  return {
    ...{ name, entry, profile, provider, requires, written },
    settings: mergeDeep(spec.settings, settings) as MachineSpec["settings"],
    positionOf: (...path) => spec.positionOf(...path),
    layerOf: (...path) => spec.layerOf(...path),
  };
}

/** For a machine that exists, what was deployed counts, and not what the settings would deploy today. */
export function asDeployed(subject: Subject): Subject {
  const made = subject.record ?? (subject.machine?.labels.token ? subject.machine.labels : undefined);
  return made ? { ...subject, spec: withSettings(subject.spec, { deploy: made.minionId !== undefined }) } : subject;
}

/** The machine of a map that is the master of the others. */
export function headOfMap(all: MachineSpec[]): MachineSpec | undefined {
  return all.find(({ settings }) => settings.make_master && settings.deploy);
}

/** `mapHead` is absent outside a map. There a new master serves its own minion unless that is pointed elsewhere. */
export function headFor(spec: MachineSpec, mapHead: MachineSpec | undefined): Subject["head"] {
  const { deploy, make_master, minion } = spec.settings;
  if (!deploy || isMasterless(spec) || minion.local_master === true) return undefined;
  // A syndic signs in upstream with its minion's key, so that is where the key goes.
  if (isSyndic(spec) && (mapHead ?? spec).name === spec.name) return undefined;
  const written = isMapping(spec.written.minion) ? spec.written.minion.master : undefined;
  const itself = make_master && /^(localhost|127\..*|::1)$/.test(String(written ?? "localhost"));
  const head = mapHead ?? (itself ? spec : undefined);
  return head && { name: head.name, provider: head.provider.alias, driver: head.provider.driver, spec: head };
}

/** The settings with what the driver needs laid over them. */
export async function forDriver({ signal }: Workspace, { driver }: Cloud, spec: MachineSpec): Promise<MachineSpec> {
  return withSettings(spec, (await driver.settingsFor?.(spec, signal)) ?? {});
}

export async function subjectOf(workspace: Workspace, spec: MachineSpec, mapHead?: MachineSpec): Promise<Subject> {
  const cloud = await workspace.cloud(spec.provider);
  return { name: spec.name, cloud, spec: await forDriver(workspace, cloud, spec), head: headFor(spec, mapHead) };
}
