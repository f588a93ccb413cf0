import { rmSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { allIn } from "../../src/fleet/find/survey.js";
import { startDigitalOcean } from "../lab/digitalocean.js";
import { startEc2 } from "../lab/ec2.js";
import { describeWith, loginKey, startHost, testWith, writeTree } from "../lab/index.js";
import { deployScript, keyPair } from "../lab/salt.js";
import { acceptedKey, BARE, bareProject, ec2Project, minionPid, project } from "./support.js";

async function bareFleet(map) {
  const server = await startDigitalOcean();
  return { ...bareProject(server.account, {}, { map }), server };
}

test("a map is planned, then applied, and a second time changes nothing", async () => {
  const { run, names, server } = await bareFleet("web: [a, b]");
  expect(await run("-m", "map")).toMatchObject({
    code: 64,
    stderr: expect.stringMatching(/To be created \(2\)[\s\S]*-y/),
  });
  expect(await run("-m", "map", "--detailed-exitcode")).toMatchObject({ code: 2, json: { a: { change: "create" } } });
  expect(names()).toEqual([]);
  expect(await run("-ym", "map", "a")).toMatchObject({ code: 0 });
  expect(await run("-Qm", "map")).toMatchObject({
    code: 0,
    json: { ocean: { digitalocean: { a: { state: "active" }, b: "Absent" } } },
  });
  expect(await run("-Pym", "map")).toMatchObject({ code: 0 });
  expect(await run("-m", "map")).toMatchObject({ code: 0 });
  expect(await run("-m", "map", "--detailed-exitcode")).toMatchObject({ code: 0, json: { b: { change: "keep" } } });
  expect([names(), server.count("POST /droplets")]).toEqual([["a", "b"], 2]);

  expect(await run("-ya", "stop", "-m", "map")).toMatchObject({ code: 0 });
  expect(await run("-m", "map")).toMatchObject({ code: 1, json: { a: { error_code: "machine-not-running" } } });
});

test("a machine that is called by its short name, or whose provider has left the configuration, is not taken for gone", async () => {
  const { run, write, server } = await bareFleet("web: [a, b.example.com]");
  await run("-ym", "map");
  expect(await run("-dy", "b")).toMatchObject({ code: 64, stderr: expect.stringContaining("b.example.com") });
  write({ "cloud.providers": { other: server.addAccount().provider }, "cloud.profiles": {} });
  expect(await run("-dy", "a")).toMatchObject({ code: 1, stderr: expect.stringContaining("ocean:digitalocean") });
  write({ "cloud.profiles": { web: { ...BARE, provider: "other" } }, map: "web: [c]" });
  expect(await run("-Hym", "map")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("a was made under ocean"),
  });
});

test("a damaged record is not taken for a machine that is gone, lasting or another's", async () => {
  const { run, write, recordFiles } = await bareFleet("web: [a]");
  await run("-ym", "map");
  const [file] = recordFiles();
  writeFileSync(file, "{");
  write({ map: "web: [b]", "state/records/saltify/saltify/host.json": "{" });
  const naming = (path) => ({ code: 1, stderr: expect.stringContaining(path) });
  expect(await Promise.all([run("-dy", "host"), run("reap", "-y"), run("-Hm", "map", "--dry-run")])).toMatchObject([
    naming("host.json"),
    naming("host.json"),
    naming(file),
  ]);
});

test("machines of two accounts are told apart though their ids are the same", () => {
  const listing = (alias, token) => {
    const cloud = { provider: { alias, driver: "toy" } };
    return [cloud, [{ name: "a", cloud, machine: { id: "1", name: "a", labels: { token } } }]];
  };
  const machines = new Map([listing("one", "x"), listing("alias-of-one", "x"), listing("two", "y")]);
  expect(allIn({ machines }).map(({ cloud }) => cloud.provider.alias)).toEqual(["one", "two"]);
});

test("a master that waits, through another machine, for its own minion is refused", async () => {
  const map = `web:
- boss: {deploy: true, make_master: true, requires: plain}
- plain: {requires: minion}
- minion: {deploy: true}`;
  const { run } = await bareFleet(map);
  expect(await run("-ym", "map")).toMatchObject({ code: 64, stderr: expect.stringContaining("boss requires minion") });
});

test("a provider's minion.master that passes over the map's own master is warned of", async () => {
  const { run } = project({
    "cloud.providers": { hosts: { driver: "saltify", script: "missing", minion: { master: "usual" } } },
    "cloud.profiles": { host: { provider: "hosts" } },
    map: "host:\n- boss: {make_master: true}\n- one",
  });
  expect((await run("-m", "map", "--dry-run")).stderr).toMatch(/minion.master is usual.*own master, boss/);
});

test("a provider that cannot be listed stops the plan", async () => {
  const { run, server } = await bareFleet("web: [a]");
  server.fail("GET /droplets", { status: 401, message: "Unable to authenticate you" }, 99);
  expect(await run("-ym", "map")).toMatchObject({ code: 1, json: { a: { error_code: "provider-unreachable" } } });
  expect(server.count("POST /droplets")).toBe(0);
});

