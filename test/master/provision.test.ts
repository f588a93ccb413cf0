// A host's key from the command to the master: where salt-api has to wait for it, and where the host has asked before.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect } from "vitest";
import { acceptedKey, project, reaching, SHORT_VERIFY, scriptAround } from "../fleet/support.js";
import { BRIDGE_ADDRESS, loginKey, startHost, tempDir, testWith, writeTree } from "../lab/index.js";
import { deployScript, eventually, keyPair, overhear, SALT_KIND, startMaster } from "../lab/salt.js";

const LISTS = ["minions", "minions_pre", "minions_rejected", "minions_denied"];
const MINUTES = 300_000;
const other = await keyPair("other");

async function setUp(config = {}) {
  const master = await startMaster({ interface: BRIDGE_ADDRESS, api: true, config });
  const heard = await overhear(master);
  const access = { local: master.access, api: { api: master.api } };
  const hosts = { driver: "saltify", key_filename: (await loginKey()).keyFile, ...reaching(master) };
  async function newHost(form, profile = {}, script = deployScript()) {
    const host = await startHost();
    const made = project({
      "cloud.providers": { hosts: { ...hosts, master_access: access[form] } },
      "cloud.profiles": { host: { provider: "hosts", ssh_host: host.address, ...profile } },
      "cloud.deploy.d/deploy.sh": script,
    });
    return { ...made, host, ownKey: async () => (await host.read("/etc/salt/pki/minion/minion.pub")).trim() };
  }
  const listsWith = (id) => LISTS.filter((list) => existsSync(join(master.pkiDir, list, id)));
  return { master, heard, newHost, listsWith };
}

let shared;
const lab = () => (shared ??= setUp());
const test = (name, body) => testWith("root")(name, body, MINUTES);

describe.each(["local", "api"])("with the master by %s", (form) => {
  test("a host whose minion has asked already is left with one key, accepted", async () => {
    const { master, newHost, listsWith } = await lab();
    const [id, { host, run, ownKey }] = [`asked_${form}`, await newHost(form)];
    await host.write("/root/up/minion", JSON.stringify({ ...master.minion, id, acceptance_wait_time: 0.5 }));
    await host.write("/root/up/deploy.sh", deployScript(), 0o755);
    await host.must("/root/up/deploy.sh -c /root/up >/root/log 2>&1");
    await eventually(() => listsWith(id)).toEqual(["minions_pre"]);
    const { code, json, stderr } = await run("-p", "host", id);
    expect([code, json[id].verified], stderr).toEqual([0, "ping"]);
    expect([listsWith(id), acceptedKey(master, id).trim()]).toEqual([["minions"], await ownKey()]);
  });
});

describe("through salt-api", () => {
  test("a given key replaces another even with verify: none, and its private half reaches no event", async () => {
    const { master, heard, newHost, listsWith } = await lab();
    const { publicKey, privateKey } = await keyPair();
    const { run } = await newHost("api", { priv_key: privateKey, verify: "none" });
    writeTree(master.pkiDir, { "minions/given": other.publicKey });
    const { code, stderr } = await run("-p", "host", "given", "--replace-key");
    expect(code, stderr).toBe(0);
    expect([listsWith("given"), acceptedKey(master, "given").trim()]).toEqual([["minions"], publicKey]);
    expect(JSON.stringify(heard(""))).not.toContain(privateKey.split("\n")[3]);
  });

  test("a script that installs nothing is named, and a key that is to be replaced stays, or is listed", async () => {
    const { master, newHost, listsWith } = await lab();
    const { run } = await newHost("api", {}, "#!/bin/sh\n");
    expect((await run("-p", "host", "empty")).json.empty).toMatchObject({
      error_code: "salt-not-installed",
      left_behind: [],
    });
    writeTree(master.pkiDir, { "minions/lost": other.publicKey });
    const wrong = await newHost("api", { minion: { ...master.minion, master_port: 9 }, verify_timeout: 2 });
    expect((await wrong.run("-p", "host", "lost", "--replace-key")).json.lost.left_behind).toEqual([]);
    expect(acceptedKey(master, "lost")).toBe(other.publicKey);
    const startsOnce = scriptAround("", `p=$(command -v salt-minion); rm "$p"; echo 'exit 1' >"$p"; chmod +x "$p"`);
    const { lost } = (await (await newHost("api", {}, startsOnce)).run("-p", "host", "lost", "--replace-key")).json;
    expect(lost.left_behind).toEqual([expect.stringMatching(/no key for lost .* cannot put back the replaced one/)]);
    expect(listsWith("lost")).toEqual([]);
  });

  test("a key that the script put in the place of ours is not accepted", async () => {
    const { newHost, listsWith } = await lab();
    const swap = `printf %s '${other.privateKey}' >"$uploads/minion.pem"; printf %s '${other.publicKey}' >"$uploads/minion.pub"`;
    const { run } = await newHost("api", { verify_timeout: SHORT_VERIFY }, scriptAround(swap));
    expect((await run("-p", "host", "swapped")).json.swapped.error_code).toBe("wrong-minion-key");
    expect(listsWith("swapped")).not.toContain("minions");
  });
});

testWith("root", "salt")(
  "a cluster's minions get the cluster's fingerprint, and their keys come and go in its folder",
  async ({ skip }) => {
    const { stdout } = await (await lab()).master.run("salt", "--version");
    skip(SALT_KIND !== "real" || / 3006/.test(stdout), "clusters came with 3007");
    const cluster_pki_dir = tempDir();
    const { newHost } = await setUp({ id: "one", cluster_id: "lab", cluster_peers: [], cluster_pki_dir });
    for (const form of ["local", "api"]) {
      const { host, run } = await newHost(form);
      const made = await run("-p", "host", form);
      expect(made.code, made.stderr).toBe(0);
      expect(await host.read("/etc/salt/minion")).toMatch(/^master_finger: /m);
      expect(existsSync(join(cluster_pki_dir, "minions", form))).toBe(true);
      const gone = await run("-d", "-y", form);
      expect([gone.code, existsSync(join(cluster_pki_dir, "minions", form))], gone.stderr).toEqual([0, false]);
    }
  },
  MINUTES,
);
