import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { EtcdClient, putOp } from "../../src/etcd/client.js";
import { readProfile } from "../../src/etcd/profile.js";
import { sharedEtcd } from "../lab/etcd.js";
import { describeWith } from "../lab/index.js";
import { etcdOn, hexOf } from "./support.js";

const { signal } = new AbortController();
const open = async (more = {}, opts = {}) => etcdOn(await sharedEtcd(), more, opts);
const etcdctl = async (args, input?) => (await sharedEtcd()).etcdctl(args, input);

async function setAll(etcd, values) {
  for (const [key, value] of Object.entries(values)) await etcd.set(key, value);
}

describeWith("etcd")("values", () => {
  test("the server under test has no v2 API", async () => {
    const [{ endpoint }] = (await sharedEtcd()).members;
    expect((await fetch(`http://${endpoint}/v2/keys/`)).status).toBe(404);
  });

  test("etcdctl sees what we set, and we see what it put", async () => {
    await (await open({ "etcd.encode_values": false })).set("/v/plain", "grüß\ndich");
    expect(await etcdctl(["get", "--print-value-only", "/v/plain"])).toBe("grüß\ndich\n");
    const etcd = await open();
    for (const text of ["hello", "7", "42", "grüß", "é", '{"a": 1}', ""]) {
      await etcdctl(["put", "/v/put", text]);
      expect(await etcd.get("/v/put")).toBe(text);
    }
  });

  // The bytes are those of Salt 3006's salt.utils.msgpack.dumps.
  test.each([
    ["a568656c6c6f", "hello"],
    ["a0", ""],
    ["cd1f90", 8080],
    ["cb3ff8000000000000", 1.5],
    ["c2", false],
    ["c0", null],
    ["81a1619201a2c3a9", { a: [1, "é"] }],
  ])("Salt's msgpack %s is read and written as %j", async (hex, value) => {
    const etcd = await open();
    await etcdctl(["put", "/v/salt"], Buffer.from(hex, "hex"));
    expect(await etcd.get("/v/salt")).toEqual(value);
    await etcd.set("/v/ours", value);
    expect(await hexOf(await sharedEtcd(), "/v/ours")).toBe(hex);
  });

  test("a lone byte is Salt's number only in a profile that Salt can write with", async () => {
    await etcdctl(["put", "/v/byte", "P"]);
    expect(await (await open()).get("/v/byte")).toBe("P");
    expect(await (await open({ "etcd.require_v2": false })).get("/v/byte")).toBe(80);
  });

  test("whatever is set reads back", async () => {
    const etcd = await open();
    const values = fc.oneof(fc.string({ unit: "binary" }), fc.nat(200), fc.array(fc.oneof(fc.string(), fc.integer())));
    const roundTrip = fc.asyncProperty(values, async (value) => {
      await etcd.set("/v/any", value);
      expect(await etcd.get("/v/any")).toEqual(value);
    });
    await fc.assert(roundTrip, { seed: 7, numRuns: 40 });
  });

  test.each([
    [undefined, "c1ff", "neither msgpack nor UTF-8"],
    [true, "68656c6c6f", "not msgpack"],
    [false, "a568656c6c6f", "not UTF-8"],
  ])("with encode_values %s, %s is undecodable rather than absent", async (encode, hex, words) => {
    await etcdctl(["put", "/v/bad"], Buffer.from(hex, "hex"));
    const message = expect.stringMatching(new RegExp(`/v/bad in etcd at 127.0.0.1:\\d+: it is ${words}`));
    const etcd = await open({ "etcd.encode_values": encode });
    await expect(etcd.get("/v/bad")).rejects.toMatchObject({ code: "etcd-undecodable", message });
  });

  test("set says whether it changed anything, and a TTL ends the key", async () => {
    const etcd = await open();
    const changes = [];
    for (const [value, ttl] of [["a"], ["a"], ["b"], ["b", 600], ["b", 600], ["b"], ["b", 1]]) {
      changes.push((await etcd.set("/v/ttl", value, { ttl })).changed);
    }
    expect(changes).toEqual([true, false, true, true, false, true, true]);
    await vi.waitFor(async () => expect(await etcd.get("/v/ttl")).toBeUndefined(), { timeout: 60_000, interval: 200 });
  });

  test("a value too large for etcd is refused, and says so", async () => {
    const refused = (await open()).set("/v/large", "x".repeat(1_700_000));
    await expect(refused).rejects.toMatchObject({ code: "etcd-failed", message: expect.stringContaining("too large") });
  });
});

