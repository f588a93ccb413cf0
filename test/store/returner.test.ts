import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { openSaltern } from "../../src/index.js";
import { Jobs } from "../../src/store/jobs.js";
import { configWith, etcdIn, etcdOn } from "../etcd/support.js";
import { sharedEtcd } from "../lab/etcd.js";
import { describeWith, freePort, succeed, tempDir, testWith } from "../lab/index.js";
import { aJob, aRecord, inFiles, JID, jobsOf, lockOf, put, signal, storeOf } from "./support.js";

const LATER = "20260101000000000002";
const notices = (count) => Array.from({ length: count }, (_, n) => ({ type: "notice", message: `${n}`, time: "now" }));
let roots = 0;

async function setUp(more = {}) {
  const server = await sharedEtcd();
  const root = `/return${++roots}`;
  const shared = { ...server.profile, "etcd.prefix": `${root}-state`, ...more };
  const opts = { shared, "etcd.returner": "shared", "etcd.returner_root": root };
  const configDir = configWith(opts);
  const stateDir = join(configDir, "state");
  const [etcd, jobs] = await Promise.all([etcdIn(configDir), jobsOf(inFiles(stateDir, opts))]);
  return { server, root, opts, configDir, stateDir, etcd, jobs, elsewhere: await jobsOf(inFiles(tempDir(), opts)) };
}

describeWith("etcd")("the returner", () => {
  test.each([undefined, false])("gives another runner the whole job (encode_values: %s)", async (encode) => {
    const { jobs, elsewhere, etcd } = await setUp({ "etcd.encode_values": encode });
    const job = aJob(JID, ["web1", "web10", ".load.p", "a/b"]);
    await jobs.begin({ ...job, finishedAt: undefined, ok: undefined, machines: {} });
    await vi.waitFor(async () => expect(await elsewhere.list(signal)).toMatchObject([{ jid: JID }]), 30_000);
    expect(await elsewhere.get(JID, signal)).not.toHaveProperty("finishedAt");
    await jobs.finish(job, notices(300), signal);
    expect(await elsewhere.get(JID, signal)).toEqual(job);
    expect(await elsewhere.list(signal)).toEqual([{ ...job, machines: undefined }]);
    expect(await elsewhere.get(JID.slice(0, -1), signal)).toBeUndefined();
    expect(await etcd.returns.events(JID)).toEqual(notices(300));
    expect(Object.keys(await etcd.returns.minions()).sort()).toEqual([...job.targets].sort());
    expect(Object.keys(await etcd.returns.lastReturns(job.fun)).sort()).toEqual([...job.targets].sort());
  });

  test("gc removes our old jobs from etcd, and leaves Salt's and those that etcd has yet to get", async () => {
    const { jobs, elsewhere, server, root, configDir, stateDir } = await setUp();
    const [salts, unsent] = ["20200101000000000001", "20200101000000000002"];
    await jobs.finish(aJob(JID, ["web1"]), notices(2), signal);
    await elsewhere.finish(aJob(LATER, ["web2"]), notices(2), signal);
    await server.etcdctl(["put", `${root}/jobs/${salts}/web1/fun`, '"test.ping"']);
    await new Jobs(stateDir).saveFile(aJob(unsent, ["web3"]), []);
    const result = await (await openSaltern({ configDir })).gc({ olderThan: "1s" });
    expect(result).toEqual({ removed: [JID, LATER], kept: { [unsent]: expect.stringContaining("etcd import") } });
    expect((await jobs.list(signal)).map(({ jid }) => jid)).toEqual([salts, unsent]);
    expect(await server.keys(`${root}/events`)).toEqual([]);
  });

  test("answers Salt's questions: jids, load, minions and last returns", async () => {
    const { jobs, etcd } = await setUp();
    expect([await etcd.returns.jids(), await etcd.returns.load(JID)]).toEqual([[], undefined]);
    await jobs.finish(aJob(JID, ["web1", "web2"]), [], signal);
    await jobs.finish(aJob(LATER, ["web2"], { fun: "cloud.destroy" }), [], signal);
    expect(await etcd.returns.jids()).toEqual([JID, LATER]);
    expect(await etcd.returns.load(JID)).toMatchObject({ fun: "cloud.profile", tgt: ["web1", "web2"] });
    expect(await etcd.returns.minions()).toEqual({ web1: JID, web2: LATER });
    expect(await etcd.returns.lastReturns("cloud.profile")).toEqual({ web1: { deployed: true } });
  });

  test("reads jobs in Salt's layout, with or without a load, and a damaged one hides no other", async () => {
    const { root, etcd, elsewhere } = await setUp();
    const load = { fun: "test.ping", tgt: "web*", tgt_type: "glob", arg: [], user: "root" };
    await etcd.set(`${root}/jobs/${JID}/.load.p`, JSON.stringify(load));
    for (const [jid, retcode] of Object.entries({ [JID]: 0, [LATER]: 1 })) {
      const fields = { fun: "test.ping", id: "web1", jid, return: !retcode, retcode };
      for (const [field, value] of Object.entries(fields)) {
        await etcd.set(`${root}/jobs/${jid}/web1/${field}`, JSON.stringify(value));
      }
    }
    await etcd.set(`${root}/jobs/3/.load.p`, "{");
    expect(await elsewhere.list(signal)).toMatchObject([
      { jid: JID, fun: "test.ping", ok: true, user: "root", targets: ["web1"], request: { tgt: "web*" } },
      { jid: LATER, fun: "test.ping", ok: false, startedAt: "2026-01-01T00:00:00.000Z" },
      { jid: "3", error: expect.stringContaining("it is not JSON") },
    ]);
    expect((await etcd.returns.job(LATER)).machines).toEqual({
      web1: { ok: false, outcome: "failed", result: false, steps: [] },
    });
    await expect(etcd.returns.job("3")).rejects.toMatchObject({ code: "etcd-undecodable" });
  });

  test("lets all of a job expire with etcd.ttl", async () => {
    const { server, root, jobs } = await setUp({ "etcd.ttl": 600 });
    await jobs.finish(aJob(JID), notices(1), signal);
    const fields = await server.etcdctl(["get", "--prefix", `${root}/`, "-w", "fields"]);
    const leases = [...new Set(fields.match(/(?<="Lease" : )\d+/g))].map((id) => BigInt(id).toString(16));
    expect(leases).toHaveLength(1);
    expect(await server.etcdctl(["lease", "timetolive", leases[0]])).toContain("granted with TTL(600s)");
  });

  test("reports a return that it could not write, keeps it, and sends it later behind newer ones", async () => {
    const { opts, stateDir, etcd, jobs } = await setUp();
    const cutOff = await jobsOf(inFiles(stateDir, { ...opts, shared: { "etcd.port": await freePort() } }));
    const job = aJob(JID, ["web1", "web2"]);
    await cutOff.begin(job);
    await expect(cutOff.finish(job, notices(2), signal)).rejects.toMatchObject({
      code: "return-not-written",
      fix: expect.stringContaining(`${stateDir}/jobs/${JID}.json`),
    });
    expect(await cutOff.get(JID, signal)).toEqual(job);
    await expect(cutOff.list(signal)).rejects.toMatchObject({ code: "etcd-unreachable" });
    await jobs.finish(aJob(LATER, ["web2"]), [], signal);
    expect(await etcd.importReturns()).toEqual({ ok: true, jobs: { copied: 1, unchanged: 1 }, skipped: [] });
    expect([await etcd.returns.job(JID), await etcd.returns.events(JID)]).toEqual([job, notices(2)]);
    expect(await etcd.returns.minions()).toEqual({ web1: JID, web2: LATER });
    expect((await etcd.importReturns()).jobs.copied).toBe(0);
  });

  test("import copies file state, overwrites nothing, and can be repeated", async () => {
    const { opts, configDir, stateDir, elsewhere } = await setUp();
    const files = await storeOf(inFiles(stateDir));
    const shared = await storeOf({ opts, run: { state_store: "shared" } });
    for (const name of ["web1", "web2", "web3"]) await put(files, aRecord(name));
    await files.hostKeys.set("h:22", ["ssh-ed25519 AAAA"], signal);
    await (await jobsOf(inFiles(stateDir))).finish(aJob(JID), [], signal);
    await put(shared, aRecord("web2", { token: "theirs" }));
    const busy = await lockOf(files, "web3");
    const etcd = await etcdIn(configDir, { profile: "shared" });
    const one = { copied: 1, unchanged: 0 };
    const skipped = [expect.stringMatching(/"web2".* differs/), expect.stringContaining('"web3" is in use')];
    expect(await etcd.importState()).toMatchObject({ ok: false, records: one, hostKeys: one, jobs: one, skipped });
    await busy.release();
    expect(await etcd.importState()).toMatchObject({ records: { copied: 1, unchanged: 1 }, jobs: { copied: 0 } });
    expect((await shared.list(signal)).records.map(({ token }) => token)).toEqual(["t0", "theirs", "t0"]);
    expect(await shared.hostKeys.get("h:22", signal)).toEqual(["ssh-ed25519 AAAA"]);
    expect(await elsewhere.get(JID, signal)).toEqual(aJob(JID));
    await expect((await etcdOn(await sharedEtcd())).importState()).rejects.toThrow("Set state_store");
  });
});

