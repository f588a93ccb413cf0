import { onTestFinished } from "vitest";
import { openEtcd } from "../../src/fleet/etcd.js";
import { tempDir } from "../lab/index.js";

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
