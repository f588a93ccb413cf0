// Keeps a masterless host's files, pillar and custom modules current.

import { posix } from "node:path";
import type { Mapping } from "../../common/data.js";
import { sha256 } from "../../common/digest.js";
import type { MachineSpec } from "../../config/config.js";
import { dumpSaltYaml } from "../../config/yaml-writer.js";
import type { HostContext } from "../context.js";
import { layoutOf } from "../layout.js";
import { platformOf } from "../platform/index.js";
import { listTree, sendTree, TREE_CONFIG, type TreeChanges } from "./host-tree.js";
import { privateFile, readTree } from "./local-tree.js";
import { syncOnHost } from "./modules.js";
import { ETCD_PILLAR, etcdPillarConfig, rootsConfig, rootsOf } from "./roots.js";

export interface SentRoots {
  changes: TreeChanges;
  /** Does nothing if Salt is known to have these very modules. */
  syncModules(): Promise<string[]>;
}

const CUSTOM_MODULE = /^file_roots\/[^/]+\/\d+\/_[^/]+\//;

/** Says which modules Salt last synced. It lies among them, so that it goes when Salt's cache is cleared. */
function stampFile(spec: MachineSpec): string {
  return posix.join(layoutOf(spec).cacheDir, "extmods", ".saltern");
}

/** Empty if there are no custom modules. */
function modulesDigest(hashes: [string, string][]): string {
  const modules = hashes.filter(([path]) => CUSTOM_MODULE.test(path)).map((entry) => entry.join("\0"));
  return modules.length > 0 ? sha256(modules.sort().join("\0")) : "";
}

/** Whether all of the host's modules come from folders that we send, so that we can tell when they change. */
export function sendsAllModules(spec: MachineSpec): boolean {
  return !spec.settings.minion.fileserver_backend && rootsOf(spec).some(({ setting }) => setting === "file_roots");
}

export async function sendRoots(target: HostContext, pillar: Mapping): Promise<SentRoots> {
  const { spec, report, signal } = target;
  await target.host(signal);
  const start = performance.now();
  const [old, tree] = await Promise.all([listTree(target, stampFile(spec)), readTree(rootsOf(spec), signal)]);
  (await import("./own-pillar.js")).withholdOthersPillar(spec, tree);
  const hasPillar = Object.keys(pillar).length > 0;
  if (hasPillar) tree.files.set(ETCD_PILLAR, privateFile(dumpSaltYaml(pillar)));
  const config = { ...rootsConfig(spec), ...(hasPillar && etcdPillarConfig(target)) };
  tree.files.set(TREE_CONFIG, privateFile(dumpSaltYaml(config)));
  const changes = await sendTree(target, tree, old);
  const { sent, removed, unchanged } = changes;
  const ms = Math.round(performance.now() - start);
  const message = `Files: ${sent} sent, ${removed} removed, ${unchanged} unchanged, in ${ms} ms.`;
  report({ type: "log", level: "info", machine: spec.name, message });
  const digest = modulesDigest([...tree.files].map(([path, { hash }]) => [path, hash]));
  // A highstate syncs from its top file's environments alone, and so may have dropped the modules of another.
  const oneEnvironment = Object.keys(spec.settings.file_roots ?? {}).length === 1;
  let current = oneEnvironment && old.note === digest && modulesDigest([...old.hashes]) === digest;
  const syncModules = async (): Promise<string[]> => {
    if (current && sendsAllModules(spec)) return [];
    const synced = await syncOnHost(target);
    // A host that keeps its cache elsewhere gets no stamp, and so is synced every time.
    await platformOf(target).writeNote(stampFile(spec), digest);
    current = true;
    return synced;
  };
  return { changes, syncModules };
}
