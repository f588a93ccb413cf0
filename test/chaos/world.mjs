// All that one seed has: a cloud, hosts, a master, a store, and the configuration that names them.
//
// A cloud offers its settings (`provider`, `profile`, `extras`), `secrets`, `lag(ms)`, `hosts(name)`, `settle()`,
// `stop()` and `look()`, which lists things: `{kind, id, owner, marks, state, root}`. `owner` is a machine's name, and
// any of `marks` names the thing in `left_behind`. A machine's `root` is where its files can be read.
// A cloud that is cheap to watch also has `doubled`: the names that ever had machines of two tokens at once.
import { randomUUID } from "node:crypto";
import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { succeed } from "../lab/capture.mjs";
import { loginKey, startHost } from "../lab/host.mjs";
import { digitalOcean } from "./clouds/digitalocean.mjs";
import { ec2 } from "./clouds/ec2.mjs";
import { sandbox } from "./clouds/sandbox.mjs";
import { writeFiles } from "./files.mjs";
import { deployScript, SCRIPT_FAULTS, STRUCK } from "./script.mjs";

export const DISK_BYTES = 4 << 20;

// A run under faults may fail for any reason, so its limits can be short. The others must bear a busy machine.
const HASTY = { verify_timeout: 4, script_timeout: 20, ssh_connect_timeout: 2, api_timeout: 2 };
const PATIENT = { verify_timeout: 60, script_timeout: 45, ssh_connect_timeout: 60, api_timeout: 60 };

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
    [this.configDir, this.stateDir, this.temp] = ["config", "state", "temp"].map((name) => join(this.folder, name));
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
      ? sandbox(shared, stateDir)
      : await (scenario.cloud === "ec2" ? ec2 : digitalOcean)(this.login, namesakes, (classes) => this.judge(classes));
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
    writeFiles(this.configDir, { "cloud.deploy.d/deploy.sh": deployScript(this.install, pairs.wrong) });
    for (const machine of scenario.machines) await this.#furnish(machine);
    const keyLines = Object.values(pairs).map(({ privateKey }) => privateKey.split("\n")[8]);
    this.secrets = [...this.cloud.secrets, this.#scriptSecret, ...keyLines];
  }

  async #furnish({ name, host: isHost, obstacle }) {
    const { old, stranger } = this.shared.pairs;
    if (obstacle === "key") writeFiles(this.master.pki, { [`minions/${name}`]: stranger.publicKey });
    if (!isHost) return;
    const host = await startHost();
    this.hosts.set(name, host);
    if (!obstacle?.endsWith("-minion")) return;
    const id = obstacle === "own-minion" ? name : `old-${name}`;
    writeFiles(this.master.pki, { [`minions/${id}`]: old.publicKey });
    writeFiles(join(host.root, "etc/salt"), {
      minion: { ...this.master.settings.minion, id },
      "minion.d/own.conf": "log_level: warning\n",
      "pki/minion/minion.pem": old.privateKey,
      "pki/minion/minion.pub": old.publicKey,
      "pki/minion/minion_master.pub": this.shared.pairs.master.publicKey,
    });
    await host.must(this.install);
  }

  #entryOf({ name, host, obstacle, requires = [], extras, followUp, givenKey }, index, faults) {
    const own = faults.filter(({ machine }) => machine === name).map(({ kind }) => kind);
    const FAULT = own.find((kind) => SCRIPT_FAULTS.includes(kind)) ?? "none";
    const failing = own.includes("follow-up-fails") ? `; echo ${STRUCK}follow-up-fails; exit 4` : "";
    return {
      requires,
      script_env: { FAULT, API_TOKEN: this.#scriptSecret },
      ...(host ? { ssh_host: this.hosts.get(name).address } : extras && this.cloud.extras),
      ...(givenKey && { priv_key: this.shared.pairs[obstacle === "own-minion" ? "old" : index].privateKey }),
      ...(followUp && { post_deploy: [{ cmd: `echo followed up${failing}` }] }),
      ...(FAULT !== "none" && { verify_timeout: 1 }),
      ...(FAULT.includes("hangs") && { script_timeout: 2 }),
    };
  }

  /** Writes the configuration for a run with these faults, and gives the map's path. */
  configure(faults) {
    const { scenario, cloud, master, etcd } = this;
    const { api_timeout, ...limits } = faults.length > 0 ? HASTY : PATIENT;
    const salt = { ...master.settings, minion: { ...master.settings?.minion, log_level: "info" } };
    const common = { ...salt, ...limits, keysize: 2048, script: "deploy" };
    const pace = scenario.cloud === "sandbox" ? {} : { api_timeout, consistency_timeout: 2, wait_for_ip_interval: 0.3 };
    const map = {};
    for (const [index, machine] of scenario.machines.entries()) {
      const profile = machine.host ? "host" : "machine";
      map[profile] = [...(map[profile] ?? []), { [machine.name]: this.#entryOf(machine, index, faults) }];
    }
    const store = etcd && { state_store: "etcd_lab", etcd_lab: { ...etcd.profile, "etcd.prefix": `/${this.id}` } };
    const hosts = { driver: "saltify", key_filename: this.login.keyFile, ...common };
    writeFiles(this.configDir, {
      cloud: { state_dir: this.stateDir, parallel: scenario.parallel ?? false, ...store },
      "cloud.providers": { cloud: { ...cloud.provider, ...common, ...pace }, ...(map.host && { hosts }) },
      "cloud.profiles": {
        machine: { provider: "cloud", ...cloud.profile },
        ...(map.host && { host: { provider: "hosts" } }),
      },
      map,
    });
    return join(this.configDir, "map");
  }

  /** The lab hosts that a name has just now. */
  hostsOf(name) {
    return this.hosts.has(name) ? [this.hosts.get(name)] : this.cloud.hosts(name);
  }

  async close() {
    await Promise.all([this.cloud?.stop(), ...[...this.hosts.values()].map((host) => host.stop())]);
    await succeed("umount", ["--lazy", this.stateDir]);
    rmSync(this.folder, { recursive: true, force: true });
  }
}
