import { setTimeout as pause } from "node:timers/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { aRecord, JID, lockOf, put, signal, startRunner, storeOf } from "./support.js";

/**
 * What every store does. `fresh()` gives a new one's `config`, and access behind its back: `read` and `write`
 * for its texts, and `evict(name)` to remove a lock.
 */
export function storeContract(fresh) {
  async function setUp() {
    const place = await fresh();
    return { ...place, store: await storeOf(place.config) };
  }
  const web1 = aRecord("web1");

  test("a new store has nothing, and says so with values", async () => {
    const { store } = await setUp();
    expect(await store.get(web1, signal)).toBeUndefined();
    expect(await store.list(signal)).toEqual({ records: [], damaged: [] });
    expect(await store.hostKeys.get("10.0.0.1:22", signal)).toEqual([]);
  });

  test("a record is saved, changed and removed, and another store sees each", async () => {
    const { store, config } = await setUp();
    const other = await storeOf(config);
    const lock = await lockOf(store, "web1");
    await lock.save(web1);
    expect(await other.get(web1, signal)).toEqual(web1);
    await lock.save({ ...web1, step: "verify", addedLater: [1] });
    expect((await other.list(signal)).records).toEqual([{ ...web1, step: "verify", addedLater: [1] }]);
    await lock.remove(web1);
    await lock.remove(web1);
    expect(await other.list(signal)).toEqual({ records: [], damaged: [] });
  });

  test("saves that overlap land in the order of their calls", async () => {
    const { store } = await setUp();
    const lock = await lockOf(store, "web1");
    await Promise.all(["a", "b", "c", "d"].map((step) => lock.save({ ...web1, step })));
    expect(await store.get(web1, signal)).toMatchObject({ step: "d" });
  });

  test("any name, under any provider, has a record and a lock of its own", async () => {
    const { store } = await setUp();
    const awkward = ["web1", "Web1", "web10", "..", ".", "a/b", "a%2Fb", "../x", "é", "", "x.json", "n".repeat(300)];
    const names = new Set([
      ...awkward,
      "n".repeat(301),
      ...fc.sample(fc.string({ unit: "binary" }), { seed: 5, numRuns: 15 }),
    ]);
    const records = [...names].flatMap((name) => [aRecord(name), aRecord(name, { provider: `${name}/p` })]);
    const locks = new Map();
    for (const name of names) locks.set(name, await lockOf(store, name));
    for (const record of records) await locks.get(record.name).save(record);
    for (const record of records) expect(await store.get(record, signal)).toEqual(record);
    const listed = await store.list(signal);
    expect([new Set(listed.records), listed.damaged]).toEqual([new Set(records), []]);
  });

  test("a record that could not be read back is not written", async () => {
    const { store } = await setUp();
    await expect(put(store, aRecord("web1", { status: "bogus" }))).rejects.toThrow(/status/);
    expect(await store.list(signal)).toEqual({ records: [], damaged: [] });
  });

  test.each([
    ["cut short", JSON.stringify(web1).slice(0, 40), "record-damaged", "not valid JSON"],
    ["blank", " ", "record-damaged", "it is empty"],
    ["without its token", JSON.stringify({ ...web1, token: undefined }), "record-damaged", "token"],
    ["of another machine", JSON.stringify(aRecord("web9")), "record-damaged", '"web9"'],
    ["of a newer format", JSON.stringify({ format: 3 }), "record-too-new", "upgrade"],
  ])("a record %s is reported, hides no other, and is kept", async (_, text, code, words) => {
    const { store, read, write } = await setUp();
    await put(store, aRecord("web2"));
    const lock = await lockOf(store, "web1");
    await lock.save(web1);
    await write("records/east/ec2/web1", text);
    await expect(store.get(web1, signal)).rejects.toMatchObject({ code });
    await expect(lock.save(web1)).rejects.toMatchObject({ code });
    await expect(lock.remove(web1)).rejects.toMatchObject({ code });
    const message = expect.stringMatching(new RegExp(`records/east/ec2/web1.*${words}`));
    expect(await store.list(signal)).toEqual({
      records: [aRecord("web2")],
      damaged: [{ provider: "east", driver: "ec2", name: "web1", message }],
    });
    expect(await read("records/east/ec2/web1")).toBe(text);
  });

  test("host keys are remembered by identity, and damaged ones are not taken for none", async () => {
    const { store, config, write } = await setUp();
    const { hostKeys } = await storeOf(config);
    await store.hostKeys.set("[::1]:22", ["ssh-ed25519 AAAA"], signal);
    expect(await hostKeys.get("[::1]:22", signal)).toEqual(["ssh-ed25519 AAAA"]);
    expect(await hostKeys.get("[::1]:2", signal)).toEqual([]);
    await store.hostKeys.remove("[::1]:22", signal);
    expect(await hostKeys.get("[::1]:22", signal)).toEqual([]);
    await write("host-keys/web1", "{");
    await expect(hostKeys.get("web1", signal)).rejects.toMatchObject({ code: "host-keys-damaged" });
  });

  test("a lock names its holder until it is released, and then writes no more", async () => {
    const { store, config } = await setUp();
    const other = await storeOf(config);
    const lock = await lockOf(store, "web1");
    const heldBy = expect.stringContaining(`(pid ${process.pid}, job ${JID}, since 20`);
    expect(await other.tryLock("web1", "2", signal)).toEqual({ heldBy });
    expect(await store.tryLock("web1", "2", signal)).toEqual({ heldBy });
    await lock.confirm();
    await lock.release();
    const next = await lockOf(other, "web1");
    await lock.release();
    await expect(lock.save(web1)).rejects.toMatchObject({ code: "lock-lost" });
    await next.confirm();
    expect(await store.get(web1, signal)).toBeUndefined();
  });

  test("closing a store frees its locks", async () => {
    const { store, config } = await setUp();
    await lockOf(store, "web1");
    await store.close();
    await (await lockOf(await storeOf(config), "web1")).confirm();
  });

  test("an aborted request takes no lock", async () => {
    const { store } = await setUp();
    await expect(store.tryLock("web1", JID, AbortSignal.abort(new Error("stop")))).rejects.toThrow("stop");
    await (await lockOf(store, "web1")).confirm();
  });

  test("a lock that is gone aborts its signal and removes nothing", async () => {
    const { store, evict } = await setUp();
    const lock = await lockOf(store, "web1");
    await lock.save(web1);
    await evict("web1");
    await expect(lock.remove(web1)).rejects.toMatchObject({ code: "lock-lost" });
    await expect(lock.confirm()).rejects.toMatchObject({ code: "lock-lost" });
    expect(lock.lost.reason).toMatchObject({ code: "lock-lost" });
    expect(await store.get(web1, signal)).toEqual(web1);
  });

  test("a reader sees whole records only, and the lock of a killed writer is taken over at once", async () => {
    const { store, config } = await setUp();
    const runner = await startRunner(config);
    const versions = ["a", "b"].map((letter) => aRecord("web1", { step: letter.repeat(200_000) }));
    await runner.ask("lock", "web1");
    await runner.ask("save", versions[0]);
    void runner.ask("saveInTurn", versions, 1e6);
    for (let changes = 0, last = "a"; changes < 10; await pause(1)) {
      const { records, damaged } = await store.list(signal);
      expect([records.map(({ step }) => step.length), damaged]).toEqual([[200_000], []]);
      if (records[0].step[0] !== last) [changes, last] = [changes + 1, records[0].step[0]];
    }
    expect(await store.tryLock("web1", JID, signal)).toEqual({
      heldBy: expect.stringContaining(`pid ${runner.child.pid},`),
    });
    await runner.kill();
    await put(store, web1);
    expect(await store.list(signal)).toEqual({ records: [web1], damaged: [] });
  });

  test("a paused holder keeps its lock, and cannot write once it was taken from it", async () => {
    const { store, config, evict } = await setUp();
    const runner = await startRunner(config);
    await runner.ask("lock", "web1");
    await runner.ask("save", web1);
    runner.child.kill("SIGSTOP");
    expect(await store.tryLock("web1", JID, signal)).toHaveProperty("heldBy");
    await evict("web1");
    const lock = await lockOf(store, "web1");
    runner.child.kill("SIGCONT");
    await expect(runner.ask("save", { ...web1, step: "stale" })).rejects.toThrow("lock-lost");
    await lock.confirm();
    expect(await store.get(web1, signal)).toEqual(web1);
  });

  test("of processes that contend for a name, a dead holder's included, one at a time has it", async () => {
    const { store, config } = await setUp();
    const [dead, ...runners] = await Promise.all([1, 2, 3, 4].map(() => startRunner(config)));
    await dead.ask("lock", "web1");
    await dead.kill();
    await Promise.all(runners.map((runner) => runner.ask("count", web1, 15)));
    expect(await store.get(web1, signal)).toMatchObject({ count: 45 });
  });
}
