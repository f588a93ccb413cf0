// What is particular to a master whose files and commands we use, here or over SSH.
import { chownSync, existsSync, mkdirSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { pickPorts } from "../../src/drivers/sandbox/place.js";
import { startHost, tempDir, testWith, writeTree } from "../lab/index.js";
import { deployScript, eventually, keyPair, SALT_KINDS, startMaster, startMinion, textOf } from "../lab/salt.js";
import { failureOf, open, reach, signal, within } from "./forms.js";

const { publicKey } = await keyPair();

/** A master's files, with no daemon. `{root}` stands for their folder. */
function filesOnly(config, more = {}) {
  const root = tempDir();
  const tree = { "etc/master": `root_dir: {root}\n${config}`, ...more };
  for (const [path, text] of Object.entries(tree)) writeTree(root, { [path]: text.replaceAll("{root}", root) });
  const configDir = join(root, "etc");
  return { kind: "stand-in", root, configDir, access: { local: { config_dir: configDir } } };
}

describe.each(["local", "ssh"])("a master reached by %s", (form) => {
  test("has its key directory from its configuration and includes, and need not run for its keys", async () => {
    const lab = filesOnly("pki_dir: /old\ninclude: more/*.yml\n", {
      "etc/master.d/a.conf": "pki_dir: /older\n",
      "etc/master.d/broken.conf": "a: [\n",
      "etc/more/b.yml": "pki_dir: /my keys\n",
      "my keys/master.pub": "MASTER",
    });
    const master = await reach(form, lab);
    expect((await master.check({ running: false }, signal)).publicKey).toBe("MASTER");
    await master.accept("web1", publicKey, signal);
    expect(readdirSync(join(lab.root, "my keys/minions"))).toEqual(["web1"]);
    expect(await failureOf(master.check({ running: true }, signal))).toMatch(/^master-unreachable: .* is not running/);
    const warnings = master.events.filter(({ type }) => type === "warning");
    expect(warnings).toMatchObject([{ problem: { at: { file: join(lab.configDir, "master.d/broken.conf") } } }]);
    (await master.watch("web1", signal)).close();
  });

  test("with no key directory is an error, not an absent key, and none is made", async () => {
    const lab = filesOnly("pki_dir: /keys\n");
    const master = await reach(form, lab);
    const asks = [master.key("a", signal), master.acceptedIds(signal), master.remove("a", ["accepted"], signal)];
    for (const failure of await Promise.all([...asks, master.accept("a", publicKey, signal)].map(failureOf)))
      expect(failure).toMatch(/^master-unreachable: There is no Salt master's key directory/);
    expect(existsSync(join(lab.root, "keys"))).toBe(false);
  });

  testWith("root")("gets keys that its own user owns", async () => {
    const lab = filesOnly("pki_dir: /keys\n");
    mkdirSync(join(lab.root, "keys"));
    chownSync(join(lab.root, "keys"), 1234, 1234);
    await (await reach(form, lab)).accept("web1", publicKey, signal);
    const { uid, mode } = statSync(join(lab.root, "keys/minions/web1"));
    expect([statSync(join(lab.root, "keys/minions")).uid, uid, mode & 0o777]).toEqual([1234, 1234, 0o644]);
  });
});

test("saltern's own pki_dir beats the local master's", async () => {
  const { root, configDir } = filesOnly("pki_dir: /theirs\n", { "theirs/minions/a": "", "ours/minions/b": "" });
  const master = open("local", { masterFile: join(configDir, "master"), opts: { pki_dir: join(root, "ours") } });
  expect(await master.acceptedIds(signal)).toEqual(["b"]);
});

describe("the salt command", async () => {
  const lab = await startMaster({ kind: "stand-in" });
  await startMinion(lab, "web1");
  const salt = (body) => ({ salt: { content: `#!/bin/sh\n${body}\n`, mode: 0o755 } });
  const withCommands = (bin_dir) => open({ local: { config_dir: lab.configDir, bin_dir } });

  test.each([
    ["is missing", {}, /^master-unreachable: There is no `salt` command/],
    ["may not publish", salt("echo Authentication error occurred. >&2; exit 2"), /^master-denied/],
    ["times out", salt("echo Salt request timed out.; exit 1"), /^master-unreachable.*Salt request timed out/s],
    ["is killed", salt("echo jid: 1; kill -9 $$"), /^master-unreachable.*exit 137/],
    ["answers with no job", salt(`echo '{"web1": true}'`), /^master-unreachable/],
  ])("that %s gives no verdict", async (_what, tree, failure) => {
    expect(await failureOf(withCommands(tempDir(tree)).ping("web1", within(5)))).toMatch(failure);
  });

  test("is started while a minion is awaited, is used for its ping, and does not outlive the wait", async () => {
    const bin = tempDir(salt(`echo $$ >>"$0.pids"; exec ${lab.binDir}/salt "$@"`));
    const pids = () => textOf(join(bin, "salt.pids")).split("\n").filter(Boolean);
    await eventually(() => open(lab.access).ping("web1", within(1))).toBe(true);
    const master = withCommands(bin);
    await master.watch("web1", signal);
    await eventually(() => pids().length).toBe(1);
    expect([await master.ping("web1", within(30)), pids().length]).toEqual([true, 1]);
    const watch = await master.watch("web2", signal);
    await eventually(() => pids().length).toBe(2);
    watch.close();
    await eventually(() => pids().map((pid) => textOf(`/proc/${pid}/cmdline`))).toEqual(["", ""]);
  });

  test("that was installed after the wait began is found", async () => {
    const bin = tempDir(salt('touch "$0.tried"; exit 127'));
    const master = withCommands(bin);
    await master.watch("web1", signal);
    await eventually(() => existsSync(join(bin, "salt.tried"))).toBe(true);
    await new Promise((resolve) => setTimeout(resolve, 500));
    writeTree(bin, salt(`exec ${lab.binDir}/salt "$@"`));
    expect(await master.ping("web1", within(30))).toBe(true);
  });
});

testWith("root", "salt")("a real master's bus is reached with ipc_mode: tcp too", async () => {
  const names = ["pub_port", "pull_port", "publish_pull", "workers"].map((name) => `tcp_master_${name}`);
  const config = { ipc_mode: "tcp" };
  for (const name of names) config[name] = (await pickPorts()).ret_port;
  const lab = await startMaster({ kind: "real", config });
  for (const form of ["local", "ssh"]) {
    const master = await reach(form, lab);
    await eventually(() => failureOf(master.check({ running: true }, signal))).toMatch(/^no failure/);
    const watch = await master.watch("web1", signal);
    await master.fire("salt/minion/web1/start", {}, signal);
    await watch.started;
    await master.close();
  }
  await lab.stop();
});

describe.each(SALT_KINDS)("a %s master behind OpenSSH", (kind) => {
  testWith("root")(
    "is used through sudo, with a password and a terminal, and is closed to a user without it",
    async () => {
      const users = { ann: { sudo: "password", password: "ann-password" }, bob: {} };
      const host = await startHost({ users, sudoers: "Defaults requiretty" });
      await host.write("/etc/salt/master", "worker_threads: 3\n");
      await host.write("/root/deploy.sh", deployScript({ kind }), 0o755);
      await host.must("/root/deploy.sh -M -N >/root/log 2>&1");
      const login = { host: host.address, key_filename: host.keyFile };
      const master = open({ ssh: { ...login, username: "ann", sudo_password: "ann-password" } });
      await eventually(() => failureOf(master.check({ running: true }, signal))).toMatch(/^no failure/);
      expect((await master.check({ running: false }, signal)).addresses).toContain(host.hostname);

      await master.accept("web1", publicKey, signal);
      const watch = await master.watch("web1", signal);
      await startMinion({ kind, minion: { master: host.address } }, "web1", { filed: {} });
      await watch.started;
      expect(await master.ping("web1", within(30))).toBe(true);
      await host.dropConnections();
      await eventually(() => master.ping("web1", within(30)).catch(String)).toBe(true);
      await master.close();
      await eventually(() => host.must("ps -eo args")).not.toMatch(/args-stdin|master_event_pub/);

      for (const ssh of [{ username: "bob" }, { username: "bob", sudo: false }, { username: "nobody" }])
        expect(await failureOf(open({ ssh: { ...login, ...ssh } }).key("web1", signal))).toMatch(/^master-denied/);
    },
    180_000,
  );
});
