// What an operator does with a machine that exists: status, ssh, and states through call.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { inTerminal } from "../commands/support.js";
import { startDigitalOcean } from "../lab/digitalocean.js";
import { CLI, describeWith, runCli, writeTree } from "../lab/index.js";
import { keyPair } from "../lab/salt.js";
import { PACKAGED, startSystemdHost, systemdProject } from "../lab/systemd.js";
import { bareProject } from "./support.js";

describeWith(
  "root",
  "systemd",
  "script",
)("with a minion", () => {
  const settings = { grains: { role: "web" }, ssh_username: "ann" };
  let host: Awaited<ReturnType<typeof startSystemdHost>>;
  let made: Awaited<ReturnType<typeof systemdProject>>;
  beforeAll(async () => {
    host = await startSystemdHost({ users: { ann: { sudo: true, shell: "bash" } } });
    made = await systemdProject(host, settings);
    await made.must("-p", "host", "web1");
  }, 600_000);
  const env = () => ({ SALTERN_STATE_DIR: join(made.dir, "state") });
  const plain = (args, input = undefined) => runCli(["-c", made.dir, ...args], { env: env(), input });
  const terminal = (...args) => inTerminal([process.execPath, CLI, "-c", made.dir, ...args], made.dir, env());
  const row = async (...args) => (await made.must("status", ...args)).json.machines[0];

  test("status shows it, its edits and the keys with no machine, and logs in to nothing", async () => {
    const logins = async () => (await host.must("journalctl -q; cat /var/log/sshd.log || :")).match(/Accepted/g).length;
    const before = await logins();
    writeFileSync(join(made.master.pkiDir, "minions_pre", "stray"), (await keyPair()).publicKey);
    made.setProfile({ ...settings, grains: { role: "db" } });
    const { json } = await made.must("status");
    expect(json.machines).toEqual([
      {
        ...{ name: "web1", provider: "lab:saltify", id: null, address: host.address, state: "existing" },
        ...{ salt_version: PACKAGED.version, answers: true, key: "accepted", expires: null },
        drift: [{ setting: "grains.role", old: "web", new: "db", by: "update" }],
      },
    ]);
    expect(json.keys_without_machine).toMatchObject([{ id: "stray", key: "pending", answers: null }]);
    made.setProfile(settings);
    const { code, text, overflowed } = await terminal("status", "web1").ended;
    expect([code, overflowed, await logins()]).toEqual([0, [], before]);
    expect(text).toMatch(/^NAME .* TTL\nweb1 +lab +[\d.]+ +existing +[\d.]+ +yes +accepted +none +-$/);
  });

  test("ssh passes on input, output and the exit code, and wants its command after --", async () => {
    const ran = await plain(["ssh", "web1", "--", "id -un; wc -c; echo oops >&2;", "exit", "7"], "x".repeat(3_000_000));
    expect(ran).toMatchObject({ code: 7, stdout: "ann\n3000000\n", stderr: "oops\n" });
    expect(await plain(["ssh", "web1", "ls", "-dy"])).toMatchObject({
      code: 64,
      stderr: expect.stringContaining("after --"),
    });
  });

  test("ssh gives a real terminal, in which Ctrl-C goes to the host", async () => {
    const session = terminal("ssh", "web1");
    await session.shows(/\$\s*$/);
    session.type("echo $(stty size) $TERM; sh -c 'echo sleep$((1+1)); exec sleep 600'\r");
    await session.shows(/^24 80 xterm\nsleep2$/m);
    session.type("\x03");
    await session.shows(/\^C\n.*\$\s*$/);
    session.type("exit 5\r");
    expect((await session.ended).code).toBe(5);
  });

  test("call shows states as a highstate", async () => {
    writeTree(made.master.fileRoot, {
      "two.sls": "zz:\n  cmd.run:\n    - name: 'true'\naa:\n  cmd.run:\n    - name: 'false'\n",
    });
    const { code, stdout } = await plain(["call", "web1", "state.apply", "two"]);
    expect([code, stdout]).toEqual([1, expect.stringMatching(/^web1:\n.*ID: zz.*ID: aa.*Succeeded: 1.*Failed: +1/s)]);
  });

  test("another minion at its address is not logged in to, and another key under its id is not taken for it", async () => {
    const { publicKey: other, privateKey } = await keyPair("other");
    const [pki, accepted] = ["/etc/salt/pki/minion", join(made.master.pkiDir, "minions", "web1")];
    const own = await host.read(`${pki}/minion.pub`);
    await host.write(`${pki}/minion.pem`, privateKey);
    await host.write(`${pki}/minion.pub`, other);
    expect(await plain(["ssh", "web1", "--", "echo in"])).toMatchObject({ code: 1, stdout: "" });

    await host.must("systemctl stop salt-minion");
    expect(await row("web1")).toMatchObject({ answers: false, key: "accepted", salt_version: PACKAGED.version });
    writeFileSync(accepted, other);
    expect(await row("web1")).toMatchObject({ answers: false, key: "other" });
    writeFileSync(accepted, own);
  });

  test("a master that cannot be asked leaves the answer unknown, with exit 1", async () => {
    await made.master.stop();
    const { code, json } = await made.run("status");
    expect([code, json.machines[0].answers]).toEqual([1, "unknown"]);
  });
});

test("status shows a cloud's machines with drift and expiry, one that is gone, and those it cannot ask about", async () => {
  const cloud = await startDigitalOcean();
  const { run, setProfile, dir, stateDir } = bareProject(cloud.account, { ttl: "5h" });
  await run("-Pp", "web", "web1", "web2");
  const { droplets } = cloud.account;
  droplets.splice(
    droplets.findIndex(({ name }) => name === "web2"),
    1,
  );
  setProfile({ ttl: "5h", size: "s-2vcpu-2gb" });
  const table = await runCli(["-c", dir, "status"], { env: { SALTERN_STATE_DIR: stateDir } });
  expect(table).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/\nweb1 +ocean +[\d.]+ +running +- +- +- +drift +5h\nweb2 +ocean +- +gone /),
  });

  cloud.fail("GET /droplets", { status: 403, message: "no" }, 100);
  const { code, json, stderr } = await run("status");
  expect([code, json.machines.map(({ state }) => state)]).toEqual([1, ["unknown", "unknown"]]);
  expect(stderr).toContain("ocean:digitalocean could not be asked");
});
