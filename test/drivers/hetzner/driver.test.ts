import { describe, expect, test } from "vitest";
import definition from "../../../src/drivers/hetzner/index.js";
import { driverContract } from "../../../src/testing.js";
import { startHetzner } from "../../lab/hetzner/server.mjs";
import { loginKey } from "../../lab/host.mjs";
import { testWith } from "../../lab/index.js";
import { benchOn, example, QUICK, salted } from "../with-fake.js";

const open = async (options = {}) => benchOn(definition, await startHetzner(options));

describe("the driver contract", () => {
  const cases = driverContract(async () => {
    const { provider, profile } = await startHetzner({ pageSize: 2 });
    const settings = { ...provider, ...profile, ...QUICK };
    return { definition, settings, faultySettings: { size: "cx99" }, refusedSettings: { key: "revoked-token" } };
  });
  for (const { name, run } of cases) test(name, run);
});

test("networks, volumes, firewalls, keys and a placement group attach, and a destroy keeps the volume", async () => {
  const { fake, bench, make, destroy } = await open();
  const [network, volume, firewall] = [fake.addNetwork("inner"), fake.addVolume("data"), fake.addFirewall("web")];
  const [key, group] = [fake.addKey("deploy", "ssh-ed25519 AAAA"), fake.addPlacementGroup("apart")];
  const settings = {
    ...{ networks: ["inner"], volumes: [`${volume.id}`], firewalls: ["web"], ssh_keys: [key.fingerprint] },
    ...{ placement_group: "apart", automount: true, user_data: "#cloud-config", ssh_interface: "private" },
  };
  const machine = await make("web1", settings);
  const [server] = fake.servers;
  expect(server).toMatchObject({
    private_net: [{ network: network.id }],
    volumes: [volume.id],
    public_net: { firewalls: [{ id: firewall.id }] },
    placement_group: group,
  });
  expect(fake.insides.get(server.id)).toMatchObject({ userData: "#cloud-config", publicKeys: [key.public_key] });
  expect(machine.summary).toMatchObject({
    public_ips: [server.public_net.ipv4.ip, `2001:db8:${server.id % 1000}::1`],
    private_ips: [server.private_net[0].ip],
  });
  expect(bench.driver.access(machine, await bench.spec("web1", settings)).host).toBe(server.private_net[0].ip);
  expect((await destroy(machine)).kept).toEqual([expect.stringContaining(`volume ${volume.id}`)]);
  expect([fake.servers, fake.volumes, fake.ssh_keys]).toEqual([[], [volume], [key]]);
});

test("the check names each mistake, with the nearest name, and asks each question once", async () => {
  const { fake, faults } = await open({ pageSize: 3 });
  fake.addNetwork("inner");
  fake.addNetwork("american", "us-east");
  fake.addVolume("data", "nbg1");
  fake.addFirewall("web");
  fake.addKey("deploy", "ssh-ed25519 AAAA");
  const { keyFile, publicKey } = await loginKey();
  fake.addKey("mine", publicKey);
  const holder = fake.addServer("holder");
  fake.addVolume("taken").server = holder.id;
  const expected = [
    [{ image: "debain-12" }, 'Did you mean "debian-12"?'],
    [{ image: "ubuntu-24.04", size: "cax11" }, 'no arm image "ubuntu-24.04"'],
    [{ image: "golden" }, "needs a disk of 80 GB"],
    [{ size: "cx23" }, 'Did you mean "cx22"?'],
    [{ location: "fsn2" }, 'Did you mean "fsn1"?'],
    [{ location: "ash" }, "cx22 is not offered in ash"],
    [{ networks: ["iner"] }, 'Did you mean "inner"?'],
    [{ networks: ["american"] }, "no subnet in eu-central"],
    [{ volumes: ["data"] }, "is in nbg1"],
    [{ firewalls: ["wbe"] }, 'Did you mean "web"?'],
    [{ ssh_keys: ["deplyo"] }, 'Did you mean "deploy"?'],
    [{ labels: { role: "a b" } }, "refuses the label"],
    [{ labels: { "saltern-token": "x" } }, "saltern's own"],
    [{ user_data: "x".repeat(32769) }, "32769 bytes"],
    [{ ssh_interface: "private" }, "no private address"],
    [{ private_key: "/no/such/key" }, /key does not exist[\s\S]*Nothing would let/],
    [{ private_key: import.meta.filename, ssh_keys: ["deploy"] }, /^\S+ is no usable private key[^\n]*$/],
    [{ private_key: keyFile, ssh_keys: ["deploy"] }, "Nothing would let private_key in"],
    [{ ssh_keys: ["deploy"] }, "no private key to log in with"],
    [{ datacenter: "nbg1-dc3" }, "is not in the location fsn1"],
    [{ volumes: ["taken"] }, "is attached to holder"],
    [{ key: "another" }, "provider of its own"],
  ];
  for (const [settings, words] of expected) expect(await faults(settings)).toMatch(words);
  expect(await faults({}, "web_1")).toMatch("refuses the name");
  expect(await faults({ location: null, datacenter: "nbg1-dc3", volumes: ["data"] })).toBe("");
  expect(await faults({ private_key: keyFile, ssh_keys: ["deploy", "mine"], volumes: ["taken"] }, "holder")).toBe("");
  expect([fake.sent("GET /images").length, fake.servers]).toEqual([2, [holder]]);
});

