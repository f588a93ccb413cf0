import { readFileSync } from "node:fs";
import { isMapping, type Mapping } from "../../common/data.js";
import { sha256 } from "../../common/digest.js";
import { codeOf } from "../../common/errors.js";
import { nearest } from "../../common/nearest.js";
import type { Problem } from "../../common/problem.js";
import { isSecretName, MASK, mask } from "../../common/secrets.js";
import type { MachineSpec } from "../../config/config.js";
import { dumpSaltYaml } from "../../config/yaml-writer.js";
import { grainsText, pinnedConfig } from "../../deploy/salt-files.js";
import type { Labels, SettingKinds } from "../../drivers/driver.js";
import type { SettingChange } from "../api.js";
import { createdAt, expiryOf } from "../machine/labels.js";
import type { MachineRun } from "../machine/run.js";
import type { Target } from "../machine/target.js";
import type { Baseline } from "./baseline.js";

// Compares a machine's settings with those last applied, which its record keeps.

const DIGEST = "sha256:";
const USUAL_KINDS: SettingKinds = { fixed: ["image", "size", "location"], tags: [] };
/** These make it another minion, which no edit of its files can. */
const IDENTITY = ["minion.id", "minion.append_domain", "minion.file_client"];

/** The machine's token is the salt, so that equal secrets cannot be told across records. */
export function digestOf(text: string, token: string): string {
  return DIGEST + sha256(`${token}\n${text}`);
}

const isDigest = (value: unknown): boolean => typeof value === "string" && value.startsWith(DIGEST);

/** As JSON would give it back. An unset value is `null`. */
function plain(value: unknown): unknown {
  return JSON.parse(JSON.stringify(value ?? null, (_, item) => (typeof item === "bigint" ? String(item) : item)));
}

function holdsSecret(value: unknown, name: string): boolean {
  if (Array.isArray(value)) return value.some((item) => holdsSecret(item, name));
  if (isMapping(value)) return Object.entries(value).some(([key, item]) => holdsSecret(item, key));
  return value !== null && typeof value !== "boolean" && (isSecretName(name) || mask(String(value)) !== String(value));
}

/** For the record: each value that holds a secret becomes a digest. */
export function withSecretsHashed(settings: Mapping, token: string): Mapping {
  const seal = (value: unknown, name: string): unknown => {
    if (isMapping(value)) return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, seal(item, key)]));
    return holdsSecret(value, name) ? digestOf(JSON.stringify(value), token) : value;
  };
  return seal(plain(settings), "") as Mapping;
}

/** A driver's `net[n]` stands for `net0`, `net1` and so on. */
const patternOf = (name: string): string => name.replace(/\d+$/, "[n]");

function kindsOf({ cloud }: Target): SettingKinds {
  return cloud.existingHosts ? { fixed: [], tags: [] } : (cloud.driver.settingKinds ?? USUAL_KINDS);
}

function isWithin(setting: string, name: string): boolean {
  return setting === name || setting.startsWith(`${name}.`);
}

export function isTagSetting(target: Target, setting: string): boolean {
  return kindsOf(target).tags.some((name) => isWithin(setting, name));
}

export function isIgnored({ settings }: MachineSpec, setting: string): boolean {
  return settings.ignore_changes.some((name) => isWithin(setting, name));
}

/** A misspelt name would ignore nothing, and let an edit through. */
export function unknownIgnores(target: Target): Problem[] {
  const { spec } = target;
  const compared = Object.keys({ ...machineSettings(target, ""), ...saltSettings(spec), ttl: null });
  return spec.settings.ignore_changes.flatMap((name) => {
    const [first = ""] = name.split(".");
    // A list in the main file serves machines of every driver.
    const meant = compared.includes(first) || first in spec.written ? undefined : nearest(first, compared);
    const message = `ignore_changes names "${name}", which is no setting that is compared.`;
    return meant
      ? { code: "unknown-setting", at: spec.positionOf("ignore_changes"), message, fix: `Did you mean "${meant}"?` }
      : [];
  });
}

/** Its source, since what it renders to may differ from run to run. */
function userdataSource({ settings: { userdata, userdata_file } }: MachineSpec): string | undefined {
  try {
    return userdata_file === undefined ? userdata : readFileSync(userdata_file, "latin1");
  } catch (error) {
    if (codeOf(error) === "ENOENT") return `${userdata_file} is missing`;
    throw error;
  }
}

/** The settings that a cloud was given. */
export function machineSettings(target: Target, token: string): Mapping {
  const { fixed, tags } = kindsOf(target);
  const indexed = Object.keys(target.spec.settings).filter((name) => fixed.includes(patternOf(name)));
  const own = Object.fromEntries(
    [...fixed, ...tags, ...indexed].map((name) => [name, target.spec.settings[name] ?? null]),
  );
  if (target.cloud.existingHosts) return own;
  const userdata = userdataSource(target.spec);
  return { ...own, userdata: userdata === undefined ? null : digestOf(userdata, token) };
}

/** The settings that a host was given. */
export function saltSettings({ settings }: MachineSpec): Mapping {
  const { grains: ownGrains, local_master: _, ...minion } = settings.minion;
  const grains = { ...(isMapping(ownGrains) && ownGrains), ...settings.grains };
  const files = settings.make_minion && { minion, grains, master_finger: settings.master_finger ?? null };
  return { ...files, salt_version: settings.salt_version ?? null };
}

export function appliedToMachine(target: Target, token: string): Mapping {
  return withSecretsHashed(machineSettings(target, token), token);
}

