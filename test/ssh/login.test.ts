import { spawn } from "node:child_process";
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { makeLoginKey } from "../../src/ssh/login-key.js";
import { describeWith, type LabHost, succeed, tempDir } from "../lab/index.js";
import { asRoot, connect, failure, newRun, ON_OPENSSH_10, startHost, step, whoami } from "./support.js";

const PASSWORD = `p'a"ss $w\\örd`;
const noKey = { key_filename: undefined };
const strangerKey = () => join(tempDir({ key: makeLoginKey().privateKey }), "key");

describeWith("root")("logging in to OpenSSH", () => {
  let lab: LabHost;
  beforeAll(async () => {
    const user = { password: PASSWORD, sudo: "password" };
    lab = await startHost({
      users: { ann: user, asked: user, both: user, keyed: user, late: { authorizedKeys: [] } },
      sshdConfig: `UsePAM yes
        Match User asked
          PasswordAuthentication no
          KbdInteractiveAuthentication yes
        Match User both
          AuthenticationMethods publickey,password
        Match User keyed
          PasswordAuthentication no`,
      setup: `sed -i '/pam_unix/s/$/ nodelay/' /etc/pam.d/common-auth
        sed -i '/pam_motd/d; /pam_loginuid/d' /etc/pam.d/sshd`,
    });
  });
  const admit = (publicKey) => lab.must("cat >>/root/.ssh/authorized_keys", `${publicKey.trim()}\n`);

  test.each([
    ["a password, which also serves sudo", "ann", noKey],
    ...(ON_OPENSSH_10 ? [] : [["keyboard-interactive", "asked", noKey]]),
    ["a key and then a password", "both", {}],
  ])("with %s", async (_, user, more) => {
    const host = await connect(lab, { ssh_username: [user], password: PASSWORD, ...more });
    expect([await whoami(host), await whoami(host, asRoot)]).toEqual([user, "root"]);
  });

  const pem = (type, options, format, passphrase) => () =>
    generateKeyPairSync(type, options).privateKey.export({
      type: format,
      format: "pem",
      ...(passphrase && { cipher: "aes-256-cbc", passphrase }),
    });
  const [rsa, ec] = [{ modulusLength: 1024 }, { namedCurve: "prime256v1" }];

  test.each([
    ["PKCS#8 RSA", pem("rsa", rsa, "pkcs8")],
    ["encrypted PKCS#8 ECDSA", pem("ec", ec, "pkcs8", "open sesame")],
    ["encrypted PEM RSA", pem("rsa", rsa, "pkcs1", "open sesame")],
    ["freshly made, pasted with Windows line ends", () => `\n${makeLoginKey().privateKey}`.replaceAll("\n", "\r\n")],
  ])("with a key that is %s", async (_, make) => {
    const text = make();
    const dir = tempDir({ key: text, tidy: { content: text.replaceAll("\r", "").trimStart(), mode: 0o600 } });
    await admit(await succeed("ssh-keygen", ["-y", "-P", "open sesame", "-f", join(dir, "tidy")]));
    expect(await whoami(connect(lab, { key_filename: join(dir, "key"), key_passphrase: "open sesame" }))).toBe("root");
  });

  test("with a PKCS#8 ed25519 key", async () => {
    const { privateKey, publicKey } = generateKeyPairSync("ed25519");
    const point = Buffer.from(publicKey.export({ format: "jwk" }).x, "base64url");
    await admit(
      `ssh-ed25519 ${Buffer.concat([Buffer.from("\0\0\0\x0bssh-ed25519\0\0\0 "), point]).toString("base64")}`,
    );
    const key_filename = join(tempDir({ key: privateKey.export({ type: "pkcs8", format: "pem" }) }), "key");
    expect(await whoami(connect(lab, { key_filename }))).toBe("root");
  });

  test("with an encrypted OpenSSH key, and only with its passphrase", async () => {
    const key_filename = join(tempDir(), "key");
    await succeed("ssh-keygen", ["-q", "-t", "ed25519", "-a", "1", "-N", "open sesame", "-f", key_filename]);
    await admit(readFileSync(`${key_filename}.pub`, "utf8"));
    expect(await whoami(connect(lab, { key_filename, key_passphrase: "open sesame" }))).toBe("root");
    for (const key_passphrase of [undefined, "wrong"]) {
      expect(await newRun().check({ key_filename, key_passphrase })).toMatchObject([{ code: "key-passphrase" }]);
    }
  });

  test("with an agent, and with a clear error once that is gone", async () => {
    const socket = join(tempDir(), "agent");
    const agent = spawn("ssh-agent", ["-D", "-a", socket]);
    onTestFinished(() => void agent.kill());
    await once(agent.stdout, "data");
    vi.stubEnv("SSH_AUTH_SOCK", socket);
    await succeed("ssh-add", ["-"], { input: makeLoginKey().privateKey });
    await succeed("ssh-add", [lab.keyFile]);
    expect(await whoami(connect(lab, { ...noKey, ssh_agent: true }))).toBe("root");
    agent.kill();
    await once(agent, "exit");
    expect((await failure(connect(lab, { ...noKey, ssh_agent: true }))).message).toMatch(/Failed to connect to agent/);
  });

  test("over IPv6", async ({ skip }) => {
    skip(!(await lab.exists("/proc/sys/net/ipv6")), "this kernel has no IPv6");
    const host = await connect(lab, {}, { host: lab.address6 });
    expect(host.label).toBe(`root@[${lab.address6}]:22`);
    expect((await host.run("echo $SSH_CONNECTION", step)).stdout).toContain(lab.address6);
  });

  test("each kind of failure has its own code and message, and a refusal is not repeated", async () => {
    // With no PAM there is no keyboard-interactive login.
    const asked = ON_OPENSSH_10 ? "ann" : "asked";
    const run = newRun();
    const errors = await Promise.all(
      [
        { ...noKey, ssh_username: ["ann"], password: "wrong" },
        { ...noKey, ssh_username: [asked], password: "wrong" },
        { key_filename: strangerKey() },
        { ...noKey, ssh_username: ["keyed"], password: PASSWORD },
        { ssh_port: 23, ssh_connect_timeout: 0 },
      ].map((settings) => failure(run.connect(lab, settings))),
    );
    expect(errors.map(({ code, message }) => `${code}: ${message}`)).toEqual([
      `ssh-password-refused: The SSH server at ${lab.address}:22 refused the password for ann.`,
      `ssh-password-refused: The SSH server at ${lab.address}:22 refused the password for ${asked}.`,
      expect.stringMatching(/^ssh-key-refused: .* refused the key \S+key for root\.$/),
      expect.stringMatching(/^ssh-method-refused: .* It takes: publickey\.$/),
      `ssh-port-closed: The connection to ${lab.address}:23 was refused.`,
    ]);
    expect(run.traced("login")).toHaveLength(5);
  });

  test("login names are tried in turn, past one that only prints advice", async () => {
    const key = makeLoginKey();
    await admit(`command="echo Please login as ann; exit 142" ${key.publicKey}`);
    await lab.must("cat >>/home/ann/.ssh/authorized_keys", key.publicKey);
    const key_filename = join(tempDir({ key: key.privateKey }), "key");
    const usernames = ["root", "nobody-here", "ann"];
    expect((await connect(lab, { key_filename }, { usernames })).username).toBe("ann");
    const error = await failure(whoami(connect(lab, { key_filename })));
    expect(error).toMatchObject({ code: "ssh-no-shell", output: "Please login as ann" });
  });

  test("a booting machine's closed port, restarted sshd and refused key are waited out", async () => {
    const run = newRun();
    const tried = (count) => expect.poll(() => run.traced("login").length, { timeout: 30_000 }).toBeGreaterThan(count);
    const refusals = async () => (await lab.read("/var/log/sshd.log")).includes("authenticating user late");
    await lab.stopSshd();
    const host = run.connect(lab, { ssh_username: ["late"] }, { booting: true });
    await tried(1);
    await lab.startSshd();
    await expect.poll(refusals, { timeout: 30_000 }).toBe(true);
    await lab.must("cat >/home/late/.ssh/authorized_keys", lab.publicKey);
    expect(await whoami(host)).toBe("late");

    await lab.stopSshd();
    await lab.dropConnections();
    const next = whoami(host);
    await tried(run.traced("login").length);
    await lab.startSshd();
    expect(await next).toBe("late");
  });

  test("at the deadline comes the last real error, and an abort ends the wait", async () => {
    expect(await failure(connect(lab, { ssh_port: 23, ssh_connect_timeout: 0.5 }))).toMatchObject({
      code: "ssh-port-closed",
      message: expect.stringMatching(/Tried \d+ times/),
    });
    const settings = { key_filename: strangerKey(), wait_for_passwd_maxtries: 2 };
    expect(await failure(connect(lab, settings, { booting: true }))).toMatchObject({
      code: "ssh-key-refused",
      message: expect.stringContaining("Tried 2 times"),
    });
    const stop = AbortSignal.timeout(100);
    expect(await failure(connect(lab, { ssh_port: 23 }, { booting: true }, stop))).toBe(stop.reason);
  });

  test("a host that goes silent is noticed by keepalive", async () => {
    const home = tempDir({ ".ssh/config": "ServerAliveInterval 0.3\nServerAliveCountMax 4" });
    vi.stubEnv("HOME", home);
    const host = await connect(lab);
    const freeze = "kill -STOP $(ps -o ppid= -p $PPID); sleep 60";
    const error = await failure(host.run(freeze, step));
    expect(error).toMatchObject({ code: "ssh-connection-lost", message: expect.stringContaining("Keepalive") });
  });

  test("a server that allows one session at a time still runs everything", async () => {
    const host = await connect(await startHost({ sshdConfig: "MaxSessions 1" }));
    const write = (n) => host.upload([{ path: `/tmp/${n}`, mode: 0o644, content: `é${n}` }], step);
    await Promise.all([1, 2, 3, 4].map(write));
    expect(await host.run("cat /tmp/[1-4] & wait", step)).toEqual({ code: 0, stdout: "é1é2é3é4", stderr: "" });
  });
});

