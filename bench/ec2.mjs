// `node bench/ec2.mjs [MACHINES]`: creates and destroys a map of 1,000 machines on the lab's EC2, at AWS's rate limits.
import { mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { succeed } from "../test/lab/capture.mjs";
import { startEc2 } from "../test/lab/ec2/index.mjs";
import { inLab } from "../test/lab/lab.mjs";
import { CHECKOUT } from "../test/lab/servers.mjs";

const BOOT_MS = 5000;
const count = Number(process.argv[2] ?? 1000);
if (!Number.isInteger(count) || count < 1 || count > 4000) {
  console.error("Usage: node bench/ec2.mjs [MACHINES], with 1 to 4000 machines.");
  process.exit(64);
}
if (process.env.SALTERN_LAB === undefined) {
  const env = { AWS_EC2_METADATA_DISABLED: "true" };
  process.exit(await inLab([process.execPath, ...process.argv.slice(1)], { servers: ["moto"], env }));
}

const ec2 = await startEc2({ limits: true, pendingMs: BOOT_MS });
const dir = mkdtempSync(join(tmpdir(), "bench-"));
const files = {
  cloud: { state_dir: join(dir, "state"), master_access: "none" },
  "cloud.providers": { aws: ec2.provider },
  "cloud.profiles": { web: { provider: "aws", deploy: false, ...ec2.profile } },
  "fleet.map": { web: Array.from({ length: count }, (_, index) => `web${index}`) },
};
for (const [name, data] of Object.entries(files)) writeFileSync(join(dir, name), JSON.stringify(data));

/** `allowed` is the least time in seconds, and `left` how many machines must be alive afterwards. */
async function measure(flags, allowed, left) {
  ec2.requests.length = 0;
  const start = performance.now();
  const command = [join(CHECKOUT, "dist/cli.js"), "-c", dir, "-y", "-P", "-m", join(dir, "fleet.map"), ...flags];
  await succeed(process.execPath, command);
  const seconds = (performance.now() - start) / 1000;
  const names = (await ec2.instances()).map(({ name }) => name);
  if (names.length !== left || new Set(names).size !== left) throw new Error(`${names.length} machines, not ${left}.`);
  return {
    seconds: Number(seconds.toFixed(1)),
    "limits allow": allowed,
    ratio: allowed > 0 ? Number((seconds / allowed).toFixed(2)) : "-",
    requests: ec2.requests.length,
    polls: ec2.sent("DescribeInstances").length,
    throttled: ec2.requests.filter(({ status }) => status === 503).length,
  };
}

// Five launches at once and then two a second; a hundred terminations and then five a second.
console.table({
  [`create ${count}`]: await measure([], Math.max(count - 5, 0) / 2 + BOOT_MS / 1000, count),
  [`destroy ${count}`]: await measure(["-d"], Math.max(count - 100, 0) / 5, 0),
});
await ec2.stop();
