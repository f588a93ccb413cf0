import { onTestFinished } from "vitest";
import { openEtcd } from "../../src/fleet/etcd.js";
import { runCli, tempDir } from "../lab/index.js";

/** A configuration folder whose main file holds `opts`. */
export function configWith(opts, files = {}) {
  return tempDir({ cloud: JSON.stringify({ state_dir: "state", ...opts }, undefined, 2), ...files });
}

export async function etcdIn(configDir, options = {}) {
  const etcd = await openEtcd({ configDir, ...options });
  onTestFinished(() => etcd.close());
  return etcd;
}

/** The library, on the server's profile with `more` laid over it. */
export function etcdOn(server, more = {}, opts = {}) {
  return etcdIn(configWith({ shared: { ...server.profile, ...more }, ...opts }));
}

export async function hexOf(server, key) {
  const { kvs } = JSON.parse(await server.etcdctl(["get", "-w", "json", key]));
  return Buffer.from(kvs[0].value, "base64").toString("hex");
}

/** The command on a configuration, with `result` as what it printed. */
export function cliIn(configDir, options = {}) {
  return (...args) => {
    const running = runCli(["-c", configDir, "--out", "json", ...args], options);
    const ran = running.then((ended) => ({ ...ended, result: ended.stdout ? JSON.parse(ended.stdout) : undefined }));
    return Object.assign(ran, { child: running.child });
  };
}
