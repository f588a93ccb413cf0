import { sh } from "../../../ssh/quote.js";
import { layoutOf } from "../../layout.js";
import type { HostAccess, Platform } from "../platform.js";
import { runCommand, runFile, saltCall } from "./commands.js";
import { removeFolder, replaceFiles, restore, restoreFiles } from "./files.js";
import { configure, install, isInstalling, unstage } from "./install.js";
import { guardKeys } from "./key-guard.js";
import { mendPackages } from "./packages.js";
import { logTail, minionProcess, probe } from "./probe.js";
import { copyConfig, copyConfigScript, laterRemovalScript, removeMinion } from "./removal.js";
import { service } from "./services.js";
import { stage } from "./staging.js";
import { BOOT_ID, bootId, power, tryConnections } from "./system.js";
import { listTree, updateTree, writeNote } from "./tree.js";

/** Linux, and other systems that have a POSIX `sh`. */
export function posixPlatform(access: HostAccess): Platform {
  const on =
    <Args extends unknown[], Result>(work: (access: HostAccess, ...args: Args) => Result) =>
    (...args: Args): Result =>
      work(access, ...args);
  return {
    probe: on(probe),
    minionProcess: on(minionProcess),
    tryConnections: on(tryConnections),
    logTail: on(logTail),
    bootId: on(bootId),
    power: on(power),
    stage: on(stage),
    install: on(install),
    configure: on(configure),
    isInstalling: on(isInstalling),
    unstage: on(unstage),
    mendPackages: on(mendPackages),
    service: on(service),
    restore: on(restore),
    replaceFiles: on(replaceFiles),
    restoreFiles: on(restoreFiles),
    guardKeys: on(guardKeys),
    removeFolder: on(removeFolder),
    copyConfig: on(copyConfig),
    removeMinion: on(removeMinion),
    throughMinion: {
      printFile: (path) => sh`cat ${path}`,
      bootId: BOOT_ID,
      copyConfig: (copy) => copyConfigScript(layoutOf(access.spec), copy),
      removeMinion: (removal) => laterRemovalScript(layoutOf(access.spec), removal),
    },
    saltCall: on(saltCall),
    runCommand: on(runCommand),
    runFile: on(runFile),
    listTree: on(listTree),
    updateTree: on(updateTree),
    writeNote: on(writeNote),
  };
}
