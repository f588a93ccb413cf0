// The copy of a masterless host's roots, below the command line, where a transfer can be watched and cut short.
import { randomBytes } from "node:crypto";
import { chmodSync, mkdirSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { callOnHost, runFollowUps } from "../../../src/deploy/after/index.js";
import { sendRoots } from "../../../src/deploy/after/sync.js";
import { createConnector } from "../../../src/ssh/connector.js";
import { open } from "../../config/helpers.js";
import { describeWith, startHost, succeed } from "../../lab/index.js";
import { deployScript } from "../../lab/salt.js";
import { MASTERLESS, project, SLOW } from "./support.js";

const COPY = "/etc/salt/saltern/current/file_roots/base/0";
const LIST =
  "find . -type f -exec sha256sum {} + | sort; find . -mindepth 1 -printf '%p %y %m\\n' | grep -v ' d ' | sort; find . -type d | sort";
const signal = new AbortController().signal;
const report = () => {};

async function masterless(files, settings = { file_roots: { base: ["states"] } }) {
  const lab = await startHost({ users: { ann: { sudo: true } } });
  const made = await project({ ...MASTERLESS, ssh_username: "ann", host_key_policy: "off", ...settings }, files);
  const [spec] = await (await open(made.dir)).config.fromProfile("host", ["web1"]);
  const connector = createConnector({ hostKeys: { get: async () => [], set: async () => {} }, report });
  onTestFinished(() => connector.close());
  const host = await connector.connect({ host: lab.address, settings: spec.settings }, signal);
  const target = { spec, minionId: "web1", host: async () => host, pillar: async () => ({}), report, signal };
  const send = async (changes = {}) => (await sendRoots({ ...target, ...changes }, {})).changes;
  const remote = () => lab.must(`cd ${COPY}; ${LIST}`);
  const local = () => succeed("sh", ["-c", LIST], { cwd: join(made.dir, "states"), env: { PATH: process.env.PATH } });
  return { ...made, lab, host, target, send, remote, local };
}

describeWith("root")("the roots of a masterless host", () => {
  test(
    "go with the undo of a failed run, whose result still has what the follow-ups said and where the uploads stay",
    async () => {
      const lab = await startHost();
      const roots = { file_roots: { base: ["states"] }, pillar_roots: { base: ["pillar"] } };
      const post_deploy = [{ cmd: "ls /etc/salt/saltern/current/pillar_roots/base/0; false" }];
      const files = { "states/a.sls": "{}", "pillar/top.sls": "{}" };
      const { saltern } = await project(
        { ...MASTERLESS, ...roots, ssh_host: lab.address, start_action: "test.ping", post_deploy },
        files,
      );
      const { code, result } = await saltern("-p", "host", "web1", "--on-error", "destroy", "--keep-tmp");
      expect([code, result.web1.post_deploy[0].output]).toEqual([1, "top.sls"]);
      expect(result.web1).toMatchObject({ deployed: false, ret: true, sync: { sent: 2 }, tmp_dir: expect.any(String) });
      expect(await lab.exists(`${result.web1.tmp_dir}/deploy.sh`)).toBe(true);
      expect(await lab.exists("/etc/salt/saltern")).toBe(false);
    },
    SLOW,
  );

  test("only what differs is sent, whatever its name, and what was deleted goes", async () => {
    const names = ["a b", "it's", "-rf", "$(x)", "back\\slash", "two\nlines", "ünï", "*", "folder/deep/file"];
    const files = Object.fromEntries(names.map((name) => [`states/${name}`, randomBytes(40)]));
    const { dir, write, lab, host, send, remote, local } = await masterless(files);
    mkdirSync(join(dir, "states/empty"));
    expect(await send()).toEqual({ sent: 9, removed: 0, unchanged: 0 });
    expect(await remote()).toBe(await local());

    const cannotUpload = { host: async () => ({ run: host.run.bind(host) }) };
    expect(await send(cannotUpload)).toEqual({ sent: 0, removed: 0, unchanged: 9 });

    for (const name of ["folder", "two\nlines", "*", "empty"]) rmSync(join(dir, "states", name), { recursive: true });
    write({ "states/folder": "now a file", "states/*/file": "now a folder" });
    await lab.must(`cd ${COPY}; echo changed >'a b'; touch stray`);
    expect(await send()).toEqual({ sent: 3, removed: 4, unchanged: 5 });
    expect(await remote()).toBe(await local());

    chmodSync(join(dir, "states/-rf"), 0o755);
    await send();
    expect(await remote()).toBe(await local());
  });

  test("a transfer that is cut short leaves the old tree whole, and the next clears up", async () => {
    const { write, lab, host, send, remote, local } = await masterless({ "states/a": "old", "states/z": "old" });
    await send();
    const old = await remote();
    write({ "states/a": "new", "states/big": randomBytes(600_000), "states/z": "new" });
    // The first batch, which holds `a`, has left by the time that the last file is found to be missing.
    const lost = (file) => (file.path.endsWith("/z") ? { ...file, localFile: "/absent" } : file);
    const upload = (files, options) => host.upload(files.map(lost), options);
    await expect(send({ host: async () => ({ run: host.run.bind(host), upload }) })).rejects.toThrow("/absent");
    expect(await remote()).toBe(old);

    await expect.poll(() => lab.must("ps -eo args"), { timeout: 20_000 }).not.toContain("sh -s");
    await send();
    expect(await remote()).toBe(await local());
    expect(await lab.must("ls -d /etc/salt/saltern/tree-*/ | wc -l")).toBe("1\n");
  });

  test("links are followed, and a loop of them is named", async () => {
    const { dir, lab, send } = await masterless({ "states/.git/config": "", "shared/file": "shared" });
    symlinkSync("../shared", join(dir, "states/linked"));
    symlinkSync("nowhere", join(dir, "states/.#lock"));
    expect((await send()).sent).toBe(1);
    expect(await lab.read(`${COPY}/linked/file`)).toBe("shared");
    symlinkSync("../states", join(dir, "shared/back"));
    await expect(send()).rejects.toThrow("linked/back is a link to a folder that contains it");
  });

  test("pillar from etcd lies over the roots, as text, for root alone", { timeout: SLOW }, async () => {
    const files = { "pillar/top.sls": "base: {'*': [app]}", "pillar/app.sls": "app: {port: 80, name: roots}" };
    const { lab, target } = await masterless(files, { pillar_roots: { base: ["pillar"] } });
    await lab.must("sh -s -- -X", deployScript());
    const pillar = async () => ({ app: { name: "{{ etcd }}" } });
    expect((await callOnHost({ ...target, pillar }, "pillar.get", ["app"])).value).toEqual({
      port: 80,
      name: "{{ etcd }}",
    });
    expect(await lab.must("cd /etc/salt/saltern; stat -c '%U %a' . current/etcd-pillar.yaml")).toBe(
      "root 700\nroot 600\n",
    );
    expect((await callOnHost(target, "pillar.get", ["app"])).value).toEqual({ port: 80, name: "roots" });
    expect(await lab.must("find /etc/salt -name 'etcd*'")).toBe("");
  });

  test("with nothing to do, nothing logs in", async () => {
    const { dir } = await project(MASTERLESS);
    const [spec] = await (await open(dir)).config.fromProfile("host", ["web1"]);
    const context = { spec, pillar: async () => ({}), record: { value: {} }, output: {}, signal };
    await expect(runFollowUps({ ...context, host: () => expect.unreachable("a login") })).resolves.toBeUndefined();
  });
});
