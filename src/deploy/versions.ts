// Which Salt a minion gets, and which minions a master can serve.
import { messageOf, SalternError } from "../common/errors.js";
import type { MachineSpec } from "../config/config.js";
import type { Master } from "../master/master.js";
import type { HostContext } from "./context.js";
import { needsKey, usesDefaultScript } from "./intent.js";
import { readScriptArgs } from "./script-args.js";

/** salt-bootstrap installs nothing older. */
const OLDEST_LINE = "3006";
/** The first release of each line that has version 3 of the sign-in protocol. Later lines all have it. */
const NEW_SIGN_IN: Record<string, string> = { 3006: "3006.12", 3007: "3007.4" };
/** The first release of each line whose master refuses older protocols, unless `minimum_auth_version` is lowered. */
const ONLY_NEW_SIGN_IN: Record<string, string> = { 3006: "3006.17", 3007: "3007.9" };

type Machine = Pick<HostContext, "spec" | "masters" | "ownMaster" | "signal">;

export interface MasterVersion {
  label: string;
  version: string;
  minimumAuthVersion?: number;
}

export function isNewer(version: string, than: string): boolean {
  return version.localeCompare(than, "en", { numeric: true }) > 0;
}

function lineOf(version: string): string {
  return version.replace(/\..*/, "");
}

/** `latest` and a line stand for their newest release. */
function isFrom(first: Record<string, string>, version: string): boolean {
  if (version === "latest") return true;
  const release = first[lineOf(version)];
  if (!release) return isNewer(lineOf(version), OLDEST_LINE);
  return version === lineOf(version) || !isNewer(release, version);
}

/** Whether an installed Salt is `wanted`, which is a release, a line or `latest`. Any may be the latest. */
export function satisfies(version: string | undefined, wanted: string): boolean {
  return wanted === "latest" || version === wanted || (version !== undefined && lineOf(version) === wanted);
}

/** Why such a minion cannot sign in to such a master, if it cannot. */
export function whyIncompatible(minion: string, master: MasterVersion): string | undefined {
  const { label, version, minimumAuthVersion = 3 } = master;
  const what = minion === "latest" ? "the latest Salt" : minion === lineOf(minion) ? `the newest ${minion}` : minion;
  const pair = `A minion with ${what} cannot sign in to ${label}, which has ${version}`;
  if (isFrom(NEW_SIGN_IN, minion)) {
    if (isFrom(NEW_SIGN_IN, version)) return undefined;
    return `${pair}: minions from 3006.12 and 3007.4 on need a master that is as new.`;
  }
  if (!isFrom(ONLY_NEW_SIGN_IN, version) || minimumAuthVersion < 3) return undefined;
  return `${pair}: it refuses minions older than 3006.12 and 3007.4, unless its minimum_auth_version is lowered.`;
}

async function versionOf(master: Master, signal: AbortSignal): Promise<MasterVersion | undefined> {
  const info = await master.check({ running: false }, signal);
  const version = await info.version(signal);
  return version ? { label: master.label, version, minimumAuthVersion: info.minimumAuthVersion } : undefined;
}

/** A master on the machine itself has whatever Salt the machine gets. */
function otherMasters({ masters, ownMaster }: Machine): Master[] {
  return masters.filter((master) => master !== ownMaster);
}

/** Of those of its masters that tell theirs. */
export async function masterVersions(machine: Machine): Promise<MasterVersion[]> {
  const all = await Promise.all(otherMasters(machine).map((master) => versionOf(master, machine.signal)));
  return all.filter((one) => one !== undefined);
}

/** Whether the script is salt-bootstrap, and sets up the repository, which is where it pins a version. */
export function scriptChoosesVersion(spec: MachineSpec): boolean {
  const { flags } = readScriptArgs(spec.settings.script_args);
  return usesDefaultScript(spec) && !flags.has("C") && (!flags.has("r") || flags.has("R"));
}

/** `master`, `latest`, a line or a release. `undefined` if it is left to the script or the host's repository. */
export function askedVersion(spec: MachineSpec): string | undefined {
  const { salt_version, script_args } = spec.settings;
  const args = readScriptArgs(script_args);
  if (salt_version && salt_version !== "master") return salt_version;
  if (usesDefaultScript(spec) && args.namesInstallType) return args.version;
  if (!salt_version && !scriptChoosesVersion(spec)) return undefined;
  return needsKey(spec) ? "master" : "latest";
}

