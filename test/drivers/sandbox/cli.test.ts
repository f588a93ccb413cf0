// The sandbox as a user meets it, with the stand-in and, when it is on PATH, real Salt.
import { existsSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { CHECKOUT, CLI, runCli, startHost, tempDir, testWith } from "../../lab/index.js";
import { connectedPorts, eventually, SALT_KINDS, textOf } from "../../lab/salt.js";
import { processesNaming } from "./left.js";

const EXAMPLE = join(CHECKOUT, "profiles/sandbox");
const MINUTES = 60_000;

function cliIn(configDir, stateDir) {
  return async (...args) => {
    const ran = await runCli(["-c", configDir, "--out", "json", "-y", ...args], {
      env: { SALTERN_STATE_DIR: stateDir },
    });
    expect(ran.stdout, ran.stderr).not.toBe("");
    return { ...ran, result: JSON.parse(ran.stdout) };
  };
}

test("the example profiles do what they say, in two runs at once", async () => {
  const stateDir = tempDir();
  const cli = cliIn(EXAMPLE, stateDir);
  const [custom, broken] = await Promise.all([cli("-p", "custom", "web1"), cli("-p", "broken", "web2")]);
  expect(custom).toMatchObject({ code: 0, result: { web1: { deployed: true, verified: "ping" } } });
  expect(custom.stderr).toMatch(/stand-in.*Setting up web1/s);
  expect(broken).toMatchObject({ code: 1, result: { web2: { failed_step: "verify", left_behind: [] } } });
  expect((await cli("-d", "web1")).code).toBe(0);
  expect(processesNaming(stateDir)).toEqual([]);
});

describe.each(SALT_KINDS)("with %s Salt", (salt) => {
  const configDir = tempDir({
    "cloud.providers": `box: {driver: sandbox, salt: ${salt}}`,
    "cloud.profiles": `web: {provider: box, verify_timeout: 300}
syndic: {extends: web, make_master: true, minion: {master: above}, master: {syndic_master: above, worker_threads: 3}}`,
  });

  test(
    "a host under a long, odd path is verified, again after a reboot, and leaves nothing",
    async () => {
      const stateDir = join(tempDir(), "it's a $long path, é".repeat(4), "a/b/c");
      const cli = cliIn(configDir, stateDir);
      const made = await cli("-p", "web", "web1");
      expect(made).toMatchObject({ code: 0, result: { web1: { verified: "ping" } } });
      expect(made.stderr.includes("not Salt itself")).toBe(salt === "stand-in");
      const link = /\/tmp\/saltern-\w+/.exec(textOf(join(made.result.web1.directory, "etc/salt/minion")))[0];
      expect((await cli("-a", "reboot", "web1")).code).toBe(0);
      expect(await cli("verify", "web1")).toMatchObject({ code: 0 });
      expect((await cli("-d", "web1")).code).toBe(0);
      expect([processesNaming(stateDir), existsSync(link)]).toEqual([[], false]);
    },
    5 * MINUTES,
  );

  test(
    "a map's new master has its minions' keys, and they answer it",
    async () => {
      const stateDir = tempDir();
      const cli = cliIn(configDir, stateDir);
      const map = ["-P", "-m", join(EXAMPLE, "fleet.map")];
      const made = await cli(...map);
      const pinged = { verified: "ping" };
      expect(made).toMatchObject({ code: 0, result: { salt1: pinged, db: pinged, app: pinged } });
      const { directory } = made.result.salt1;
      expect(readdirSync(join(directory, "etc/salt/pki/master/minions")).sort()).toEqual(["app", "db", "salt1"]);
      expect((await cli("-d", ...map)).code).toBe(0);
      expect([processesNaming(stateDir), readdirSync(dirname(directory))]).toEqual([[], []]);
    },
    10 * MINUTES,
  );

  test(
    "a syndic runs beside its own master, and signs in to the sandbox's",
    async () => {
      const stateDir = tempDir();
      const cli = cliIn(configDir, stateDir);
      const made = await cli("-p", "syndic", "relay");
      expect(made).toMatchObject({ code: 0, result: { relay: { verified: "ping" } } });
      const pid = textOf(join(made.result.relay.directory, "var/run/salt-syndic.pid"));
      const above = JSON.parse(textOf(join(made.result.relay.directory, "../../master/ports.json")));
      await eventually(() => connectedPorts(Number(pid))).toContain(above.publish_port);
      expect((await cli("-d", "relay")).code).toBe(0);
      expect(processesNaming(stateDir)).toEqual([]);
    },
    5 * MINUTES,
  );
});

testWith("root")("a user who is not root needs nothing but Node", async () => {
  const host = await startHost({ users: { ann: {} }, sshd: false });
  const cli = (args) => host.must(`runuser -l ann -c '/usr/local/bin/node ${CLI} -c ${EXAMPLE} --out json -y ${args}'`);
  expect(JSON.parse(await cli("-p web web1"))).toMatchObject({ web1: { verified: "ping" } });
  await cli("-d web1");
  expect((await host.exec("ps -u ann -o stat=,args=")).stdout).not.toMatch(/^[^Z]/m);
});