test.each([
  ["says nothing", () => {}, /did not finish within/],
  ["speaks another protocol", (socket) => socket.end("HTTP/1.1 400 Bad Request\r\n\r\n"), /broke off/],
])("a port that %s is not taken for SSH", async (_, serve, message) => {
  const server = createServer((socket) => serve(socket.on("error", () => {}))).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  const settings = { password: "x", ssh_port: server.address().port, hard_timeout: 0.5, ssh_connect_timeout: 0 };
  const error = await failure(connect({ address: "127.0.0.1" }, settings));
  expect(error).toMatchObject({ code: "ssh-handshake-failed", message: expect.stringMatching(message) });
});

test("the offline check names the setting at fault", async () => {
  const key = makeLoginKey();
  const dir = tempDir({ key: key.privateKey, "key.pub": key.publicKey });
  writeFileSync(join(dir, "cut"), key.privateKey.slice(0, 120));
  const good = { key_filename: join(dir, "key") };
  const faults = async (settings, target) =>
    (await newRun().check(settings, target)).map(({ setting, code }) => `${setting.join(".")} ${code}`);
  expect([await faults(good), await faults({ password: "x" }), await faults({}, { keyToCome: true })].flat()).toEqual(
    [],
  );
  for (const [settings, fault] of [
    [{}, "key_filename ssh-no-login"],
    [{ key_filename: join(dir, "none") }, "key_filename key-file-missing"],
    [{ key_filename: dir }, "key_filename key-file-unreadable"],
    [{ key_filename: join(dir, "key.pub") }, "key_filename key-file-invalid"],
    [{ key_filename: join(dir, "cut") }, "key_filename key-file-invalid"],
    [{ ssh_agent: true }, "ssh_agent ssh-agent-missing"],
    [{ ...good, sudo_password: "a\nb" }, "sudo_password sudo-password-invalid"],
    [{ ...good, known_hosts_file: dir }, "known_hosts_file known-hosts-unreadable"],
    [{ ...good, known_hosts_file: `${dir}/no`, host_key_policy: "strict" }, "known_hosts_file known-hosts-missing"],
    [{ ...good, ssh_gateway: "a:b" }, "ssh_gateway ssh-gateway-invalid"],
    [{ password: "x", ssh_gateway: "bastion" }, "ssh_gateway ssh-no-login"],
    [{ ...good, gateway: { ssh_gateway: "b", ssh_gateway_key: "/no" } }, "gateway.ssh_gateway_key key-file-missing"],
  ]) {
    expect(await faults(settings, { host: "web1" })).toEqual([fault]);
  }
});
