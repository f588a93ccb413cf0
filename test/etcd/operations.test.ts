// etcd as clusters are really run: compacted, with narrow roles, short-lived tokens, learners and a quota.
import { once } from "node:events";
import { createServer } from "node:http2";
import { join } from "node:path";
import { beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { EtcdClient, putOp } from "../../src/etcd/client.js";
import { readProfile } from "../../src/etcd/profile.js";
import { startEtcd } from "../lab/etcd.js";
import { describeWith, succeed, tempDir } from "../lab/index.js";
import { etcdOn } from "./support.js";

const { signal } = new AbortController();
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Starts a watch, and gives a function that waits for so many changes and ends it. */
async function watching(etcd, key, options = {}) {
  const [stop, seen, onStart] = [new AbortController(), [], vi.fn()];
  const ended = (async () => {
    for await (const change of etcd.watch(key, { ...options, onStart, signal: stop.signal })) seen.push(change.key);
  })();
  const until = (check) => Promise.race([ended, vi.waitUntil(check, 30_000)]);
  await until(() => onStart.mock.calls.length > 0);
  return async (count) => {
    await until(() => seen.length >= count);
    stop.abort();
    await ended;
    return seen;
  };
}

describeWith("etcd")("a cluster in use", () => {
  let server: Awaited<ReturnType<typeof startEtcd>>;
  const compact = async () => {
    await server.etcdctl(["put", "/elsewhere", "1"]);
    const { header } = JSON.parse(await server.etcdctl(["put", "/elsewhere", "2", "-w", "json"]));
    await server.etcdctl(["compact", "--physical", `${header.revision}`]);
  };
  const as = (user, more = {}) => etcdOn(server, { "etcd.username": user, "etcd.password": user, ...more });

  beforeAll(async () => {
    const key = join(tempDir(), "jwt.key");
    await succeed("openssl", ["ecparam", "-name", "prime256v1", "-genkey", "-noout", "-out", key]);
    const token = `jwt,priv-key=${key},sign-method=ES256,ttl=4s`;
    server = await startEtcd({ password: "root", flags: ["--auth-token", token, "--quota-backend-bytes", "3000000"] });
    const rights = { folder: [["--prefix", "/f/"]], key: [["/k"]], both: [["/b"], ["--prefix", "/b/"]] };
    for (const [name, grants] of Object.entries(rights)) {
      await server.etcdctl(["user", "add", `${name}:${name}`]);
      await server.etcdctl(["role", "add", name]);
      for (const grant of grants) await server.etcdctl(["role", "grant-permission", name, "readwrite", ...grant]);
      await server.etcdctl(["user", "grant-role", name, name]);
    }
  });

  test("a watch goes on through compactions, and one starts on a login that has expired", async () => {
    const [etcd, idle] = [await as("root", { "etcd.timeout": 4 }), await as("root")];
    await idle.get("/w");
    const changes = await watching(etcd, "/w");
    for (const _ of [1, 2, 3, 4, 5]) await Promise.all([compact(), pause(1100)]);
    const later = await watching(idle, "/w");
    await etcd.set("/w", 1);
    expect([await changes(1), await later(1)]).toEqual([["/w"], ["/w"]]);
  });

  test("a watch moves to another member with no change missed, though its start has been compacted away", async () => {
    const cluster = await startEtcd({ members: 3 });
    const [first, second] = cluster.members;
    const changes = await watching(await etcdOn(cluster, { "etcd.timeout": 8 }), "/w");
    await cluster.etcdctl(["put", "/elsewhere", "1"]);
    const { header } = JSON.parse(await cluster.etcdctl(["put", "/elsewhere", "2", "-w", "json"]));
    await pause(6000);
    await cluster.etcdctl(["compact", "--physical", `${header.revision}`]);
    await first.stop();
    await (await etcdOn(cluster, { "etcd.hosts": [second.endpoint], "etcd.timeout": 60 })).set("/w", 1);
    expect(await changes(1)).toEqual(["/w"]);
  });

  test("a listing starts again if its moment is compacted away", async () => {
    const client = new EtcdClient(readProfile({ opts: server.profile }, undefined));
    onTestFinished(() => client.close());
    const puts = Array.from({ length: 300 }, (_, n) => putOp(`/many/${n}`, Buffer.from("v")));
    await client.runAll("fill", puts, signal);
    const ask = client.cluster.ask.bind(client.cluster);
    vi.spyOn(client.cluster, "ask").mockImplementationOnce((...request) => ask(...request).finally(compact));
    expect(await client.list("/many", signal)).toHaveLength(300);
  });

  test("a role on one folder can read, watch and remove it", async () => {
    const etcd = await as("folder");
    expect([await etcd.ls("/f"), await etcd.get("/f", { recurse: true })]).toEqual([{}, undefined]);
    const changes = await watching(etcd, "/f", { recurse: true });
    await etcd.set("/f/a", 1);
    expect([await changes(1), await etcd.rm("/f", { recurse: true })]).toEqual([["/f/a"], { removed: 1 }]);
    await expect(etcd.rm("/k", { recurse: true })).rejects.toMatchObject({ code: "etcd-denied" });
    await expect(etcd.ls("/k")).rejects.toMatchObject({ code: "etcd-denied" });
    await expect(etcd.watch("/k", { recurse: true }).next()).rejects.toMatchObject({ code: "etcd-denied" });
  });

  test("a role on one key can read and remove it", async () => {
    const etcd = await as("key");
    await etcd.set("/k", "value");
    expect([await etcd.ls("/k"), await etcd.get("/k", { recurse: true })]).toEqual([{ "/k": "value" }, { k: "value" }]);
    expect([await etcd.rm("/k"), await etcd.rm("/k")]).toEqual([{ removed: 1 }, { removed: 0 }]);
  });

  test("a role on a key and on its folder sees the changes of both", async () => {
    const etcd = await as("both");
    const changes = await watching(etcd, "/b", { recurse: true });
    for (const key of ["/b", "/b/a"]) await etcd.set(key, 1);
    expect((await changes(2)).sort()).toEqual(["/b", "/b/a"]);
  });

  test("a learner that refuses as etcd 3.6 does is passed over", async () => {
    const refusal = { "grpc-status": "9", "grpc-message": "etcdserver: rpc not supported for learner" };
    const learner = createServer().on("stream", (stream) =>
      stream.on("error", () => {}).respond({ "content-type": "application/grpc", ...refusal }, { endStream: true }),
    );
    onTestFinished(() => void learner.close());
    await once(learner.listen(0, "127.0.0.1"), "listening");
    const etcd = await as("root", {
      "etcd.hosts": [`127.0.0.1:${learner.address().port}`, server.members[0].endpoint],
    });
    expect(await etcd.set("/learnt", 1)).toEqual({ changed: true });
  });

  test("rewriting one key fills the quota, and the manual's recovery works", async () => {
    const etcd = await as("root");
    const fill = async () => {
      for (let n = 0; n < 100; n++) await Promise.all([etcd.set("/big", `${n}`.padEnd(300_000)), pause(20)]);
    };
    await expect(fill()).rejects.toMatchObject({ code: "etcd-full" });
    const [{ Status }] = JSON.parse(await server.etcdctl(["endpoint", "status", "-w", "json"]));
    for (const words of [`compact ${Status.header.revision} --physical`, "defrag --cluster", "alarm disarm"]) {
      await server.etcdctl(words.split(" "));
    }
    expect(await etcd.set("/big", "small")).toEqual({ changed: true });
  });
});
