// The machines of records that 0.1.0 wrote, which name no project or account and keep no settings.
import { readFileSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { startDigitalOcean } from "../lab/digitalocean.js";
import { startEtcd } from "../lab/etcd.js";
import { describeWith, startHost, testWith } from "../lab/index.js";
import { answers, BARE, bareProject, minionPid, saltifyProject } from "./support.js";

/** Every field that format 1 has. */
const FIELDS =
  `format name provider driver profile map roster fleet token jid createdAt status step machineId location expires
adopted resources login minionId fingerprints keyRequested masters replacedKeys master uploads previous verified followUps exports`.split(
    /\s/,
  );

const asFormat1 = (text) =>
  JSON.stringify({
    ...Object.fromEntries(Object.entries(JSON.parse(text)).filter(([key]) => FIELDS.includes(key))),
    format: 1,
  });

function downgradeFiles({ recordFiles }) {
  for (const file of recordFiles()) writeFileSync(file, asFormat1(readFileSync(file, "utf8")));
}

async function verifiedPrunedAndDestroyed(account, made, downgrade, records) {
  const { run, write, names, setProfile } = made;
  await run("-Pym", "map");
  await downgrade();
  // That release did not label a machine with its own id.
  for (const droplet of account.droplets) droplet.tags = droplet.tags.filter((tag) => !tag.startsWith("saltern:id"));
  expect(await run("-m", "map", "--detailed-exitcode")).toMatchObject({ code: 0 });
  expect(await run("verify", "a")).toMatchObject({ code: 0 });
  expect(await records()).toMatchObject([
    { format: 2, project: made.dir, account: expect.any(String) },
    { format: 1 },
    { format: 1 },
  ]);
  setProfile({ size: "s-2vcpu-4gb" });
  write({ map: "web: [a, b]" });
  expect(await run("-Hym", "map")).toMatchObject({
    code: 0,
    json: { b: { changes: [{ setting: "size", old: BARE.size }] } },
  });
  expect([names(), (await run("-dym", "map")).code, names(), await records()]).toEqual([["a", "b"], 0, [], []]);
}

test("in files, they can be verified, pruned and destroyed", async () => {
  const { account } = await startDigitalOcean();
  const made = bareProject(account, {}, { map: "web: [a, b, c]" });
  await verifiedPrunedAndDestroyed(account, made, () => downgradeFiles(made), made.records);
});

testWith("etcd")("in etcd, they can be verified, pruned and destroyed", async () => {
  const [{ account }, etcd] = await Promise.all([startDigitalOcean(), startEtcd()]);
  const cloud = { enable_hard_maps: true, wait_for_ip_interval: 0.05, shared: etcd.profile, state_store: "shared" };
  const made = bareProject(account, {}, { cloud, map: "web: [a, b, c]" });
  const keys = async () => (await etcd.keys("/")).filter((key) => key.includes("/records/"));
  const read = (key) => etcd.etcdctl(["get", "--print-value-only", key]);
  const downgrade = async () => {
    for (const key of await keys()) await etcd.etcdctl(["put", key], asFormat1(await read(key)));
  };
  const records = async () => Promise.all((await keys()).map(async (key) => JSON.parse(await read(key))));
  await verifiedPrunedAndDestroyed(account, made, downgrade, records);
});

test("a machine that is not in the account is not taken for gone, and one in another location is not ours", async () => {
  const server = await startDigitalOcean();
  const prod = bareProject(server.account);
  await prod.run("-p", "web", "a");
  downgradeFiles(prod);
  const before = prod.records();
  const otherAccount = bareProject(server.addAccount(), {}, {}, prod.stateDir);
  const otherLocation = bareProject(server.account, { location: "ams3" }, {}, prod.stateDir);
  expect(await otherAccount.run("-dy", "a")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("saltern forget a"),
  });
  expect(await otherLocation.run("-dy", "a")).toMatchObject({ code: 1, stderr: expect.stringContaining("left alone") });
  expect([prod.records(), prod.names()]).toEqual([before, ["a"]]);
});

describeWith("root")("a host", () => {
  test("takes as its baseline only what its files bear out, and is destroyed where it was recorded", async () => {
    const [host, next] = await Promise.all([startHost(), startHost()]);
    const made = await saltifyProject(host, { grains: { role: "web" } });
    const { run, write, master } = made;
    const set = (at, role) =>
      write({ "cloud.profiles": { host: { provider: "hosts", ssh_host: at.address, grains: { role } } } });
    await run("-p", "host", "aged");
    downgradeFiles(made);
    expect(await run("-p", "host", "aged", "--detailed-exitcode")).toMatchObject({ code: 0 });
    set(host, "db");
    expect(await run("-p", "host", "aged")).toMatchObject({
      code: 0,
      json: { aged: { changes: [{ setting: "grains.role", old: "web", new: "db" }] } },
    });
    expect(await host.read("/etc/salt/grains")).toBe("role: db\n");

    set(next, "db");
    await run("-p", "host", "young");
    downgradeFiles(made);
    expect([(await run("-dy", "aged")).code, await minionPid(host), await answers(master, "young")]).toEqual([
      0,
      "",
      true,
    ]);
  });
});
