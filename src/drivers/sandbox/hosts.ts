import { existsSync, readdirSync, readFileSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { messageOf, SalternError } from "../../common/errors.js";
import { writeAtomic } from "../../common/files.js";
import { runsProgram, startDetached } from "../../sandbox/processes.js";
import { readStored } from "../../store/disk.js";
import { CloudError, type Labels } from "../kit/index.js";
import { ENABLED_DAEMONS } from "./bootstrap.js";
import { startDaemon } from "./daemon.js";
import { pathWithoutSalt, sandboxProgram } from "./installation.js";
import { withLock } from "./lock.js";
import { environmentOf, linkRoot, makeRoot, type Ports, pickPorts, powerOff, shortHash } from "./place.js";
import { HOST, type HostRecord, PORTS, writeStored } from "./stored.js";

export interface SandboxHost extends HostRecord {
  root: string;
  running: boolean;
}

/** The sandbox's own files on a host. */
export function privateDir(root: string): string {
  return join(root, ".sandbox");
}

function recordFile(root: string): string {
  return join(privateDir(root), "host.json");
}

const gone = (name: string): Error => new CloudError("machine-gone", `The sandbox host "${name}" is gone.`);

function readHost(root: string): SandboxHost | undefined {
  const record = readStored(HOST, recordFile(root));
  return record && { ...record, root, running: runsProgram(record.server?.pid ?? 0, privateDir(root)) };
}

async function writeHostFiles(root: string, record: HostRecord, alsoAdmit: string | undefined): Promise<void> {
  const { makeLoginKey } = await import("../../ssh/login-key.js");
  const [hostKey, loginKey] = [makeLoginKey(), makeLoginKey()];
  makeRoot(root);
  const files = {
    host_key: hostKey.privateKey,
    "host_key.pub": hostKey.publicKey,
    login_key: loginKey.privateKey,
    authorized_keys: [loginKey.publicKey, alsoAdmit ?? ""].join("\n"),
  };
  await Promise.all(Object.entries(files).map(([name, text]) => writeAtomic(join(privateDir(root), name), text)));
  await writeStored(recordFile(root), record);
}

/** A provider's hosts. A host's folder appears and disappears by one rename, and changes only under its lock. */
export class Hosts {
  readonly #stateDir: string;
  #path: string[] | undefined;

  constructor(stateDir: string) {
    this.#stateDir = stateDir;
  }

  /** It follows from the name alone, since settings point into it before the host is made. */
  rootOf(name: string): string {
    return join(this.#stateDir, "hosts", this.#folderName(name));
  }

  roots(): string[] {
    const dir = join(this.#stateDir, "hosts");
    const names = existsSync(dir) ? readdirSync(dir) : [];
    return names.filter((name) => !name.startsWith(".")).map((name) => join(dir, name));
  }

  list(): SandboxHost[] {
    return this.roots().flatMap((root) => readHost(root) ?? []);
  }

  /** The ports of the master that this host is to run. The same on every call, until the host is removed. */
  masterPorts(name: string, signal: AbortSignal): Promise<Ports> {
    return this.#locked(name, signal, async () => {
      const ports = readStored(PORTS, this.#portsFile(name)) ?? { format: 1, ...(await pickPorts()) };
      await writeStored(this.#portsFile(name), ports);
      return ports;
    });
  }

  create(record: HostRecord, loginKey: string | undefined, signal: AbortSignal): Promise<SandboxHost> {
    return this.#locked(record.name, signal, async (root) => {
      if (!existsSync(root)) {
        const staged = this.#clearStaging(record.labels.token);
        await writeHostFiles(staged, record, loginKey);
        renameSync(staged, root);
      }
      const host = readHost(root);
      if (host?.labels.token === record.labels.token) return this.#boot(host, signal);
      throw new SalternError("name-taken", `The sandbox already has a host named "${record.name}", in ${root}.`, {
        fix: "Destroy it, or choose another name.",
      });
    });
  }

  /** Turns a host off, on, or both in that order. */
  power(name: string, token: string | undefined, steps: ("off" | "on")[], signal: AbortSignal): Promise<SandboxHost> {
    return this.#locked(name, signal, async (root) => {
      const host = readHost(root);
      if (!host || host.labels.token !== token) throw gone(name);
      if (steps.includes("off")) await powerOff(root, signal);
      const now = { ...host, running: host.running && !steps.includes("off") };
      return steps.includes("on") ? this.#boot(now, signal) : now;
    });
  }

  relabel(name: string, token: string | undefined, changes: Labels, signal: AbortSignal): Promise<void> {
    return this.#locked(name, signal, async (root) => {
      const record = readStored(HOST, recordFile(root));
      if (!record || record.labels.token !== token) throw gone(name);
      await writeStored(recordFile(root), { ...record, labels: { ...record.labels, ...changes } });
    });
  }

  async remove(token: string, signal: AbortSignal): Promise<void> {
    const found = this.list().find(({ labels }) => labels.token === token);
    if (found) {
      await this.#locked(found.name, signal, async (root) => {
        if (readHost(root)?.labels.token !== token) return;
        await powerOff(root, signal);
        rmSync(this.#portsFile(found.name), { force: true });
        renameSync(root, this.#clearStaging(token));
      });
    }
    this.#clearStaging(token);
  }

  async #boot(host: SandboxHost, signal: AbortSignal): Promise<SandboxHost> {
    if (host.running) return host;
    const { root, running: _running, ...record } = host;
    // A run that was killed may have started a server and not noted it.
    if (existsSync(join(root, "var"))) await powerOff(root, signal);
    await writeAtomic(join(root, "var", "booted"), new Date().toISOString());
    linkRoot(root);
    this.#path ??= [join(this.#stateDir, "bin"), ...pathWithoutSalt(join(this.#stateDir, "path"))];
    const env = environmentOf(root, this.#path);
    const args = [...sandboxProgram("sshd"), privateDir(root), String(record.server?.port ?? 0)];
    const server = (await startDetached(args, env).catch((cause) => {
      const message = `The SSH server of "${host.name}" did not start: ${messageOf(cause)}`;
      throw new SalternError("sandbox-host-failed", message, { cause });
    })) as HostRecord["server"];
    await writeStored(recordFile(root), { ...record, server });
    const enabled = join(root, ENABLED_DAEMONS);
    for (const name of existsSync(enabled) ? readdirSync(enabled) : []) {
      await startDaemon({ name, root, env, configDir: readFileSync(join(enabled, name), "utf8") }, signal);
    }
    return { ...host, server, running: true };
  }

  #folderName(name: string): string {
    // Capitals count as unsafe, since a file system may not tell `Web` from `web`.
    return /^[a-z\d][a-z\d._-]{0,62}$/.test(name) ? name : `_${shortHash(name)}`;
  }

  #portsFile(name: string): string {
    return join(this.#stateDir, "ports", `${this.#folderName(name)}.json`);
  }

  /** Empties and gives the place where a host lies while it is being made or deleted. */
  #clearStaging(token: string): string {
    const staging = join(this.#stateDir, "hosts", `.${shortHash(token)}`);
    rmSync(staging, { recursive: true, force: true, maxRetries: 3 });
    return staging;
  }

  #locked<T>(name: string, signal: AbortSignal, work: (root: string) => Promise<T>): Promise<T> {
    return withLock(join(this.#stateDir, "locks", `host-${this.#folderName(name)}`), signal, () =>
      work(this.rootOf(name)),
    );
  }
}
