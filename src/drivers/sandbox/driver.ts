import { readFile } from "node:fs/promises";
import { userInfo } from "node:os";
import { join, resolve } from "node:path";
import type { Mapping } from "../../common/data.js";
import { ConfigError, SalternError } from "../../common/errors.js";
import type { Reporter } from "../../common/events.js";
import { writeAtomic } from "../../common/files.js";
import type { Problem } from "../../common/problem.js";
import type { MachineSpec } from "../../config/config.js";
import type {
  Access,
  Action,
  CreateRequest,
  Destroyed,
  DestroyRequest,
  Driver,
  DriverContext,
  Labels,
  Machine,
} from "../driver.js";
import { sandboxBootstrap } from "./bootstrap.js";
import { machineProblems, setupProblems } from "./check.js";
import { Hosts, privateDir, type SandboxHost } from "./hosts.js";
import { masterSettings, SandboxMaster } from "./master.js";
import { configDirOf, LOOPBACK, type Ports, rootedAt, shortHash } from "./place.js";
import type { SandboxSettings } from "./settings.js";

type Spec = MachineSpec<SandboxSettings>;

const STAND_IN_NOTICE =
  "The sandbox runs a stand-in for Salt, not Salt itself. Set `salt: real` in the provider to use the Salt on PATH.";

const idOf = (token: string): string => `sb-${shortHash(token)}`;

function toMachine({ name, labels, salt, root, running, server }: SandboxHost): Machine {
  const id = idOf(labels.token);
  const phase = running ? "running" : server ? "stopped" : "starting";
  const summary = { id, image: "sandbox", size: "", state: phase, private_ips: [LOOPBACK], public_ips: [], salt };
  const details = {
    ...summary,
    name,
    directory: root,
    ssh_port: server?.port,
    key_filename: join(privateDir(root), "login_key"),
  };
  return { id, name, phase, publicIps: [], privateIps: [LOOPBACK], labels, summary, details };
}