test("a failure skips only what requires it, and destroy goes in reverse", async () => {
  const { run, names, server } = await bareFleet("web:\n- app: {requires: db}\n- db\n- lone\n- edge: {requires: app}");
  const mend = server.onRequest(({ body }) => (body?.name === "db" ? { status: 422, message: "no room" } : undefined));
  const { code, json } = await run("-Pym", "map");
  expect([code, names(), json.app.Error, json.edge.error_code]).toEqual([
    1,
    ["lone"],
    expect.stringContaining("db"),
    "skipped",
  ]);
  expect(await run("-ym", "map", "app")).toMatchObject({ code: 1, json: { db: { error_code: "required-missing" } } });
  expect(await run("-m", "map", "app", "--dry-run")).toMatchObject({ code: 1, json: { db: { change: "refuse" } } });
  mend();
  await run("-Pym", "map");
  const { stderr } = await run("-dPym", "map");
  expect([...stderr.matchAll(/^(edge|app|db): destroyed/gm)].map((match) => match[1])).toEqual(["edge", "app", "db"]);
  expect(names()).toEqual([]);
});

test("--hard destroys only what this map made and no longer names", async () => {
  const { run, write, names, server } = await bareFleet("web: [a, b, c, d]");
  server.account.addDroplet("stranger");
  write({ other: "web: [other]" });
  await run("-Pym", "map");
  await run("-ym", "other");
  write({ map: "web: [a, b]" });
  const { code, stderr } = await run("-Hym", "map", "a", "--exclude", "d");
  expect([code, names()]).toEqual([0, ["a", "b", "d", "other", "stranger"]]);
  expect(stderr).toMatch(/left alone \(2\)/);
  write({ cloud: {} });
  expect(await run("-Hym", "map")).toMatchObject({ code: 64, stderr: expect.stringContaining("enable_hard_maps") });
});

test("a runner with no records prunes by --fleet, and reaps by ttl", async () => {
  const { run, write, names, stateDir, server } = await bareFleet(
    "web:\n- a\n- b\n- brief: {ttl: 0s}\n- lasting: {ttl: 2h}",
  );
  server.account.addDroplet("stranger");
  await run("-Pym", "map", "--fleet", "pr/12");
  rmSync(stateDir, { recursive: true });
  await expect
    .poll(async () => (await run("reap", "--dry-run")).json, { timeout: 30_000 })
    .toEqual({ brief: expect.objectContaining({ change: "destroy" }) });
  expect([(await run("reap", "-y")).code, names()]).toEqual([0, ["a", "b", "lasting", "stranger"]]);
  write({ map: "web: [a]" });
  await run("-Hym", "map");
  await run("-Hym", "map", "--fleet", "pr/13");
  expect(names()).toEqual(["a", "b", "lasting", "stranger"]);
  expect([(await run("-HPym", "map", "--fleet", "pr/12")).code, names()]).toEqual([0, ["a", "stranger"]]);
});