/** The text of the two files that hold a minion's settings. */
export async function minionFileTexts(run: MachineRun): Promise<{ minion: string; grains: string }> {
  return { minion: dumpSaltYaml(await pinnedConfig(run)), grains: grainsText(run.spec) ?? "" };
}

/** Notes that the host is being given today's settings. */
export async function noteFilesWritten(run: MachineRun): Promise<void> {
  const { applied, token } = run.record.value;
  const { minion, grains } = await minionFileTexts(run);
  run.record.note({
    applied: { ...applied, ...withSecretsHashed(saltSettings(run.target.spec), token) },
    written: { minion: digestOf(minion, token), grains: digestOf(grains, token) },
  });
}

/** A new `ttl` counts from the machine's creation or, if nothing tells when that was, from now. */
export function wantedExpiry({ record, machine, spec }: Target): Pick<Labels, "expires" | "created"> {
  const created = record ? createdAt(record) : (machine?.labels.created ?? Math.ceil(Date.now() / 1000));
  const expires = expiryOf(spec.settings.ttl, created);
  return { expires, created: expires === undefined ? undefined : created };
}

function ttlChange(target: Target): SettingChange[] {
  const { record, machine, cloud, spec } = target;
  const isLabelled = machine?.labels.token !== undefined && cloud.driver.relabel !== undefined;
  const { expires: wanted, created = record ? createdAt(record) : machine?.labels.created } = wantedExpiry(target);
  const stored = [...(record ? [record.expires] : []), ...(isLabelled ? [machine.labels.expires] : [])];
  // Format 1 read the clock apart for the two times, so they may be a second out.
  const differs = (expires?: number): boolean =>
    expires && wanted ? Math.abs(expires - wanted) > 2 : expires !== wanted;
  if (!stored.some(differs)) return [];
  const expires = stored.find(differs);
  const isTimed = created !== undefined && (record || machine?.labels.created);
  const old = expires && (isTimed ? asTtl(expires - created) : `until ${new Date(expires * 1000).toISOString()}`);
  return [{ setting: "ttl", old: old ?? null, new: spec.settings.ttl ?? null, by: "update" }];
}

function asTtl(seconds: number): string {
  const units = [
    [86_400, "d"],
    [3600, "h"],
    [60, "m"],
    [1, "s"],
  ] as const;
  const [size, unit] = units.find(([size]) => seconds >= size && seconds % size === 0) ?? units[3];
  return `${seconds / size}${unit}`;
}

function differences(old: unknown, now: unknown, path: string[], token: string): Omit<SettingChange, "by">[] {
  if ((isMapping(old) || old === null) && (isMapping(now) || now === null)) {
    const keys = new Set([...Object.keys(old ?? {}), ...Object.keys(now ?? {})]);
    const at = (mapping: Mapping | null, key: string): unknown =>
      mapping && Object.hasOwn(mapping, key) ? mapping[key] : null;
    return [...keys].flatMap((key) => differences(at(old, key), at(now, key), [...path, key], token));
  }
  const text = JSON.stringify(now);
  if (JSON.stringify(old) === text || (isDigest(old) && old === digestOf(text, token))) return [];
  const isSecret = isDigest(old) || isDigest(now) || holdsSecret(now, path.at(-1) ?? "");
  const shown = (value: unknown): unknown => (isSecret && value !== null ? MASK : value);
  return [{ setting: path.join("."), old: shown(old), new: shown(now) }];
}

function remedyFor(target: Target, setting: string): SettingChange["by"] {
  if (setting === "salt_version") return "upgrade";
  if (isTagSetting(target, setting)) return target.cloud.driver.retag ? "update" : "replace";
  if (IDENTITY.includes(setting)) return target.cloud.existingHosts ? "update" : "replace";
  return ["minion", "grains", "master_finger"].some((name) => isWithin(setting, name)) ? "update" : "replace";
}

/** How today's settings differ from those last applied. It asks nothing of a host or a cloud. */
export function changesOf(target: Target, baseline: Baseline = {}): SettingChange[] {
  const { spec, record, machine } = target;
  const { applied = {}, token = machine?.labels.token ?? "", saltVersion } = { ...record, ...baseline };
  const now = plain({ ...machineSettings(target, token), ...(spec.settings.deploy && saltSettings(spec)) }) as Mapping;
  // A release that is asked for by name, and is there, needs no upgrade.
  if (`${saltVersion}.`.startsWith(`${now.salt_version}.`)) delete now.salt_version;
  // Settings that name no location, as when it was given with -L, leave the machine where it is.
  if (now.location === null) delete now.location;
  const edits = Object.keys({ ...applied, ...now })
    .filter((name) => [applied, now].every((all) => Object.hasOwn(all, name) || Object.hasOwn(all, patternOf(name))))
    .flatMap((name) => differences(applied[name] ?? null, now[name] ?? null, [name], token))
    .map((edit) => (edit.setting === "salt_version" ? { ...edit, old: edit.old ?? saltVersion ?? null } : edit))
    .map((edit) => ({ ...edit, by: remedyFor(target, edit.setting) }));
  // The files of a minion that is to be another cannot be written in part.
  const isAnother = edits.some(({ setting, by }) => by === "replace" && IDENTITY.includes(setting));
  for (const edit of edits) if (isAnother && isWithin(edit.setting, "minion")) edit.by = "replace";
  return [...edits, ...ttlChange(target)].filter(({ setting }) => !isIgnored(spec, setting));
}
