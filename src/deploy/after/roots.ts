import { posix } from "node:path";
import type { Mapping } from "../../common/data.js";
import { pathSegment } from "../../common/files.js";
import type { MachineSpec } from "../../config/config.js";
import { isMasterless } from "../intent.js";
import { layoutOf, rootsFiles } from "../layout.js";
import { platformOf } from "../platform/index.js";
import type { HostAccess } from "../platform/platform.js";
import { localPathOf } from "./local-path.js";

export const ROOT_SETTINGS = ["file_roots", "pillar_roots"] as const;
export const ETCD_PILLAR = "etcd-pillar.yaml";

/** One folder of `file_roots` or `pillar_roots`. */
export interface Root {
  setting: (typeof ROOT_SETTINGS)[number];
  environment: string;
  index: number;
  folder: string;
  /** Where its copy lies in the host's tree. */
  copy: string;
}

/** Root's own folder on the host. It holds the trees, and the link `current` to the one in use. */
export function treesDir(spec: MachineSpec): string {
  return rootsFiles(layoutOf(spec))[0];
}

/** The folders that this machine is sent. */
export function rootsOf(spec: MachineSpec): Root[] {
  if (!isMasterless(spec)) return [];
  return ROOT_SETTINGS.flatMap((setting) =>
    Object.entries(spec.settings[setting] ?? {}).flatMap(([environment, folders]) =>
      folders.map((folder, index) => ({
        setting,
        environment,
        index,
        folder: localPathOf(spec, folder, [setting, environment, index]),
        copy: `${setting}/${pathSegment(environment)}/${index}`,
      })),
    ),
  );
}

/** The minion settings that point a masterless host's Salt at its copies. */
export function rootsConfig(spec: MachineSpec): Mapping {
  const config: Record<string, Record<string, string[]>> = {};
  for (const { setting, environment, copy } of rootsOf(spec)) {
    const copies = config[setting]?.[environment] ?? [];
    config[setting] = { ...config[setting], [environment]: [...copies, posix.join(treesDir(spec), "current", copy)] };
  }
  // Salt would go on for 20 s with its old list of files, and miss a new one.
  return Object.keys(config).length > 0 ? { ...config, fileserver_list_cache_time: 0 } : {};
}

/** As an external pillar, etcd's needs no place in the user's top file, and its values never meet Jinja. */
export function etcdPillarConfig(access: HostAccess): Mapping {
  const { spec } = access;
  const cmd_yaml = platformOf(access).throughMinion.printFile(posix.join(treesDir(spec), "current", ETCD_PILLAR));
  const own = [spec.settings.minion.ext_pillar ?? []].flat();
  return { ext_pillar: [...own, { cmd_yaml }] };
}
