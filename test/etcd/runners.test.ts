// Runners that share their state in etcd. They share a state folder too, as that is where the sandbox's machines are.
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, vi } from "vitest";
import { startEtcd } from "../lab/etcd.js";
import { tempDir, testWith } from "../lab/index.js";
import { signal, storeOf } from "../store/support.js";
import { cliIn, configWith } from "./support.js";

const MINUTES = 60_000;
const eventually = (probe) => vi.waitFor(probe, { timeout: 5 * MINUTES, interval: 250 });

/** A map of sandbox machines whose deploy scripts wait until the gate is opened. */
async function fleetOf(size, shared) {
  const names = Array.from({ length: size }, (_, n) => `m${n + 10}`);
  const notes = tempDir({ gate: "", begun: "" });
  const script = `#!/bin/sh
echo {{ vm.name }} >> ${notes}/begun
while [ -e ${notes}/gate ]; do sleep 0.3; done
sandbox-bootstrap "$@"
`;
  const opts = { shared, state_store: "shared", "etcd.returner": "shared", parallel: true, pool_size: 2 };
  const configDir = configWith(opts, {
    "cloud.providers": "box: {driver: sandbox}",
    "cloud.profiles": "web: {provider: box, script: gated}",
    "cloud.deploy.d/gated.sh": script,
    "fleet.map": JSON.stringify({ web: names }),
  });
  // Each in a session of its own: job control hangs up a stopped process whose group loses its shell.
  const cli = cliIn(configDir, { detached: true });
  const map = ["-y", "-m", join(configDir, "fleet.map")];
  const store = await storeOf({ opts, run: { state_store: "shared" } });
  const openGate = () => rmSync(join(notes, "gate"), { force: true });
  const runners = [];
  const sandbox = join(configDir, "state/providers/box.sandbox");
  onTestFinished(async () => {
    openGate();
    for (const { child } of runners) child.kill("SIGKILL");
    await cli("-d", ...map);
  }, 5 * MINUTES);
  return {
    names,
    cli,
    openGate,
    apply() {
      runners.push(cli(...map));
      return runners.at(-1);
    },
    begun: () => readFileSync(join(notes, "begun"), "utf8").split("\n").filter(Boolean),
    records: async () => Object.fromEntries((await store.list(signal)).records.map((record) => [record.name, record])),
    hosts: () => readdirSync(join(sandbox, "hosts")).sort(),
    acceptedKeys: () => readdirSync(join(sandbox, "master/etc/salt/pki/master/minions")).sort(),
  };
}

const allVerified = (names) => Object.fromEntries(names.map((name) => [name, { verified: "ping" }]));

testWith("etcd")(
  "three runners share a map of 30, though one is killed, one is paused past its lease, and etcd's leader stops",
  async () => {
    const etcd = await startEtcd({ members: 3 });
    const fleet = await fleetOf(30, { ...etcd.profile, "etcd.lock_ttl": 10, "etcd.timeout": 30 });
    const [killed, paused, steady] = [fleet.apply(), fleet.apply(), fleet.apply()];
    await eventually(() => expect(fleet.begun()).toHaveLength(6));
    const begun = await fleet.records();
    const locks = await etcd.etcdctl(["get", "--prefix", "/saltern/locks/", "--print-value-only"]);
    const holders = locks.match(/{[^}]*}/g).map((text) => JSON.parse(text));
    const heldBy = ({ child }) => holders.flatMap(({ pid, name }) => (pid === child.pid ? name : []));
    expect([killed, paused, steady].map((runner) => heldBy(runner).length)).toEqual([2, 2, 2]);

    killed.child.kill("SIGKILL");
    paused.child.kill("SIGSTOP");
    await (await etcd.leader()).stop();
    fleet.openGate();
    const takenOver = await eventually(async () => {
      const records = await fleet.records();
      const lost = heldBy(paused).map((name) => records[name]);
      expect(lost).toMatchObject([{ status: "finished" }, { status: "finished" }]);
      return lost;
    });
    paused.child.kill("SIGCONT");

    const [woken, ended] = await Promise.all([paused, steady]);
    expect(ended, ended.stderr).toMatchObject({ code: 0, result: allVerified(fleet.names) });
    const failures = Object.entries(woken.result).flatMap(([name, { error_code }]) =>
      error_code ? [[name, error_code]] : [],
    );
    expect([woken.code, failures], woken.stderr).toEqual([1, heldBy(paused).map((name) => [name, "lock-lost"])]);
    const records = await fleet.records();
    expect(heldBy(paused).map((name) => records[name])).toEqual(takenOver);
    for (const { name, token, machineId } of Object.values(begun))
      expect(records[name]).toMatchObject({ token, machineId });
    for (const name of fleet.names)
      expect(records[name]).toMatchObject({ status: "finished", machineId: ended.result[name].id });
    const interrupted = [...heldBy(killed), ...heldBy(paused)];
    const undisturbed = (names) => names.filter((name) => !interrupted.includes(name)).sort();
    expect(undisturbed(fleet.begun())).toEqual(undisturbed(fleet.names));
    expect([fleet.hosts(), fleet.acceptedKeys()]).toEqual([fleet.names, fleet.names]);
    expect(await etcd.keys("/saltern/locks/")).toEqual([]);
  },
  15 * MINUTES,
);

testWith("etcd")(
  "etcd going away in mid-run fails the run and lists what exists, and a rerun finishes",
  async () => {
    const etcd = await startEtcd();
    const fleet = await fleetOf(3, etcd.profile);
    const running = fleet.apply();
    await eventually(() => expect(fleet.begun()).toHaveLength(2));
    const begun = await fleet.records();
    await etcd.members[0].stop();
    fleet.openGate();
    const failed = await running;
    await etcd.members[0].start();
    expect(failed.code).toBe(1);
    for (const name of fleet.names) expect(failed.result[name].Error).toContain(etcd.members[0].endpoint);
    for (const { name, machineId } of Object.values(begun))
      expect(failed.result[name].left_behind[0]).toContain(machineId);
    expect([failed.result.m12.left_behind, fleet.hosts()]).toEqual([[], ["m10", "m11"]]);
    expect(failed.stderr).toMatch(/was not written to etcd.*It is kept in .*saltern etcd import returns/s);

    const rerun = await fleet.apply();
    expect(rerun, rerun.stderr).toMatchObject({ code: 0, result: allVerified(fleet.names) });
    for (const { name, machineId } of Object.values(begun)) expect(rerun.result[name].id).toBe(machineId);
    expect([fleet.hosts(), fleet.acceptedKeys()]).toEqual([fleet.names, fleet.names]);
    expect(await fleet.cli("etcd", "import", "returns")).toMatchObject({ code: 0, result: { jobs: { copied: 1 } } });
  },
  5 * MINUTES,
);
