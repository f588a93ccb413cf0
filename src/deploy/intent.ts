import type { Mapping } from "../common/data.js";
import type { MachineSpec } from "../config/config.js";
import type { VerifyLevel } from "../config/settings.js";
import { DAEMONS, type Daemon } from "./layout.js";
import { readScriptArgs } from "./script-args.js";

// What a machine's settings ask for, in the terms that the steps need.

/** `script: None`, which is no file. */
export const NO_SCRIPT = /^None(\.sh)?$/;
export const DEFAULT_SCRIPT = /^bootstrap-salt(\.sh)?$/;

/** Salt's rule for `append_domain`: an id that has the domain already, or ends in a dot, stays as it is. */
export function withDomain(id: string, domain: unknown): string {
  return !domain || id.endsWith(String(domain)) || id.endsWith(".") ? id : `${id}.${domain}`;
}

export function minionIdOf({ name, settings }: Pick<MachineSpec, "name" | "settings">): string {
  const { minion, use_fqdn, domain } = settings;
  const id = String(minion.id ?? name);
  return minion.append_domain == null && use_fqdn && domain ? `${id}.${domain}` : withDomain(id, minion.append_domain);
}

/** Of a minion's configuration. */
export function usesNoMaster(minion: Mapping): boolean {
  return minion.file_client === "local" && !minion.use_master_when_local;
}

export function isMasterless({ settings }: MachineSpec): boolean {
  return usesNoMaster(settings.minion);
}

/** Whether it gets a minion that signs in to a master. */
export function needsKey(spec: MachineSpec): boolean {
  return spec.settings.deploy && spec.settings.make_minion && !isMasterless(spec);
}

export function isSyndic({ settings }: MachineSpec): boolean {
  return settings.make_master && Boolean(settings.master.syndic_master);
}

/** `hasMaster`: whether there is a master that we can reach, by `master_access` or because a map makes it. */
export function levelOf(spec: MachineSpec, hasMaster: boolean): VerifyLevel {
  return spec.settings.verify ?? (isMasterless(spec) ? "local" : hasMaster ? "ping" : "pending");
}

/** The setting that keeps the script from starting a minion, if one does. */
export function startsNoMinion({ settings }: MachineSpec): "script" | "script_args" | undefined {
  if (NO_SCRIPT.test(settings.script)) return "script";
  return readScriptArgs(settings.script_args).flags.has("X") ? "script_args" : undefined;
}

/** Whether salt-bootstrap is run as it comes, so that we may add to its arguments. */
export function usesDefaultScript({ settings }: MachineSpec): boolean {
  return DEFAULT_SCRIPT.test(settings.script) && !settings.deploy_command;
}

/** The daemons that must run. A masterless minion works without one. */
export function daemonsOf(spec: MachineSpec): Daemon[] {
  const wanted = { minion: needsKey(spec), master: spec.settings.make_master, syndic: isSyndic(spec) };
  return startsNoMinion(spec) ? [] : DAEMONS.filter((daemon) => wanted[daemon]);
}

/** Whether they must also start at boot. salt-bootstrap's `-d` says that they need not. */
export function startsAtBoot(spec: MachineSpec): boolean {
  const { enable_service, script_args } = spec.settings;
  return enable_service && !(usesDefaultScript(spec) && readScriptArgs(script_args).flags.has("d"));
}
