// The fake DigitalOcean for tests. Each one, and its hosts, stops when the test file ends.
import { afterAll } from "vitest";
import { startDigitalOcean as startBare } from "./digitalocean/server.mjs";

export { VPCS } from "./digitalocean/catalog.mjs";

const fakes: Awaited<ReturnType<typeof startBare>>[] = [];

afterAll(() => Promise.all(fakes.map((fake) => fake.stop())));

export async function startDigitalOcean(options = {}) {
  const fake = await startBare(options);
  fakes.push(fake);
  return fake;
}
