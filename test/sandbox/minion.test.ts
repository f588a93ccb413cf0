// What saltern relies on from the minion's daemon. Real Salt, when it is on PATH, must pass the same tests.
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { fingerprint } from "../../src/common/salt-keys.js";
import { rootedAt } from "../../src/drivers/sandbox/place.js";
import { runsProgram } from "../../src/sandbox/processes.js";
import { writeTree } from "../lab/index.js";
import {
  connectedPorts,
  eventually,
  keyPair,
  type LabMaster,
  SALT_KINDS,
  saltRoot,
  startMaster,
  startMinion,
  textOf,
} from "../lab/salt.js";

const [ours, other] = await Promise.all([keyPair(), keyPair("other")]);

const portsOf = (minion) => () => (minion.pid() ? connectedPorts(minion.pid()) : []);

async function ask(master, ...args) {
  const { stdout } = await master.run("salt", "--out=json", "--static", "-t", "1", ...args);
  return JSON.parse(stdout.slice(stdout.indexOf("{")));
}

describe.each(SALT_KINDS)("%s minion", (kind) => {
  let master: LabMaster;
  beforeAll(async () => {
    master = await startMaster({ kind });
  });

  test("with an accepted key it subscribes, pins the master, answers, and removes its pidfile when told to stop", async () => {
    const masterKey = textOf(join(master.pkiDir, "master.pub"));
    const config = { master: ["127.0.0.1"], master_finger: fingerprint(masterKey), grains: { roles: ["web"] } };
    const minion = await startMinion(master, "good", { config });
    await eventually(portsOf(minion)).toContain(master.minion.publish_port);
    await eventually(() => ask(master, "-L", "good", "test.ping")).toEqual({ good: true });
    expect(await ask(master, "-G", "roles:web", "test.echo", "hi")).toEqual({ good: "hi" });
    expect(textOf(minion.pidfile)).toMatch(/^\d+$/);
    expect(textOf(join(minion.configDir, "pki/minion/minion_master.pub")).trim()).toBe(masterKey.trim());
    process.kill(minion.pid());
    await eventually(() => existsSync(minion.pidfile)).toBe(false);
    expect((await minion.run("salt-call", "test.ping")).code).toBe(0);
  });

  test("with an unknown key it waits on the return port alone, until the key is accepted", async () => {
    const minion = await startMinion(master, "new", { filed: {} });
    await eventually(minion.log).toContain("The Salt Master has cached the public key for this node");
    expect(textOf(join(master.pkiDir, "minions_pre/new"))).toBe(ours.publicKey);
    await eventually(portsOf(minion)).toContain(master.minion.master_port);
    expect(portsOf(minion)()).not.toContain(master.minion.publish_port);
    expect((await master.run("salt-key", "-y", "-a", "new")).code).toBe(0);
    await eventually(portsOf(minion)).toContain(master.minion.publish_port);
    await minion.stop();
  });

  test.each([
    ["differs from the accepted one", "denied", { minions: other }, ["denied"]],
    ["is both rejected and accepted", "rejected", { minions: ours, minions_rejected: ours }, []],
  ])("with a key that %s it is refused, yet stays alive", async (_what, id, filed, denied) => {
    const minion = await startMinion(master, id, { filed });
    await eventually(minion.log).toContain("The Salt Master has rejected this minion's public key");
    expect(master.keys("minions_denied").filter((each) => each === id)).toEqual(denied);
    expect(runsProgram(minion.pid(), "salt-minion")).toBe(true);
    expect(portsOf(minion)()).not.toContain(master.minion.publish_port);
    await minion.stop();
  });

  test.each([
    [
      "another master_finger",
      { config: { master_finger: fingerprint(other.publicKey) } },
      "Does not match the authenticating master's key",
    ],
    ["another master's cached key", { keys: { "minion_master.pub": other.publicKey } }, "The master key has changed"],
  ])("with %s it does not trust the master", async (_what, options, words) => {
    const minion = await startMinion(master, "wary", options);
    await eventually(minion.log).toContain(words);
    await minion.stop();
  });

  test("it takes states, pillar and custom modules from the master", async () => {
    writeTree(master.fileRoot, {
      "_modules/far.py": 'def port():\n    return __pillar__["port"]\n',
      "ok.sls": "fine: test.nop",
    });
    writeTree(master.pillarRoot, { "top.sls": "base: {served: [app]}", "app.sls": "port: 80" });
    const minion = await startMinion(master, "served");
    await eventually(() => ask(master, "served", "test.ping")).toEqual({ served: true });
    await eventually(() => ask(master, "served", "saltutil.sync_modules")).toEqual({ served: ["modules.far"] });
    await eventually(() => ask(master, "served", "far.port")).toEqual({ served: 80 });
    const { stdout } = await minion.run("salt-call", "--out=json", "state.apply", "ok");
    expect(JSON.parse(stdout).local).toMatchObject({ "test_|-fine_|-fine_|-nop": { result: true } });
    expect(await ask(master, "served", "cmd.run", "sleep 1.5; echo late")).toEqual({ served: "late" });
    await minion.stop();
  });

  test("network.wol sends a magic packet", async () => {
    const listener = createSocket("udp4").bind(0, "127.0.0.1");
    await once(listener, "listening");
    const received = once(listener, "message");
    const place = await saltRoot(kind);
    writeTree(place.configDir, { minion: JSON.stringify({ ...rootedAt(place.root), id: "waker" }) });
    const where = ["bcast=127.0.0.1", `destport=${listener.address().port}`];
    expect((await place.run("salt-call", "--local", "network.wol", "0a-00-27-13-69-77", ...where)).code).toBe(0);
    expect((await received)[0].toString("hex")).toBe("ff".repeat(6) + "0a0027136977".repeat(16));
    listener.close();
  });

  test("it comes back after the master restarts", async () => {
    const minion = await startMinion(master, "loyal");
    await eventually(() => ask(master, "loyal", "test.ping")).toEqual({ loyal: true });
    const pid = minion.pid();
    await master.stop();
    await master.start();
    await eventually(() => ask(master, "loyal", "test.ping")).toEqual({ loyal: true });
    expect(minion.pid()).toBe(pid);
    await Promise.all([minion.stop(), master.stop()]);
  });
});

