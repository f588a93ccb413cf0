// A cloud machine is changed only once it is identified: by its account, its location and its id.
import { cpSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { startDigitalOcean } from "../lab/digitalocean.js";
import { startEc2 } from "../lab/ec2.js";
import { describeWith, runCli, startHost, tempDir, writeTree } from "../lab/index.js";
import { keyPair } from "../lab/salt.js";
import { acceptedKey, answers, bareProject, ec2Project, project, saltifyProject } from "./support.js";

const ids = (account) => account.droplets.map(({ id }) => String(id));

test("two projects on one state folder each have their own web1, and a moved checkout keeps its machines", async () => {
  const { account } = await startDigitalOcean();
  const prod = bareProject(account, {}, { map: "web: [web1]" });
  // A provider's location, which its profiles all override, describes no machine.
  const files = { map: "web: [web1]", "cloud.providers": { ocean: { ...account.provider, location: "nyc3" } } };
  const staging = bareProject(account, { location: "ams3" }, files, prod.stateDir);
  const made = await prod.run("-ym", "map");
  expect(await staging.run("-dy", "web1")).toMatchObject({ code: 1, stderr: expect.stringContaining(prod.dir) });
  expect(await staging.run("-ym", "map")).toMatchObject({ code: 0, stderr: expect.stringContaining("web1: created") });
  expect([prod.names(), prod.records().length]).toEqual([["web1", "web1"], 2]);
  expect(await staging.run("-dy", "web1")).toMatchObject({ code: 0 });
  expect([ids(account), prod.records()]).toMatchObject([[String(made.json.web1.id)], [{ project: prod.dir }]]);

  const moved = join(tempDir(), "moved");
  cpSync(prod.dir, moved, { recursive: true });
  const run = (...args) => runCli(["-c", moved, ...args], { cwd: moved, env: { SALTERN_STATE_DIR: prod.stateDir } });
  const named = expect.stringContaining(`recorded for the project ${prod.dir}`);
  expect(await run("forget", "web1", "--dry-run")).toMatchObject({ code: 0 });
  expect(await run("-m", "map", "--dry-run")).toMatchObject({ code: 0, stderr: named });
  expect(await run("-ym", "map")).toMatchObject({ code: 0, stderr: expect.stringContaining("unchanged") });
  expect([(await run("-dy", "web1")).code, ids(account), prod.records()]).toEqual([0, [], []]);
});

test("two named projects in one account and location never take each other's machines", async () => {
  const { account } = await startDigitalOcean();
  const named = (name, map) => ({ cloud: { project: name, enable_hard_maps: true, wait_for_ip_interval: 0.05 }, map });
  const prod = bareProject(account, { ttl: "0s" }, named("prod", "web: [web1, db]"));
  const staging = bareProject(account, {}, named("staging", "web: [web1]"), prod.stateDir);
  await prod.run("-Pym", "map", "--fleet", "f");
  const before = [ids(account), prod.records()];
  for (const args of [
    ["-ym", "map"],
    ["-dym", "map"],
    ["-dy", "db"],
  ]) {
    expect(await staging.run(...args)).toMatchObject({ code: 1, stderr: expect.stringContaining("project prod") });
  }
  const planned = async ({ run }) => (await run("reap", "--dry-run")).json;
  await expect
    .poll(() => planned(prod), { timeout: 30_000 })
    .toMatchObject({
      db: { reason: expect.stringMatching(/ttl .* ran out at \d{4}-/) },
    });
  expect([(await staging.run("reap", "-y")).code, ids(account), prod.records()]).toEqual([0, ...before]);
  staging.write({ map: "web: [web2]" });
  expect([(await staging.run("-Hym", "map", "--fleet", "f")).code, prod.names()]).toEqual([0, ["db", "web1", "web2"]]);

  for (const name of [undefined, "live"]) {
    prod.write(named(name, "web: [web1, db]"));
    expect(await prod.run("-ym", "map")).toMatchObject({ code: 0 });
  }
  expect(
    prod
      .records()
      .map((record) => record.project)
      .sort(),
  ).toEqual(["live", "live", "staging"]);
});

test("with no records, a machine that saltern made in a location that is not ours is left alone", async () => {
  const { account } = await startDigitalOcean();
  await bareProject(account).run("-p", "web", "web1");
  const staging = bareProject(account, { location: "ams3" });
  expect(await staging.run("-dy", "web1")).toMatchObject({ code: 1, stderr: expect.stringContaining("nyc3") });
  expect([(await staging.run("-p", "web", "web1")).code, staging.names()]).toEqual([0, ["web1", "web1"]]);
});

test("another account's credentials are an error that names both accounts, and a rotated one works", async () => {
  const server = await startDigitalOcean();
  const [{ account }, other] = [server, server.addAccount()];
  const { run, write, records } = bareProject(account);
  await run("-p", "web", "web1");
  const [record] = records();
  write({ "cloud.providers": { ocean: other.provider } });
  for (const args of [["-dy"], ["-p", "web"], ["verify"], ["-ya", "stop"]]) {
    const { code, stderr } = await run(...args, "web1");
    expect([code, stderr]).toEqual([1, expect.stringMatching(`account ${record.account}, but .* those of \\S+`)]);
  }
  expect([records(), other.droplets.length]).toEqual([[record], 0]);
  write({ "cloud.providers": { ocean: account.rotateToken() } });
  const { json } = await run("-d", "web1", "--dry-run");
  expect(json.web1).toMatchObject({
    account: record.account,
    location: "nyc3",
    id: record.machineId,
    made_by_saltern: true,
  });
  expect([(await run("-dy", "web1")).code, ids(account)]).toEqual([0, []]);
});

test("a machine that a listing misses is looked up by its id", async () => {
  const { account } = await startDigitalOcean();
  const { run } = bareProject(account);
  const { id } = (await run("-p", "web", "web1")).json.web1;
  account.hideFromListings(Number(id));
  expect(await run("-p", "web", "web1")).toMatchObject({ code: 0, stderr: expect.stringContaining("unchanged") });
  expect(ids(account)).toEqual([String(id)]);
  expect([(await run("-dy", "web1")).code, ids(account)]).toEqual([0, []]);
});

test("a copy of a machine, with its tags, is a stranger", async () => {
  const { account } = await startDigitalOcean();
  const { run, write, records, names } = bareProject(account, { ttl: "0s" }, { map: "web: [web1, web2]" });
  const { json } = await run("-Pym", "map", "--fleet", "f");
  const copies = ["copy1", "copy2"].map((name) => account.copyDroplet(Number(json.web1.id), name));
  const plan = await run("-d", "copy1", "--dry-run");
  expect([plan.json.copy1.made_by_saltern, plan.stderr]).toEqual([
    false,
    expect.stringContaining("NOT made by saltern"),
  ]);
  expect([(await run("-dy", String(copies[0].id))).code, records().length]).toEqual([0, 2]);
  write({ map: "web: [web2]" });
  expect([(await run("-Hym", "map", "--fleet", "f")).code, names()]).toEqual([0, ["copy2", "web2"]]);
  await expect.poll(async () => (await run("reap", "-y")) && names(), { timeout: 30_000 }).toEqual(["copy2"]);
});

test("destroying a map again does not take a copy that has its machine's name", async () => {
  const { account } = await startDigitalOcean();
  const { run } = bareProject(account, {}, { map: "web: [web1]" });
  const copy = String(account.copyDroplet(Number((await run("-ym", "map")).json.web1.id), "web1").id);
  await run("-dym", "map");
  expect(await run("-dym", "map")).toMatchObject({ code: 0, stderr: expect.stringContaining(`saltern -d ${copy}`) });
  expect(ids(account)).toEqual([copy]);
  expect([(await run("-dy", copy)).code, ids(account)]).toEqual([0, []]);
});

test("forget drops the record of a machine that cannot be reached, after asking, and touches no machine", async () => {
  const { account } = await startDigitalOcean();
  const { run, write, records, names } = bareProject(account);
  await run("-p", "web", "web1");
  write({ "cloud.providers": {}, "cloud.profiles": {} });
  expect(await run("-dy", "web1")).toMatchObject({ code: 1, stderr: expect.stringContaining("saltern forget web1") });
  expect([(await run("forget", "web1")).code, (await run("forget", "-y", "web2")).code, records().length]).toEqual([
    64, 1, 1,
  ]);
  expect(await run("forget", "-y", "web1")).toMatchObject({
    code: 0,
    json: { web1: { kept: [expect.stringMatching(/^machine \d+ under ocean:digitalocean/)] } },
  });
  expect([records(), names()]).toEqual([[], ["web1"]]);
});

describeWith("root", "moto")("on EC2", () => {
  let ec2;
  beforeAll(async () => {
    ec2 = await startEc2({ hosts: true });
  });
  const isLive = async (id, region) => (await ec2.instances({ region })).some((one) => one.id === id);

  test("a second account with the same name and master is refused, and nothing of the first is lost", async () => {
    const prod = await ec2Project(ec2);
    const other = await startEc2();
    const staging = await ec2Project(other, {}, {}, prod.stateDir);
    await prod.run("-p", "web", "both");
    const world = () => [
      prod.records(),
      acceptedKey(prod.master, "both"),
      readdirSync(prod.stateDir, { recursive: true }).filter((path) => /^(host-)?keys/.test(path)),
    ];
    const before = world();
    expect(await staging.run("-p", "web", "both")).toMatchObject({
      code: 1,
      json: { both: { error_code: "key-exists" } },
    });
    expect([world(), await other.instances()]).toEqual([before, []]);
  });

  test("some other minion of an instance's name does not verify it, and does not lose its key with it", async () => {
    const elsewhere = await saltifyProject(await startHost());
    await elsewhere.run("-p", "host", "namesake");
    const bare = await startEc2();
    const id = await bare.launch("namesake");
    const { run, master } = await ec2Project(
      bare,
      { key_filename: null, private_key: null, keyname: null },
      { map: "web: [namesake]" },
    );
    expect(await run("-ym", "map")).toMatchObject({ code: 1, json: { namesake: { error_code: "other-minion" } } });
    expect(await run("-dy", id)).toMatchObject({
      code: 0,
      stderr: expect.stringContaining("answers from another machine"),
    });
    expect([await bare.instances(), await answers(master, "namesake")]).toEqual([[], true]);

    await bare.launch("silent");
    writeTree(master.pkiDir, { "minions/silent": (await keyPair()).publicKey });
    expect(await run("-dy", "silent")).toMatchObject({
      code: 1,
      json: { aws: { ec2: { silent: { error_code: "key-unidentified" } } } },
    });
    expect(acceptedKey(master, "silent")).toBeDefined();
  });

  test("an adopted instance stays through a failed undo, -d and reap", async () => {
    const [stuck, lasting] = [
      await ec2.launch("stuck", { DisableApiTermination: "true" }),
      await ec2.launch("lasting"),
    ];
    const map = {
      web: [
        { stuck: { instance_id: stuck, inline_script: [], volumes: [{ device: "/dev/sdf", size: 1 }] } },
        { lasting: { instance_id: lasting } },
      ],
    };
    const { run, records } = await ec2Project(ec2, { deploy: false, ttl: "0s" }, { map });
    const refusal = { code: "UnauthorizedOperation", status: 403, times: 99 };
    const mends = ["AttachVolume", "DeleteVolume"].map((action) => ec2.fail(action, refusal));
    expect(await run("-ym", "map")).toMatchObject({
      code: 1,
      json: { stuck: { left_behind: [expect.stringContaining("volume")] } },
    });
    for (const mend of mends) mend();
    expect(await run("-dy", "stuck")).toMatchObject({ code: 0, stderr: expect.stringContaining("stays") });
    expect(await run("reap", "-ym", "map")).toMatchObject({
      code: 0,
      stderr: expect.stringContaining("nothing to destroy"),
    });
    expect([await isLive(stuck), await isLive(lasting), records().length]).toEqual([true, true, 1]);
    expect(ec2.sent("ModifyInstanceAttribute").filter(({ params }) => params.InstanceId === stuck)).toEqual([]);
  });

  test("the data volume of a kept machine that was terminated by hand stays, and is named", async () => {
    const volumes = [{ device: "/dev/sdf", size: 1 }];
    const { run, write } = await ec2Project(ec2, { volumes }, { "cloud.deploy.d/deploy.sh": "exit 1" });
    const { json } = await run("-p", "web", "kept", "--on-error", "keep");
    const volume = /vol-\w+/.exec(json.kept.left_behind.join())[0];
    await ec2.call("TerminateInstances", { "InstanceId.1": json.kept.id });
    write({ cloud: {} });
    const again = await run("-p", "web", "kept", "--no-deploy");
    expect([again.code, again.json.kept.kept]).toEqual([0, [expect.stringContaining(volume)]]);
    expect(JSON.stringify(await ec2.inventory())).toContain(volume);
  });

  test("with no records, reap finds a region that only a map names", async () => {
    const far = { ...(await ec2.profileIn("eu-west-1")), location: "eu-west-1", ttl: "0s" };
    const { run, stateDir } = await ec2Project(ec2, { deploy: false }, { map: { web: [{ far }] } });
    const { id } = (await run("-ym", "map")).json.far;
    rmSync(stateDir, { recursive: true });
    expect([(await run("reap", "-y")).code, await isLive(id, "eu-west-1")]).toEqual([0, false]);
  });
});

test("a plug-in's own field `deployed` does not stop a rollback", async () => {
  const folder = tempDir();
  const toy = JSON.stringify(join(import.meta.dirname, "../commands/toy-driver.mjs"));
  const { run } = project({
    "driver.mjs": `import toy from ${toy};
export default { ...toy, async open(...args) {
  const driver = await toy.open(...args);
  return { ...driver, create: async (request) => ({ ...(await driver.create(request)), details: { deployed: true } }) };
} };`,
    "cloud.providers": { toy: { driver: "./driver.mjs", folder, master_access: "none", password: "not-used" } },
    "cloud.profiles": { web: { provider: "toy", script: "deploy", keysize: 2048, ssh_connect_timeout: 1 } },
    "cloud.deploy.d/deploy.sh": "exit 1",
  });
  expect(await run("-p", "web", "one")).toMatchObject({ code: 1, json: { one: { deployed: false, left_behind: [] } } });
  expect(readdirSync(join(folder, "machines"))).toEqual([]);
});
