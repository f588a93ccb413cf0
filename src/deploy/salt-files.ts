import { isMapping, type Mapping } from "../common/data.js";
import type { MachineSpec } from "../config/config.js";
import { dumpSaltYaml } from "../config/yaml-writer.js";
import { rootsConfig } from "./after/index.js";
import type { HostContext } from "./context.js";
import { isMasterless, isSyndic, minionIdOf } from "./intent.js";

/** The minion's configuration. `masterFinger` is the one master's fingerprint, to be pinned unless the user did. */
export function minionConfig(spec: MachineSpec, masterFinger?: string): Mapping {
  const { minion, master_finger, enable_cloud_grains } = spec.settings;
  const { grains: _, local_master: __, ...own } = minion;
  const { alias, driver } = spec.provider;
  const hash_type = String(own.hash_type ?? "sha256");
  const oneMaster = [own.master].flat().length === 1;
  // A masterless minion's daemon would still look for a master, and log its failure without end.
  const noMaster = isMasterless(spec) && !own.master;
  if (noMaster) delete own.master;
  return {
    ...(noMaster && { master_type: "disable" }),
    ...(!isMasterless(spec) && { master: isSyndic(spec) ? spec.settings.master.syndic_master : "salt" }),
    log_level: "info",
    hash_type,
    master_finger: master_finger ?? (oneMaster ? masterFinger : undefined),
    ...own,
    ...rootsConfig(spec),
    // Salt adds `append_domain` itself.
    id: own.append_domain ? String(own.id ?? spec.name) : minionIdOf(spec),
    ...(enable_cloud_grains && {
      grains: { "salt-cloud": { driver, provider: `${alias}:${driver}`, profile: spec.profile ?? null } },
    }),
  };
}

/** The minion's configuration, pinned to its master if there is just one and we can read its key. */
export async function pinnedConfig({ spec, masters, signal }: HostContext): Promise<Mapping> {
  const [only] = masters.length === 1 ? masters : [];
  const info = await only?.check({ running: false }, signal);
  return minionConfig(spec, await info?.fingerprint(String(spec.settings.minion.hash_type ?? "sha256"), signal));
}

export function grainsText({ settings: { minion, grains } }: MachineSpec): string | undefined {
  const all = isMapping(minion.grains) ? { ...minion.grains, ...grains } : grains;
  return Object.keys(all).length > 0 ? dumpSaltYaml(all) : undefined;
}

export function masterText({ settings }: MachineSpec): string {
  return dumpSaltYaml({ log_level: "info", log_level_logfile: "info", hash_type: "sha256", ...settings.master });
}

/** The variables of a deploy script or of user data. */
export function templateContext(spec: MachineSpec, opts: Mapping, pillar: Mapping, minion: Mapping): Mapping {
  const { alias, driver } = spec.provider;
  const vm = {
    ...spec.written,
    name: spec.name,
    profile: spec.profile ?? null,
    provider: `${alias}:${driver}`,
    driver,
  };
  return { vm, opts, pillar, minion: dumpSaltYaml(minion) };
}
