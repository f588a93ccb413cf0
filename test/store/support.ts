import { fork } from "node:child_process";
import { once } from "node:events";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { onTestFinished } from "vitest";
import { openJobs, openStore } from "../../src/store/open.js";
import { CHECKOUT, tempDir } from "../lab/index.js";

export const { signal } = new AbortController();
export const JID = "20260101000000000001";

export function aRecord(name, more = {}) {
  const fixed = {
    format: 1,
    provider: "east",
    driver: "ec2",
    token: "t0",
    jid: JID,
    createdAt: "2026-01-01T00:00:00Z",
  };
  return {
    ...fixed,
    name,
    status: "unfinished",
    step: "create",
    resources: [],
    fingerprints: [],
    followUps: [],
    ...more,
  };
}

export function aJob(jid, names = ["web1"], more = {}) {
  const steps = [{ step: "create", startedAt: "2026-01-01T00:00:00.000Z", ms: 12, ok: true }];
  const machine = { ok: true, outcome: "created", result: { deployed: true }, steps };
  return {
    jid,
    fun: "cloud.profile",
    request: { profile: "web" },
    targets: names,
    user: "ci",
    runner: "runner1",
    startedAt: "2026-01-01T00:00:00.000Z",
    finishedAt: "2026-01-01T00:00:09.000Z",
    ok: true,
    machines: Object.fromEntries(names.map((name) => [name, machine])),
    ...more,
  };
}

export function inFiles(state_dir = tempDir(), opts = {}) {
  return { opts, run: { state_dir } };
}

let prefixes = 0;

export function inEtcd(etcd, more = {}) {
  const shared = { ...etcd.profile, "etcd.prefix": `/store${++prefixes}`, ...more };
  return { opts: { shared }, run: { state_dir: tempDir(), state_store: "shared" } };
}

function closedAfterTest(open) {
  return async (config) => {
    const opened = await open(config);
    onTestFinished(() => opened.close());
    return opened;
  };
}

export const storeOf = closedAfterTest(openStore);
export const jobsOf = closedAfterTest(openJobs);

export async function lockOf(store, name) {
  const lock = await store.tryLock(name, JID, signal);
  if ("heldBy" in lock) throw new Error(`${name} is held by ${lock.heldBy}`);
  return lock;
}

export async function put(store, record) {
  const lock = await lockOf(store, record.name);
  await lock.save(record).finally(() => lock.release());
}

let bundle: Promise<string> | undefined;

async function bundleRunner() {
  const outfile = join(tempDir(), "runner.mjs");
  symlinkSync(join(CHECKOUT, "node_modules"), join(outfile, "../node_modules"));
  const entryPoints = [join(import.meta.dirname, "runner.ts")];
  await build({ entryPoints, outfile, bundle: true, format: "esm", platform: "node", external: ["etcd3"] });
  return outfile;
}

/** runner.ts in a process of its own. */
export async function startRunner(config) {
  bundle ??= bundleRunner();
  const child = fork(await bundle, [JSON.stringify(config)], { execArgv: [] });
  onTestFinished(() => void child.kill("SIGKILL"));
  await once(child, "message");
  return {
    child,
    async ask(...request) {
      child.send(request);
      const [{ value, error }] = await once(child, "message");
      if (error) throw new Error(error);
      return value;
    },
    async kill() {
      child.kill("SIGKILL");
      await once(child, "exit");
    },
  };
}
