import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { SalternError } from "../../common/errors.js";
import { pathSegment, readIfPresent, writeAtomic } from "../../common/files.js";
import { mask } from "../../common/secrets.js";
import type { Access } from "../../drivers/driver.js";
import { saltifiedMachine } from "../../drivers/saltify/machine.js";
import type { Host, OpenSshLogin, Target as SshTarget } from "../../ssh/host.js";
import type { MachineRecord } from "../../store/record.js";
import type { Workspace } from "../workspace.js";
import { type Found, liveMachine, type Target } from "./target.js";

/** Where the private half of a generated login key is kept: outside the store, which holds no secret. */
export function loginKeyFile({ config }: Workspace, token: string): string {
  return join(config.run.state_dir, "keys", pathSegment(token));
}

/** The public half of the machine's own login key, which is made unless an earlier attempt made it. */
export async function provideLoginKey(workspace: Workspace, token: string): Promise<string> {
  const file = loginKeyFile(workspace, token);
  const known = await readIfPresent(`${file}.pub`);
  if (known) return known;
  const { makeLoginKey } = await import("../../ssh/login-key.js");
  const { privateKey, publicKey } = await makeLoginKey();
  await writeAtomic(file, privateKey, { durable: true });
  await writeAtomic(`${file}.pub`, publicKey, { durable: true });
  return publicKey;
}

function identityOf({ cloud }: Found, machineId: string): string {
  return `${cloud.provider.driver}:${machineId}`;
}

/** Drops what let us in to a machine that is gone. */
export async function forgetLogin(workspace: Workspace, target: Found, signal: AbortSignal): Promise<void> {
  const { cloud, machine, record } = target;
  const [token, id] = [record?.token ?? machine?.labels.token, machine?.id ?? record?.machineId];
  const file = token && loginKeyFile(workspace, token);
  if (file) await Promise.all([file, `${file}.pub`].map((path) => rm(path, { force: true })));
  if (id && !cloud.existingHosts) await (await workspace.store()).hostKeys.remove(identityOf(target, id), signal);
}

/** One machine's one SSH connection. */
export class Login {
  /** Set while the machine may still be starting. */
  booting = false;
  /** In place of `ssh_connect_timeout`. */
  timeout: number | undefined;
  /** Who and where we are, for messages, once logged in. */
  label = "";
  readonly #workspace: Workspace;
  readonly #target: Target;
  #host: Promise<Host> | undefined;

  /** The target's machine need not exist yet. */
  constructor(workspace: Workspace, target: Target) {
    this.#workspace = workspace;
    this.#target = target;
  }

  access(): Access {
    const { name, cloud, spec } = this.#target;
    const machine = liveMachine(this.#target) ?? (cloud.existingHosts ? saltifiedMachine(name, {}, []) : undefined);
    if (machine) return cloud.driver.access(machine, spec);
    throw new SalternError("machine-gone", `${name} no longer exists under ${cloud.label}.`);
  }

  /** Whether the settings give any way in. */
  async isPossible(): Promise<boolean> {
    return (await this.#workspace.connector.check(this.#sshTarget())).length === 0;
  }

  host(signal: AbortSignal): Promise<Host> {
    this.#host ??= this.#connect(signal).catch((error) => {
      this.#host = undefined;
      this.booting = false;
      throw error;
    });
    return this.#host;
  }

  /** For the record, which leaves out whatever came from a secret. */
  describe(username?: string): MachineRecord["login"] {
    const { host, port, settings } = this.#sshTarget();
    const open = (text: string | undefined): string | undefined => (text && mask(text) === text ? text : undefined);
    return {
      host: open(host),
      port: port ?? settings.ssh_port,
      username: open(username),
      keyFile: open(settings.key_filename),
    };
  }

  forOpenSsh(knownHostsFile: string, signal: AbortSignal): Promise<OpenSshLogin> {
    const wanted = { username: this.#target.record?.login?.username, knownHostsFile };
    return this.#workspace.connector.forOpenSsh(this.#sshTarget(), wanted, signal);
  }

  forgetHostKey(signal: AbortSignal): Promise<void> {
    return this.#workspace.connector.forgetHostKey(this.#sshTarget(), signal);
  }

  close(): void {
    this.#host?.then((host) => host.close()).catch(() => {});
    this.#host = undefined;
  }

  async #connect(signal: AbortSignal): Promise<Host> {
    const host = await this.#workspace.connector.connect(this.#sshTarget(), signal);
    this.label = host.label;
    return host;
  }

  #sshTarget(): SshTarget {
    const { name, cloud, spec, machine } = this.#target;
    const { host, port, usernames, keyFile, hostKeys } = this.access();
    const made = machine?.labels.token && loginKeyFile(this.#workspace, machine.labels.token);
    const keyIsOurs = Boolean(made && existsSync(made));
    return {
      ...{ host, port, usernames, hostKeys, booting: this.booting, machine: name, keyIsOurs },
      settings: { ...spec.settings, ssh_connect_timeout: this.timeout ?? spec.settings.ssh_connect_timeout },
      keyFile: keyIsOurs ? made : keyFile,
      identity: machine && !cloud.existingHosts ? identityOf(this.#target, machine.id) : undefined,
    };
  }
}
