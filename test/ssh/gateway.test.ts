import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test, vi } from "vitest";
import { describeWith, type LabHost, tempDir, writeTree } from "../lab/index.js";
import { connect, failure, newRun, startHost, step, whoami } from "./support.js";

const cameFrom = async (host) => (await (await host).run("echo $SSH_CLIENT", step)).stdout.split(" ")[0];

describeWith("root")("through an OpenSSH bastion", () => {
  let bastion: LabHost;
  let lab: LabHost;
  beforeAll(async () => {
    [bastion, lab] = await Promise.all([
      startHost({
        port: 2200,
        users: { jump: { password: "jump secret", shell: "nologin" }, barred: {} },
        sshdConfig: "Match User barred\nAllowTcpForwarding no",
      }),
      startHost({ users: { ann: {} }, sshdConfig: "Port 2222" }),
    ]);
  });
  const flat = (more = {}) => ({ ssh_gateway: `${bastion.address}:2200`, ssh_gateway_username: "jump", ...more });
  const bastionLogins = (run) => run.traced("login").filter((line) => line.includes(`${bastion.address}:`));

  test("twelve hosts share one connection to it", async () => {
    const run = newRun();
    const settings = flat({ ssh_gateway_private_key: bastion.keyFile });
    const sources = await Promise.all(Array.from({ length: 12 }, () => cameFrom(run.connect(lab, settings))));
    expect(new Set(sources)).toEqual(new Set([bastion.address]));
    expect((await bastion.read("/var/log/sshd.log")).match(/Accepted/g)).toHaveLength(1);
    expect([...run.memory.keys()]).toEqual([
      `${bastion.address}:2200`,
      `${lab.address}:22 via ${bastion.address}:2200`,
    ]);
  });

  test("the other spelling works, with a password, and carries more than a window of data", async () => {
    const login = { ssh_gateway_user: "jump", ssh_gateway_password: "jump secret" };
    const host = await connect(lab, { gateway: { ssh_gateway: bastion.address, ssh_gateway_port: 2200, ...login } });
    expect(await cameFrom(host)).toBe(bastion.address);
    const file = { path: "/tmp/big", mode: 0o600, content: "x".repeat(5_000_000) };
    expect((await host.upload([file], { ...step, after: "cat /tmp/big" })).stdout).toHaveLength(5_000_000);
  });

  test("when it drops us, a running script fails and the next one goes through it again", async () => {
    const run = newRun();
    const host = await run.connect(lab, flat());
    const error = await failure(host.run("echo; sleep 60", { ...step, onOutput: () => bastion.dropConnections() }));
    expect(error.code).toBe("ssh-connection-lost");
    expect(await cameFrom(host)).toBe(bastion.address);
    expect(bastionLogins(run)).toHaveLength(2);
  });

  test("its refusal is named, and is not repeated for each host or waited out", async () => {
    const run = newRun();
    const attempt = () => failure(run.connect(lab, flat({ ssh_gateway_password: "wrong" }), { booting: true }));
    const message = expect.stringContaining(`the gateway ${bastion.address}:2200 refused the password for jump`);
    expect([await attempt(), await attempt()]).toMatchObject(Array(2).fill({ code: "ssh-gateway-refused", message }));
    expect(bastionLogins(run)).toHaveLength(1);
  });

  test("no forwarding, a closed port behind it and its own changed key are told apart", async () => {
    const changed = newRun(new Map([[`${bastion.address}:2200`, [lab.hostKey]]]));
    const errors = [
      await failure(connect(lab, flat({ ssh_gateway_username: "barred" }))),
      await failure(connect(lab, flat({ ssh_port: 23, ssh_connect_timeout: 0 }))),
      await failure(changed.connect(lab, flat())),
    ];
    expect(errors).toMatchObject([
      { code: "ssh-forwarding-refused" },
      { code: "ssh-port-closed", message: expect.stringContaining(`${lab.address}:23 was refused, from the gateway`) },
      { code: "ssh-host-key-changed", message: expect.stringContaining("the gateway") },
    ]);
  });

  test("~/.ssh/config gives the address, user, port, key and jumps", async () => {
    const home = tempDir();
    vi.stubEnv("HOME", home);
    writeTree(join(home, ".ssh"), {
      config: `Match exec "test %n = nowhere"\n Port 1\nHost *\nInclude conf.d/*.conf\n IdentityFile ${lab.keyFile}`,
      "conf.d/web.conf": `Host web far\n HostName ${lab.address}\n Port 2222\n User ann
        Host web\n ProxyJump door
        Host far\n ProxyJump door,root@${lab.address}:22
        Host door\n HostName ${bastion.address}\n Port 2200\n User jump`,
    });
    const run = newRun();
    expect(await run.check({}, { host: "web" })).toEqual([]);
    const host = await run.connect({ address: "web" });
    expect([host.label, await whoami(host)]).toEqual([`ann@${lab.address}:2222`, "ann"]);
    expect(await cameFrom(host)).toBe(bastion.address);
    expect(await cameFrom(run.connect({ address: "far" }))).toBe(lab.address);
    expect(bastionLogins(run)).toHaveLength(1);
  });

  test("a ProxyCommand decides which host is reached, as it does for ssh, and ends with the connection", async () => {
    const home = tempDir();
    const jump = `ssh -F none -i ${lab.keyFile} -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -p 2200`;
    const relay = `echo $$ "$@" >${home}/ran; exec ${jump} -W ${lab.address}:$2 jump@${bastion.address}`;
    writeTree(home, { relay, ".ssh/config": `ProxyCommand sh ${home}/relay %h %p %r 100%%` });
    vi.stubEnv("HOME", home);
    // At that address, a direct connection would reach the bastion itself.
    const host = await connect(bastion, { ssh_username: ["ann"], ssh_port: 2222 });
    const file = { path: "/tmp/proxied", mode: 0o600, content: "x".repeat(3_000_000) };
    expect((await host.upload([file], { ...step, after: "cat /tmp/proxied" })).stdout).toHaveLength(3_000_000);
    expect((await host.run("hostname", step)).stdout).toBe(`${lab.hostname}\n`);
    const [pid, ...words] = readFileSync(join(home, "ran"), "utf8").trim().split(" ");
    expect(words).toEqual([bastion.address, "2222", "ann", "100%"]);

    const lost = await failure(host.run("echo; sleep 60", { ...step, onOutput: () => process.kill(Number(pid)) }));
    expect([lost.code, await whoami(host)]).toEqual(["ssh-connection-lost", "ann"]);
    const [second] = readFileSync(join(home, "ran"), "utf8").split(" ");
    host.close();
    await expect.poll(() => existsSync(`/proc/${second}`), { timeout: 30_000 }).toBe(false);
  });

  test.each([
    ["sh -c 'echo TargetNotConnected >&2; exit 9'", "ssh-proxy-failed", /TargetNotConnected/, /code 9.*Tried/],
    ["no-such-program %h", "ssh-proxy-not-run", /not found/, /could not be run\.$/],
  ])(
    "the ProxyCommand %s fails in its own words, and nothing is dialled directly",
    async (command, code, output, message) => {
      vi.stubEnv("HOME", tempDir({ ".ssh/config": `ProxyCommand ${command}` }));
      expect(await failure(connect(lab, { ssh_connect_timeout: 2 }))).toMatchObject({
        code,
        output: expect.stringMatching(output),
        message: expect.stringMatching(message),
      });
    },
  );
});
