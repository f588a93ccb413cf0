// A stand-in Salt master as the checker sees it: by its files, and by its own wire.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as pause } from "node:timers/promises";
import { BRIDGE_ADDRESS } from "../lab/network.mjs";
import { filesUnder, textOf, writeFiles } from "./files.mjs";

const LISTS = ["minions", "minions_pre", "minions_rejected", "minions_denied"];

export class MasterAt {
  /** `address` gives the host and port that it takes requests on. */
  constructor(root, address) {
    this.root = root;
    this.pki = join(root, "etc/salt/pki/master");
    this.address = address;
  }

  /** `{ID: public key}`. A name that starts with a dot is no key to Salt. */
  keys(list = "minions") {
    const files = Object.entries(filesUnder(join(this.pki, list))).filter(([id]) => !id.startsWith("."));
    return Object.fromEntries(files.map(([id, key]) => [id, key.trim()]));
  }

  /** Only a minion that has signed a challenge with an accepted key is sent the job. */
  async answersPing(id, patienceMs = 0) {
    for (const end = Date.now() + patienceMs; !(await this.#ping(id)); await pause(100))
      if (Date.now() >= end) return false;
    return true;
  }

  async #ping(id) {
    const socket = connect({ ...this.address(), signal: AbortSignal.timeout(5000) });
    try {
      await once(socket, "connect");
      const key = readFileSync(join(this.root, "var/cache/salt/master/.root_key"), "utf8");
      const job = { tgt: [id], tgt_type: "list", fun: "test.ping", arg: [] };
      socket.write(`${JSON.stringify({ cmd: "publish", key, job, timeoutMs: 200 })}\n`);
      const lines = createInterface({ input: socket });
      socket.once("close", () => lines.close());
      for await (const line of lines) {
        const message = JSON.parse(line);
        if (message.return === true && message.id === id) return true;
        if (message.done || message.error || message.minions?.length === 0) break;
      }
      return false;
    } catch (error) {
      if (error.name !== "AbortError" && !error.code?.startsWith("ECONN")) throw error;
      return false;
    } finally {
      socket.destroy();
    }
  }

  async listens() {
    const socket = connect(this.address());
    const opened = await once(socket, "connect").then(Boolean, () => false);
    socket.destroy();
    return opened;
  }

  /** Starts it, unless it runs or has never been set up. */
  async start({ product, env }) {
    if (!textOf(join(this.root, "etc/salt/master")) || (await this.listens())) return;
    const args = [join(product, "dist/sandbox.js"), "salt-master", "-c", join(this.root, "etc/salt")];
    const child = spawn(process.execPath, args, {
      env: { ...env, SALTERN_SANDBOX_ROOT: this.root },
      stdio: "ignore",
      detached: true,
    });
    while (!(await this.listens()) && child.exitCode === null && child.signalCode === null) await pause(40);
  }

  /** Whether there was one to kill. */
  async kill() {
    const pid = Number(textOf(join(this.root, "var/run/salt-master.pid")));
    const runs = () => textOf(`/proc/${pid}/cmdline`).includes(this.root);
    if (!runs()) return false;
    process.kill(pid, "SIGKILL");
    while (runs() || (await this.listens())) await pause(10);
    return true;
  }

  /** Forgets every minion, and takes `pair` as its own. */
  reset(pair) {
    const old = LISTS.flatMap((list) => Object.keys(filesUnder(join(this.pki, list))).map((id) => join(list, id)));
    for (const path of old) rmSync(join(this.pki, path));
    writeFiles(this.pki, { "master.pem": pair.privateKey, "master.pub": pair.publicKey });
  }
}

/** A master for lab hosts, which serves one seed after another. */
export async function labMaster(shared, root, number) {
  const ports = { publish_port: 4505 + 2 * number, ret_port: 4506 + 2 * number };
  const master = new MasterAt(root, () => ({ host: BRIDGE_ADDRESS, port: ports.ret_port }));
  writeFiles(root, { "etc/salt/master": { root_dir: root, interface: BRIDGE_ADDRESS, ...ports } });
  await shared.parts.installCommands("stand-in", join(root, "bin"));
  renameSync(join(root, "bin/salt"), join(root, "bin/stand-in-salt"));
  rmSync(join(root, "bin/salt-key"));
  for (const name of ["salt", "salt-key"])
    symlinkSync(join(import.meta.dirname, `${name}.bash`), join(root, "bin", name));
  writeFiles(root, { "bin/address": `${BRIDGE_ADDRESS} ${ports.ret_port}\n` });
  master.settings = {
    minion: { master: BRIDGE_ADDRESS, master_port: ports.ret_port, publish_port: ports.publish_port },
    master_access: { local: { config_dir: join(root, "etc/salt"), bin_dir: join(root, "bin") } },
  };
  return master;
}
