import { existsSync, readdirSync, readFileSync, rmSync, statSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { newJid, timeOfJid } from "../../src/common/jid.js";
import { newHolder } from "../../src/store/holder.js";
import { tempDir, writeTree } from "../lab/index.js";
import { storeContract } from "./contract.js";
import { aJob, aRecord, inFiles, JID, jobsOf, lockOf, put, signal, storeOf } from "./support.js";

describe("the file store keeps the contract", () => {
  storeContract(() => {
    const folder = tempDir();
    return {
      config: inFiles(folder),
      read: (path) => readFileSync(join(folder, `${path}.json`), "utf8"),
      write: (path, text) => writeTree(folder, { [`${path}.json`]: text }),
      evict: (name) => rmSync(join(folder, "locks", name), { recursive: true }),
    };
  });
});

test("reading makes no folder, and what is written is private", async () => {
  const folder = join(tempDir(), "state");
  const store = await storeOf(inFiles(folder));
  await store.list(signal);
  expect(existsSync(folder)).toBe(false);
  await put(store, aRecord("web1"));
  const paths = ["", ...readdirSync(folder, { recursive: true })];
  expect(paths.sort()).toEqual([
    "",
    "locks",
    "records",
    "records/east",
    "records/east/ec2",
    "records/east/ec2/web1.json",
  ]);
  expect(paths.filter((path) => statSync(join(folder, path)).mode & 0o077)).toEqual([]);
});

test("a state folder that cannot be used is an error, not an empty store", async () => {
  const store = await storeOf(inFiles(join(tempDir({ state: "a file" }), "state")));
  await expect(store.list(signal)).rejects.toMatchObject({ code: "state-unreadable" });
  await expect(store.get(aRecord("web1"), signal)).rejects.toMatchObject({ code: "state-unreadable" });
  await expect(lockOf(store, "web1")).rejects.toMatchObject({ fix: expect.stringContaining("state_dir") });
});

describe("a lock that was left behind", () => {
  const leftBy = (holder) => {
    const text = JSON.stringify({ ...newHolder("web1", JID), ...holder });
    return storeOf(inFiles(tempDir({ "locks/web1/old.json": text, "locks/web1/.DS_Store": "" })));
  };

  test("is taken over when its pid is now another process's", async () => {
    await (await lockOf(await leftBy({ started: "1" }), "web1")).confirm();
  });

  test.runIf(process.platform === "linux")("is taken over after a reboot", async () => {
    await (await lockOf(await leftBy({ boot: "earlier" }), "web1")).confirm();
  });

  test("is taken over when a power cut left it empty", async () => {
    const folder = tempDir({ "locks/web1/old.json": "\0\0" });
    const store = await storeOf(inFiles(folder));
    await expect(lockOf(store, "web1")).rejects.toMatchObject({ code: "lock-damaged" });
    utimesSync(join(folder, "locks/web1/old.json"), 1, 1);
    await (await lockOf(store, "web1")).confirm();
  });

  test.each([{ host: "elsewhere" }, { pidNamespace: "pid:[1]" }])("is respected if it is from %o", async (holder) => {
    const store = await leftBy({ ...holder, started: "1" });
    await expect(lockOf(store, "web1")).rejects.toThrow(`if it has ended, remove ${store.label}/locks/web1`);
  });
});

describe("jobs in files", () => {
  test("are listed oldest first, begun or finished, and a damaged one hides no other", async () => {
    const config = inFiles(tempDir({ "jobs/20260102000000000000.json": "{" }));
    const jobs = await jobsOf(config);
    await jobs.begin(aJob("20260103000000000000", [], { finishedAt: undefined, ok: undefined }));
    await jobs.finish(aJob(JID), [], signal);
    expect((await jobs.list(signal)).map(({ jid, ok, error }) => [jid, ok, error])).toEqual([
      [JID, true, undefined],
      ["20260102000000000000", undefined, expect.stringContaining("is damaged")],
      ["20260103000000000000", undefined, undefined],
    ]);
    expect(await jobs.get(JID, signal)).toEqual(aJob(JID));
    expect(await jobs.get(`../jobs/${JID}`, signal)).toBeUndefined();
    await expect(jobs.get("20260102000000000000", signal)).rejects.toMatchObject({ code: "job-damaged" });
  });

  test("have ids of Salt's form that only grow", () => {
    const before = Date.now();
    const jids = Array.from({ length: 2000 }, newJid);
    expect([...new Set(jids)].sort()).toEqual(jids);
    expect(jids.filter((jid) => !/^\d{20}$/.test(jid))).toEqual([]);
    expect(Date.parse(timeOfJid(jids[0]))).toBeGreaterThanOrEqual(before);
    expect(timeOfJid("20261225085157123456")).toBe("2026-12-25T08:51:57.123Z");
  });
});
