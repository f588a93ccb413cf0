// The samples are what earlier versions wrote, and never change. etcd's values in them have a character for each byte.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Jobs } from "../../src/store/jobs.js";
import { startEtcd } from "../lab/etcd.js";
import { tempDir, testWith } from "../lab/index.js";
import sample from "./samples/format-1.json" with { type: "json" };
import sample2 from "./samples/records-2.json" with { type: "json" };
import saltReturn from "./samples/salt-3006-return.json" with { type: "json" };
import { inFiles, jobsOf, lockOf, put, signal, storeOf } from "./support.js";

const { record, hostKey, job, events } = sample;

async function expectSampleIn(config) {
  const [store, jobs] = await Promise.all([storeOf(config), jobsOf(config)]);
  expect(await store.list(signal)).toEqual({ records: [record], damaged: [] });
  expect(await store.get(record, signal)).toEqual(record);
  expect(await store.hostKeys.get(hostKey.identity, signal)).toEqual(hostKey.keys);
  expect(await jobs.get(job.jid, signal)).toEqual(job);
  await expect(lockOf(store, "web2")).rejects.toThrow(`ci@runner1 (pid 4242, job ${job.jid}, since ${job.startedAt})`);
}

async function writeSampleTo(config) {
  const store = await storeOf(config);
  await put(store, record);
  await store.hostKeys.set(hostKey.identity, hostKey.keys, signal);
}

test("files of format 1 are read", async () => {
  const folder = tempDir({ ...sample.files, "locks/web2/0123456789abcdef01234567.json": sample.lock });
  await expectSampleIn(inFiles(folder));
  expect(new Jobs(folder).readFile(job.jid).unsent).toEqual(events);
});

test("records of format 2 are read, and are written as they were", async () => {
  const records = Object.values(sample2).map((text) => JSON.parse(text));
  expect(await (await storeOf(inFiles(tempDir(sample2)))).list(signal)).toEqual({ records, damaged: [] });
  const folder = tempDir();
  for (const one of records) await put(await storeOf(inFiles(folder)), one);
  for (const [path, text] of Object.entries(sample2))
    expect(JSON.parse(readFileSync(join(folder, path), "utf8"))).toEqual(JSON.parse(text));
});

test("a record of format 1, and all else, is still written in format 1", async () => {
  const folder = tempDir();
  await writeSampleTo(inFiles(folder));
  await new Jobs(folder).saveFile(job, events);
  const paths = readdirSync(folder, { recursive: true }).filter((path) => path.endsWith(".json"));
  expect(Object.fromEntries(paths.map((path) => [path, readFileSync(join(folder, path), "utf8")]))).toEqual(
    sample.files,
  );
});

test("a lock, a host key or a job of a newer format is refused", async () => {
  const newer = '{"format": 2}';
  const config = inFiles(tempDir({ "locks/a/1.json": newer, "host-keys/a.json": newer, "jobs/1.json": newer }));
  const [store, jobs] = await Promise.all([storeOf(config), jobsOf(config)]);
  await expect(lockOf(store, "a")).rejects.toMatchObject({ code: "lock-too-new" });
  await expect(store.hostKeys.get("a", signal)).rejects.toMatchObject({ code: "host-keys-too-new" });
  await expect(jobs.get("1", signal)).rejects.toMatchObject({ code: "job-too-new" });
});

testWith("etcd")("etcd's keys of format 1 are still written, and are read, as are those of Salt 3006", async () => {
  const etcd = await startEtcd();
  const opts = { shared: etcd.profile, "etcd.returner": "shared" };
  const config = () => ({ opts, run: { state_dir: tempDir(), state_store: "shared" } });
  await writeSampleTo(config());
  await (await jobsOf(config())).finish(job, events, signal);
  const { kvs } = JSON.parse(await etcd.etcdctl(["get", "--prefix", "/", "-w", "json"]));
  expect(Object.fromEntries(kvs.map(({ key, value }) => [atob(key), atob(value)]))).toEqual(sample.etcd);

  await etcd.etcdctl(["del", "--prefix", "/"]);
  const old = Object.entries({ ...sample.etcd, ...saltReturn, "/saltern/locks/web2": sample.lock });
  await Promise.all(old.map(([key, value]) => etcd.etcdctl(["put", key], Buffer.from(value, "latin1"))));
  await expectSampleIn(config());
  const salts = await jobsOf(inFiles(tempDir(), { ...opts, "etcd.returner_root": "/old" }));
  const [{ jid }] = await salts.list(signal);
  expect(await salts.get(jid, signal)).toMatchObject({
    fun: "test.echo",
    ok: true,
    machines: { old1: { result: "grüß" } },
  });
});
