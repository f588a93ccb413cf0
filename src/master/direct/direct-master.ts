import type { Duplex } from "node:stream";
import type { Mapping } from "../../common/data.js";
import { codeOf, messageOf, SalternError, sentence } from "../../common/errors.js";
import type { Reporter } from "../../common/events.js";
import { fingerprint, sameKey } from "../../common/salt-keys.js";
import type { Deadline } from "../../common/wait.js";
import { sh } from "../../ssh/quote.js";
import { Dispatcher } from "../dispatcher.js";
import { denied, unreachable, WITHOUT_KEYS, WITHOUT_PING } from "../errors.js";
import type { Job, JobTarget } from "../job.js";
import { assertMinionId, fingerprintsById, KEY_FOLDERS, KEY_LISTS, keyState } from "../key-lists.js";
import { Lifetime } from "../lifetime.js";
import type { KeyState, Master, MasterInfo, MinionWatch, SaltCall, SaltReturn } from "../master.js";
import { SharedWork } from "../shared-work.js";
import { Bus } from "./bus.js";
import { type BusAddress, type KeyFiles, type MasterMachine, Refused } from "./machine.js";
import { layoutOf, type MasterLayout, readMasterConfig } from "./master-config.js";
import { publishWithSalt } from "./publish.js";
import { pingQuickly } from "./quick-ping.js";
import { SaltClient } from "./salt-client.js";
import { type SaltInstall, saltProgram } from "./salt-command.js";
import { rotateSessionKey } from "./session-key.js";

/** Each `salt` command is a Python start: a second of CPU and some 80 MB. */
const SALT_COMMANDS = 2;

export interface DirectOptions extends SaltInstall {
  label: string;
  machine: MasterMachine;
  /** saltern's own `pki_dir` and `sock_dir`. */
  overrides?: Mapping;
  report: Reporter;
}

/** A master whose files, commands and event bus we use directly, on this machine or over SSH. */
export class DirectMaster implements Master {
  readonly label: string;
  readonly takesKeys = true;
  readonly #options: DirectOptions;
  readonly #lifetime = new Lifetime();
  readonly #layout = new SharedWork(() => this.#readLayout());
  readonly #info = new SharedWork(() => this.#inspect());
  readonly #version = new SharedWork(() => this.#askVersion());
  readonly #running = new SharedWork(() => this.#jobs.probe(this.#lifetime.signal));
  readonly #bus: Bus;
  readonly #client: SaltClient;
  readonly #jobs: Dispatcher;
  /** Whether an accepted key has been removed or replaced since the last rotation. */
  #hasRevoked = false;

  constructor(options: DirectOptions) {
    this.label = options.label;
    this.#options = options;
    this.#bus = new Bus(this.label, (name) => this.#openSocket(name), options.report);
    this.#client = new SaltClient(options, this.#lifetime.signal);
    this.#jobs = new Dispatcher({ label: this.label, width: SALT_COMMANDS, publish: (job) => this.#publish(job) });
  }

  async check({ running }: { running: boolean }, signal: AbortSignal): Promise<MasterInfo> {
    const info = await this.#info.get(signal);
    if (running) await this.#running.get(signal);
    return info;
  }

  async key(id: string, signal: AbortSignal): Promise<KeyState> {
    const paths = KEY_LISTS.map((list) => keyPath(list, id));
    const keys = await this.#withKeys(signal, (files) => files.read(paths, signal));
    return keyState((_, index) => keys[index]);
  }

