// A Salt master on the bridge: the real one on PATH, or the stand-in.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, rmSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { capture } from "../test/lab/capture.mjs";
import { BRIDGE_ADDRESS } from "../test/lab/network.mjs";
import { CHECKOUT } from "../test/lab/servers.mjs";
import { folderOf, timed } from "./measure.mjs";

const WAIT_MS = 300_000;

export const standInCommand = (name) => `#!/bin/sh\nexec node '${CHECKOUT}/dist/sandbox.js' ${name} "$@"\n`;

let lastPort = 4504;

function standInCommands() {
  const bin = folderOf();
  for (const name of ["salt", "salt-master", "salt-key"])
    writeFileSync(join(bin, name), standInCommand(name), { mode: 0o755 });
  return bin;
}

async function untilOpen(address, daemon) {
  for (const end = Date.now() + WAIT_MS; ; await sleep(200)) {
    const socket = connect(address);
    try {
      await once(socket, "connect");
      return socket;
    } catch (cause) {
      if (daemon.exitCode !== null || Date.now() > end) throw new Error("The master did not start.", { cause });
    }
  }
}

/** Tags are plain text on the bus, so looking for them in its bytes works whatever its framing. */
function watchStarts(bus) {
  let tail = "";
  bus.setMaxListeners(0);
  bus.on("data", (chunk) => {
    const text = tail + chunk.toString("latin1");
    for (const [, id] of text.matchAll(/salt\/minion\/([\w-]+)\/start\n/g)) bus.emit(`start ${id}`);
    tail = text.slice(-100);
  });
  return (id) => once(bus, `start ${id}`, { signal: AbortSignal.timeout(WAIT_MS) });
}

/** `bin` is the folder of a real Salt's commands. */
export async function startMaster(bin = standInCommands()) {
  const root = folderOf();
  const [publish_port, ret_port] = [++lastPort, ++lastPort];
  const pki_dir = join(root, "pki");
  const settings = { root_dir: root, pki_dir, user: "root", interface: BRIDGE_ADDRESS, publish_port, ret_port };
  const config_dir = folderOf({ master: settings });
  const daemon = spawn(join(bin, "salt-master"), ["-c", config_dir], { stdio: "ignore", detached: true });
  (await untilOpen({ host: BRIDGE_ADDRESS, port: ret_port }, daemon)).destroy();
  const bus = await untilOpen({ path: join(root, "var/run/salt/master/master_event_pub.ipc") }, daemon);
  // Real Salt opens its port seconds before its workers answer. A job for no minion waits for them.
  const said = await capture(join(bin, "salt"), ["-c", config_dir, "-t", "120", "nobody", "test.ping"]);
  if (!said.stdout.includes("No minions matched")) throw new Error(`The master does not answer: ${said.stderr}`);
  const keyFile = (id) => join(pki_dir, "minions", id);
  return {
    settings,
    minion: { master: BRIDGE_ADDRESS, master_port: ret_port, publish_port },
    access: { local: { config_dir, bin_dir: bin } },
    /** Resolves at that minion's next start event. */
    started: watchStarts(bus),
    accept: (id, publicKey) => writeFileSync(keyFile(id), publicKey),
    accepts: (id) => existsSync(keyFile(id)),
    forget: (id) => rmSync(keyFile(id)),
    /** `salt TARGET test.ping`, which `count` minions must answer. */
    async ping(target, count = 1) {
      const args = ["-c", config_dir, "--out=json", "--static", "-t", "120", target, "test.ping"];
      const run = await timed(join(bin, "salt"), args);
      const answers = Object.values(JSON.parse(run.stdout)).filter((answer) => answer === true).length;
      if (answers !== count) throw new Error(`${answers} minions answered, not ${count}.`);
      return run;
    },
    stop() {
      bus.destroy();
      process.kill(-daemon.pid, "SIGKILL");
    },
  };
}
