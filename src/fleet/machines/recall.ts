import { existsSync, realpathSync } from "node:fs";
import { ConfigError } from "../../common/errors.js";
import { expandHome } from "../../common/files.js";
import type { MachineSpec } from "../../config/config.js";
import type { MachineRecord } from "../../store/record.js";
import type { Workspace } from "../workspace.js";
import { forDriver, headFor, type Known, type Subject } from "./subject.js";

const files = new WeakMap<Workspace, Map<string, Promise<Map<string, MachineSpec>>>>();

/** The entries of the map or roster that a record names, as that file is today. */
function entriesOf(workspace: Workspace, { map, roster, profile }: MachineRecord): Promise<Map<string, MachineSpec>> {
  const { config, report } = workspace;
  const read = async (): Promise<MachineSpec[]> => {
    const file = map ?? roster;
    if (file === undefined || !existsSync(file)) return [];
    try {
      return await (map ? config.fromMap(file) : config.fromRoster(file, profile));
    } catch (error) {
      if (!(error instanceof ConfigError)) throw error;
      const message = `${file} can no longer be read, so its machines get their profiles' settings. ${error.message}`;
      report({ type: "warning", problem: { code: "stale-map", message } });
      return [];
    }
  };
  const cache = files.get(workspace) ?? new Map();
  const key = JSON.stringify([map, roster, roster && profile]);
  if (!cache.has(key))
    cache.set(
      key,
      read().then((specs) => new Map(specs.map((spec) => [spec.name, spec]))),
    );
  files.set(workspace, cache);
  return cache.get(key);
}

/** A roster's hosts that are named with no profile, each with the profile that it was saltified with. */
export async function withRecordedProfiles(
  workspace: Workspace,
  roster: string,
  specs: MachineSpec[],
): Promise<MachineSpec[]> {
  const file = realpathSync(expandHome(roster));
  const { records } = await (await workspace.store()).list(workspace.signal);
  const made = new Map(records.filter((record) => record.roster === file).map((record) => [record.name, record]));
  return Promise.all(
    specs.map(async (spec) => {
      const record = made.get(spec.name);
      return (record?.profile && (await entriesOf(workspace, record)).get(spec.name)) || spec;
    }),
  );
}

async function findSpec(workspace: Workspace, { name, cloud, record, machine }: Known): Promise<MachineSpec> {
  const { config } = workspace;
  const { alias, driver } = cloud.provider;
  const entry = record && (await entriesOf(workspace, record)).get(name);
  if (entry?.provider.alias === alias && entry.provider.driver === driver) return entry;

  const wanted = record?.profile ?? machine?.labels.profile;
  const profile = config.profiles().find((one) => one.name === wanted && one.driver === driver);
  // With its entry gone, only the record knows where the host is.
  const { host, port, username, keyFile } = (cloud.existingHosts && record?.login) || {};
  const login = { ssh_host: host, ssh_port: port, ssh_username: username, key_filename: keyFile };
  const lost = !profile || (record?.map ?? record?.roster) !== undefined;
  const extra = lost ? Object.fromEntries(Object.entries(login).filter(([, value]) => value !== undefined)) : {};
  if (!profile) return config.withoutProfile(name, cloud.provider, extra);
  const moved = profile.alias === alias ? {} : { provider: cloud.label };
  return (await config.fromProfile(profile.name, [name], { ...extra, ...moved }))[0] as MachineSpec;
}

/** Reads a known machine's settings again: from its map or roster, else its profile, else its provider. */
export async function recall(workspace: Workspace, known: Known & Partial<Subject>): Promise<Subject> {
  if (known.spec) return { ...known, spec: known.spec, head: known.record ? recordedHead(known) : known.head };
  const spec = await findSpec(workspace, known);
  const head = known.record ? known.record.master : headFor(spec, undefined);
  return { ...known, spec: await forDriver(workspace, known.cloud, spec), head };
}

/** The master that it was made under, with the map's settings for it if that is still the map's. */
export function recordedHead({ record, head }: Known & Partial<Subject>): Subject["head"] {
  return record?.master?.name === head?.name ? head : record?.master;
}
