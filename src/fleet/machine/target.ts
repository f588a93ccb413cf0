import { isMapping, type Mapping, mergeDeep } from "../../common/data.js";
import { ConfigError, messageOf, SalternError } from "../../common/errors.js";
import type { MachineSpec } from "../../config/config.js";
import { isMasterless, isSyndic } from "../../deploy/intent.js";
import type { Machine } from "../../drivers/driver.js";
import type { MachineRecord, RecordKey } from "../../store/record.js";
import type { Cloud, Workspace } from "../workspace.js";

/** A machine that a provider lists, that a record shows, or both. */
export interface Found {
  name: string;
  cloud: Cloud;
  machine?: Machine;
  record?: MachineRecord;
  /** Why nothing may be done to it: it is another project's, or could not be identified. */
  refusal?: SalternError;
  /** It is another project's, in the very place that our settings describe. So we cannot have its name there. */
  inOurPlace?: boolean;
}

/** A machine with its settings: what an operation works on. */
export interface Target extends Found {
  spec: MachineSpec;
  /** The machine that is its master, which may be itself. A map has its settings at hand. */
  mapMaster?: RecordKey & { spec?: MachineSpec };
}

export function keyOf({ name, cloud: { provider } }: Found): RecordKey {
  return { name, provider: provider.alias, driver: provider.driver };
}

export function keyText({ provider, driver, name }: RecordKey): string {
  return `${provider}:${driver}/${name}`;
}

export function liveMachine({ machine }: Found): Machine | undefined {
  return machine?.phase === "gone" ? undefined : machine;
}

/** Terminated machines do not count, but a record of one has yet to be cleared away. */
export function isCurrent(found: Found): boolean {
  return found.record !== undefined || liveMachine(found) !== undefined;
}

export function isAdopted({ record, machine }: Found): boolean {
  return (record ? record.adopted : machine?.labels.adopted) ?? false;
}

export function isMadeByUs(found: Found): boolean {
  return (found.record ?? found.machine?.labels.token) !== undefined && !isAdopted(found);
}

export function isOwnMaster(target: Target): boolean {
  return target.mapMaster !== undefined && keyText(target.mapMaster) === keyText(keyOf(target));
}

/** The machines that run a master, and then the rest. A master goes first, so that its minions share its login. */
export function mastersFirst(targets: Target[]): [masters: Target[], rest: Target[]] {
  const isMaster = ({ spec }: Target): boolean => spec.settings.make_master;
  return [targets.filter(isMaster), targets.filter((target) => !isMaster(target))];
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
export function asDeployed(target: Target): Target {
  const made = target.record ?? (target.machine?.labels.token ? target.machine.labels : undefined);
  return made ? { ...target, spec: withSettings(target.spec, { deploy: made.minionId !== undefined }) } : target;
}

/** The machine of a map that is the master of the others. */
export function masterOfMap(all: MachineSpec[]): MachineSpec | undefined {
  return all.find(({ settings }) => settings.make_master && settings.deploy);
}

/** `ofMap` is absent outside a map. There a new master serves its own minion unless that is pointed elsewhere. */
export function mapMasterFor(spec: MachineSpec, ofMap: MachineSpec | undefined): Target["mapMaster"] {
  const { deploy, make_master, minion } = spec.settings;
  if (!deploy || isMasterless(spec) || minion.local_master === true) return undefined;
  // A syndic signs in upstream with its minion's key, so that is where the key goes.
  if (isSyndic(spec) && (ofMap ?? spec).name === spec.name) return undefined;
  const written = isMapping(spec.written.minion) ? spec.written.minion.master : undefined;
  const itself = make_master && /^(localhost|127\..*|::1)$/.test(String(written ?? "localhost"));
  const master = ofMap ?? (itself ? spec : undefined);
  return master && { name: master.name, provider: master.provider.alias, driver: master.provider.driver, spec: master };
}

/** The settings with what the driver needs laid over them. Its `null` unsets one. */
export async function forDriver(
  { signal }: Workspace,
  { driver, label }: Cloud,
  spec: MachineSpec,
): Promise<MachineSpec> {
  const failed = (cause: unknown): never => {
    if (cause instanceof SalternError || cause instanceof ConfigError || signal.aborted) throw cause;
    throw new SalternError("provider-unreachable", `The provider ${label} could not be set up: ${messageOf(cause)}`, {
      cause,
    });
  };
  const needed = (await Promise.resolve(driver.settingsFor?.(spec, signal)).catch(failed)) ?? {};
  const merged = withSettings(spec, needed);
  for (const key of Object.keys(needed)) if (needed[key] === null) delete merged.settings[key];
  return merged;
}

export async function targetOf(workspace: Workspace, spec: MachineSpec, ofMap?: MachineSpec): Promise<Target> {
  const cloud = await workspace.cloud(spec.provider);
  const mapMaster = mapMasterFor(spec, ofMap);
  return { name: spec.name, cloud, spec: await forDriver(workspace, cloud, spec), mapMaster };
}