describe("the stand-in's own minion", () => {
  let master: LabMaster;
  beforeAll(async () => {
    master = await startMaster({ kind: "stand-in" });
  });

  test("the accepted public key is no use without its private half", async () => {
    const minion = await startMinion(master, "halved", { keys: { "minion.pem": other.privateKey } });
    await eventually(minion.log).toContain("private key does not match");
    expect(await ask(master, "halved", "test.ping")).toEqual({});
  });

  test("a minion whose accepted key was replaced gets jobs until salt-key deletes any key", async () => {
    await startMinion(master, "replaced");
    await eventually(() => ask(master, "replaced", "test.ping")).toEqual({ replaced: true });
    writeTree(master.pkiDir, { "minions/replaced": other.publicKey });
    expect(await ask(master, "replaced", "test.ping")).toEqual({ replaced: true });
    writeTree(master.pkiDir, { "minions_denied/any": other.publicKey });
    await master.run("salt-key", "-y", "-d", "any");
    expect(await ask(master, "replaced", "test.ping")).toEqual({});
  });

  test("system.reboot restarts the daemon and nothing else", async () => {
    const minion = await startMinion(master, "restarted");
    const pid = minion.pid();
    await eventually(() => ask(master, "restarted", "system.reboot")).toEqual({ restarted: "" });
    await eventually(() => [0, pid].includes(minion.pid())).toBe(false);
    await eventually(() => ask(master, "restarted", "test.ping")).toEqual({ restarted: true });
  });
});