testWith("etcd", "salt", "root")(
  "real Salt's returner and ours read each other's jobs",
  async () => {
    const { server, opts, jobs, etcd } = await setUp();
    const [host, port] = server.members[0].endpoint.split(":");
    const shared = { "etcd.host": host, "etcd.port": port, "etcd.require_v2": false };
    const minion = { ...opts, shared, id: "old1", file_client: "local", root_dir: tempDir() };
    const shim = readFileSync(join(import.meta.dirname, "gateway-etcd3.py"));
    const folder = tempDir({ minion: JSON.stringify(minion), "etcd3.py": shim });
    const saltCall = async (...words) => {
      const env = { ...process.env, PYTHONPATH: folder };
      return JSON.parse(await succeed("salt-call", ["-c", folder, "--local", "--out=json", ...words], { env })).local;
    };
    await saltCall("--return", "etcd", "test.arg", "grüß");
    const [theirs] = await jobs.list(signal);
    expect(theirs).toMatchObject({ fun: "test.arg", ok: true, targets: ["old1"], runner: "salt" });
    expect(await etcd.returns.lastReturns("test.arg")).toMatchObject({ old1: { args: ["grüß"] } });
    await jobs.finish(aJob(JID), notices(1), signal);
    expect(await saltCall("ret.get_jid", "etcd", `'${JID}'`)).toEqual({ web1: { return: { deployed: true } } });
    expect(await saltCall("ret.get_fun", "etcd", "cloud.profile")).toEqual({ web1: "cloud.profile" });
  },
  300_000,
);
