// The fake OpenStack for tests. Each one, and its hosts, stops when the test file ends.
import { afterAll } from "vitest";
import { startOpenStack as startBare } from "./openstack/server.mjs";

const started: Awaited<ReturnType<typeof startBare>>[] = [];

afterAll(() => Promise.all(started.map((one) => one.stop())));

export async function startOpenStack(options = {}) {
  const openstack = await startBare(options);
  started.push(openstack);
  return openstack;
}
