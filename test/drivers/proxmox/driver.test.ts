import { describe, expect, test } from "vitest";
import definition from "../../../src/drivers/proxmox/index.js";
import { driverContract } from "../../../src/testing.js";
import { loginKey } from "../../lab/host.mjs";
import { testWith } from "../../lab/index.js";
import { startProxmox } from "../../lab/proxmox/server.mjs";
import { benchOn, example, QUICK, salted, selfSigned } from "../with-fake.js";

const open = async (options = {}) => benchOn(definition, await startProxmox(options));
const bare = async (options = {}) => {
  const fake = await startProxmox(options);
  return benchOn(definition, fake, fake.provider);
};
const [CLONE, DELETE] = ["POST /nodes/*/*/*/clone", "DELETE /nodes/*/*/*"];
const LOCKED = "clone failed: can't lock file '/var/lock/pve-manager/pve-storage-ceph' - got timeout";

describe.each([
  ["cloned VMs, by token", (fake) => ({ ...fake.provider, ...fake.profile }), { token: "ci=revoked-secret" }],
  [
    "new containers, by password",
    (fake) => ({ ...fake.passwordProvider, ...fake.containerProfile }),
    { password: "a-wrong-one" },
  ],
])("the driver contract for %s", (_name, settingsOf, refusedSettings) => {
  const cases = driverContract(async () => {
    const settings = { ...settingsOf(await startProxmox()), ...QUICK };
    return { definition, settings, faultySettings: { host: "pve3" }, refusedSettings };
  });
  for (const { name, run } of cases) test(name, run);
});

describe("Salt 3006's dialect", () => {
  test("a clone from another node gets its settings once, and keeps its MAC address", async () => {
    const { fake, bench, make } = await open();
    fake.fail("POST /nodes/*/qemu/*/config", "drop-reply");
    const settings = {
      ...{ host: "pve2", clone_from: "pve1:9000", clone_full: true, clone_description: "Web <b>", pool: "salt" },
      ...{ cores: "4", net0: "e1000,bridge=vmbr1,tag=7", scsi1: "ceph:32", ipconfig12: "ip=dhcp", onboot: true },
      sshkeys: "ssh-ed25519 AAAA+/ ann@example.com",
    };
    const machine = await make("web1", settings);
    const guest = fake.named("web1");
    expect(guest).toMatchObject({ node: "pve2", pool: "salt", full: true, status: "running" });
    expect(guest.config).toMatchObject({
      ...{ cores: 4, onboot: 1, ipconfig12: "ip=dhcp", scsi1: "ceph:vm-100-disk-0,size=32G", ciuser: "root" },
      net0: "model=e1000,macaddr=BC:24:11:AA:00:01,bridge=vmbr1,firewall=1,tag=7",
      description: expect.stringMatching(/^Web <b>\n\n<!-- saltern token=\w+&id=100 -->\n$/),
    });
    expect(decodeURIComponent(guest.config.sshkeys)).toMatch(/^ssh-ed25519 AAAA\+\/ ann@example.com\nssh-ed25519 /);
    expect(bench.driver.access(machine, await bench.spec("web1", settings)).host).toBe(guest.host.address);
    expect(machine.privateIps).toEqual([guest.host.address]);
  });

  test("a container's ip_address, gw and pubkey are used, and its technology need not be named", async () => {
    const { fake, bench, make } = await bare();
    const settings = {
      default_host: "pve2",
      image: fake.containerProfile.image,
      ip_address: "10.1.1.5",
      gw: "10.1.1.1",
    };
    const { keyFile, publicKey } = await loginKey();
    const machine = await make("box1", { ...settings, pubkey: publicKey, key_filename: keyFile });
    expect(fake.named("box1")).toMatchObject({
      ...{ type: "lxc", node: "pve2", publicKeys: [publicKey] },
      config: { net0: "name=eth0,bridge=vmbr0,ip=10.1.1.5/24,gw=10.1.1.1,hwaddr=BC:24:11:BB:00:01" },
    });
    expect(machine.summary.private_ips[0]).toBe("10.1.1.5");
    expect((await bench.spec("localhost", { use_dns: true })).settings.ip_address).toBe("127.0.0.1");
  });
});

