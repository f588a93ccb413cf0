// `npm run test:cloud`, against the fakes.
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { PROFILE, QUICK } from "../drivers/digitalocean/bench.js";
import { startDigitalOcean } from "../lab/digitalocean.js";
import { startEc2 } from "../lab/ec2.js";
import { startHetzner } from "../lab/hetzner/server.mjs";
import { BRIDGE_ADDRESS, CHECKOUT, capture, startHost, tempDir, testWith } from "../lab/index.js";
import { deployScript, startMaster } from "../lab/salt.js";

function testCloud(provider, profile, args = [], input = "") {
  const dir = tempDir({
    "cloud.providers": JSON.stringify({ cloud: provider }),
    "cloud.profiles": JSON.stringify({ small: { provider: "cloud", ...profile } }),
  });
  const env = { ...process.env, HOME: dir, SALTERN_STATE_DIR: join(dir, "state") };
  const command = [join(CHECKOUT, "test/cloud/run.mjs"), "--config", dir, "--profile", "small", ...args];
  return capture(process.execPath, command, { env, input });
}

const changes = (fake) => fake.requests.filter(({ operation }) => !operation.startsWith("GET"));

testWith("root")("it passes, gives every machine a ttl, and leaves only what was there", async () => {
  const fake = await startDigitalOcean();
  const { account } = fake;
  const master = await startMaster({ interface: BRIDGE_ADDRESS });
  // Only the machine that is deployed needs a host.
  fake.options.startHost = (name, authorizedKeys) =>
    name.endsWith("minion") ? startHost({ users: { root: { authorizedKeys } } }) : undefined;
  account.addDroplet("theirs");
  const script = join(tempDir({ "deploy.sh": deployScript() }), "deploy.sh");
  const salt = { minion: master.minion, master_access: master.access, keysize: 2048, script };
  const { code, stdout, stderr } = await testCloud(
    { ...account.provider, ...QUICK },
    { ...PROFILE, ...salt },
    [],
    "y\n",
  );

  expect(code, stdout + stderr).toBe(0);
  expect(stdout).toContain(`account team ${account.team}, nyc3`);
  expect(stdout).toMatch(/^ok +a machine is created.*verified: ping/m);
  expect(stdout.match(/^skipped/gm)).toHaveLength(2);
  expect([account.droplets.map(({ name }) => name), account.keys, master.acceptedKeys()]).toEqual([["theirs"], [], []]);
  const launches = fake.requests.filter(({ operation }) => operation === "POST /droplets");
  expect(launches.length).toBeGreaterThan(10);
  const tags = [
    ...launches.map(({ body }) => body.tags.join()),
    ...fake.requests.map(({ path }) => path).filter((path) => path.includes("expires")),
  ];
  for (const text of tags) expect(Number(/expires:(\d+)/.exec(text)?.[1]) - Date.now() / 1000).toBeLessThan(3700);
});

test.each(["", "n\n"])("it asks first, and on the answer %j changes nothing", async (answer) => {
  const fake = await startDigitalOcean();
  const { code, stdout } = await testCloud(fake.account.provider, PROFILE, [], answer);
  expect([code, stdout, changes(fake)]).toEqual([1, expect.stringContaining("Go ahead?"), []]);
});

test("a cloud that allows one machine of a name is accepted, unless the profile names a volume", async () => {
  const fake = await startHetzner();
  onTestFinished(() => fake.stop());
  fake.addVolume("data");
  const runs = [{}, { volumes: ["data"] }].map((more) => testCloud(fake.provider, { ...fake.profile, ...more }));
  expect(await Promise.all(runs)).toMatchObject([
    { stdout: expect.stringContaining("Go ahead?") },
    { code: 64, stderr: expect.stringContaining("a volume that exists") },
  ]);
});

test("after an interrupt it clears up, names what it could not remove, and shows no secret", async () => {
  const fake = await startDigitalOcean();
  const { provider, token, droplets } = fake.account;
  const launch = fake.hold("POST /droplets");
  fake.fail("DELETE /droplets/*", { status: 403, message: `Bearer ${token} may not` }, Infinity);
  const running = testCloud({ ...provider, ...QUICK }, PROFILE, ["--yes"]);
  await launch.arrived;
  running.child.stdout.on("data", (text) => `${text}`.includes("Stopping") && launch.release());
  running.child.kill("SIGINT");
  const { code, stdout, stderr } = await running;
  expect([code, droplets.length]).toEqual([1, 1]);
  expect(stdout).toMatch(
    new RegExp(`FAILED +no machine of this run is left.*\n +${droplets[0].name} \\(${droplets[0].id}\\)`),
  );
  expect(stdout).toMatch(/^skipped a machine is created[\s\S]*\nInterrupted\.\n$/m);
  expect(stdout).toContain("Bearer ******** may not");
  expect(stdout + stderr).not.toContain(token);
});

testWith("moto")("it refuses, before it asks, a profile that would touch what exists", async () => {
  const ec2 = await startEc2();
  const id = await ec2.launch("theirs");
  const refused = await Promise.all([
    testCloud(ec2.provider, { instance_id: id }, ["--yes"]),
    testCloud({ driver: "saltify" }, {}, ["--yes"]),
  ]);
  expect(refused).toMatchObject([
    { code: 64, stdout: "", stderr: expect.stringContaining(`it adopts ${id}`) },
    { code: 64, stdout: "", stderr: expect.stringContaining("makes no machines") },
  ]);
  expect(ec2.requests).toEqual([]);
});