describeWith("etcd")("folders", () => {
  test("/p/web1 does not include /p/web10, to get, ls or rm", async () => {
    const etcd = await open();
    await setAll(etcd, { "/p/web1/role": "web", "/p/web1/db/port": 5432, "/p/web10/role": "x", "/p/web1.old": "y" });
    expect(await etcd.get("/p/web1")).toBeUndefined();
    expect(await etcd.get("/p/web1", { recurse: true })).toEqual({ role: "web", db: { port: 5432 } });
    expect(await etcd.ls("/p/web1")).toEqual({ "/p/web1/role": "web", "/p/web1/db/": {} });
    expect(await etcd.ls("/p/web1.old")).toEqual({ "/p/web1.old": "y" });
    expect(await etcd.ls("/p/web")).toEqual({});
    await expect(etcd.rm("/p/web1")).rejects.toMatchObject({ code: "etcd-is-folder" });
    expect(await etcd.rm("/p/web1", { recurse: true })).toEqual({ removed: 2 });
    expect(await etcd.rm("/p/web1")).toEqual({ removed: 0 });
    expect(await (await sharedEtcd()).keys("/p/")).toEqual(["/p/web1.old", "/p/web10/role"]);
  });

  test.each(["", "/", "//"])("rm of %j is refused", async (key) => {
    await expect((await open()).rm(key, { recurse: true })).rejects.toMatchObject({ name: "ConfigError" });
  });

  test("a listing of several pages is whole, and of one moment", async () => {
    const client = new EtcdClient(readProfile({ opts: (await sharedEtcd()).profile }, undefined));
    onTestFinished(() => client.close());
    const keys = Array.from({ length: 700 }, (_, n) => `/many/${1000 + n}`);
    const puts = keys.map((key) => putOp(key, Buffer.from("v")));
    await client.runAll("fill", puts, signal);
    const ask = client.cluster.ask.bind(client.cluster);
    const pages = vi.spyOn(client.cluster, "ask").mockImplementation(async (...request) => {
      const reply = await ask(...request);
      await etcdctl(["del", "/many/1699"]);
      return reply;
    });
    expect((await client.list("/many", signal)).map(({ key }) => key.toString())).toEqual(keys);
    expect(pages.mock.calls.length).toBeGreaterThan(1);
  });

  test("a watch gives every change in its folder in order, across quiet spells, and ends with its signal", async () => {
    const etcd = await open({ "etcd.timeout": 8 });
    const stop = new AbortController();
    const seen = [];
    const onStart = vi.fn();
    const watching = (async () => {
      for await (const change of etcd.watch("/w/a", { recurse: true, onStart, signal: stop.signal })) seen.push(change);
    })();
    await vi.waitFor(() => expect(onStart).toHaveBeenCalled(), 30_000);
    await setAll(etcd, { "/w/a": 1, "/w/a.b": 2, "/w/ab": 3, "/w/a/x": "one" });
    await new Promise((resolve) => setTimeout(resolve, 4200));
    await etcdctl(["del", "/w/a/x"]);
    await vi.waitFor(() => expect(seen).toHaveLength(3), 30_000);
    stop.abort();
    await watching;
    const [[revision]] = onStart.mock.calls;
    expect(seen).toEqual([
      { action: "set", key: "/w/a", value: 1, revision },
      { action: "set", key: "/w/a/x", value: "one", revision: revision + 3 },
      { action: "delete", key: "/w/a/x", value: null, revision: revision + 4 },
    ]);
    await etcdctl(["compact", String(revision + 3)]);
    await expect(etcd.watch("/w/a", { revision }).next()).rejects.toMatchObject({ code: "etcd-compacted" });
  });
});

describeWith("etcd")("pillar", () => {
  const from = (...entries) => open({}, { ext_pillar: entries.map((etcd) => ({ etcd })) });

  test("is each minion's own folder, laid over the entries before it", async () => {
    const etcd = await from("shared root=/pil/all", "shared root=/pil/%(minion_id)s");
    await setAll(etcd, { "/pil/all/db/port": 1, "/pil/all/db/host": "db", "/pil/web1/db/port": "[2]" });
    await setAll(etcd, { "/pil/web10/secret": "not web1's", "/pil/$&/__proto__/a": 1 });
    expect(await etcd.pillar("web1")).toEqual({ db: { host: "db", port: "[2]" } });
    expect(await etcd.pillar("web2")).toEqual({ db: { host: "db", port: 1 } });
    expect(Object.keys(await etcd.pillar("$&"))).toEqual(["db", "__proto__"]);
  });

  test("a key that is also a folder is an error", async () => {
    const etcd = await from("shared root=/clash");
    await setAll(etcd, { "/clash/a": 1, "/clash/a/b": 2 });
    await expect(etcd.pillar("web1")).rejects.toMatchObject({ code: "etcd-key-conflict" });
  });

  test.each([
    [["shared root=/%(id)s"], /cloud:\d+:\d+: ext_pillar has an etcd entry that cannot be read/],
    [["shred"], /cloud:\d+:\d+: There is no etcd profile "shred".*Use one of shared/],
    [[], /ext_pillar has no etcd entry/],
  ])("%j is refused", async (entries, message) => {
    await expect((await from(...entries)).pillar("web1")).rejects.toThrow(message);
  });
});
