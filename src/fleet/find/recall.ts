import { existsSync, realpathSync } from "node:fs";
import { isAbsolute } from "node:path";
import type { Mapping } from "../../common/data.js";
import { ConfigError } from "../../common/errors.js";
import { expandHome } from "../../common/files.js";
import type { MachineSpec } from "../../config/config.js";
import type { MachineRecord } from "../../store/record.js";
import { isSameHost } from "../identity.js";
import { type Found, forDriver, mapMasterFor, type Target, withSettings } from "../machine/target.js";
import type { Workspace } from "../workspace.js";

const files = new WeakMap<Workspace, Map<string, Promise<Map<string, MachineSpec>>>>();

/** The entries of the map or roster that a record names, as that file is today. */
function entriesOf(workspace: Workspace, { map, roster, profile }: MachineRecord): Promise<Map<string, MachineSpec>> {
  const { config, report } = workspace;
  const read = async (): Promise<MachineSpec[]> => {
    const file = map ?? roster;
    if (file === undefined || (isAbsolute(file) && !existsSync(file))) return [];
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
  const { records } = await workspace.records();
  const made = new Map(records.filter((record) => record.roster === file).map((record) => [record.name, record]));
  return Promise.all(
    specs.map(async (spec) => {
      const record = made.get(spec.name);
      return (record?.profile && (await entriesOf(workspace, record)).get(spec.name)) || spec;
    }),
  );
}

async function findSpec(workspace: Workspace, { name, cloud, record, machine }: Found): Promise<MachineSpec> {
  const { config } = workspace;
  const { alias, driver } = cloud.provider;
  const entry = record && (await entriesOf(workspace, record)).get(name);
  if (entry?.provider.alias === alias && entry.provider.driver === driver) return entry;

  const wanted = record?.profile ?? machine?.labels.profile;
  const profile = config.profiles().find((one) => one.name === wanted && one.driver === driver);
  // With its entry gone, only the record knows how to log in.
  const lost = !profile || (record?.map ?? record?.roster) !== undefined;
  const extra = lost && cloud.existingHosts ? recordedLogin(record) : {};
  if (!profile) return config.withoutProfile(name, cloud.provider, extra);
  const moved = profile.alias === alias ? {} : { provider: cloud.label };
  return (await config.fromProfile(profile.name, [name], { ...extra, ...moved }))[0] as MachineSpec;
}

function recordedLogin(record: MachineRecord | undefined): Mapping {
  const { host, port, username, keyFile } = record?.login ?? {};
  const login = { ssh_host: host, ssh_port: port, ssh_username: username && [username], key_filename: keyFile };
  return Object.fromEntries(Object.entries(login).filter(([, value]) => value !== undefined));
}

/** An existing host is where its record says, even if its profile has since been edited for the next one. */
function atRecordedAddress({ cloud, record }: Found, spec: MachineSpec): MachineSpec {
  if (!cloud.existingHosts || !record || isSameHost(record, spec)) return spec;
  const moved = withSettings(spec, recordedLogin(record));
  return { ...moved, settings: { ...moved.settings, ssh_port: record.login?.port } };
}

/** A machine that exists, with its settings: from its map or roster, else its profile, else its provider. */
export async function recall(workspace: Workspace, found: Found & Partial<Target>): Promise<Target> {
  const spec = found.spec ?? (await forDriver(workspace, found.cloud, await findSpec(workspace, found)));
  const today = found.spec ? found.mapMaster : mapMasterFor(spec, undefined);
  const recorded = found.record?.master;
  // It answers to the master that it was made under, which today's map may have the settings of.
  const mapMaster = !found.record || (found.spec && recorded?.name === today?.name) ? today : recorded;
  return { ...found, spec: atRecordedAddress(found, spec), mapMaster };
}
