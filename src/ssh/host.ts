import type { Duplex, Readable, Writable } from "node:stream";
import type { Problem } from "../common/problem.js";
import type { LoginSettings } from "../config/settings.js";

export const TAIL_BYTES = 64 * 1024;

export interface RunOptions {
  /** What is being done, for errors: "the deploy script". */
  subject: string;
  /** Through sudo, unless the login is root or `sudo` is false. */
  root?: boolean;
  /**
   * Receives output as it comes, unmasked. The result then holds only the last `TAIL_BYTES` of each stream. Without it,
   * more than 64 MiB throws `output-too-large`.
   */
  onOutput?(chunk: Buffer, stream: "stdout" | "stderr"): void;
  /** At the deadline, or on abort, the script and its process group are killed. */
  timeoutMs: number;
  signal: AbortSignal;
}

export interface RunResult {
  /** 128 plus the number, for a signal. */
  code: number;
  /** The script's own output, free of banners, prompts and a terminal's carriage returns. */
  stdout: string;
  stderr: string;
}

/** A file to write, from memory or from a local file, or a folder to make. Parents are made, and existing folders left alone. */
export type Upload = { path: string; mode: number } & (
  | { content: string | Uint8Array }
  | { localFile: string }
  | { directory: true }
);

/** A session with the user's own input and output. Nothing in it is masked. */
export interface Attachment {
  /** For the login shell to run. Default: the login shell itself. */
  command?: string;
  stdin: Readable;
  stdout: Writable;
  stderr: Writable;
  /** Asks the host for a terminal. `type` is the value of `TERM`. */
  terminal?: {
    type: string;
    columns: number;
    rows: number;
    /** Called once the host has given one, with the function that resizes it. What it returns is called at the end. */
    attach(resize: (columns: number, rows: number) => void): () => void;
  };
}

/** How OpenSSH would log in as saltern does. It holds no password. */
export interface OpenSshLogin {
  host: string;
  port: number;
  username: string;
  keyFiles: string[];
  /** The route and the host key check, as keywords and values of ssh_config. */
  options: [string, string][];
  /** The lines that the options expect in the known-hosts file: the remembered keys of the host and its gateways. */
  knownHosts: string[];
}

/** A machine that we are logged in to, over one connection. */
export interface Host {
  /** `user@address:port`, for messages. */
  readonly label: string;
  readonly username: string;
  /**
   * Runs POSIX `sh` text, which travels on stdin and so may hold secrets. The script's own stdin is empty. Any exit
   * code is a result. Throws `ssh-connection-lost`, `sudo-failed`, `timeout` or the signal's reason.
   * After a lost connection, the next call logs in again.
   */
  run(script: string, options: RunOptions): Promise<RunResult>;
  /**
   * Writes all files in one stream and in bounded memory, needing only `sh` and `base64` on the host. No file is ever
   * more open than its mode. `before` and `after` are shell text run in the same shell, under `set -e`; a failure
   * throws `upload-failed`.
   */
  upload(files: readonly Upload[], options: RunOptions & { before?: string; after?: string }): Promise<RunResult>;
  /**
   * Like `run`, for a script that talks: the stream is its stdin and stdout, as exact bytes. The script is not killed:
   * it must end when its stdin does. Under sudo's `requiretty`, only destroying the stream ends that.
   */
  open(script: string, options: Pick<RunOptions, "subject" | "root" | "signal">): Promise<Duplex>;
  /** Runs the user's command or shell as the login user, and gives its exit code. */
  attach(attachment: Attachment, signal: AbortSignal): Promise<number>;
  close(): void;
}

/** Remembers host keys, as `type base64`, between runs. */
export interface HostKeyMemory {
  get(identity: string, signal: AbortSignal): Promise<string[]>;
  set(identity: string, keys: string[], signal: AbortSignal): Promise<void>;
  remove(identity: string, signal: AbortSignal): Promise<void>;
}

export interface Target {
  host: string;
  /** Beats `ssh_port`. */
  port?: number;
  /** The machine's name, for notices. */
  machine?: string;
  /** Tried, unless `ssh_username` is set, after the user in `~/.ssh/config`. With none of the three, root. */
  usernames?: string[];
  /** Tried as well as `key_filename`. */
  keyFile?: string;
  /** saltern made `keyFile` for this machine, so it can be late but not wrong. */
  keyIsOurs?: boolean;
  settings: LoginSettings;
  /** What its host key is remembered under. Default: its address and port. A cloud machine has its own. */
  identity?: string;
  /** A machine that is still booting: a closed port, a dropped connection, a refused login and a forced command are waited out. */
  booting?: boolean;
  /** Host keys that its cloud vouches for. */
  hostKeys?(signal: AbortSignal): Promise<string[]>;
}

/** Opens a run's connections, and shares one to each gateway. */
export interface Connector {
  /** Finds, with no connection, key files that are missing or unreadable, no way to log in, and the like. */
  check(target: Pick<Target, "settings" | "keyFile"> & { host?: string; keyToCome?: boolean }): Promise<LoginProblem[]>;
  connect(target: Target, signal: AbortSignal): Promise<Host>;
  /** Makes no connection. `username` is the name that is known to work, if one is. */
  forOpenSsh(
    target: Target,
    wanted: { username?: string; knownHostsFile: string },
    signal: AbortSignal,
  ): Promise<OpenSshLogin>;
  /** Drops the key that is remembered for the target. Those of its gateways stay. */
  forgetHostKey(target: Target, signal: AbortSignal): Promise<void>;
  close(): void;
}

/** `setting` is the path of the setting at fault, for the caller to find its line. */
export type LoginProblem = Problem & { setting: string[] };
