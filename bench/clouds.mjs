// A map of 1,000 machines, created and destroyed on the fake clouds at their published rate limits.
import { setTimeout as sleep } from "node:timers/promises";
import { startDigitalOcean } from "../test/lab/digitalocean/server.mjs";
import { startEc2 } from "../test/lab/ec2/index.mjs";
import { folderOf, saltern } from "./measure.mjs";

const COUNT = 1000;
const BOOT_S = 30;
/** The fake DigitalOcean's clock runs this much faster than ours, which magnifies saltern's own time as much. */
const OCEAN_SPEED = 5;

/** `cloud.allowed` has the least seconds for each verb, and `cloud.names` lists the machines that are alive. */
async function createAndDestroy(label, cloud) {
  const { provider, profile, requests, allowed, speed = 1 } = cloud;
  const dir = folderOf({
    cloud: { master_access: "none" },
    "cloud.providers": { fake: provider },
    "cloud.profiles": { web: { provider: "fake", deploy: false, ...profile } },
    map: { web: Array.from({ length: COUNT }, (_, index) => `web${index}`) },
  });
  const measure = async (verb, flags, left) => {
    requests.length = 0;
    const { seconds } = await saltern(dir, ["-y", "-P", "-m", "map", ...flags]);
    const names = await cloud.names();
    if (names.length !== left || new Set(names).size !== left)
      throw new Error(`${names.length} machines, not ${left}.`);
    const throttled = requests.filter(({ status }) => status === 429 || status === 503).length;
    return {
      work: `${label}: ${verb} 1,000 machines`,
      ours: [seconds * speed],
      against: "what the limits allow",
      theirs: [allowed[verb]],
      aim: 1.1,
      note: `${requests.length} requests, of which ${requests.filter(cloud.isPoll).length} listings; ${throttled} throttled`,
    };
  };
  const created = await measure("create", [], COUNT);
  await sleep((60 / speed) * 1000);
  return [created, await measure("destroy", ["-d"], 0)];
}

/** In real time, since the limits are also built into the driver. */
export async function ec2() {
  const fake = await startEc2({ limits: true, pendingMs: BOOT_S * 1000 });
  return createAndDestroy("EC2", {
    ...fake,
    // Five launches at once and then two a second; a hundred terminations and then five a second.
    allowed: { create: (COUNT - 5) / 2 + BOOT_S, destroy: (COUNT - 100) / 5 },
    names: async () => (await fake.instances()).map(({ name }) => name),
    isPoll: ({ action }) => action === "DescribeInstances",
  }).finally(fake.stop);
}

export async function digitalocean() {
  const fake = await startDigitalOcean({ rateLimits: { speed: OCEAN_SPEED }, bootMs: (BOOT_S / OCEAN_SPEED) * 1000 });
  // 250 requests in any minute. A listing must come first, so the last droplet's request falls in the fifth minute.
  const allowed = Math.floor(COUNT / 250) * 60;
  return createAndDestroy("DigitalOcean", {
    provider: { ...fake.account.provider, wait_for_ip_interval: 10 / OCEAN_SPEED },
    profile: { image: "debian-12-x64", size: "s-1vcpu-1gb", location: "nyc3" },
    requests: fake.requests,
    speed: OCEAN_SPEED,
    allowed: { create: allowed + BOOT_S, destroy: allowed },
    names: () => fake.account.droplets.map(({ name }) => name),
    isPoll: ({ operation }) => operation === "GET /droplets",
  }).finally(() => fake.stop());
}
