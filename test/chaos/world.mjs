// All that one seed has: a cloud, hosts, a master, a store, and the configuration that names them.
import { randomUUID } from "node:crypto";
import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { succeed } from "../lab/capture.mjs";
import { loginKey, startHost } from "../lab/host.mjs";
import { startCloud } from "./clouds.mjs";
import { writeFiles } from "./files.mjs";
import { deployScript, SCRIPT_FAULTS, STRUCK } from "./script.mjs";

export const DISK_BYTES = 4 << 20;

// A run under faults may fail for any reason, so its limits can be short. The others must bear a busy machine.
const HASTY = { verify_timeout: 4, script_timeout: 20, ssh_connect_timeout: 2, api_timeout: 2 };
const PATIENT = { verify_timeout: 60, script_timeout: 45, ssh_connect_timeout: 60, api_timeout: 60 };

/** A machine keeps its key when another leaves the map. */
const pairOf = (name, index) => (/^m[1-5]$/.test(name) ? name : `added${index % 3}`);

export class World {
  /** The hosts to saltify, by name. */
  hosts = new Map();
  /** Decides the fate of each request to the cloud. */
  judge = () => ({});
  began = Date.now();
  #scriptSecret = `script-secret-${randomUUID()}`;

  constructor(shared, lane, scenario) {
    Object.assign(this, { shared, lane, scenario, id: randomUUID().slice(0, 6) });
    this.folder = join(lane.folder, this.id);
    [this.stateDir, this.temp] = ["state", "temp"].map((name) => join(this.folder, name));
  }

  async open() {
    const { shared, lane, scenario, stateDir } = this;
    const { parts, pairs } = shared;
    for (const folder of [stateDir, this.temp]) mkdirSync(folder, { recursive: true });
    await succeed("mount", ["-t", "tmpfs", "-o", `size=${DISK_BYTES}`, "tmpfs", stateDir]);
    this.login = await loginKey();
    this.etcd = scenario.store === "etcd" ? await shared.etcd() : undefined;
    const namesakes = scenario.machines.filter(({ obstacle }) => obstacle === "namesake").map(({ name }) => name);
    const inSandbox = scenario.cloud === "sandbox";
    this.cloud = inSandbox
      ? await startCloud("sandbox", shared, stateDir)
      : await startCloud(scenario.cloud, this.login, namesakes, (classes) => this.judge(classes));
    this.master = this.cloud.master ?? lane.master;
    this.master.reset(pairs.master);
    await this.master.start(shared);
    const stranger = pairs.stranger.publicKey;
    writeFiles(this.master.pki, {
      "minions/bystander": stranger,
      "minions/m10": stranger,
      "minions_pre/waiting": stranger,
    });
    this.install = inSandbox
      ? parts.sandboxBootstrap("stand-in")
      : parts.bootstrapScript("stand-in", "root='' bin=/usr/local/bin uploads=''");
    for (const machine of scenario.machines) await this.#furnish(machine);
    const keyLines = Object.values(pairs).map(({ privateKey }) => privateKey.split("\n")[8]);
    this.secrets = [...this.cloud.secrets, this.#scriptSecret, ...keyLines];
  }

  async #furnish({ name, host: isHost, obstacle }) {
    const { stranger } = this.shared.pairs;
    if (obstacle === "key") writeFiles(this.master.pki, { [`minions/${name}`]: stranger.publicKey });
    if (isHost) await this.addHost(name, { "own-minion": name, "other-minion": `old-${name}` }[obstacle]);
  }

  /** Starts an existing host. With an `id`, it is a working minion that someone made by hand. */
  async addHost(name, id) {
    const { old } = this.shared.pairs;
    const host = await startHost();
    this.hosts.set(name, host);
    if (!id) return host;
    writeFiles(this.master.pki, { [`minions/${id}`]: old.publicKey });
    writeFiles(join(host.root, "etc/salt"), {
      minion: { ...this.master.settings.minion, id },
      "minion.d/own.conf": "log_level: warning\n",
      "pki/minion/minion.pem": old.privateKey,
      "pki/minion/minion.pub": old.publicKey,
      "pki/minion/minion_master.pub": this.shared.pairs.master.publicKey,
    });
    await host.must(this.install);
    return host;
  }