describeWith("root", "moto")("verify", () => {
  test("reports a changed key, and a machine that is gone while its key is accepted", async () => {
    const ec2 = await startEc2({ hosts: true });
    const { run, master } = await ec2Project(ec2, {}, { map: "web: [well, rekeyed, lost]" });
    const { json } = await run("-Pym", "map");
    await ec2.launch("no-minion");
    writeTree(master.pkiDir, { "minions/rekeyed": (await keyPair()).publicKey });
    await ec2.call("TerminateInstances", { "InstanceId.1": json.lost.id });
    expect(await run("verify")).toMatchObject({
      code: 1,
      json: {
        well: { verified: "ping" },
        rekeyed: { verified: false, error_code: "key-changed" },
        lost: { error_code: "machine-gone", Error: expect.stringContaining("still accepted") },
        "no-minion": { verified: "none" },
      },
    });
    expect(await run("verify", "w*")).toEqual(expect.objectContaining({ code: 0, json: { well: expect.anything() } }));
    expect(await run("-dPym", "map")).toMatchObject({ code: 0 });
    expect(["well", "rekeyed", "lost"].map((id) => Boolean(acceptedKey(master, id)))).toEqual([false, true, false]);
  });

  test("a runner that lost its records can apply, verify and destroy its map", async () => {
    const ec2 = await startEc2({ hosts: true });
    const { run, master, stateDir } = await ec2Project(ec2, {}, { map: "web:\n- forgotten: {minion: {id: known-as}}" });
    await run("-ym", "map");
    for (const args of [
      ["-ym", "map"],
      ["verify", "-m", "map"],
    ]) {
      rmSync(stateDir, { recursive: true });
      expect(await run(...args)).toMatchObject({
        code: 0,
        json: { forgotten: { verified: "ping", minion_id: "known-as" } },
      });
    }
    expect(await run("-dy", "forgotten")).toMatchObject({ code: 0 });
    expect([ec2.sent("RunInstances").length, await ec2.instances(), acceptedKey(master, "known-as")]).toEqual([
      1,
      [],
      undefined,
    ]);
  });

  test("rename takes the record, the minion and its key along", async () => {
    const { run, master, records, recordFiles } = await ec2Project(await startEc2({ hosts: true }));
    await run("-p", "web", "unrecorded", "--no-deploy");
    rmSync(recordFiles()[0]);
    await run("-p", "web", "before");
    const misuses = [["rename"], ["rename", "newname=a/b"], ["rename", "unrecorded", "newname=x"], ["attach_volume"]];
    const refused = await Promise.all(misuses.map(([action, ...words]) => run("-ya", action, "before", ...words)));
    expect(refused.map(({ code }) => code)).toEqual([64, 64, 64, 64]);
    expect((await run("-ya", "rename", "before", "newname=unrecorded")).stderr).toContain("called unrecorded already");
    const key = acceptedKey(master, "before");
    expect(await run("-ya", "rename", "before", "newname=after")).toMatchObject({ code: 0 });
    expect([acceptedKey(master, "before"), acceptedKey(master, "after"), records().map(({ name }) => name)]).toEqual([
      undefined,
      key,
      ["after"],
    ]);
    expect(await run("verify", "after")).toMatchObject({ code: 0, json: { after: { verified: "ping" } } });

    rmSync(recordFiles()[0]);
    expect(await run("-dy", "after")).toMatchObject({ code: 0 });
    expect(acceptedKey(master, "after")).toBeUndefined();
  });

  test("a renamed machine of salt-cloud's that keeps its minion id loses that key when destroyed", async () => {
    const ec2 = await startEc2();
    const { run, master, recordFiles } = await ec2Project(ec2);
    const { json } = await run("-p", "web", "old-name", "--no-deploy");
    rmSync(recordFiles()[0]);
    const ours = { "Tag.1.Key": "saltern:token", "Tag.2.Key": "saltern:profile" };
    await ec2.call("DeleteTags", { "ResourceId.1": json["old-name"].id, ...ours });
    writeTree(master.pkiDir, { "minions/old-name": (await keyPair()).publicKey });
    expect(await run("-ya", "rename", "old-name", "newname=new-name")).toMatchObject({
      code: 0,
      stderr: expect.stringContaining('key stay "old-name"'),
    });
    expect(await run("-dy", "new-name")).toMatchObject({ code: 0 });
    expect(acceptedKey(master, "old-name")).toBeUndefined();
  });
});

testWith("root")(
  "a map makes its own master, and a machine that is added later joins it",
  async () => {
    const names = ["one", "two", "three", "boss", "four"];
    const hosts = Object.fromEntries(await Promise.all(names.map(async (name) => [name, await startHost()])));
    const own = { boss: { make_master: true, master: { worker_threads: 3 } }, two: { requires: ["three"] } };
    const mapOf = (count) => ({
      host: names.slice(0, count).map((name) => ({ [name]: { ssh_host: hosts[name].address, ...own[name] } })),
    });
    const { run, write } = project({
      "cloud.providers": {
        hosts: { driver: "saltify", key_filename: (await loginKey()).keyFile, keysize: 2048, script: "deploy" },
      },
      "cloud.profiles": { host: { provider: "hosts" } },
      "cloud.deploy.d/deploy.sh": deployScript(),
      map: mapOf(4),
    });
    const verified = (count) => Object.fromEntries(names.slice(0, count).map((name) => [name, { verified: "ping" }]));
    const accepted = () => hosts.boss.must("ls /etc/salt/pki/master/minions | xargs");
    const first = await run("-Pym", "map");
    expect(first, first.stderr).toMatchObject({ code: 0, json: verified(4) });
    expect(first.stderr.indexOf("three: created")).toBeLessThan(first.stderr.indexOf("two: connect"));
    expect(await hosts.one.read("/etc/salt/minion")).toMatch(
      new RegExp(`master: ${hosts.boss.address}\nmaster_finger: `),
    );

    const pids = () => Promise.all(names.slice(0, 4).map((name) => minionPid(hosts[name])));
    const before = await pids();
    write({ map: mapOf(5) });
    expect(await run("-m", "map", "--dry-run")).toMatchObject({
      code: 0,
      json: { boss: { change: "keep" }, one: { change: "keep" }, four: { change: "create" } },
    });
    expect(await run("-Pym", "map")).toMatchObject({
      code: 0,
      json: verified(5),
      stderr: expect.stringContaining("4 unchanged, 1 created"),
    });
    expect([await pids(), await accepted()]).toEqual([before, "boss four one three two\n"]);

    expect(await run("-dy", "four")).toMatchObject({ code: 0 });
    expect(await accepted()).toBe("boss one three two\n");
    expect(await run("-dPym", "map")).toMatchObject({ code: 0 });
    expect(await accepted()).toBe("\n");
  },
  400_000,
);
