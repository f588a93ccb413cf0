import { expect, test, vi } from "vitest";
import { newHolder } from "../../src/store/holder.js";
import { sharedEtcd, startEtcd } from "../lab/etcd.js";
import { describeWith } from "../lab/index.js";
import { storeContract } from "./contract.js";
import { aRecord, inEtcd, JID, lockOf, put, signal, startRunner, storeOf } from "./support.js";

const web1 = aRecord("web1");
const eventually = (probe) => vi.waitFor(probe, { timeout: 60_000, interval: 100 });

describeWith("etcd")("the etcd store keeps the contract", () => {
  storeContract(async () => {
    const etcd = await sharedEtcd();
    const config = inEtcd(etcd, { "etcd.lock_ttl": 600 });
    const keyOf = (path) => `${config.opts.shared["etcd.prefix"]}/${path}`;
    return {
      config,
      read: async (path) => (await etcd.etcdctl(["get", "--print-value-only", keyOf(path)])).slice(0, -1),
      write: (path, text) => etcd.etcdctl(["put", keyOf(path)], text),
      evict: (name) => etcd.etcdctl(["del", keyOf(`locks/${name}`)]),
    };
  });
});

describeWith("etcd")("a lock in etcd", () => {
  test("expires under a paused runner, which then cannot write, while a running one keeps its own", async () => {
    const config = inEtcd(await sharedEtcd(), { "etcd.lock_ttl": 8 });
    const store = await storeOf(config);
    const runner = await startRunner(config);
    const older = await lockOf(store, "web2");
    await runner.ask("lock", "web1");
    await runner.ask("save", web1);
    runner.child.kill("SIGSTOP");
    const lock = await eventually(() => lockOf(store, "web1"));
    await lock.save({ ...web1, step: "taken over" });
    await lock.release();
    const stale = runner.ask("save", { ...web1, step: "stale" });
    runner.child.kill("SIGCONT");
    await expect(stale).rejects.toThrow("lock-lost");
    expect(await store.get(web1, signal)).toMatchObject({ step: "taken over" });
    await older.confirm();
    expect(await runner.ask("lock", "web1")).toBe("taken");
  });

  test("tells its holder, unasked, when the lease is gone", async () => {
    const etcd = await sharedEtcd();
    const config = inEtcd(etcd, { "etcd.lock_ttl": 3 });
    const lock = await lockOf(await storeOf(config), "web1");
    const found = await etcd.etcdctl(["get", "-w", "fields", `${config.opts.shared["etcd.prefix"]}/locks/web1`]);
    await etcd.etcdctl(["lease", "revoke", BigInt(/"Lease" : (\d+)/.exec(found)[1]).toString(16)]);
    await eventually(() => expect(lock.lost.reason).toMatchObject({ code: "lock-lost" }));
  });

  test("of another machine is left to its lease", async () => {
    const etcd = await sharedEtcd();
    const store = await storeOf(inEtcd(etcd, { "etcd.prefix": "/far" }));
    const holder = { ...newHolder("web1", JID), host: "runner9", started: "1" };
    await etcd.etcdctl(["put", "/far/locks/web1", JSON.stringify(holder)]);
    await expect(lockOf(store, "web1")).rejects.toThrow("@runner9");
  });

  test("outlives the cluster's leader; with no majority, nothing reads as absent", async () => {
    const etcd = await startEtcd({ members: 3 });
    const leader = await etcd.leader();
    const others = etcd.members.filter((member) => member !== leader);
    const hosts = { "etcd.hosts": [leader, ...others].map(({ endpoint }) => endpoint) };
    const config = inEtcd(etcd, { ...hosts, "etcd.timeout": 30 });
    const store = await storeOf(config);
    const lock = await lockOf(store, "web1");
    await leader.stop();
    await lock.save(web1);
    await put(store, aRecord("web2"));
    expect((await store.list(signal)).records).toEqual([web1, aRecord("web2")]);
    await store.close();

    await others[0].stop();
    const hasty = await storeOf({ ...config, opts: { shared: { ...config.opts.shared, "etcd.timeout": 1 } } });
    const asked = [hasty.get(web1, signal), hasty.list(signal), lockOf(hasty, "web3"), hasty.hostKeys.get("a", signal)];
    const failures = await Promise.allSettled(asked);
    expect(failures.map(({ reason }) => reason?.code)).toEqual(asked.map(() => "etcd-timeout"));
  });
});