function unknownMasterVersion(why: string): SalternError {
  return new SalternError("master-version-unknown", `The minion is to get its master's version of Salt, but ${why}.`, {
    fix: "Set salt_version to what `salt --version` prints on the master.",
  });
}

/**
 * What the machine is to have: `latest`, a line or a release. For `master`, that is the version of its oldest master.
 * `undefined` if nothing is asked.
 */
export async function wantedVersion(machine: Machine, asked = askedVersion(machine.spec)): Promise<string | undefined> {
  if (asked !== "master") return asked;
  const masters = otherMasters(machine);
  if (masters.length === 0 && machine.ownMaster) return "latest";
  if (masters.length === 0) throw unknownMasterVersion("with master_access: none that cannot be learnt");
  const known = await masterVersions(machine);
  const silent = masters.find(({ label }) => !known.some((one) => one.label === label));
  if (silent) throw unknownMasterVersion(`${silent.label} does not tell it`);
  return known.map(({ version }) => version).reduce((oldest, version) => (isNewer(oldest, version) ? version : oldest));
}

/** Throws if the Salt that the machine is to get is not known, cannot be installed, or cannot work with its masters. */
export async function checkSaltVersion(machine: Machine, asked = askedVersion(machine.spec)): Promise<void> {
  const { spec } = machine;
  const wanted = spec.settings.deploy ? await wantedVersion(machine, asked) : undefined;
  if (!wanted) return;
  if (usesDefaultScript(spec) && wanted !== "latest" && isNewer(OLDEST_LINE, wanted)) {
    const message = `The minion is to get Salt ${wanted}, but salt-bootstrap installs nothing older than ${OLDEST_LINE}.`;
    throw new SalternError("salt-version-unavailable", message, {
      fix: "Upgrade the master, or set `script` to a script of your own that installs it.",
    });
  }
  // In a repository of the user's own, the newest release may be any.
  if (!wanted.includes(".") && !scriptChoosesVersion(spec)) return;
  for (const master of await masterVersions(machine)) {
    const why = whyIncompatible(wanted, master);
    if (!why) continue;
    const setting =
      spec.settings.salt_version || !spec.settings.script_args ? "" : ", in place of the version in script_args";
    throw new SalternError("salt-version-incompatible", why, {
      fix: `Set salt_version: ${master.version}${setting}, or upgrade whichever is older.`,
    });
  }
}

/** Throws unless the script has installed what it was asked to. */
export function assertInstalled(spec: MachineSpec, version: string | undefined, wanted: string | undefined): void {
  if (!wanted || satisfies(version, wanted)) return;
  const has = version ? `has Salt ${version}` : "does not tell its version of Salt";
  const fix = scriptChoosesVersion(spec)
    ? `Check that the repository has ${wanted} for this system, and that the host holds no other version back.`
    : usesDefaultScript(spec)
      ? "With -r or -C in script_args, salt-bootstrap does not choose the version. Pin it on the host, or change the setting."
      : "Have the script install it: it can read {{ vm.salt_version }}.";
  throw new SalternError("wrong-salt-version", `The host ${has}, and ${wanted} was asked for.`, { fix });
}

/**
 * Salt supports no minion that is newer than its master. The check gives the version that is asked for, and the
 * verification the one that came. Never rejects: this is advice, and no part of the proof.
 */
export async function warnIfNewer(context: Machine & Pick<HostContext, "report">, saltVersion?: string): Promise<void> {
  const { spec, report } = context;
  if (!saltVersion || !/^\d/.test(saltVersion)) return;
  try {
    for (const { label, version } of await masterVersions(context)) {
      if (!isNewer(saltVersion, version)) continue;
      const message = `The minion gets Salt ${saltVersion}, which is newer than the ${version} of ${label}.`;
      const fix = `Upgrade the master, or give its minions ${version}.`;
      report({ type: "warning", machine: spec.name, problem: { code: "minion-newer-than-master", message, fix } });
    }
  } catch (error) {
    const message = `Salt's versions could not be compared: ${messageOf(error)}`;
    report({ type: "log", level: "info", machine: spec.name, message });
  }
}
