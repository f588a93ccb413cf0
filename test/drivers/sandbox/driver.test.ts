// The sandbox's hosts and master, through the driver's own interface.
import { randomBytes } from "node:crypto";
import { existsSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { loadConfig } from "../../../src/config/load.js";
import { findDriver } from "../../../src/drivers/registry.js";
import definition from "../../../src/drivers/sandbox/index.js";
import { createConnector } from "../../../src/ssh/connector.js";
import { makeLoginKey } from "../../../src/ssh/login-key.js";
import { tempDir, writeTree } from "../../lab/index.js";
import { eventually, textOf } from "../../lab/salt.js";
import { processesNaming } from "./left.js";

const signal = new AbortController().signal;
const ignore = () => {};
const connector = createConnector({ hostKeys: { get: async () => [], set: async () => {} }, report: ignore });
const opened = [];

afterEach(async () => {
  vi.unstubAllEnvs();
  for (const driver of opened.splice(0)) {
    for (const machine of await driver.list()) await driver.destroy({ machine, signal });
    await driver.close();
  }
});

async function sandbox({ stateDir = tempDir(), provider = {}, profile = {} } = {}) {
  const configDir = tempDir({
    "cloud.providers": JSON.stringify({ box: { driver: "sandbox", ...provider } }),
    "cloud.profiles": JSON.stringify({ web: { provider: "box", ...profile } }),
  });
  const config = await loadConfig({ configDir, findDriver, warn: ignore, signal });
  const specOf = async (name) => (await config.fromProfile("web", [name]))[0];
  const events = [];
  const report = (event) => events.push(event);
  const driver = await definition.open((await specOf("any")).provider, { stateDir, report });
  opened.push(driver);
  const create = async (name, token = randomBytes(16).toString("hex")) =>
    driver.create({ spec: await specOf(name), labels: { token }, signal });
  const logIn = async (machine, more = {}) => {
    const { settings } = await specOf(machine.name);
    return connector.connect({ ...driver.access(machine), settings, ...more }, signal);
  };
  const run = async (machine, script) => {
    const host = await logIn(machine);
    return host.run(script, { subject: "a test", timeoutMs: 60_000, signal }).finally(() => host.close());
  };
  const settingsFor = async (name) => driver.settingsFor(await specOf(name), signal);
  return { driver, stateDir, events, specOf, settingsFor, create, logIn, run };
}

test("a host runs commands for its own key alone, with none of our environment and no Salt", async () => {
  const salted = tempDir({ "salt-minion": { content: "", mode: 0o755 }, tool: { content: "echo tool", mode: 0o755 } });
  vi.stubEnv("PATH", `${salted}:${process.env.PATH}`).stubEnv("MY_TOKEN", "private");
  const { create, run, logIn } = await sandbox();
  const machine = await create("web1");
  const ran = await run(machine, 'echo "$PWD$MY_TOKEN"; tool; command -v salt-minion; echo e >/dev/stderr; exit 3');
  expect(ran).toEqual({ code: 3, stdout: `${machine.details.directory}/home\ntool\n`, stderr: "e\n" });
  const keyFile = join(tempDir({ key: { content: makeLoginKey().privateKey, mode: 0o600 } }), "key");
  await expect(logIn(machine, { keyFile })).rejects.toMatchObject({ code: "ssh-key-refused" });
});

test("a token makes one host however often it is asked for, and another token cannot take its name", async () => {
  const { driver, create } = await sandbox();
  const [first, again] = await Promise.all([create("Web 1", "a"), create("Web 1", "a")]);
  expect(again).toEqual(first);
  await expect(create("Web 1", "b")).rejects.toMatchObject({ code: "name-taken" });
  await driver.destroy({ token: "b", signal });
  expect(await driver.list()).toEqual([first]);
  await driver.destroy({ token: "a", signal });
  expect(await driver.list()).toEqual([]);
});

test("destroying a host ends all that it started, and nothing of its neighbour's", async () => {
  const { driver, stateDir, create, run } = await sandbox();
  const [web1, web10] = await Promise.all([create("web1"), create("web10")]);
  const linger = `sh -c 'sleep 600; :' "$HOME" >/dev/null 2>&1 &`;
  for (const machine of [web1, web10]) await run(machine, `nohup ${linger}\nenv -i /bin/${linger}`);
  await driver.destroy({ machine: web1, signal });
  expect(processesNaming(`${web1.details.directory}/`)).toEqual([]);
  expect(processesNaming(`${web10.details.directory}/`).filter((line) => line.includes("sleep 600;"))).toHaveLength(2);
  expect(readdirSync(join(stateDir, "hosts"))).toEqual(["web10"]);
});

test("the master runs while there is a host or a run, and keeps its ports and key", async () => {
  const first = await sandbox();
  const second = await sandbox({ stateDir: first.stateDir });
  const master = join(first.stateDir, "master");
  const [one, two] = await Promise.all([first.settingsFor("a"), second.settingsFor("b")]);
  const key = textOf(join(master, "etc/salt/pki/master/master.pub"));
  expect(two.minion.master_port).toBe(one.minion.master_port);
  expect(first.events).toMatchObject([{ type: "notice", message: expect.stringContaining("stand-in") }]);
  await first.driver.close();
  expect(processesNaming(master)).toHaveLength(1);
  const machine = await second.create("b");
  await second.driver.close();
  expect(processesNaming(master)).toHaveLength(1);
  await second.driver.destroy({ machine, signal });
  await second.driver.close();
  expect(processesNaming(first.stateDir)).toEqual([]);
  expect((await first.settingsFor("a")).minion).toEqual(one.minion);
  expect(textOf(join(master, "etc/salt/pki/master/master.pub"))).toBe(key);
});

test("a sandbox whose folder is deleted ends by itself", async () => {
  const { stateDir, settingsFor, create, run } = await sandbox();
  await settingsFor("web1");
  await run(await create("web1"), "sleep 600 >/dev/null 2>&1 &");
  opened.length = 0;
  rmSync(stateDir, { recursive: true });
  await eventually(() => processesNaming(stateDir)).toEqual([]);
});

test("a master that cannot start says why, and leaves no process", async () => {
  const { driver, stateDir, settingsFor } = await sandbox({ provider: { master_config: { publish_port: -1 } } });
  await expect(settingsFor("a")).rejects.toMatchObject({
    code: "sandbox-daemon-failed",
    message: expect.stringContaining("port"),
  });
  await driver.close();
  expect(processesNaming(stateDir)).toEqual([]);
});

test.each([
  ["the real bootstrap", { script: "bootstrap-salt" }, "real-bootstrap-in-sandbox"],
  ["another Salt than its provider's", { salt: "real", script: "own" }, "provider-only-setting"],
])("a profile with %s is refused", async (_what, profile, code) => {
  const { driver, specOf } = await sandbox({ profile });
  expect(await driver.check(await specOf("web1"), signal)).toMatchObject([{ code, at: { line: 1 } }]);
});

test("salt: real with no Salt on PATH is refused before anything starts", async () => {
  const { stateDir, settingsFor } = await sandbox({ provider: { salt: "real" } });
  vi.stubEnv("PATH", tempDir());
  await expect(settingsFor("web1")).rejects.toMatchObject({ problems: [{ code: "salt-not-found" }] });
  expect(existsSync(join(stateDir, "master"))).toBe(false);
});

test("files of format 1 are read", async () => {
  const sample = (name) => textOf(join(import.meta.dirname, "samples", name));
  const { driver, stateDir, settingsFor } = await sandbox({ profile: { make_master: true, deploy: false } });
  writeTree(stateDir, {
    "hosts/web1/.sandbox/host.json": sample("host-1.json"),
    "ports/web1.json": sample("ports-1.json"),
  });
  expect(await driver.list()).toMatchObject([{ name: "web1", phase: "stopped", labels: { profile: "web" } }]);
  expect((await settingsFor("web1")).master).toMatchObject({ publish_port: 14504, ret_port: 14505 });
});
