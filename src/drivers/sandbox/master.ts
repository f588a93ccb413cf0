import { randomUUID } from "node:crypto";
import { existsSync, readdirSync, rmSync } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import { stringify } from "yaml";
import type { Mapping } from "../../common/data.js";
import { readIfPresent, writeAtomic } from "../../common/files.js";
import { readStored } from "../../store/disk.js";
import { type Daemon, isRunning, startDaemon } from "./daemon.js";
import { installCommands, type SaltKind } from "./installation.js";
import { type Release, tryLock, withLock } from "./lock.js";
import {
  configDirOf,
  environmentOf,
  isPortFree,
  LOOPBACK,
  linkRoot,
  makeRoot,
  type Ports,
  pickPorts,
  powerOff,
  rootedAt,
} from "./place.js";
import { PORTS, writeStored } from "./stored.js";

/** The configuration of a master that keeps to `root` and to loopback. */
export function masterSettings(root: string, { publish_port, ret_port }: Ports): Mapping {
  return { ...rootedAt(root), user: userInfo().username, interface: LOOPBACK, publish_port, ret_port };
}

/** The whole configuration file of such a master, with `extra` laid over it. */
export function masterFileText(root: string, ports: Ports, extra: Mapping): string {
  const roots = { file_roots: { base: [join(root, "srv/salt")] }, pillar_roots: { base: [join(root, "srv/pillar")] } };
  return stringify({ ...masterSettings(root, ports), ...roots, worker_threads: 3, ...extra }, { version: "1.1" });
}

export function masterDaemon(root: string, listens: Daemon["listens"], name = "salt-master"): Daemon {
  return {
    name,
    root,
    listens,
    configDir: configDirOf(root),
    env: environmentOf(root, [process.env.PATH ?? "/usr/bin:/bin"]),
  };
}

/** The provider's own master. It runs while there is a host, or a live process that has asked for it. */
export class SandboxMaster {
  readonly root: string;
  readonly #lock: string;
  readonly #users: string;
  readonly #hasHosts: () => boolean;
  #release: Release | undefined;

  constructor(stateDir: string, hasHosts: () => boolean) {
    this.root = join(stateDir, "master");
    this.#lock = join(stateDir, "locks", "master");
    this.#users = join(stateDir, "users");
    this.#hasHosts = hasHosts;
  }

  /** Starts it unless it runs with these settings already. */
  use(kind: SaltKind, extra: Mapping, signal: AbortSignal): Promise<Ports> {
    return withLock(this.#lock, signal, async () => {
      const lease = await tryLock(join(this.#users, randomUUID()));
      if (typeof lease !== "string") this.#release = lease;
      const file = join(configDirOf(this.root), "master");
      const textFor = (ports: Ports): string => `# ${kind}\n${masterFileText(this.root, ports, extra)}`;
      const daemonAt = (ports: Ports): Daemon => masterDaemon(this.root, { host: LOOPBACK, port: ports.ret_port });
      const old = readStored(PORTS, join(this.root, "ports.json"));
      if (old && (await readIfPresent(file)) === textFor(old) && (await isRunning(daemonAt(old)))) return old;
      await powerOff(this.root, signal);
      const ports = old && (await this.#canKeep(old)) ? old : await pickPorts();
      await writeStored(join(this.root, "ports.json"), { format: 1, ...ports });
      makeRoot(this.root);
      linkRoot(this.root);
      await installCommands(kind, join(this.root, "bin"));
      await writeAtomic(file, textFor(ports));
      await startDaemon(daemonAt(ports), signal);
      return ports;
    });
  }

  async leave(signal: AbortSignal): Promise<void> {
    await this.#release?.();
    this.#release = undefined;
    if (!existsSync(this.root)) return;
    await withLock(this.#lock, signal, async () => {
      // Users first: one that makes a host and ends between the two looks is then seen by the second.
      if (!(await this.#hasUsers()) && !this.#hasHosts()) await powerOff(this.root, signal);
    });
  }

  /** Hosts know the old ports, so while there is one they cannot change. */
  async #canKeep({ publish_port, ret_port }: Ports): Promise<boolean> {
    return this.#hasHosts() || ((await isPortFree(publish_port)) && isPortFree(ret_port));
  }

  async #hasUsers(): Promise<boolean> {
    for (const name of existsSync(this.#users) ? readdirSync(this.#users) : []) {
      const folder = join(this.#users, name);
      if (typeof (await tryLock(folder)) === "string") return true;
      rmSync(folder, { recursive: true, force: true });
    }
    return false;
  }
}