  async acceptedIds(signal: AbortSignal): Promise<string[]> {
    return (await this.#withKeys(signal, (files) => files.list(KEY_FOLDERS.accepted, signal))).sort();
  }

  async fingerprints(signal: AbortSignal): Promise<Map<string, KeyState>> {
    const folders = KEY_LISTS.map((list) => KEY_FOLDERS[list]);
    const keys = await this.#withKeys(signal, (files) => files.readFolders(folders, signal));
    return fingerprintsById((list) => keys[KEY_LISTS.indexOf(list)] ?? []);
  }

  async accept(id: string, publicKey: string, signal: AbortSignal): Promise<void> {
    const [accepted, pending] = [keyPath("accepted", id), keyPath("pending", id)];
    await this.#withKeys(signal, async (files) => {
      const [old] = await files.read([accepted], signal);
      // The 3008 line looks at a pending key first, so one that stayed would lock the minion out.
      await files.write(accepted, publicKey, [pending], signal);
      if (old !== undefined && !sameKey(old, publicKey)) this.#hasRevoked = true;
    });
  }

  async remove(id: string, lists: (keyof KeyState)[], signal: AbortSignal): Promise<void> {
    const paths = lists.map((list) => keyPath(list, id));
    await this.#withKeys(signal, (files) => files.remove(paths, signal));
    if (lists.includes("accepted")) this.#hasRevoked = true;
  }

  async endSessions(signal: AbortSignal): Promise<void> {
    if (!this.#hasRevoked || !(await this.#layout.get(signal)).rotatesSessionKey) return;
    this.#hasRevoked = false;
    try {
      await this.#withKeys(signal, (files) => rotateSessionKey(this.#options, files, signal));
    } catch (cause) {
      // A master makes a new session key when it starts.
      if (await this.#isStopped(signal)) return;
      this.#hasRevoked = true;
      const message = `The session key of ${this.label} was not rotated, so a minion whose key was removed can still read jobs.`;
      throw unreachable(`${message} ${messageOf(cause)}`, {
        output: cause instanceof SalternError ? cause.output : undefined,
        fix: "Restart salt-master, or delete any key with salt-key -d. saltern needs `salt-key` beside `salt`.",
        cause,
      });
    }
  }

  watch(id: string, signal: AbortSignal): Promise<MinionWatch> {
    return this.#bus.feed.watch(id, signal);
  }

  ping(id: string, deadline: Deadline): Promise<boolean> {
    return this.#jobs.ping(id, deadline);
  }

  call(target: JobTarget, call: SaltCall, deadline: Deadline): Promise<Map<string, SaltReturn>> {
    return this.#jobs.call(target, call, deadline);
  }

  fire(tag: string, data: Mapping, signal: AbortSignal): Promise<void> {
    return this.#bus.fire(tag, data, signal);
  }

  async close(): Promise<void> {
    await this.#jobs.close();
    await this.#bus.close();
    this.#lifetime.end();
    this.#options.machine.close();
  }

  async #isStopped(signal: AbortSignal): Promise<boolean> {
    const { bus } = await this.#layout.get(signal);
    return this.#options.machine.openSocket(bus.pull, signal).then(
      (socket) => {
        socket?.on("error", () => {}).destroy();
        return false;
      },
      (error) => error instanceof Refused && error.why === "missing",
    );
  }

  async #readLayout(): Promise<MasterLayout> {
    const { machine, configFile, overrides = {}, report } = this.#options;
    const { signal } = this.#lifetime;
    const config = await this.#asking(signal, () => readMasterConfig(machine, configFile, report, signal));
    return layoutOf(config, overrides);
  }

  async #inspect(): Promise<MasterInfo> {
    const { signal } = this.#lifetime;
    const { publicKeyFile, minimumAuthVersion } = await this.#layout.get(signal);
    return this.#withKeys(signal, async (files) => {
      const [[publicKey], addresses] = await Promise.all([
        files.read([publicKeyFile], signal),
        this.#options.machine.addresses(signal),
        files.checkWritable(KEY_FOLDERS.accepted, signal),
      ]);
      return {
        addresses,
        minimumAuthVersion,
        fingerprint: async (hashType) => publicKey && fingerprint(publicKey, hashType),
        version: (caller) => this.#version.get(caller),
      };
    });
  }

  async #askVersion(): Promise<string | undefined> {
    const options = { subject: "Salt's version", timeoutMs: 60_000, signal: this.#lifetime.signal };
    const script = sh`${saltProgram(this.#options)} --version`;
    // Each start of Salt takes most of a second, and the client has usually been started by now.
    const said =
      this.#client.versionLine ??
      (await this.#asking(options.signal, () => this.#options.machine.run(script, options))).stdout;
    return /^salt (\d+(\.\d+)*)/m.exec(said)?.[1];
  }

  #publish(job: Job): Promise<void> {
    const master = { ...this.#options, feed: this.#bus.feed, client: this.#client };
    return this.#asking(job.signal, async () => {
      if (!(await pingQuickly(master, job))) await publishWithSalt(master, job);
    });
  }

  async #withKeys<T>(signal: AbortSignal, work: (files: KeyFiles) => Promise<T>): Promise<T> {
    const { pkiDir, user, keysElsewhere } = await this.#layout.get(signal);
    const { machine, configFile } = this.#options;
    if (keysElsewhere) {
      throw denied(sentence(`${this.label} has \`${keysElsewhere}\`, so its keys cannot be managed as files.`), {
        fix: "Reach it by `api` in `master_access`, or set `master_access: none` to have someone else accept the key.",
      });
    }
    const missing = (): SalternError =>
      unreachable(`There is no Salt master's key directory at ${pkiDir} on ${machine.name}.`, {
        fix: `Start salt-master once, or check \`pki_dir\` and \`root_dir\` in ${configFile}. ${WITHOUT_KEYS}`,
      });
    return this.#asking(signal, () => work(machine.keyFiles(pkiDir)), { user, missing });
  }

  async #openSocket(name: keyof BusAddress): Promise<Duplex | undefined> {
    const { signal } = this.#lifetime;
    const { bus, user } = await this.#layout.get(signal);
    const place = typeof bus[name] === "number" ? `port ${bus[name]}` : bus[name];
    const missing = (): SalternError =>
      unreachable(sentence(`${this.label} is not running: nothing listens on ${place}.`), {
        fix: `Start salt-master. ${WITHOUT_PING}`,
      });
    return this.#asking(signal, () => this.#options.machine.openSocket(bus[name], signal), { user, missing });
  }

  /** Runs `work`, and turns whatever keeps it from the master into `master-denied` or `master-unreachable`. */
  async #asking<T>(
    signal: AbortSignal,
    work: () => Promise<T>,
    { user = "root", missing }: { user?: string; missing?: () => SalternError } = {},
  ): Promise<T> {
    try {
      return await work();
    } catch (cause) {
      signal.throwIfAborted();
      if (codeOf(cause)?.startsWith("master-")) throw cause;
      if (cause instanceof Refused && cause.why === "missing" && missing) throw missing();
      throw cause instanceof Refused ? this.#noPermission(cause.path, user) : this.#couldNotAsk(cause);
    }
  }

  #noPermission(path: string, user: string): SalternError {
    return denied(`No permission to use ${path} on ${this.#options.machine.name}.`, {
      fix: `Run as ${user === "root" ? "root" : `root or ${user}`} there, with sudo if need be. ${WITHOUT_KEYS}`,
    });
  }

  #couldNotAsk(cause: unknown): SalternError {
    const { fix, output } = cause instanceof SalternError ? cause : { fix: undefined, output: undefined };
    const failure = /^sudo-|^ssh-(no-login|no-shell|password-|key-refused|method-refused)/.test(codeOf(cause) ?? "")
      ? denied
      : unreachable;
    return failure(`Could not ask ${this.label}. ${messageOf(cause)}`, { fix, output, cause });
  }
}

function keyPath(list: keyof KeyState, id: string): string {
  assertMinionId(id);
  return `${KEY_FOLDERS[list]}/${id}`;
}
