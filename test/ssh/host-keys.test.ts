import { join } from "node:path";
import { beforeAll, expect, test, vi } from "vitest";
import { makeLoginKey } from "../../src/ssh/login-key.js";
import { describeWith, type LabHost, succeed, tempDir } from "../lab/index.js";
import { connect, failure, newRun, signal, startHost, whoami } from "./support.js";

const OTHER_KEY = makeLoginKey().publicKey.split(" ", 2).join(" ");
const knownHosts = (text) => join(tempDir({ known_hosts: text }), "known_hosts");
const strict = (text) => ({ host_key_policy: "strict", known_hosts_file: knownHosts(text) });
const codeOf = async (work) => (await failure(work)).code;

describeWith("root")("host keys", () => {
  let lab: LabHost;
  beforeAll(async () => {
    lab = await startHost({
      users: { ann: { password: "a secret" } },
      sshdConfig: "Port 2222\nLogLevel DEBUG\nHostKey /etc/ssh/ecdsa\nHostKey /etc/ssh/rsa",
      setup: "ssh-keygen -q -t ecdsa -N '' -f /etc/ssh/ecdsa; ssh-keygen -q -t rsa -b 1024 -N '' -f /etc/ssh/rsa",
    });
  });
  const withOldKey = (identity = `${lab.address}:22`) => newRun(new Map([[identity, [OTHER_KEY]]]));

  test("a key is remembered once a login has worked", async () => {
    const run = newRun();
    await failure(run.connect(lab, { ssh_username: ["nobody-here"] }));
    expect(run.memory.size).toBe(0);
    await run.connect(lab);
    expect([...run.memory]).toEqual([[`${lab.address}:22`, [lab.hostKey]]]);
    expect(await whoami(newRun(run.memory).connect(lab))).toBe("root");
  });

  test("a changed key stops us at once, before the server hears even the login name", async () => {
    const run = withOldKey();
    const login = { key_filename: undefined, ssh_username: ["ann"], password: "a secret" };
    const error = await failure(run.connect(lab, login, { booting: true }));
    const [, fingerprint] = (await lab.must("ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub")).split(" ");
    expect(error).toMatchObject({ code: "ssh-host-key-changed", message: expect.stringContaining(fingerprint) });
    expect(await lab.read("/var/log/sshd.log")).not.toContain("for user ann");
    expect([run.traced("login").length, [...run.memory.values()]]).toEqual([1, [[OTHER_KEY]]]);

    vi.stubEnv("HOME", tempDir({ ".ssh/known_hosts": error.fix.split("\n").at(-1) }));
    expect(await whoami(run.connect(lab, login))).toBe("ann");
    expect(await lab.read("/var/log/sshd.log")).toContain("for user ann");
    expect([...run.memory.values()]).toEqual([[lab.hostKey]]);
  });

  test("off takes any key and remembers none", async () => {
    const run = withOldKey();
    expect(await whoami(run.connect(lab, { host_key_policy: "off" }))).toBe("root");
    expect([...run.memory.values()]).toEqual([[OTHER_KEY]]);
  });

  test("a new cloud machine at a reused address has not changed its key, but the same machine has", async () => {
    const settings = { known_hosts_file: knownHosts(`${lab.address} ${OTHER_KEY}`) };
    const run = withOldKey();
    expect(await whoami(run.connect(lab, settings, { identity: "i-new", booting: true }))).toBe("root");
    expect(await whoami(run.connect(lab, settings, { identity: "i-new" }))).toBe("root");
    expect(await codeOf(withOldKey("i-old").connect(lab, {}, { identity: "i-old" }))).toBe("ssh-host-key-changed");
    expect(await codeOf(connect(lab, settings))).toBe("ssh-host-key-changed");
  });

  test("strict reads hashed entries, with a port, and asks for the type of key that it knows", async () => {
    const settings = strict(`[${lab.address}]:2222 ${await lab.read("/etc/ssh/ecdsa.pub")}`);
    await succeed("ssh-keygen", ["-H", "-f", settings.known_hosts_file]);
    expect(await whoami(connect(lab, { ...settings, ssh_port: 2222 }))).toBe("root");
    expect(await codeOf(connect(lab, settings))).toBe("ssh-host-key-unknown");
  });

  test("strict refuses a key that was only seen before, another key, and a revoked one", async () => {
    const run = newRun();
    await run.connect(lab);
    expect(await codeOf(run.connect(lab, strict("")))).toBe("ssh-host-key-unknown");
    expect(await codeOf(run.connect(lab, strict(`10.* ${OTHER_KEY}`)))).toBe("ssh-host-key-changed");
    const revoked = strict(`${lab.address} ${lab.hostKey}\n@revoked * ${lab.hostKey}`);
    expect(await codeOf(run.connect(lab, revoked))).toBe("ssh-host-key-revoked");
  });

  test("strict waits for the cloud's keys, and still knows them when the console has lost them", async () => {
    const [run, answers] = [newRun(), [[], [lab.hostKey]]];
    const machine = { identity: "i-1", hostKeys: async () => answers.shift() ?? [] };
    const stale = strict(`${lab.address} ${OTHER_KEY}`);
    expect(await whoami(run.connect(lab, stale, { ...machine, booting: true }))).toBe("root");
    expect(await whoami(run.connect(lab, stale, machine))).toBe("root");
    expect(await codeOf(connect(lab, stale, machine))).toBe("ssh-host-key-unpublished");
    const other = { ...machine, booting: true, hostKeys: async () => [OTHER_KEY] };
    expect(await codeOf(connect(lab, strict(""), other))).toBe("ssh-host-key-changed");
  });

  test("with no key remembered, a cloud machine's is checked against what its cloud has published", async () => {
    const machine = (hostKeys) => ({ identity: "i-1", hostKeys });
    const other = machine(async () => [OTHER_KEY]);
    const error = await failure(connect(lab, {}, other));
    expect(error).toMatchObject({
      code: "ssh-host-key-changed",
      message: expect.stringContaining("its cloud publishes"),
    });
    expect(await whoami(connect(lab, { known_hosts_file: knownHosts(error.fix.split("\n")[1]) }, other))).toBe("root");

    const [run, silent] = [newRun(), vi.fn(async () => [])];
    for (const _ of [1, 2]) await run.connect(lab, {}, machine(silent));
    expect([silent.mock.calls.length, run.memory.get("i-1")]).toEqual([1, [lab.hostKey]]);

    const denied = newRun();
    await denied.connect(
      lab,
      {},
      machine(() => Promise.reject(new Error("Not authorized."))),
    );
    expect(denied.events.filter(({ problem }) => problem?.code === "host-key-not-checked")).toHaveLength(1);
  });

  const withConfig = (config, files = {}) => vi.stubEnv("HOME", tempDir({ ".ssh/config": config, ...files }));

  test.each(["yes", "ask"])(
    "StrictHostKeyChecking %s refuses an unknown key, unless a setting beats it",
    async (word) => {
      withConfig(`StrictHostKeyChecking ${word}`);
      expect(await codeOf(connect(lab))).toBe("ssh-host-key-unknown");
      expect(await whoami(connect(lab, { host_key_policy: "accept-new" }))).toBe("root");
    },
  );

  test("StrictHostKeyChecking no lets a changed key pass with a warning, and sends it no password", async () => {
    withConfig("StrictHostKeyChecking no");
    const run = withOldKey();
    expect(await whoami(run.connect(lab))).toBe("root");
    expect(run.events).toContainEqual({
      type: "warning",
      problem: expect.objectContaining({ code: "ssh-host-key-changed" }),
    });
    const error = await failure(
      run.connect(lab, { key_filename: undefined, ssh_username: ["ann"], password: "a secret" }),
    );
    expect([error.message, [...run.memory.values()]]).toEqual([
      expect.stringContaining("not sent the password"),
      [[OTHER_KEY]],
    ]);
  });

  test("the other options on host keys are followed", async () => {
    withConfig("RevokedHostKeys ~/revoked", { revoked: `${lab.hostKey} old` });
    expect(await codeOf(connect(lab))).toBe("ssh-host-key-revoked");
    withConfig("GlobalKnownHostsFile ~/all", { all: `${lab.address} ${OTHER_KEY}` });
    expect(await codeOf(connect(lab))).toBe("ssh-host-key-changed");
    withConfig("HostKeyAlgorithms rsa-*\nRequiredRSASize 1025");
    expect((await failure(connect(lab))).message).toContain("has 1024 bits");
    withConfig("HostKeyAlgorithms -ssh-ed25519");
    const run = newRun();
    await run.connect(lab);
    expect([...run.memory.values()][0][0]).toMatch(/^ecdsa/);
  });

  test("a key that is forgotten is learnt anew", async () => {
    const run = withOldKey();
    await run.connector.forgetHostKey({ host: lab.address, settings: {} }, signal);
    expect(await whoami(run.connect(lab))).toBe("root");
  });

  test("a memory that cannot be asked is not an empty one", async () => {
    const broken = { get: () => Promise.reject(new Error("the store is down")) };
    expect((await failure(newRun(broken).connect(lab))).message).toBe("the store is down");
  });
});
