// Changes to the files of a minion that runs. It reads them when it is next started.
import { posix } from "node:path";
import type { KeyPair } from "../common/salt-keys.js";
import { dumpSaltYaml } from "../config/yaml-writer.js";
import { backupDirOf, layoutOf } from "./layout.js";
import { platformOf } from "./platform/index.js";
import type { HostAccess, Replacement } from "./platform/platform.js";

export interface MinionFiles {
  /** The text of the `minion` file. */
  minion?: string;
  /** The text of the `grains` file, or `null` to remove it. */
  grains?: string | null;
  keys?: KeyPair;
}

function pathsOf({ spec }: HostAccess): Record<"minion" | "grains" | "privateKey" | "publicKey", string> {
  const { configDir, pkiDir } = layoutOf(spec);
  return {
    minion: posix.join(configDir, "minion"),
    grains: posix.join(configDir, "grains"),
    privateKey: posix.join(pkiDir, "minion.pem"),
    publicKey: posix.join(pkiDir, "minion.pub"),
  };
}

/**
 * Replaces the files that are given, each in one step, and gives the folder that holds the old ones. `backup` names
 * that folder, for this process or a later one. Called again with the same name, it keeps the first copies.
 */
export async function replaceMinionFiles(access: HostAccess, backup: string, files: MinionFiles): Promise<string> {
  const { minion, grains, keys } = files;
  const paths = pathsOf(access);
  const replacements: Replacement[] = [];
  if (minion !== undefined) replacements.push({ path: paths.minion, content: minion });
  if (grains !== undefined) replacements.push({ path: paths.grains, content: grains ?? undefined });
  if (keys) {
    replacements.push({ path: paths.privateKey, content: keys.privateKey, secret: true });
    replacements.push({ path: paths.publicKey, content: keys.publicKey });
  }
  const dir = backupDirOf(access.spec, backup);
  await platformOf(access).replaceFiles(replacements, dir);
  return dir;
}

/** Puts back what was replaced under that name, and keeps the backup. False if there is none: nothing was replaced. */
export function restoreMinionFiles(access: HostAccess, backup: string): Promise<boolean> {
  return platformOf(access).restoreFiles(Object.values(pathsOf(access)), backupDirOf(access.spec, backup));
}

/** Does `work`, which ends by dropping the backup. If it does not get that far, the host keeps the pair that signs in. */
export async function guardingKeys(access: HostAccess, backup: string, work: () => Promise<void>): Promise<void> {
  const release = await platformOf(access).guardKeys(backupDirOf(access.spec, backup));
  await work().finally(release);
}

export function dropBackup(access: HostAccess, backup: string): Promise<void> {
  return platformOf(access).removeFolder(backupDirOf(access.spec, backup));
}

/** In a file of its own, which Salt reads last. */
export function setMinionId(access: HostAccess, id: string): Promise<void> {
  const path = posix.join(layoutOf(access.spec).configDir, "minion.d/zz-saltern-id.conf");
  return platformOf(access).replaceFiles([{ path, content: dumpSaltYaml({ id }) }]);
}
