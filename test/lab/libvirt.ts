// libvirtd's test driver for tests. Each one, and its hosts, stops when the test file ends.
import { afterAll } from "vitest";
import { startLibvirt as startBare } from "./libvirt/server.mjs";

const started: Awaited<ReturnType<typeof startBare>>[] = [];

afterAll(() => Promise.all(started.map((one) => one.stop())));

export async function startLibvirt(options = {}) {
  const libvirt = await startBare(options);
  started.push(libvirt);
  return libvirt;
}
