// The time to list 10,000 records and jobs against 1,000, in files and in etcd.
import { setMaxListeners } from "node:events";
import { rmSync } from "node:fs";
import pLimit from "p-limit";
import { startEtcd } from "../test/lab/etcd-cluster.mjs";
import { bundled, folderOf, interleave } from "./measure.mjs";

const { signal } = new AbortController();
setMaxListeners(0, signal);

async function addOne({ store, jobs }, n) {
  const name = `web${n}`;
  const jid = `20260101${String(n).padStart(12, "0")}`;
  const time = "2026-01-01T00:00:00.000Z";
  const lock = await store.tryLock(name, jid, signal);
  await lock.save({
    ...{ format: 1, name, provider: "east", driver: "ec2", profile: "web", token: "0".repeat(32), jid },
    ...{ createdAt: time, status: "finished", step: "verify", machineId: `i-${n}`, minionId: name },
    ...{ resources: [], fingerprints: ["ab:".repeat(32)], followUps: [] },
  });
  await lock.release();
  const steps = ["create", "connect", "bootstrap", "verify"].map((step) => ({
    step,
    startedAt: time,
    ms: 1,
    ok: true,
  }));
  const machines = { [name]: { ok: true, outcome: "created", result: { deployed: true }, steps } };
  const about = { user: "ci", runner: "ci", startedAt: time, finishedAt: time, ok: true };
  await jobs.finish({ jid, fun: "cloud.profile", request: {}, targets: [name], ...about, machines }, [], signal);
}

/** A store and its jobs with `size` entries each, in `etcd` if that is given. */
async function filled({ openStore, openJobs }, etcd, size) {
  const state_dir = folderOf();
  const shared = etcd && { ...etcd.profile, "etcd.prefix": `/${size}/state`, "etcd.timeout": 60 };
  const opts = shared ? { shared, "etcd.returner": "shared", "etcd.returner_root": `/${size}/return` } : {};
  const config = { opts, run: { state_dir, state_store: shared && "shared" } };
  const [store, jobs] = await Promise.all([openStore(config), openJobs(config)]);
  const pool = pLimit(32);
  await Promise.all(Array.from({ length: size }, (_, n) => pool(() => addOne({ store, jobs }, n))));
  // As on another runner, which has no copies of its own.
  if (etcd) rmSync(state_dir, { recursive: true });
  const timing = (list) => async () => {
    const began = performance.now();
    const { length } = await list();
    if (length !== size) throw new Error(`Listed ${length} of ${size}.`);
    return (performance.now() - began) / 1000;
  };
  return {
    records: timing(async () => (await store.list(signal)).records),
    jobs: timing(() => jobs.list(signal)),
    close: () => Promise.all([store.close(), jobs.close()]),
  };
}

export async function listings({ runs, small }) {
  const [less, more] = small ? [10, 100] : [1000, 10_000];
  const stores = await import(await bundled("src/store/open.ts"));
  const server = await startEtcd();
  const comparisons = [];
  for (const [place, etcd] of Object.entries({ files: undefined, etcd: server })) {
    const [few, many] = [await filled(stores, etcd, less), await filled(stores, etcd, more)];
    for (const what of ["records", "jobs"]) {
      const samples = await interleave({ ours: many[what], theirs: few[what] }, runs * 3);
      const work = `Listing ${more.toLocaleString("en")} ${what} in ${place}`;
      comparisons.push({ work, ...samples, against: less.toLocaleString("en"), must: 12 });
    }
    await Promise.all([few.close(), many.close()]);
  }
  await server.stop();
  return comparisons;
}
