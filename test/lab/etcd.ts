// etcd for tests. What is started here is stopped when the test file ends.
import { afterAll } from "vitest";
import { startEtcd as startBareEtcd } from "./etcd-cluster.mjs";

export { makeCertificates } from "./etcd-cluster.mjs";

const clusters: ReturnType<typeof startBareEtcd>[] = [];

afterAll(async () => {
  const starts = await Promise.allSettled(clusters);
  await Promise.all(starts.map((start) => start.status === "fulfilled" && start.value.stop()));
});

export function startEtcd(options = {}) {
  const cluster = startBareEtcd(options);
  clusters.push(cluster);
  return cluster;
}

let shared: ReturnType<typeof startEtcd> | undefined;

/** One plain server for the whole test file. Its tests keep apart by their keys. */
export function sharedEtcd() {
  shared ??= startEtcd();
  return shared;
}