test("the extension's dialect: create and clone maps, under the machine's own name", async () => {
  const { fake, make } = await bare();
  const create = { vmid: 123, node: "pve2", name: "other", scsi0: "ceph:8", ipconfig0: "ip=10.1.1.7/24", start: true };
  const login = { password: "guest-password" };
  expect(await make("vm1", { ...login, technology: "qemu", create })).toMatchObject({
    id: "123",
    privateIps: ["10.1.1.7"],
  });
  await make("box1", {
    ...login,
    technology: "lxc",
    clone: { vmid: 9002, newid: 456, node: "pve1", description: "cloned" },
  });
  expect(fake.machines()).toMatchObject([
    { vmid: 123, node: "pve2", status: "running", config: { name: "vm1" } },
    { vmid: 456, status: "running", config: { hostname: "box1", description: expect.stringMatching(/^cloned\n/) } },
  ]);
});

test("the check names each mistake, with the nearest name, before anything is made", async () => {
  const { fake, faults } = await open({ offline: ["pve2"], snippets: ["local:snippets/web.yml"] });
  fake.addGuest(300, { name: "theirs", ipconfig0: "ip=10.1.1.9/24" }, { status: "running" });
  fake.addGuest(301, { name: "unseen" }, { hidden: true });
  const container = { ...fake.containerProfile, clone: false };
  const expected = [
    [{ host: "pve11" }, 'Did you mean "pve1"?'],
    [{ host: "pve2" }, "pve2 is offline"],
    [{ clone_from: "900" }, 'Did you mean "9000"?'],
    [{ clone_from: "debian-clod" }, 'Did you mean "debian-cloud"?'],
    [{ clone_from: "9002" }, "is of lxc"],
    [{ clone_from: "9001" }, "no way to log in"],
    [{ pool: "slat" }, 'Did you mean "salt"?'],
    [{ net1: "virtio,bridge=vmbr2" }, 'Did you mean "vmbr0"?'],
    [{ scsi1: "local-lmv:8" }, 'Did you mean "local-lvm"?'],
    [{ scsi1: "local:8" }, "and not images"],
    [{ ide0: "local:iso/debian-21.iso,media=cdrom" }, 'Did you mean "local:iso/debian-12.iso"?'],
    [{ ...container, image: container.image.replace("12.7", "12.2") }, `Did you mean "${container.image}"?`],
    [{ cicustom: "user=local:snippets/wbe.yml" }, 'Did you mean "local:snippets/web.yml"?'],
    [{ memory: "2GB", cores: "two" }, /cores must be a whole number[\s\S]*with no unit/],
    [{ rootfs: "local-lvm:8", disk: "40" }, /rootfs has no effect on a VM[\s\S]*disk has no effect/],
    [{ agent: "0" }, "Nothing would give the guest's address"],
    [{ vmid: 300 }, "VMID 300 is taken by theirs"],
    [{ vmid: 301 }, "another user's guest"],
    [{ ipconfig0: "ip=10.1.1.9/24" }, "10.1.1.9 is taken by theirs"],
    [{ ignore_cidr: ["10.0.0.0/33"] }, "not an IP address or range"],
    [{ userdata: "#cloud-config" }, "cicustom"],
    [{ clone: false, create: { force: true } }, "force is not supported"],
  ];
  for (const [settings, words] of expected) expect(await faults(settings)).toMatch(words);
  expect(await faults({}, "web_1")).toMatch("refuses the name");
  expect(await faults({ ip_address: "10.1.1.10" }, "first")).toBe("");
  expect(await faults({ ip_address: "10.1.1.10" }, "second")).toMatch("is taken by first");
  expect(fake.requests.filter(({ method }) => method !== "GET")).toEqual([]);
});

test("a guest is given the user's own key, and its VMID is seen as taken at once", async () => {
  const { fake, bench, make, faults } = await open();
  const { keyFile: key_filename, publicKey } = await loginKey();
  const half = publicKey.replace(/ lab$/, "");
  await make("vm", { key_filename, vmid: 555 });
  await bench.reopen();
  expect(await faults({ vmid: 555 })).toMatch("VMID 555 is taken by vm");
  await make("box", { ...fake.containerProfile, clone: false, key_filename });
  expect(decodeURIComponent(fake.named("vm").config.sshkeys)).toBe(half);
  expect(fake.named("box").publicKeys).toEqual([half]);
});

test("a token may be written as Proxmox shows it, with its user in front", async () => {
  const fake = await startProxmox();
  const { user, token } = fake.provider;
  const { faults } = await benchOn(definition, fake, { ...fake.provider, ...fake.profile, token: `${user}!${token}` });
  expect(await faults({})).toBe("");
});