test("an image is taken for the size's architecture, and a datacenter for its location", async () => {
  const { fake, make } = await open();
  await make("arm1", { size: "cax11", location: null, datacenter: "fsn1-dc14" });
  expect(fake.servers).toMatchObject([{ image: { architecture: "arm" }, location: { name: "fsn1" } }]);
  expect(fake.sent("POST /servers")[0].body).not.toHaveProperty("datacenter");
});

test("lost replies and throttling make one server, and leave no key", async () => {
  const { fake, bench } = await open();
  for (const operation of ["POST /servers", "POST /ssh_keys", "DELETE /servers/*"]) fake.fail(operation, "drop-reply");
  fake.fail("GET /servers/*/actions", { status: 429 });
  const request = await bench.request("web1");
  await bench.create(request);
  expect([fake.servers.length, fake.sent("POST /servers").length]).toEqual([1, 1]);
  expect((await bench.undo(request)).leftBehind).toEqual([]);
  expect([fake.servers, fake.ssh_keys, request.journal.resources]).toEqual([[], [], []]);
});

test("a failed action is the error, and its rollback spares a namesake", async () => {
  const { fake, bench } = await open({ failActions: ["create_server"] });
  const theirs = fake.addServer("theirs", { image: null });
  for (const [name, words] of [
    ["web1", "create_server met an empty rack"],
    ["theirs", "name is already used"],
  ]) {
    const request = await bench.request(name);
    await expect(bench.create(request)).rejects.toThrow(words);
    await bench.undo(request);
  }
  expect([fake.servers, fake.ssh_keys]).toEqual([[theirs], []]);
  expect(await bench.live()).toMatchObject([{ name: "theirs", summary: { image: null } }]);
});

test("only Hetzner's own 'not found' means gone, and a protected server stays", async () => {
  const { fake, bench, signal, make, destroy } = await open();
  const machine = await make("web1");
  fake.fail("GET /servers/*", { status: 404, reason: "no_route" });
  await expect(bench.driver.get(machine.id, undefined, signal)).rejects.toThrow("404");
  expect(await bench.driver.get("7", undefined, signal)).toBeUndefined();
  fake.servers[0].protection.delete = true;
  await expect(destroy(machine)).rejects.toMatchObject({ code: "termination-protected" });
});

test("labels of any length can be changed, apart from the user's, and drift is seen", async () => {
  const { fake, bench, signal, make } = await open();
  const machine = await make("web1", { labels: { role: "web", old: "1" } }, { expires: 5, minionId: "web1" });
  const [server] = fake.servers;
  server.labels.theirs = "kept";
  const minionId = `${"ü".repeat(80)}.example.com`;
  await bench.driver.relabel(machine, { minionId, expires: undefined }, signal);
  const spec = await bench.spec("web1", { labels: { role: "db" }, image: "101", size: "cx32" });
  await bench.driver.retag(machine, spec, { labels: { role: "web", old: "1" } }, signal);
  const [now] = await bench.live();
  expect(now.labels).toEqual({ token: machine.labels.token, minionId });
  expect([server.labels.theirs, server.labels.old]).toEqual(["kept", undefined]);
  const real = { image: "101", size: "cx22", location: "fsn1", labels: { role: "db" } };
  expect(await bench.driver.observe(now, spec, signal)).toEqual(real);
  fake.addServer("copy", { labels: server.labels });
  expect((await bench.live())[1].labels).toEqual({});
});

test("resize leaves a server as it found it, running or off", async () => {
  const { fake, make, act } = await open();
  const machine = await make("web1");
  await expect(act("resize", machine, { size: "cx33" })).rejects.toThrow('Did you mean "cx32"?');
  await act("resize", machine, { size: "cx32", upgrade_disk: "False" });
  expect(fake.servers).toMatchObject([{ status: "running", server_type: { name: "cx32" }, primary_disk_size: 40 }]);
  expect(await act("reboot", machine)).toEqual({ Rebooted: "web1 was rebooted." });
  await expect(act("stop", machine, { force: "true" })).rejects.toThrow('no argument "force"');
  await act("stop", machine);
  await act("resize", machine, { size: "cx22" });
  expect(fake.servers).toMatchObject([{ status: "off", server_type: { name: "cx22" } }]);
  await expect(act("reboot", machine)).rejects.toMatchObject({ code: "machine-stopped" });
});

test("listings show every key, and both images of a name", async () => {
  const { fake, bench, signal, run } = await open();
  fake.addKey("deploy", "ssh-ed25519 AAAA");
  const { id } = fake.addServer("theirs");
  expect(await run("list_nodes_min")).toEqual({ theirs: { id: `${id}`, state: "running" } });
  expect(Object.keys(await run("list_ssh_keys"))).toEqual(["deploy"]);
  const images = Object.keys(await bench.driver.catalog("images", signal));
  expect(images).toEqual(["debian-12", "debian-12 (102)", "ubuntu-24.04", "golden"]);
});

testWith("root")(
  "the example goes from -p to a verified minion at a private address, and -d leaves nothing",
  async () => {
    const [fake, { master, salt }] = await Promise.all([startHetzner({ hosts: true }), salted()]);
    fake.addNetwork("internal");
    const saltern = example("hetzner", { ...fake.provider, ...salt }, [fake.token]);
    const { result } = await saltern("-p private web1");
    expect(result.web1).toMatchObject({ deployed: true, verified: "ping", public_ips: [] });
    expect([fake.ssh_keys, master.acceptedKeys()]).toEqual([[], ["web1"]]);
    await saltern("-d -y web1");
    expect([fake.servers, fake.ssh_keys, master.acceptedKeys()]).toEqual([[], [], []]);
  },
);