export class SandboxDriver implements Driver<SandboxSettings> {
  readonly account: string;
  readonly functions = {};
  readonly settingKinds = { fixed: [], tags: [] };
  readonly actions = { start: this.#power("on"), stop: this.#power("off"), reboot: this.#power("off", "on") };
  readonly #settings: SandboxSettings;
  readonly #stateDir: string;
  readonly #script: string;
  readonly #report: Reporter;
  readonly #hosts: Hosts;
  readonly #master: SandboxMaster;
  #scriptWritten: Promise<void> | undefined;
  #masterStarted: Promise<Ports> | undefined;

  constructor(settings: SandboxSettings, { stateDir, report }: DriverContext) {
    this.#settings = settings;
    this.#stateDir = resolve(stateDir);
    this.#script = join(this.#stateDir, "bin", "sandbox-bootstrap");
    this.#report = report;
    this.#hosts = new Hosts(this.#stateDir);
    this.#master = new SandboxMaster(this.#stateDir, () => this.#hosts.roots().length > 0);
    this.account = `sandbox:${this.#stateDir}`;
  }

  async settingsFor(spec: Spec, signal: AbortSignal): Promise<Mapping> {
    this.#scriptWritten ??= this.#prepare(spec);
    await this.#scriptWritten;
    const root = this.#hosts.rootOf(spec.name);
    const { make_master, master_access } = spec.settings;
    const master = { local: { config_dir: configDirOf(this.#master.root), bin_dir: join(this.#master.root, "bin") } };
    return {
      minion_config_dir: configDirOf(root),
      minion: { ...rootedAt(root), user: userInfo().username, ...(await this.#masterAddress(spec, signal)) },
      master_access: master_access === "none" ? "none" : master,
      sudo: false,
      tmp_dir: join(root, "tmp", ".saltcloud"),
      ...(make_master && { master: await this.#newMaster(spec, signal) }),
      ...(spec.layerOf("keysize") === undefined && { keysize: 2048 }),
      ...(spec.layerOf("script") === undefined && { script: this.#script }),
    };
  }

  async check(spec: Spec): Promise<Problem[]> {
    return [...setupProblems(spec, this.#stateDir), ...(await machineProblems(spec))];
  }

  checkOffline(spec: Spec): Promise<Problem[]> {
    // Unless one is named, `settingsFor` gives the sandbox's own script.
    return this.check(
      spec.layerOf("script") ? spec : { ...spec, settings: { ...spec.settings, script: this.#script } },
    );
  }

  async list(): Promise<Machine[]> {
    return this.#hosts.list().map(toMachine);
  }

  async create({
    spec: { name },
    labels,
    userdata,
    loginKey,
    signal,
  }: CreateRequest<SandboxSettings>): Promise<Machine> {
    if (userdata !== undefined) {
      const problem = {
        code: "userdata-ignored",
        message: "A sandbox host has no cloud-init, so its user data is not run.",
      };
      this.#report({ type: "warning", machine: name, problem });
    }
    return toMachine(
      await this.#hosts.create({ format: 1, name, labels, salt: this.#settings.salt }, loginKey, signal),
    );
  }

  access({ name, details }: Machine): Access {
    const dir = privateDir(this.#hosts.rootOf(name));
    if (typeof details.ssh_port !== "number") {
      throw new SalternError("machine-not-running", `The sandbox host "${name}" was never started.`, {
        fix: "Run the command that made it again.",
      });
    }
    return {
      host: LOOPBACK,
      port: details.ssh_port,
      usernames: [userInfo().username],
      keyFile: join(dir, "login_key"),
      saltAddress: LOOPBACK,
      hostKeys: async () => [(await readFile(join(dir, "host_key.pub"), "utf8")).trim().split(" ", 2).join(" ")],
    };
  }

  async destroy({ machine, token, machineId, keepMachine, signal }: DestroyRequest): Promise<Destroyed> {
    const owner = machine?.labels.token ?? token;
    const another = owner !== undefined && machineId !== undefined && machineId !== idOf(owner);
    if (keepMachine || owner === undefined || another) return { output: {}, leftBehind: [] };
    await this.#hosts.remove(owner, signal);
    return { output: { id: machine?.id, state: "destroyed" }, leftBehind: [] };
  }

  relabel({ name, labels: { token } }: Machine, labels: Labels, signal: AbortSignal): Promise<void> {
    return this.#hosts.relabel(name, token, labels, signal);
  }

  async catalog(): Promise<Mapping> {
    return {};
  }

  async close(): Promise<void> {
    // A start that failed was reported to whoever asked for it, and may still have left a process to end.
    await Promise.allSettled([this.#masterStarted]);
    this.#masterStarted = undefined;
    await this.#master.leave(new AbortController().signal);
  }

  async #prepare(spec: Spec): Promise<void> {
    const { salt } = this.#settings;
    const problems = setupProblems(spec, this.#stateDir);
    const other = this.#hosts.list().find((host) => host.salt !== salt);
    if (other) {
      problems.push({
        code: "sandbox-salt-changed",
        at: spec.provider.positionOf("salt"),
        message: `The sandbox host "${other.name}" runs the ${other.salt} Salt, which cannot talk to the ${salt} one.`,
        fix: `Set salt: ${other.salt} and destroy the sandbox's hosts, or use a second provider.`,
      });
    }
    if (problems.length > 0) throw new ConfigError(problems);
    if (salt === "stand-in") this.#report({ type: "notice", message: STAND_IN_NOTICE });
    await writeAtomic(this.#script, sandboxBootstrap(salt), { mode: 0o755 });
  }

  #useMaster(signal: AbortSignal): Promise<Ports> {
    this.#masterStarted ??= this.#master.use(this.#settings.salt, this.#settings.master_config, signal);
    return this.#masterStarted;
  }

  async #masterAddress({ settings }: Spec, signal: AbortSignal): Promise<Mapping> {
    if (!settings.deploy || settings.minion.file_client === "local") return {};
    const { ret_port, publish_port } = await this.#useMaster(signal);
    return { master: LOOPBACK, master_port: ret_port, publish_port };
  }

  async #newMaster({ name, settings }: Spec, signal: AbortSignal): Promise<Mapping> {
    const own = masterSettings(this.#hosts.rootOf(name), await this.#hosts.masterPorts(name, signal));
    if (!settings.master.syndic_master) return own;
    return { ...own, syndic_master: LOOPBACK, syndic_master_port: (await this.#useMaster(signal)).ret_port };
  }

  #power(...steps: ("off" | "on")[]): Action {
    return async (machine, _args, signal) => {
      return toMachine(await this.#hosts.power(machine.name, machine.labels.token, steps, signal)).summary;
    };
  }
}