test("creates side by side, from two runs and through lock time-outs, each get a VMID of their own", async () => {
  const one = await open({ taskMs: 30, failTasks: { qmclone: [LOCKED] }, warnings: true });
  const other = await benchOn(definition, one.fake);
  const made = await Promise.all([..."abcdef"].map((name, at) => (at % 2 ? one : other).make(name)));
  expect(made.map(({ id }) => one.fake.guests.get(Number(id)).config.name)).toEqual([..."abcdef"]);
  expect(one.fake.machines()).toHaveLength(6);
});

test("a slow clone whose reply is lost is waited for, by a create and by a rollback", async () => {
  const { fake, bench, make } = await open({ taskMs: 600 });
  fake.fail(CLONE, "drop-reply");
  await make("web1");
  expect([fake.machines().length, fake.sent(CLONE).length]).toEqual([1, 1]);

  const [request, interrupt] = [await bench.request("web2"), new AbortController()];
  fake.onRequest(({ operation }) => (operation === CLONE ? interrupt.abort(new Error("interrupted")) : undefined));
  await expect(bench.create({ ...request, signal: interrupt.signal })).rejects.toThrow("interrupted");
  await bench.undo(request);
  await fake.settle();
  expect([fake.sent(CLONE).length, fake.machines()]).toEqual([2, [fake.named("web1")]]);
});

test("a failed task is reported in its own words, and its rollback takes a protected guest", async () => {
  const { fake, bench } = await open({ failTasks: { qmclone: ["no space left"], qmstart: ["KVM is not available"] } });
  for (const words of ["no space left", "KVM is not available"]) {
    const request = await bench.request("web1", { protection: true });
    await expect(bench.create(request)).rejects.toThrow(words);
    await bench.undo(request);
    expect([fake.machines(), request.journal.resources]).toEqual([[], []]);
  }
});

test("a guest that has taken over a VMID is never touched, even when the delete's reply was lost", async () => {
  const { fake, make, destroy, act } = await open();
  const machine = await make("web1");
  fake.fail(DELETE, "drop-reply");
  fake.onRequest(() => void (fake.guests.has(100) || fake.addGuest(100, { name: "web1" })));
  await destroy(machine);
  await destroy(machine);
  await expect(act("start", machine)).rejects.toMatchObject({ code: "machine-gone" });
  expect([fake.sent(DELETE).length, fake.named("web1").config]).toEqual([1, { name: "web1" }]);
});

test("a guest that is hidden, or on a node that is down, is not taken to be gone", async () => {
  const { fake, bench, signal, make } = await open();
  const { id } = await make("web1", { host: "pve2" });
  fake.named("web1").hidden = true;
  await expect(bench.driver.get(id, undefined, signal)).rejects.toThrow("does not show it");
  fake.named("web1").hidden = false;
  fake.options.offline = ["pve2"];
  const hasty = await benchOn(definition, fake, { ...fake.provider, api_timeout: 0 });
  await expect(hasty.bench.driver.get(id, undefined, signal)).rejects.toThrow("No route to host");
  expect(await bench.live()).toMatchObject([{ id, summary: { state: "unknown" } }]);
  expect(await bench.driver.get("777", undefined, signal)).toBeUndefined();
});

test("protection, a data disk under keepData and a template each stop a destroy before it stops the guest", async () => {
  const { fake, make, destroy, act } = await open();
  const machine = await make("web1", { protection: true, scsi1: "ceph:8" });
  await expect(destroy(machine)).rejects.toMatchObject({ code: "termination-protected" });
  await act("reconfigure", machine, { protection: "0", description: "mine" });
  await expect(destroy(machine, { keepData: true })).rejects.toThrow("the disks scsi1 together");
  const guest = fake.named("web1");
  guest.config.template = 1;
  await expect(destroy(machine)).rejects.toThrow("is a template");
  expect(guest.status).toBe("running");
  delete guest.config.template;
  expect((await destroy(machine)).output).toEqual({ Destroyed: "web1 was destroyed." });
  expect(fake.machines()).toEqual([]);
});