  /** A second account of the same cloud. */
  async openOtherAccount() {
    this.otherCloud = await startCloud(this.scenario.cloud, this.login, [], () => ({}));
    this.secrets.push(...this.otherCloud.secrets);
    return this.otherCloud;
  }

  #entryOf({ name, host, obstacle, requires = [], extras, followUp, givenKey, settings }, index, faults) {
    const own = faults.filter(({ machine }) => machine === name).map(({ kind }) => kind);
    const FAULT = own.find((kind) => SCRIPT_FAULTS.includes(kind)) ?? "none";
    const failing = own.includes("follow-up-fails") ? `; echo ${STRUCK}follow-up-fails; exit 4` : "";
    return {
      requires,
      script_env: { FAULT, API_TOKEN: this.#scriptSecret },
      ...(host ? { ssh_host: this.hosts.get(name).address } : extras && this.cloud.extras),
      ...(givenKey && {
        priv_key: this.shared.pairs[obstacle === "own-minion" ? "old" : pairOf(name, index)].privateKey,
      }),
      ...(followUp && { post_deploy: [{ cmd: `echo followed up${failing}` }] }),
      ...(FAULT !== "none" && { verify_timeout: 1 }),
      ...(FAULT.includes("hangs") && { script_timeout: 2 }),
      ...settings,
    };
  }

  /**
   * Writes the configuration for a run with these faults, and gives its folder, which holds `map`. Another `project`
   * has another folder and the same state. `provider` and `profile` are laid over the cloud's.
   */
  configure(faults, { project = "config", provider, profile, machines = this.scenario.machines } = {}) {
    const { scenario, cloud, master, etcd } = this;
    const configDir = join(this.folder, project);
    const { api_timeout, ...limits } = faults.length > 0 ? HASTY : PATIENT;
    const salt = { ...master.settings, minion: { ...master.settings?.minion, log_level: "info" } };
    const common = { ...salt, ...limits, keysize: 2048, script: "deploy" };
    const pace = scenario.cloud === "sandbox" ? {} : { api_timeout, consistency_timeout: 2, wait_for_ip_interval: 0.3 };
    const map = {};
    for (const [index, machine] of machines.entries()) {
      const kind = machine.host ? "host" : "machine";
      map[kind] = [...(map[kind] ?? []), { [machine.name]: this.#entryOf(machine, index, faults) }];
    }
    const store = etcd && { state_store: "etcd_lab", etcd_lab: { ...etcd.profile, "etcd.prefix": `/${this.id}` } };
    const hosts = { driver: "saltify", key_filename: this.login.keyFile, ...common };
    writeFiles(configDir, {
      "cloud.deploy.d/deploy.sh": deployScript(this.install, this.shared.pairs.wrong),
      cloud: { state_dir: this.stateDir, enable_hard_maps: true, parallel: scenario.parallel ?? false, ...store },
      "cloud.providers": {
        cloud: { ...cloud.provider, ...provider, ...common, ...pace },
        ...(this.hosts.size > 0 && { hosts }),
      },
      "cloud.profiles": {
        machine: { provider: "cloud", ...cloud.profile, ...profile },
        ...(this.hosts.size > 0 && { host: { provider: "hosts" } }),
      },
      map,
    });
    return configDir;
  }

  /** The lab hosts that a name has just now. */
  hostsOf(name) {
    return this.hosts.has(name) ? [this.hosts.get(name)] : this.cloud.hosts(name);
  }

  async close() {
    await Promise.all([
      this.cloud?.stop(),
      this.otherCloud?.stop(),
      ...[...this.hosts.values()].map((host) => host.stop()),
    ]);
    await succeed("umount", ["--lazy", this.stateDir]);
    rmSync(this.folder, { recursive: true, force: true });
  }
}
