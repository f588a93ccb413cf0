// A map of 1,000 machines, created and destroyed on the fake clouds at their published rate limits.
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { startDigitalOcean } from "../test/lab/digitalocean/server.mjs";
import { startEc2 } from "../test/lab/ec2/index.mjs";
import { folderOf, saltern } from "./measure.mjs";
import { quickInstances } from "./quick-instances.mjs";

const BOOT_S = 30;
/** The clouds' clocks run this much faster than ours, which magnifies saltern's own time as much. */
const SPEED = Number(process.env.BENCH_SPEED ?? 8);
if (!(SPEED > 0)) throw new Error("BENCH_SPEED must be a number above 0.");

/** `cloud.allowed` has the least seconds for each verb, and `cloud.names` lists the machines that are alive. */
async function createAndDestroy(label, count, cloud) {
  const { provider, profile, requests, allowed, options } = cloud;
  const dir = folderOf({
    cloud: { master_access: "none" },
    "cloud.providers": { fake: provider },
    "cloud.profiles": { web: { provider: "fake", deploy: false, ...profile } },
    map: { web: Array.from({ length: count }, (_, index) => `web${index}`) },
  });
  const measure = async (verb, flags, left) => {
    requests.length = 0;
    // Until the first request the cloud plays no part, so that time is not magnified.
    const start = performance.now();
    let startUp = 0;
    const watch = setInterval(() => {
      if (requests.length === 0) startUp = (performance.now() - start) / 1000;
    }, 10);
    const { seconds } = await saltern(dir, ["-y", "-P", "-m", "map", ...flags], options);
    clearInterval(watch);
    const names = cloud.names();
    if (names.length !== left || new Set(names).size !== left)
      throw new Error(`${names.length} machines, not ${left}.`);
    const throttled = requests.filter(({ status }) => status === 429 || status === 503).length;
    return {
      work: `${label}: ${verb} ${count.toLocaleString("en")} machines`,
      ours: [startUp + (seconds - startUp) * SPEED],
      against: "what the limits allow",
      theirs: [allowed[verb]],
      aim: 1.1,
      note: `${requests.length} requests, of which ${requests.filter(cloud.isPoll).length} listings; ${throttled} throttled`,
    };
  };
  const created = await measure("create", [], count);
  await sleep((60 / SPEED) * 1000);
  return [created, await measure("destroy", ["-d"], 0)];
}

async function ec2(count) {
  const fake = await startEc2();
  return createAndDestroy("EC2", count, {
    ...fake,
    // Five launches at once and then two a second; a hundred terminations and then five a second.
    allowed: { create: (count - 5) / 2 + BOOT_S, destroy: (count - 100) / 5 + BOOT_S },
    names: quickInstances(fake, { speed: SPEED, bootMs: BOOT_S * 1000 }),
    // The limits are also built into the driver, so its clock must keep up.
    options: { nodeFlags: ["--require", join(import.meta.dirname, "fast-clock.cjs")], env: { BENCH_SPEED: SPEED } },
    isPoll: ({ action }) => action === "DescribeInstances",
  }).finally(fake.stop);
}

async function digitalocean(count) {
  const fake = await startDigitalOcean({ rateLimits: { speed: SPEED }, bootMs: (BOOT_S / SPEED) * 1000 });
  // 250 requests in any minute. A listing must come first, so the last droplet's request falls in the fifth minute.
  const allowed = Math.floor(count / 250) * 60;
  return createAndDestroy("DigitalOcean", count, {
    provider: { ...fake.account.provider, wait_for_ip_interval: 10 / SPEED },
    profile: { image: "debian-12-x64", size: "s-1vcpu-1gb", location: "nyc3" },
    requests: fake.requests,
    allowed: { create: allowed + BOOT_S, destroy: allowed },
    names: () => fake.account.droplets.map(({ name }) => name),
    isPoll: ({ operation }) => operation === "GET /droplets",
  }).finally(() => fake.stop());
}

/** Both at once, since each spends most of its time waiting. */
export async function clouds({ small }) {
  const count = small ? 250 : 1000;
  return (await Promise.all([ec2(count), digitalocean(count)])).flat();
}
