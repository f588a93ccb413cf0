// What can be done to a host, by intent. The rest of `deploy/` decides, and holds no shell text.
import type { OutputLines } from "../../common/lines.js";
import type { RunResult, Upload } from "../../ssh/host.js";
import type { HostContext } from "../context.js";
import type { Daemon } from "../layout.js";
import type { HostState, MinionProcess, ProbeOptions } from "./host-state.js";

/** All that a platform needs to know of a machine. */
export type HostAccess = Pick<HostContext, "spec" | "host" | "report" | "signal">;

/** `kill` is `stop` with no time to finish. `grant` gives the daemon's keys to the `user` that its settings name. */
export type ServiceAction = ["stop" | "kill" | "start" | "enable" | "disable" | "grant", Daemon];

export interface Address {
  host: string;
  port: number;
}

/** A folder of copies, and the name that each file or folder has in it. */
export interface Backup {
  dir: string;
  entries: { path: string; name: string }[];
}

/** How the deploy script is called. */
export interface ScriptCall {
  content: Buffer;
  /** Our own arguments, for before and after the user's `script_args`. */
  flags: string[];
  installType: string[];
  /** The package manager may go back to an older Salt. */
  downgrade?: boolean;
  /** The version that an earlier run of salt-bootstrap pinned is forgotten, unless the script fails. */
  unpin?: boolean;
}

/** All that is done to a host before its script runs, in this order. */
export interface Staging {
  /** A new folder, which only root can read. */
  dir: string;
  script: ScriptCall;
  /** By their names in `dir`. */
  files: Record<string, string | Buffer | undefined>;
  /** What `file_map` sends, for the login user to own. */
  mapped?: Upload[];
  /** The host's own files to copy into `dir`, if it has them. */
  copies?: string[];
  /** Made once: one that exists is left as it is. */
  backup?: Backup;
  remove?: string[];
  /** A failure of these is passed over. */
  services?: ServiceAction[];
}

export interface Restoration {
  /** `dir` is empty if there was nothing to copy. An entry that has no copy is removed. */
  backup: Backup;
  /** Done even if the backup was never made, in which case nothing else was changed. */
  always: ServiceAction[];
  before: ServiceAction[];
  after: ServiceAction[];
}

/** A file to put in place of one that the minion uses. Without `content`, it is removed. */
export interface Replacement {
  path: string;
  content: string | undefined;
  secret?: boolean;
}

export interface MinionRemoval {
  /** Also disable the service, and remove the configuration and keys. */
  config: boolean;
  /** The grains file that we sent. Any other stays. */
  grains: string | undefined;
}

/** A copy of the minion's files, to be made unless its configuration is `written`, `master_finger` aside. */
export interface ConfigCopy {
  backup: Backup;
  written: string;
}

export interface CommandOptions {
  /** What is run, for errors, in lower case. */
  subject: string;
  env?: Record<string, string>;
  /** In seconds. Default: `script_timeout`. */
  timeout?: number;
  /** Do not show its output as it comes. */
  quiet?: boolean;
  /** Gets the last lines of both streams, which tell of a command that never ends too. */
  last?: OutputLines;
}

export interface CommandResult extends RunResult {
  /** `stdout` is only the end of what was written. */
  cut: boolean;
}

/** A masterless host's copy of its roots. */
export interface HostTree {
  /** Empty if the host has none yet. */
  name: string;
  /** Whether Salt's configuration includes the tree's own. */
  linked: boolean;
  hashes: Map<string, string>;
  /** The first line of the file that `listTree` was asked to read. */
  note: string;
}

/** A new tree, as its differences from the one in use. Paths are relative to it. */
export interface TreeUpdate {
  old: HostTree;
  changed: Upload[];
  gone: string[];
  /** Of every file. */
  modes: Map<string, number>;
  emptyFolders: string[];
  /** The file in it that Salt's configuration is to include. */
  config: string;
}

/** Commands that the minion is to run itself, as by `cmd.run` on a host that we have no login for. */
export interface MinionCommands {
  printFile(path: string): string;
  /** Prints what `bootId` gives. */
  bootId: string;
  /** Prints what `copyConfig` gives. */
  copyConfig(copy: ConfigCopy): string;
  /** Returns at once, and does the work a moment later. */
  removeMinion(removal: MinionRemoval & { shutdown: boolean }): string;
}

/** A command of the user's that is interrupted, or runs out of time, ends once its package manager has finished. */
export interface Platform {
  /** One round trip. Changes nothing, and no private key leaves the host. */
  probe(options?: ProbeOptions): Promise<HostState>;
  /** Much lighter than `probe`. */
  minionProcess(): Promise<MinionProcess>;
  /** For each address, why the host cannot connect to it, or `true`. `undefined` if it has no means to try. */
  tryConnections(addresses: Address[]): Promise<(true | string)[] | undefined>;
  logTail(daemon: Daemon): Promise<string>;
  /** Differs after each boot. */
  bootId(): Promise<string>;
  /** Returns first, since the connection is about to go. */
  power(action: "reboot" | "poweroff"): Promise<void>;

  /** Gives the command for `install`. */
  stage(staging: Staging): Promise<string>;
  /** Runs the staged script, and removes the uploads. */
  install(dir: string, command: string, options: CommandOptions): Promise<CommandResult>;
  /** In place of `install`, where Salt is installed: puts the staged files in place, between these actions. */
  configure(dir: string, before: ServiceAction[], after: ServiceAction[]): Promise<void>;
  isInstalling(dir: string): Promise<boolean>;
  /** Ends the script if it still runs, and removes the uploads. Gives the packages that it has left broken. */
  unstage(dir: string): Promise<string[]>;
  /** Finishes the installs that were cut short. */
  mendPackages(options: CommandOptions): Promise<CommandResult>;
  /** `subject` follows "failed at". */
  service(subject: string, actions: ServiceAction[]): Promise<void>;
  restore(restoration: Restoration): Promise<void>;

  /** Each file changes in one step, and keeps its owner. `backupDir` gets the old ones, unless it has them already. */
  replaceFiles(files: Replacement[], backupDir?: string): Promise<void>;
  /** Undoes `replaceFiles` for those of `paths` that it replaced. False if there is no such backup. */
  restoreFiles(paths: string[], backupDir: string): Promise<boolean>;
  /**
   * For a change of the minion's keys that is backed up in `backupDir`. If the connection ends, or the function that this
   * gives is called, while that folder exists, the host keeps the pair that its master accepts, and restarts the minion.
   */
  guardKeys(backupDir: string): Promise<() => void>;
  removeFolder(dir: string, timeout?: number): Promise<void>;
  /** Gives where the copy is, if one was made. */
  copyConfig(copy: ConfigCopy): Promise<string | undefined>;
  removeMinion(removal: MinionRemoval): Promise<void>;
  readonly throughMinion: MinionCommands;

  /** `words` are its arguments. `undefined` if the host has no salt-call. */
  saltCall(words: string[], options: CommandOptions): Promise<RunResult | undefined>;
  /** The user's own command, as root. Any exit code is a result. */
  runCommand(command: string, options: CommandOptions): Promise<CommandResult>;
  /** Puts a program at `path`, in a new folder of root's, and runs it. The caller removes the folder. */
  runFile(file: { path: string; content: Buffer; args: string[] }, options: CommandOptions): Promise<CommandResult>;
  listTree(noteFile: string): Promise<HostTree>;
  /** The new tree is built beside the old, and put in use in one step. */
  updateTree(update: TreeUpdate): Promise<void>;
  /** Writes one line to a file, if its folder exists. */
  writeNote(file: string, line: string): Promise<void>;
}