test("labels and tags change apart from the user's, a copy has none, and drift is seen", async () => {
  const { fake, bench, signal, make, run } = await open();
  const machine = await make("web1", { tags: "web;old", description: "Notes", cores: "2" }, { expires: 5 });
  const { config } = fake.named("web1");
  Object.assign(config, { tags: `${config.tags};theirs`, cores: 8, description: `${config.description}More` });
  await bench.driver.relabel(machine, { minionId: "a --> b", expires: undefined }, signal);
  const spec = await bench.spec("web1", { tags: "web,db", cores: "2" });
  await bench.driver.retag(machine, spec, { tags: "web;old" }, signal);
  expect(config).toMatchObject({ tags: "db;theirs;web", description: expect.stringMatching(/^Notes\nMore\n\n<!--/) });
  await run("clone", { vmid: machine.id, newid: "200", name: "web1" });
  const [now, copy] = await bench.live();
  expect([now.labels, copy.labels]).toEqual([{ token: machine.labels.token, minionId: "a --> b" }, {}]);
  expect(await bench.driver.observe(now, spec, signal)).toEqual({ cores: "8", tags: "web,db" });
  expect(Object.keys(await run("get_resources_vms"))).toEqual(expect.arrayContaining(["web1 (100)", "web1 (200)"]));
  expect(bench.driver.blocksSuccessor(spec)).toBeUndefined();
  expect(bench.driver.blocksSuccessor(await bench.spec("web1", { ipconfig0: "ip=10.1.1.1/8" }))).toMatch("address");
});

test("listings show nodes, files and templates, and a shutdown waits", async () => {
  const { fake, bench, signal, make, act, run } = await open();
  expect(Object.keys(await run("get_resources_nodes"))).toEqual(["pve1", "pve2"]);
  expect(Object.keys(await bench.driver.catalog("images", signal))).toContain(fake.containerProfile.image);
  expect(Object.keys(await run("avail_images", { storage: "ceph" }))).toEqual(["pve1:9000", "pve1:9001", "pve1:9002"]);
  expect(await act("shutdown", await make("web1"))).toMatchObject({ success: true, state: "stopped" });
  expect(fake.named("web1").status).toBe("stopped");
});

test("two providers keep to their own clusters, over TLS that is checked unless that is turned off", async () => {
  const { tls, file } = await selfSigned();
  const [one, other] = [await startProxmox({ tls }), await startProxmox({ tls })];
  const on = (fake, settings) =>
    benchOn(definition, fake, {
      ...fake.passwordProvider,
      ...fake.profile,
      url: "127.0.0.1",
      port: fake.port,
      ...settings,
    });
  await expect((await on(one, {})).bench.live()).rejects.toMatchObject({ fix: expect.stringContaining("ca_file") });
  const [first, second] = [await on(one, { ca_file: file }), await on(other, { verify_ssl: false })];
  await first.make("web1");
  one.tickets.clear();
  expect([(await first.bench.live()).length, await second.bench.live()]).toEqual([1, []]);
  const accounts = await Promise.all([first, second].map(({ bench, signal }) => bench.driver.account(signal)));
  expect(new Set(accounts).size).toBe(2);
  await expect(on(one, { url: "http://pve.example.com" })).rejects.toThrow("HTTPS");
});

test("a map shows an edited or added indexed setting as drift, and no record holds a password", async () => {
  const fake = await startProxmox();
  const mapWith = (more) => JSON.stringify({ vm: [{ web1: { cipassword: "cloud-init-secret", ...more } }] });
  const files = { "a.map": mapWith({}), "b.map": mapWith({ ipconfig0: "ip6=auto", net17: "virtio,bridge=vmbr1" }) };
  const saltern = example("proxmox", { ...fake.provider, deploy: false }, [fake.secret, "cloud-init-secret"], files);
  await saltern("-m a.map -y");
  await saltern("-m a.map -y --detailed-exitcode");
  const { stdout, stderr } = await saltern("-m b.map -y --detailed-exitcode", 2);
  expect(stdout + stderr).toMatch(/ipconfig0[\s\S]*net17/);
});

testWith("root")(
  "the example's VM and container become verified minions, and neither is given the API's password",
  async () => {
    const [fake, { master, salt }] = await Promise.all([startProxmox({ hosts: true }), salted()]);
    const saltern = example("proxmox", { ...fake.passwordProvider, token: null, ...salt }, [fake.password]);
    for (const [profile, name] of Object.entries({ vm: "web1", container: "box1" })) {
      const { result, stderr } = await saltern(`-p ${profile} ${name}`);
      expect(stderr).not.toContain("not a known setting");
      expect(result[name]).toMatchObject({ deployed: true, verified: "ping" });
    }
    expect([fake.named("box1").password, master.acceptedKeys()]).toEqual([undefined, ["box1", "web1"]]);

    // Someone deletes box1, and the next guest is given its VMID.
    const theirs = fake.addGuest(fake.named("box1").vmid, { name: "theirs" });
    await saltern("-d -y web1 box1");
    expect([fake.machines(), master.acceptedKeys()]).toEqual([[theirs], []]);
  },
);
