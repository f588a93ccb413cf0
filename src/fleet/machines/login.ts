import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { SalternError } from "../../common/errors.js";
import { pathSegment, readIfPresent, writeAtomic } from "../../common/files.js";
import { mask } from "../../common/secrets.js";
import type { Access } from "../../drivers/driver.js";
import { saltifiedMachine } from "../../drivers/saltify/machine.js";
import type { Host, Target } from "../../ssh/host.js";
import { makeLoginKey } from "../../ssh/login-key.js";
import type { MachineRecord } from "../../store/record.js";
import type { Workspace } from "../workspace.js";
import type { Subject } from "./subject.js";
import { liveMachine } from "./survey.js";

/** Where the private half of a generated login key is kept: outside the store, which holds no secret. */
export function loginKeyFile({ config }: Workspace, token: string): string {
  return join(config.run.state_dir, "keys", pathSegment(token));
}

/** The public half of the machine's own login key, which is made unless an earlier attempt made it. */
export async function provideLoginKey(workspace: Workspace, token: string): Promise<string> {
  const file = loginKeyFile(workspace, token);
  const known = await readIfPresent(`${file}.pub`);
  if (known) return known;
  const { privateKey, publicKey } = await makeLoginKey();
  await writeAtomic(file, privateKey, { durable: true });
  await writeAtomic(`${file}.pub`, publicKey, { durable: true });
  return publicKey;
}

function identityOf({ cloud }: Subject, machineId: string): string {
  return `${cloud.provider.driver}:${machineId}`;
}

/** Drops what let us in to a machine that is gone. */
export async function forgetLogin(workspace: Workspace, subject: Subject, signal: AbortSignal): Promise<void> {
  const { cloud, machine, record } = subject;
  const [token, id] = [record?.token ?? machine?.labels.token, machine?.id ?? record?.machineId];
  const file = token && loginKeyFile(workspace, token);
  if (file) await Promise.all([file, `${file}.pub`].map((path) => rm(path, { force: true })));
  if (id && !cloud.existingHosts) await (await workspace.store()).hostKeys.remove(identityOf(subject, id), signal);
}

/** One machine's one SSH connection. */
export class Login {
  /** Set while the machine may still be starting. */
  booting = false;
  /** In place of `ssh_connect_timeout`. */
  timeout: number | undefined;
  readonly #workspace: Workspace;
  readonly #subject: Subject;
  #host: Promise<Host> | undefined;

  /** The subject's machine need not exist yet. */
  constructor(workspace: Workspace, subject: Subject) {
    this.#workspace = workspace;
    this.#subject = subject;
  }

  access(): Access {
    const { name, cloud, spec } = this.#subject;
    const machine = liveMachine(this.#subject) ?? (cloud.existingHosts ? saltifiedMachine(name, {}, []) : undefined);
    if (machine) return cloud.driver.access(machine, spec);
    throw new SalternError("machine-gone", `${name} no longer exists under ${cloud.label}.`);
  }

  /** Whether the settings give any way in. */
  async isPossible(): Promise<boolean> {
    return (await this.#workspace.connector.check(this.#target())).length === 0;
  }

  host(signal: AbortSignal): Promise<Host> {
    this.#host ??= (async () => this.#workspace.connector.connect(this.#target(), signal))().catch((error) => {
      this.#host = undefined;
      this.booting = false;
      throw error;
    });
    return this.#host;
  }

  /** For the record, which leaves out whatever came from a secret. */
  describe(username?: string): MachineRecord["login"] {
    const { host, port, settings } = this.#target();
    const open = (text: string | undefined): string | undefined => (text && mask(text) === text ? text : undefined);
    return {
      host: open(host),
      port: port ?? settings.ssh_port,
      username: open(username),
      keyFile: open(settings.key_filename),
    };
  }

  close(): void {
    this.#host?.then((host) => host.close()).catch(() => {});
    this.#host = undefined;
  }

  #target(): Target {
    const { cloud, spec, machine } = this.#subject;
    const { host, port, usernames, keyFile, hostKeys } = this.access();
    const made = machine?.labels.token && loginKeyFile(this.#workspace, machine.labels.token);
    return {
      ...{ host, port, usernames, hostKeys, booting: this.booting },
      settings: { ...spec.settings, ssh_connect_timeout: this.timeout ?? spec.settings.ssh_connect_timeout },
      keyFile: made && existsSync(made) ? made : keyFile,
      identity: machine && !cloud.existingHosts ? identityOf(this.#subject, machine.id) : undefined,
    };
  }
}
