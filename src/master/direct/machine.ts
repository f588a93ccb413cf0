import type { Duplex } from "node:stream";
import type { RunOptions, RunResult } from "../../ssh/host.js";

/** A path or, with `ipc_mode: tcp`, a port on the master's loopback. */
export type SocketAddress = string | number;

/** The event bus's two sockets: events are read from `pub`, and written to `pull`. */
export interface BusAddress {
  pub: SocketAddress;
  pull: SocketAddress;
}

export type Refusal = "denied" | "missing";

/** Thrown by a `MasterMachine` when a file or socket is closed to us, or when nothing is there. */
export class Refused extends Error {
  constructor(
    readonly why: Refusal,
    readonly path: string,
  ) {
    super(`${path} is ${why}`);
  }
}

/** The machine that a master runs on: its commands, its key files and its event bus. */
export interface MasterMachine {
  /** "this machine", or its address. */
  readonly name: string;
  addresses(signal: AbortSignal): Promise<string[]>;
  /** As `Host.run`, with all the rights that we have there. */
  run(script: string, options: Omit<RunOptions, "root" | "onOutput">): Promise<RunResult>;
  /** As `Host.open`. The script has a process group of its own, and its stdin closes when the stream is destroyed. */
  open(script: string, options: Pick<RunOptions, "subject" | "signal">): Promise<Duplex>;
  keyFiles(pkiDir: string): KeyFiles;
  /** `undefined` if the machine has no means to reach its sockets. */
  openSocket(address: SocketAddress, signal: AbortSignal): Promise<Duplex | undefined>;
  close(): void;
}

/** The files of a key directory, by relative path. Each method is one round trip, and needs the directory to exist. */
export interface KeyFiles {
  /** `undefined` for each that is absent. */
  read(paths: string[], signal: AbortSignal): Promise<(string | undefined)[]>;
  list(folder: string, signal: AbortSignal): Promise<string[]>;
  /** Each file's text by its name, for each of the folders. Empty files are left out. */
  readFolders(folders: string[], signal: AbortSignal): Promise<Map<string, string>[]>;
  /** Throws unless we could make and remove files in `folder`. */
  checkWritable(folder: string, signal: AbortSignal): Promise<void>;
  /** Writes atomically, as the directory's owner and readable by all. Then removes `superseded`. */
  write(path: string, content: string, superseded: string[], signal: AbortSignal): Promise<void>;
  /** Resolves only if all of them are gone. */
  remove(paths: string[], signal: AbortSignal): Promise<void>;
}
