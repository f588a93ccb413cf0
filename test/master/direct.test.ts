// What is particular to a master whose files and commands we use, here or over SSH.
import { chownSync, existsSync, mkdirSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { beforeAll, describe, expect, test, vi } from "vitest";
import { fingerprint } from "../../src/common/salt-keys.js";
import { findProgram } from "../../src/drivers/sandbox/installation.js";
import { pickPorts } from "../../src/drivers/sandbox/place.js";
import { localMachine } from "../../src/master/direct/local-machine.js";
import { startHost, tempDir, testWith, writeTree } from "../lab/index.js";
import { deployScript, eventually, keyPair, SALT_KINDS, startMaster, startMinion, textOf } from "../lab/salt.js";
import { failureOf, open, reach, signal, within } from "./forms.js";

const { publicKey } = await keyPair();
const STAND_IN_CLIENT = join(import.meta.dirname, "stand-in-client.py");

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
      "my keys/master.pub": publicKey,
    });
    const master = await reach(form, lab);
    expect(await (await master.check({ running: false }, signal)).fingerprint("md5", signal)).toBe(
      fingerprint(publicKey, "md5"),
    );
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

  test.each(["keys.cache_driver: mmap_key", "cluster_isolated_filesystem: true"])(
    "with %s is refused, and no key is said to be absent or removed",
    async (setting) => {
      const master = await reach(
        form,
        filesOnly(`pki_dir: /keys\ncluster_id: c\n${setting}`, { "keys/minions/a": "" }),
      );
      const asks = [
        master.check({ running: false }, signal),
        master.key("a", signal),
        master.remove("a", ["accepted"], signal),
      ];
      for (const failure of await Promise.all(asks.map(failureOf)))
        expect(failure).toMatch(new RegExp(`^master-denied: .*${setting}.*by \`api\``, "s"));
    },
  );

  test("in a cluster has the cluster's keys and fingerprint", async () => {
    const shared = tempDir({ "cluster.pub": publicKey, "minions/a": publicKey });
    const master = await reach(form, filesOnly(`cluster_id: c\ncluster_pki_dir: ${shared}\n`));
    const info = await master.check({ running: false }, signal);
    expect(await info.fingerprint("sha256", signal)).toBe(fingerprint(publicKey));
    expect(await master.acceptedIds(signal)).toEqual(["a"]);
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

test("a local command's last words are read though it ended before it was written to", async () => {
  const command = await localMachine.open("echo last words", { subject: "echo", signal });
  await new Promise((resolve) => setTimeout(resolve, 300));
  command.write("too late\n");
  expect(await text(command)).toBe("last words\n");
});

describe("the salt command", async () => {
  const lab = await startMaster({ kind: "stand-in" });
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
});

describe.each(SALT_KINDS)("the Python client of a %s master", async (kind) => {
  const lab = await startMaster({ kind });
  await startMinion(lab, "web1");
  beforeAll(() => vi.waitUntil(() => open(lab.access).ping("web1", within(5)), 80_000));
  const realPython = () => /^#!(.*)/.exec(textOf(join(lab.binDir, "salt")))[1];

  /** A onedir package that notes what is started. `before` is shell text that its Python runs first. */
  function onedir(before = "") {
    const python = kind === "real" ? `${realPython()} "$@"` : `python3 -I -u ${STAND_IN_CLIENT} "$@"`;
    const script = (body) => ({ content: `#!/bin/sh\n${body}\n`, mode: 0o755 });
    const dir = tempDir();
    writeTree(dir, {
      salt: script(`echo command >>${dir}/started; exec ${lab.binDir}/salt "$@"`),
      "bin/python3": script(`echo client >>${dir}/started; echo $$ >${dir}/pid; ${before}\nexec ${python}`),
    });
    const master = open({ local: { config_dir: lab.configDir, bin_dir: dir } });
    return {
      master,
      started: () => textOf(join(dir, "started")).trim().split("\n"),
      pid: () => textOf(join(dir, "pid")).trim(),
    };
  }

  test("sends every ping of a run, is started again if it dies, and ends with the run", async () => {
    const { master, started, pid } = onedir();
    await master.check({ running: true }, signal);
    expect([await master.ping("web1", within(30)), await master.ping("nobody", within(30))]).toEqual([true, false]);
    expect(started()).toEqual(["client"]);
    process.kill(Number(pid()), "SIGKILL");
    expect([await master.ping("web1", within(30)), await master.ping("web1", within(30))]).toEqual([true, true]);
    expect(started().filter((what) => what === "client")).toHaveLength(2);
    await master.close();
    await eventually(() => textOf(`/proc/${pid()}/cmdline`)).toBe("");
  });

  test("that fails leaves the pings to the salt command, and is soon not tried again", async () => {
    const { master, started } = onedir("echo No module named salt; exit 1");
    for (let ping = 0; ping < 4; ping++) expect(await master.ping("web1", within(30))).toBe(true);
    expect(started().join()).toBe(`${"client,command,".repeat(3)}command`);
    expect(master.events).toContainEqual(expect.objectContaining({ message: expect.stringContaining("No module") }));
  });

  test("is not believed unless the bus shows the ping", async () => {
    const { master, started } = onedir("read request; echo jid: 1; echo exit: 0; exec cat >/dev/null");
    expect([await master.ping("web1", within(1)), started()]).toEqual([true, ["client", "command"]]);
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
      if (kind === "real") await host.must(`ln -sf ${findProgram("salt")} /usr/local/bin/salt`);
      const login = { host: host.address, key_filename: host.keyFile };
      const master = open({ ssh: { ...login, username: "ann", sudo_password: "ann-password" } });
      await eventually(() => failureOf(master.check({ running: true }, signal))).toMatch(/^no failure/);
      expect((await master.check({ running: false }, signal)).addresses).toContain(host.hostname);

      await master.accept("web1", publicKey, signal);
      const watch = await master.watch("web1", signal);
      await startMinion({ kind, minion: { master: host.address } }, "web1", { filed: {} });
      await watch.started;
      expect(await master.ping("web1", within(30))).toBe(true);
      expect((await host.must("ps -eo args")).includes("salt.client")).toBe(kind === "real");
      await host.dropConnections();
      await eventually(() => master.ping("web1", within(30)).catch(String)).toBe(true);
      await master.close();
      await eventually(() => host.must("ps -eo args")).not.toMatch(/args-stdin|master_event_pub|salt\.client/);

      for (const ssh of [{ username: "bob" }, { username: "bob", sudo: false }, { username: "nobody" }])
        expect(await failureOf(open({ ssh: { ...login, ...ssh } }).key("web1", signal))).toMatch(/^master-denied/);
    },
    180_000,
  );
});
