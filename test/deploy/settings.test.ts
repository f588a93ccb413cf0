import { createHash } from "node:crypto";
import { once } from "node:events";
import { readFileSync, symlinkSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { inspectMinion } from "../../src/deploy/existing-minion.js";
import { minionIdOf } from "../../src/deploy/intent.js";
import { renderScript } from "../../src/deploy/script.js";
import {
  acceptedKey,
  privateKeysInTemp,
  project,
  SHORT_VERIFY,
  saltifyProject,
  scriptAround,
} from "../fleet/support.js";
import { BRIDGE_ADDRESS, describeWith, startHost, tempDir } from "../lab/index.js";
import { keyPair, startMaster } from "../lab/salt.js";

/** Notes its arguments and uploads. Having the name bootstrap-salt in its text gets it that script's flags. */
const WITNESS =
  '#!/bin/sh\n# bootstrap-salt\nprintf "%s\\n" "$0" "$@" >/root/args\ncp -a "$(dirname "$0")" /root/uploads\nenv >/root/env\n';
const witnessing = (host, profile, files = {}) =>
  saltifyProject(host, { verify: "none", ...profile }, { "cloud.deploy.d/deploy.sh": WITNESS, ...files });

describeWith("root")("the script", () => {
  test("gets salt-cloud's uploads and command line, in three commands over one login", async () => {
    const [host, pair] = await Promise.all([startHost(), keyPair()]);
    const profile = {
      priv_key: pair.privateKey,
      script_args: "-P 'two words'",
      grains: { role: "yes" },
      minion: { append_domain: "example.com", grains: { zone: "010" } },
    };
    const { run, master } = await witnessing(host, profile);
    const { code, json, stderr } = await run("-p", "host", "plain", "-l", "trace");
    expect([code, json.plain]).toMatchObject([0, { deployed: true, verified: "none", minion_id: "plain.example.com" }]);
    expect(await host.read("/root/args")).toMatch(
      /^(\/tmp\/\.saltcloud-[0-9a-f-]{36})\/deploy\.sh\n-c\n\1\n-P\ntwo words\n$/,
    );
    expect(await host.must("cd /root/uploads; stat -c '%n %a' . *")).toBe(
      ". 700\ndeploy.sh 700\ngrains 644\nminion 644\nminion.pem 600\nminion.pub 644\n",
    );
    expect(parse(await host.read("/root/uploads/minion"), { version: "1.1" })).toEqual({
      ...master.minion,
      ...{ id: "plain", append_domain: "example.com", log_level: "info", hash_type: "sha256" },
      master_finger: expect.stringMatching(/^(\w\w:){31}\w\w$/),
      grains: { "salt-cloud": { driver: "saltify", provider: "hosts:saltify", profile: "host" } },
    });
    expect(await host.read("/root/uploads/grains")).toBe('role: "yes"\nzone: "010"\n');
    expect([await host.read("/root/uploads/minion.pem"), acceptedKey(master, "plain.example.com")]).toEqual([
      pair.privateKey,
      pair.publicKey,
    ]);
    expect(await privateKeysInTemp(host)).toBe("");
    expect((await host.read("/var/log/sshd.log")).match(/Accepted publickey/g)).toHaveLength(1);
    expect(
      stderr.match(/looking at Salt's files|the deploy files|the deploy script|removing the uploads/g),
    ).toHaveLength(3);
  });

  test("runs under sudo in a noexec folder, with script_env, file_map, preflight_cmds, Jinja and --keep-tmp", async () => {
    const host = await startHost({
      users: { ann: { sudo: true } },
      setup: "mkdir /scratch; mount -t tmpfs -o noexec tmpfs /scratch",
    });
    const local = tempDir({ "it's.txt": "one", "tree/deep/leaf": { content: "two", mode: 0o755 } });
    const file_map = { [join(local, "it's.txt")]: "/srv/new dir/$x", [join(local, "tree")]: "/etc/tree" };
    const profile = {
      ssh_username: "ann",
      tmp_dir: "/scratch/up",
      script_env: { WORDS: "a 'b' $c" },
      file_map,
      preflight_cmds: ["cp /etc/tree/deep/leaf /root/seen"],
    };
    const script = `\uFEFF${WITNESS}echo '{{ vm.name }} {{ vm.provider }}' >/root/rendered\n`.replaceAll("\n", "\r\n");
    const { run } = await witnessing(host, profile, { "cloud.deploy.d/deploy.sh": script });
    const { code, json, stderr } = await run("-p", "host", "full", "--keep-tmp", "--show-deploy-args");
    expect(code, stderr).toBe(0);
    expect(json.full).toMatchObject({
      "File Upload Success": Object.entries(file_map).map(([from, to]) => ({ [from]: to })),
      deploy_kwargs: { ssh_username: "ann" },
    });
    expect(await host.read("/root/args")).toBe(`${json.full.tmp_dir}/deploy.sh\n-c\n${json.full.tmp_dir}\n-K\n`);
    expect(await host.read("/root/env")).toContain("WORDS=a 'b' $c\n");
    expect(
      await host.must(
        "cat /root/seen /root/rendered; stat -c '%U %a' '/srv/new dir' '/srv/new dir/$x' /etc/tree/deep/leaf /etc",
      ),
    ).toBe("twofull hosts:saltify\nann 755\nann 644\nann 755\nroot 755\n");
    expect(await host.exists(`${json.full.tmp_dir}/minion.pem`)).toBe(true);
  });

  test("gets only script_args unless it is bootstrap-salt, and does not run after a failed preflight command", async () => {
    const host = await startHost();
    const script = WITNESS.replace("bootstrap-salt", "mine");
    const { run, write } = await witnessing(
      host,
      { deploy_command: "sh /tmp/.saltcloud-*/deploy.sh first" },
      { "cloud.deploy.d/deploy.sh": script, cloud: { preflight_cmds: ["false"] } },
    );
    expect(await run("-p", "host", "own")).toMatchObject({
      code: 1,
      json: { own: { error_code: "preflight-failed" } },
    });
    expect([await host.exists("/root/args"), await privateKeysInTemp(host)]).toEqual([false, ""]);
    write({ cloud: {} });
    await run("-p", "host", "own", "--script-args", "second");
    expect(await host.read("/root/args")).toMatch(/deploy\.sh\nfirst\nsecond\n$/);
  });

  test("waits for cloud-init and the package manager's lock, while sshd restarts", async () => {
    const host = await startHost();
    await host.write("/usr/local/bin/cloud-init", "#!/bin/sh\necho >>/root/asked; echo status: running\n", 0o755);
    await host.must(
      "touch /root/locked; flock /var/lib/dpkg/lock-frontend sh -c 'while [ -e /root/locked ]; do sleep 0.1; done' >/dev/null 2>&1 &",
    );
    const run = (await witnessing(host, {})).start(["-p", "host", "booting"]);
    let said = "";
    run.child.stderr.on("data", (chunk) => (said += chunk));
    await expect.poll(() => said, { timeout: 60_000 }).toContain("Waiting for cloud-init");
    await host.dropConnections();
    await host.restartSshd();
    await host.write("/run/cloud-init/result.json", "{}");
    await expect.poll(() => said, { timeout: 60_000 }).toContain("Waiting for the package manager");
    expect(await host.exists("/root/args")).toBe(false);
    await host.must("rm /root/locked");
    expect([(await run).code, await host.exists("/root/args")]).toEqual([0, true]);
  });
});

describeWith("root")("the level of proof", () => {
  test("none needs no running master, and no other level drops to it", async () => {
    const [host, master] = await Promise.all([startHost(), startMaster({ interface: BRIDGE_ADDRESS })]);
    await master.stop();
    const { run, write, records } = await saltifyProject(host, { minion: master.minion, master_access: master.access });
    expect(await run("-p", "host", "quiet")).toMatchObject({
      code: 1,
      json: { quiet: { failed_step: "check", Error: expect.stringContaining("verify: none") } },
    });
    expect([records(), await host.exists("/etc/salt")]).toEqual([[], false]);
    write({ cloud: { verify: "none" } });
    expect(await run("-p", "host", "quiet")).toMatchObject({
      code: 0,
      json: { quiet: { verified: "none" } },
      stderr: expect.stringContaining("not verified"),
    });
    await master.start();
    write({ cloud: { verify: "connected" } });
    expect(await run("verify")).toMatchObject({ code: 0, json: { quiet: { verified: "connected" } } });
  }, 240_000);

  test("a master that goes away during verification is no verdict, and a rerun goes on from there", async () => {
    const [host, master] = await Promise.all([startHost(), startMaster({ interface: BRIDGE_ADDRESS })]);
    const script = scriptAround("echo >>/root/runs; until [ -e /root/go ]; do sleep 0.1; done");
    const { start, run, write } = await saltifyProject(
      host,
      { minion: master.minion, master_access: master.access },
      { "cloud.deploy.d/deploy.sh": script, cloud: { verify_timeout: SHORT_VERIFY } },
    );
    const first = start(["-p", "host", "unjudged"]);
    await expect.poll(() => host.exists("/root/runs"), { timeout: 60_000 }).toBe(true);
    await master.stop();
    await host.write("/root/go", "");
    const { code, stdout } = await first;
    expect([code, JSON.parse(stdout).unjudged]).toMatchObject([
      1,
      {
        error_code: "master-unreachable",
        left_behind: expect.arrayContaining([expect.stringContaining("accepted key")]),
      },
    ]);
    const key = acceptedKey(master, "unjudged");
    await master.start();
    write({ cloud: {} });
    expect(await run("-p", "host", "unjudged")).toMatchObject({ code: 0, json: { unjudged: { verified: "ping" } } });
    expect([key, key]).toEqual([expect.any(String), acceptedKey(master, "unjudged")]);
  }, 240_000);

  test("with master_access none, the key is shown first and the minion is pending", async () => {
    const { run, master } = await saltifyProject(await startHost(), { master_access: "none" });
    const { code, json, stderr } = await run("-p", "host", "waiting");
    expect([code, json.waiting.verified, master.keys("minions_pre")]).toEqual([0, "pending", ["waiting"]]);
    expect(readFileSync(join(master.pkiDir, "minions_pre/waiting"), "utf8").trim()).toBe(json.waiting.public_key);
    expect(stderr).toMatch(new RegExp(`${json.waiting.fingerprint}[\\s\\S]*BEGIN PUBLIC KEY[\\s\\S]*bootstrap`));
    expect(await run("-p", "host", "waiting")).toMatchObject({
      code: 0,
      json: { waiting: { fingerprint: json.waiting.fingerprint } },
    });
  });

  test("a minion that is newer than its master, or is pointed elsewhere, is warned of", async () => {
    const newer = `mv /usr/local/bin/salt-minion /usr/local/bin/salt-minion.real; printf '#!/bin/sh\\necho salt-minion 3099.1' >/usr/local/bin/salt-minion; chmod +x /usr/local/bin/salt-minion`;
    const { run } = await saltifyProject(
      await startHost(),
      {},
      { "cloud.deploy.d/deploy.sh": scriptAround("", newer) },
    );
    expect(await run("-p", "host", "newer")).toMatchObject({
      code: 0,
      stderr: expect.stringContaining("Salt 3099.1, which is newer"),
    });
    const elsewhere = await saltifyProject(await startHost(), { minion: { master: "192.0.2.1" }, salt_version: 3099 });
    const { stderr } = await elsewhere.run("-p", "host", "elsewhere", "--dry-run");
    expect(stderr).toMatch(/Salt 3099, which is newer[\s\S]*no address of the master/);
  });
});

test("append_domain is added only where Salt adds it", () => {
  const idOf = (name) => minionIdOf({ name, settings: { minion: { append_domain: "example.com" } } });
  expect(["web", "web.example.com", "web."].map(idOf)).toEqual(["web.example.com", "web.example.com", "web."]);
});

test("a minion with local files that still uses another master is not taken over", async () => {
  const config = (master) => ({ id: "web", file_client: "local", use_master_when_local: true, master });
  const settings = { deploy: true, make_minion: true, master: {}, minion: config("ours") };
  const site = { spec: { name: "web", provider: {}, settings }, masters: [], minionId: "web" };
  await expect(inspectMinion(site, { id: "web", config: config("theirs") }, {})).rejects.toThrow(
    "under the master theirs",
  );
});

test("salt-bootstrap itself is never rendered as Jinja", async () => {
  const content = Buffer.from('#!/bin/sh\n__ScriptName="bootstrap-salt.sh"\necho ${#PATH}\n');
  expect(await renderScript({ path: "bootstrap-salt.sh", content }, async () => ({}))).toEqual(content);
});

function withDanglingLink() {
  const dir = tempDir({ "inner/file": "" });
  symlinkSync("/no/such/file", join(dir, "inner/link"));
  return dir;
}

test.each([
  [{ script: "missing" }, "web", /cloud\.profiles:\d+:\d+.*"missing" was not found/],
  [{ key_filename: "/no/such/key" }, "web", /no\/such\/key/],
  [{}, "a/b", /cannot be a minion id/],
  [{ script: "None" }, "web", /starts no minion/],
  [{ script_args: "-PX stable" }, "web", /starts no minion/],
  [{ priv_key: "/root/minion.pem" }, "web", /not an unencrypted RSA private key/],
  [{ file_map: { "/no/such/file": "/x" } }, "web", /file_map names a file/],
  [{ file_map: { [withDanglingLink()]: "/x" } }, "web", /file_map names a file.*inner\/link/],
  [{ master_access: "none", verify: "ping" }, "web", /no master can be asked/],
  [
    { master_access: { api: { url: "http://127.0.0.1:9", token: "some-token" } }, script_args: "-X", verify: "none" },
    "web1",
    /only accept a key that a minion offers/,
  ],
  [
    {
      master_access: ["local", { api: { url: "http://127.0.0.1:9", token: "some-token" } }],
      minion: { master: ["a", "b"], master_type: "failover" },
    },
    "web1",
    /offers its key to just one of its masters/,
  ],
  [{ script: "jinja" }, "web", /jinja\.sh:2/],
])("%j for %s exits 64 before anything is made", async (profile, name, message) => {
  const { run, records } = project({
    "cloud.providers": {
      hosts: { driver: "saltify", ssh_host: "127.0.0.1", ssh_port: 9, password: "unused-password", script: "deploy" },
    },
    "cloud.profiles": { host: { provider: "hosts", ...profile } },
    "cloud.deploy.d/deploy.sh": "true",
    "cloud.deploy.d/jinja.sh": "#!/bin/sh\n{% if %}",
  });
  expect([await run("-p", "host", name), records()]).toMatchObject([
    { code: 64, stdout: "", stderr: expect.stringMatching(message) },
    [],
  ]);
});

describeWith("root")("bootstrap-salt", () => {
  test("is downloaded in the check, checked against its digest, and cached", async () => {
    const digest = createHash("sha256").update(WITNESS).digest("hex");
    const pages = { "/v1/bootstrap-salt.sh": WITNESS, "/bootstrap-salt.sh.sha256": "0".repeat(64) };
    const server = createServer(({ url }, reply) => {
      if (url === "/bootstrap-salt.sh") reply.writeHead(302, { location: "/v1/bootstrap-salt.sh" }).end();
      else reply.writeHead(pages[url] ? 200 : 404).end(pages[url]);
    }).listen(0, "127.0.0.1");
    await once(server, "listening");
    const host = await startHost();
    const cloud = { bootstrap_script_url: `http://127.0.0.1:${server.address().port}/bootstrap-salt.sh` };
    const { run, write, dir } = await witnessing(host, { script: "bootstrap-salt" }, { cloud });
    expect(await run("-p", "host", "fetched")).toMatchObject({
      code: 1,
      json: { fetched: { failed_step: "check", error_code: "bad-digest" } },
    });
    pages["/bootstrap-salt.sh.sha256"] = `${digest}  bootstrap-salt.sh\n`;
    expect(await run("-p", "host", "fetched", "--dry-run")).toMatchObject({ code: 0 });
    pages["/v1/bootstrap-salt.sh"] = "echo changed";
    expect([(await run("-p", "host", "fetched")).code, await host.read("/root/uploads/deploy.sh")]).toEqual([
      0,
      WITNESS,
    ]);

    pages["/bootstrap-salt.sh.sha256"] = createHash("sha256").update("echo changed").digest("hex");
    expect(await run("-u")).toMatchObject({ code: 0 });
    expect(readFileSync(join(dir, "cloud.deploy.d/bootstrap-salt.sh"), "utf8")).toBe("echo changed");
    write({ cloud: { ...cloud, bootstrap_sha256: digest } });
    expect(await run("-p", "host", "fetched")).toMatchObject({
      code: 64,
      stderr: expect.stringContaining("not bootstrap_sha256"),
    });
    server.close();
  });
});
