// `node bench/store.mjs [SMALL LARGE]`: the time to list 1,000 and 10,000 records and jobs, in files and in etcd.
import { setMaxListeners } from "node:events";
import { mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { cpus, tmpdir } from "node:os";
import { join } from "node:path";
import { build } from "esbuild";
import pLimit from "p-limit";
import { startEtcd } from "../test/lab/etcd-cluster.mjs";
import { CHECKOUT, labPath } from "../test/lab/servers.mjs";

const sizes = process.argv.length > 2 ? process.argv.slice(2).map(Number) : [1000, 10_000];
if (sizes.length !== 2 || !sizes.every((size) => Number.isInteger(size) && size > 0)) {
  console.error("Usage: node bench/store.mjs [SMALL LARGE], where both are whole numbers.");
  process.exit(64);
}
const ROUNDS = 9;
const { signal } = new AbortController();
setMaxListeners(0, signal);

/** The stores are no part of the package's exports, so they are bundled from source. */
async function loadStores(folder) {
  const outfile = join(folder, "stores.mjs");
  symlinkSync(join(CHECKOUT, "node_modules"), join(folder, "node_modules"));
  const entryPoints = [join(CHECKOUT, "src/store/open.ts")];
  await build({ entryPoints, outfile, bundle: true, format: "esm", platform: "node", external: ["etcd3"] });
  return import(outfile);
}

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

async function medianMs(size, list) {
  const times = [];
  for (let round = 0; round < ROUNDS; round++) {
    const began = performance.now();
    const { length } = await list();
    times.push(performance.now() - began);
    if (length !== size) throw new Error(`Listed ${length} of ${size}.`);
  }
  return times.sort((a, b) => a - b)[ROUNDS >> 1];
}

process.env.PATH = labPath();
const folder = mkdtempSync(join(tmpdir(), "bench-"));
const { openJobs, openStore } = await loadStores(folder);
const etcd = await startEtcd();

async function measure(place, size) {
  const state_dir = join(folder, `${place}-${size}`);
  const shared = { ...etcd.profile, "etcd.prefix": `/${size}/state`, "etcd.timeout": 60 };
  const opts = place === "etcd" ? { shared, "etcd.returner": "shared", "etcd.returner_root": `/${size}/return` } : {};
  const config = { opts, run: { state_dir, state_store: opts.shared && "shared" } };
  const [store, jobs] = await Promise.all([openStore(config), openJobs(config)]);
  const pool = pLimit(32);
  await Promise.all(Array.from({ length: size }, (_, n) => pool(() => addOne({ store, jobs }, n))));
  // As on another runner, which has no copies of its own.
  if (place === "etcd") rmSync(state_dir, { recursive: true });
  const times = {
    records: await medianMs(size, async () => (await store.list(signal)).records),
    jobs: await medianMs(size, () => jobs.list(signal)),
  };
  await Promise.all([store.close(), jobs.close()]);
  return times;
}

try {
  console.log(
    `Median of ${ROUNDS} listings; ${cpus().length} cores of ${cpus()[0]?.model}; Node ${process.version}.\n`,
  );
  console.log(
    `| Listing | ${sizes.map((size) => size.toLocaleString("en")).join(" | ")} | Ratio |\n| --- | --- | --- | --- |`,
  );
  for (const place of ["files", "etcd"]) {
    const [small, large] = [await measure(place, sizes[0]), await measure(place, sizes[1])];
    for (const what of ["records", "jobs"]) {
      const cells = [
        `${small[what].toFixed(1)} ms`,
        `${large[what].toFixed(1)} ms`,
        (large[what] / small[what]).toFixed(1),
      ];
      console.log(`| ${what} in ${place} | ${cells.join(" | ")} |`);
    }
  }
} finally {
  await etcd.stop();
  rmSync(folder, { recursive: true, force: true });
}
