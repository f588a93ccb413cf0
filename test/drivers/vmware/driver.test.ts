import { describe, expect, test } from "vitest";
import definition from "../../../src/drivers/vmware/index.js";
import { driverContract } from "../../../src/testing.js";
import { loginKey } from "../../lab/host.mjs";
import { testWith } from "../../lab/index.js";
import { startVsphere } from "../../lab/vsphere/server.mjs";
import { benchOn, example, QUICK, salted, selfSigned } from "../with-fake.js";

const open = async (options = {}) => benchOn(definition, await startVsphere(options));
const CUSTOMIZED = { cloud_init: null, devices: { network: { "Network adapter 1": { name: "VM Network" } } } };
const FIXED = { name: "VM Network", ip: "10.1.1.5", subnet_mask: "255.255.252.0", gateway: ["10.1.0.1"] };
const devices = (vm) => Object.fromEntries(vm["config.hardware.device"].map((one) => [one.deviceInfo.label, one]));
const decoded = (text) => Buffer.from(text, "base64").toString();

describe("the driver contract", () => {
  const cases = driverContract(async () => {
    const { provider, profile } = await startVsphere({ pageSize: 7 });
    const settings = { ...provider, ...profile, ...QUICK };
    return { definition, settings, faultySettings: { folder: "wbe" }, refusedSettings: { password: "a-wrong-one" } };
  });
  for (const { name, run } of cases) test(name, run);
});

test("a clone gets its place, size and devices, each once though a reply is lost", async () => {
  const { fake, make } = await open();
  fake.fail("ReconfigVM_Task", "drop-reply");
  const machine = await make("web1", {
    ...{ resourcepool: "gold", datastore: "pod", host: "east-esx1", num_cpus: 4, cores_per_socket: 2, memory: "1.5GB" },
    ...{
      cpu_hot_add: true,
      cpu_hot_remove: true,
      mem_hot_add: true,
      nested_hv: true,
      vpmc: true,
      hardware_version: 19,
    },
    ...{ annotation: "<a> & b", extra_config: { "guestinfo.role": "web & db" } },
    devices: {
      scsi: { "SCSI controller 0": { bus_sharing: "virtual" }, Second: { type: "lsilogic_sas" } },
      ide: { "IDE 0": {} },
      disk: {
        "Hard disk 1": { size: 20, mode: "independent_persistent" },
        "Hard disk 2": { size: 1, thin_provision: true, controller: "Second", datastore: "fast" },
        ...Object.fromEntries([3, 4, 5, 6, 7, 8, 9].map((number) => [`Hard disk ${number}`, { size: 1 }])),
      },
      cd: { Image: { iso_path: "[fast] debian.iso" }, Remote: { mode: "atapi" }, Third: {} },
      network: {
        "Network adapter 1": { name: "10.0.0.0/24", mac: "00:50:56:01:02:03" },
        "Network adapter 2": { name: "VM Network", switch_type: "standard", adapter_type: "e1000e" },
      },
    },
  });
  const [vm] = fake.machines();
  const { named } = fake.inventory;
  expect(vm).toMatchObject({
    ...{ parent: named("web").ref, resourcePool: named("gold").ref, "config.version": "vmx-19" },
    location: { datastore: named("pod-large").ref, host: named("east-esx1").ref },
    ...{ "config.hardware.numCPU": 4, "config.hardware.memoryMB": 1536, "config.annotation": "<a> & b" },
  });
  expect([fake.extraOf(vm)["guestinfo.role"], fake.disksOf(vm).length]).toEqual(["web & db", 9]);
  expect(devices(vm)).toMatchObject({
    "SCSI controller 0": { sharedBus: "virtualSharing" },
    "Hard disk 1": { capacityInKB: `${20 * 2 ** 20}`, backing: { diskMode: "independent_persistent" } },
    "Hard disk 2": {
      controllerKey: "1001",
      backing: { fileName: expect.stringMatching(/^\[fast\]/), thinProvisioned: "true" },
    },
    "Hard disk 9": { controllerKey: "1000", unitNumber: "8" },
    "CD/DVD drive 1": { controllerKey: "200", backing: { fileName: "[fast] debian.iso" } },
    "CD/DVD drive 3": { controllerKey: "201" },
    "Network adapter 1": { macAddress: "00:50:56:01:02:03", backing: { port: { portgroupKey: "dvportgroup-1" } } },
    "Network adapter 2": { "xsi:type": "VirtualE1000e" },
  });
  expect(machine.details).toMatchObject({
    size_dict: { cpu: 4 },
    devices: { "Hard disk 1": { capacityInKB: 20 * 2 ** 20 } },
  });
});

test("the check names each mistake, with the nearest name, and nothing lands elsewhere", async () => {
  const { fake, faults } = await open();
  const theirs = fake.addVm("theirs", "web", {
    "guest.net": [{ ipAddress: "10.1.1.9", connected: true, deviceConfigId: 4000 }],
  });
  const adapter = (settings) => ({ devices: { network: { "Network adapter 1": settings } } });
  const expected = [
    [{ clonefrom: "debian-21" }, 'Did you mean "debian-12"?'],
    [{ datacenter: "eats" }, 'Did you mean "east"?'],
    [{ folder: "wbe" }, 'Did you mean "web"?'],
    [{ datacenter: null }, /More than one folder is called "web".*east\/vm\/web, .*west\/vm\/web/],
    [{ cluster: "west-cluster" }, 'no cluster "west-cluster"'],
    [{ cluster: null }, "A clone of a template needs cluster"],
    [{ resourcepool: "glod" }, 'Did you mean "gold"?'],
    [{ host: "east-esx2" }, 'Did you mean "east-esx1"?'],
    [{ datastore: "fsat" }, 'Did you mean "fast"?'],
    [adapter({ name: "VM Netwrok" }), 'Did you mean "VM Network"?'],
    [adapter({ name: "VM Network", switch_type: "distributed" }), "no distributed network"],
    [adapter({ ...FIXED, ip: "10.1.1.6", subnet_mask: "24" }), "no valid mask"],
    [adapter({ ...FIXED, ip: "10.1.1.9" }), "is taken by theirs"],
    [{ devices: { disk: { "Hard disk 1": { size: 4 } } } }, "cannot shrink"],
    [{ devices: { disk: { Data: { size: 4, controller: "SCSI controler 0" } } } }, 'Did you mean "SCSI controller 0"?'],
    [{ devices: { disk: { "Hard Disk 1": { size: 40 } } } }, 'Did you mean "Hard disk 1"?'],
    [{ num_cpus: 3, cores_per_socket: 2 }, "do not fill sockets"],
    [{ cloud_init: false }, "no way to log in"],
    [{ customization_spec: "linus" }, 'Did you mean "linux"?'],
    [{ snapshot: { disk_move_type: "createNewChildDiskBacking" } }, "no snapshot to link to"],
    [{ instant_clone: true, num_cpus: 2 }, /cannot be given num_cpus[\s\S]*needs a running source/],
    [{ clonefrom: null }, /needs image[\s\S]*needs datastore/],
  ];
  for (const [settings, words] of expected) expect(await faults(settings)).toMatch(words);
  expect(await faults({ datacenter: null, folder: "east/vm/web" })).toBe("");
  expect(await faults(adapter(FIXED), "first")).toBe("");
  expect(await faults(adapter(FIXED), "second")).toMatch("is taken by first");
  expect([fake.machines(), fake.sent("CreateContainerView").length]).toEqual([[theirs], 2]);
});

describe("the guest", () => {
  test("is given the user's own key through cloud-init", async () => {
    const [{ fake, make }, { keyFile, publicKey }] = await Promise.all([open(), loginKey()]);
    await make("web1", { private_key: keyFile });
    const { value } = fake.machines()[0]["config.extraConfig"].find(({ key }) => key === "guestinfo.metadata");
    expect(`${JSON.parse(decoded(value["#text"] ?? value))["public-keys-data"]} lab`).toBe(publicKey);
  });

  test("is logged in to only after its customization, at its first adapter's address", async () => {
    const { fake, bench, make } = await open({ customizeMs: 300 });
    const network = { "Network adapter 2": { name: "VM Network", domain: "lan.test" } };
    const settings = { cloud_init: null, dns_servers: ["10.0.0.2"], devices: { network } };
    const machine = await make("web1.example.com", settings);
    const [vm] = fake.machines();
    const hostFor = async (more) =>
      bench.driver.access(machine, await bench.spec("web1", { ...settings, ...more })).host;
    expect([await hostFor({}), await hostFor({ ignore_cidr: ["10.0.0.0/8"] })]).toEqual([
      vm.host.address,
      "192.168.1.5",
    ]);
    expect(vm.customization).toMatchObject({
      identity: { hostName: { name: "web1" }, domain: "example.com" },
      globalIPSettings: { dnsServerList: "10.0.0.2" },
      nicSettingMap: [{}, { adapter: { dnsDomain: "lan.test" } }],
    });
  });

  test("takes a stored specification, a fixed address, another adapter type, or Sysprep's answers", async () => {
    const { fake, bench, make } = await open({ tools: false });
    await make("stored", { customization_spec: "linux", cloud_init: null, ssh_host: "10.1.1.4" });
    const fixed = {
      cloud_init: null,
      devices: { network: { "Network adapter 1": { ...FIXED, adapter_type: "e1000" } } },
    };
    expect(bench.driver.access(await make("fixed", fixed), await bench.spec("fixed", fixed)).host).toBe("10.1.1.5");
    fake.template["config.guestFullName"] = "Microsoft Windows Server 2022";
    const [request, events] = [
      await bench.request("win1", { ...CUSTOMIZED, deploy: false, win_password: "win-secret", win_run_once: ["dir"] }),
      [],
    ];
    await bench.create({ ...request, announce: (...event) => events.push(event) });
    expect(JSON.stringify(events)).toMatch(/^(?!.*win-secret).*requesting/);
    expect(fake.machines().map(({ customization }) => customization)).toMatchObject([
      { identity: { domain: "stored.test" } },
      {
        nicSettingMap: { adapter: { ip: { ipAddress: "10.1.1.5" }, subnetMask: "255.255.252.0", gateway: "10.1.0.1" } },
      },
      { identity: { guiUnattended: { password: { value: "win-secret" } }, guiRunOnce: { commandList: "dir" } } },
    ]);
    expect(devices(fake.machines()[1])["Network adapter 1"]["xsi:type"]).toBe("VirtualE1000");
  });

  test("gets its user data, key and network through guestinfo, which no query shows", async () => {
    const { fake, make } = await open();
    const machine = await make("web1", {
      cloud_init: null,
      userdata: "#cloud-config\né",
      devices: { network: { "Network adapter 1": FIXED } },
    });
    const [vm] = fake.machines();
    const extra = fake.extraOf(vm);
    const nic0 = {
      match: { macaddress: devices(vm)["Network adapter 1"].macAddress },
      addresses: ["10.1.1.5/22"],
      routes: [{ via: "10.1.0.1" }],
    };
    expect(JSON.parse(decoded(extra["guestinfo.metadata"]))).toMatchObject({
      ...{ "local-hostname": "web1", "public-keys-data": expect.stringMatching(/^ssh-/) },
      network: { ethernets: { nic0 } },
    });
    expect([decoded(extra["guestinfo.userdata"]), vm.customization]).toEqual(["#cloud-config\né", undefined]);
    expect(JSON.stringify(machine)).not.toContain(extra["guestinfo.userdata"]);
  });

  test.each([
    [{ customizing: "CustomizationNetworkSetupFailed" }, "customization failed"],
    [{ tools: false }, "has no address"],
    [{ failTasks: ["VirtualMachine.clone"] }, "Insufficient disk space"],
  ])("fails the create under %j, and the rollback leaves nothing", async (options, words) => {
    const { fake, bench } = await open(options);
    const request = await bench.request("web1", {
      ...CUSTOMIZED,
      wait_for_ip_timeout: options.tools === false ? 3 : 60,
    });
    await expect(bench.create(request)).rejects.toThrow(words);
    await bench.undo(request);
    expect([fake.machines(), fake.inventory.files.size, request.journal.resources]).toEqual([[], 1, []]);
  });
});

test("a slow clone whose reply is lost is waited for, by a create and by a rollback", async () => {
  const { fake, bench, make } = await open({ taskMs: 400 });
  fake.fail("CloneVM_Task", "drop-reply");
  await make("web1");
  const [request, interrupt] = [await bench.request("web2"), new AbortController()];
  fake.onRequest(({ operation }) =>
    operation === "CloneVM_Task" ? interrupt.abort(new Error("interrupted")) : undefined,
  );
  await expect(bench.create({ ...request, signal: interrupt.signal })).rejects.toThrow("interrupted");
  await bench.undo(request);
  await fake.settle();
  expect([fake.sent("CloneVM_Task").length, fake.machines().map(({ name }) => name)]).toEqual([2, ["web1"]]);
});

test("namesakes, copies and templates are never acted on", async () => {
  const { fake, bench, make, act, destroy } = await open();
  const [elsewhere, blocker] = [fake.addVm("web1"), fake.addVm("web2", "web")];
  const machine = await make("web1");
  const copy = fake.addVm("copy", "web", { "config.extraConfig": fake.machines()[2]["config.extraConfig"] });
  expect((await bench.live()).map(({ labels }) => labels.token)).toEqual([
    undefined,
    undefined,
    machine.labels.token,
    undefined,
  ]);
  const refused = await bench.request("web2");
  await expect(bench.create(refused)).rejects.toThrow("already exists");
  await bench.undo(refused);
  await act("stop", machine);
  await destroy(machine);
  await expect(act("start", machine)).rejects.toMatchObject({ code: "machine-gone" });
  expect(fake.machines()).toEqual([elsewhere, blocker, copy]);
  expect(fake.machines().map((vm) => vm["runtime.powerState"])).toEqual(Array(3).fill("poweredOn"));

  const golden = await make("golden", { template: true });
  await expect(destroy(golden)).rejects.toThrow("is a template");
  await expect(act("start", golden)).rejects.toThrow("is a template");
  expect((await bench.spec("golden", { template: true })).settings.deploy).toBe(false);
});

test("an empty VM, a linked clone and an instant clone can be made", async () => {
  const { fake, bench, make, act, destroy } = await open();
  const hardware = { scsi: { First: { type: "paravirtual" } }, disk: { Boot: { size: 10 } }, cd: { Drive: {} } };
  const empty = {
    clonefrom: null,
    image: "otherGuest64",
    datastore: "fast",
    hardware_version: 13,
    power_on: false,
    devices: hardware,
  };
  expect(await make("empty", empty)).toMatchObject({ phase: "stopped", details: { devices: { "Hard disk 1": {} } } });
  await act("create_snapshot", await make("parent"), { snapshot_name: "base" });
  await bench.reopen();
  await make("linked", { clonefrom: "parent", snapshot: { disk_move_type: "createNewChildDiskBacking" } });
  expect(fake.sent("CloneVM_Task").at(-1).body.spec.snapshot).toMatchObject(fake.inventory.named("base").ref);
  fake.fail("InstantClone_Task", "drop-reply");
  const instant = {
    clonefrom: "parent",
    instant_clone: true,
    cloud_init: null,
    annotation: "forked",
    extra_config: { a: "b" },
  };
  const forks = [await make("fork1", instant), await make("fork2", instant)];
  expect(new Set((await bench.live()).map(({ labels }) => labels.token ?? "none")).size).toBe(5);
  expect([fake.machines().at(-1)["config.annotation"], fake.extraOf(fake.machines().at(-1)).a]).toEqual([
    "forked",
    "b",
  ]);
  for (const fork of forks) await destroy(fork);
  expect(fake.machines().map(({ name }) => name)).toEqual(["empty", "parent", "linked"]);
});

test("keepData spares the second disk, labels can be changed, and drift is seen", async () => {
  const { fake, bench, signal, make, destroy } = await open();
  const machine = await make("web1", { devices: { disk: { Data: { size: 1 } } }, memory: "2GB" }, { expires: 5 });
  const [, data] = fake.disksOf(fake.machines()[0]).map(({ backing }) => backing.fileName);
  await bench.driver.relabel(machine, { minionId: "a&b", expires: undefined }, signal);
  const [now] = await bench.live();
  expect(now.labels).toEqual({ token: machine.labels.token, minionId: "a&b" });
  expect(await bench.driver.observe(now, await bench.spec("web1", { memory: "2GB", num_cpus: 2 }), signal)).toEqual({
    memory: "2GB",
    num_cpus: 1,
  });
  expect((await destroy(machine, { keepData: true })).kept).toEqual([expect.stringContaining(data)]);
  expect([...fake.inventory.files].slice(1)).toEqual([data]);
});

test("power and snapshot actions wait, and fail when they cannot be done", async () => {
  const { fake, make, act, run } = await open();
  const machine = await make("web1");
  const [vm] = fake.machines();
  for (const [name, args, state] of [
    ["reset", { soft: "True" }, "poweredOn"],
    ["reset", {}, "poweredOn"],
    ["upgrade_tools", {}, "poweredOn"],
    ["suspend", {}, "suspended"],
    ["start", {}, "poweredOn"],
    ["stop", { soft: "True" }, "poweredOff"],
    ["start", {}, "poweredOn"],
    ["terminate", {}, "poweredOff"],
  ]) {
    await act(name, machine, args);
    expect(vm["runtime.powerState"], name).toBe(state);
  }
  await expect(act("reset", machine)).rejects.toMatchObject({ code: "machine-stopped" });
  await act("create_snapshot", machine, { snapshot_name: "one" });
  const second = await act("create_snapshot", machine, { snapshot_name: "two", description: "later" });
  expect(second["Snapshot created successfully"]).toMatchObject({ path: "/one/two", description: "later" });
  await expect(act("revert_to_snapshot", machine, { snapshot_name: "tow" })).rejects.toThrow('Did you mean "two"?');
  await act("revert_to_snapshot", machine, { snapshot_name: "one" });
  expect(await act("revert_to_snapshot", machine)).toBe("reverted to current snapshot");
  await act("remove_snapshot", machine, { snapshot_name: "/one/two" });
  expect(Object.keys((await run("list_snapshots")).web1)).toEqual(["/one"]);
  await act("remove_all_snapshots", machine);
  await act("convert_to_template", machine);
  expect([await run("list_snapshots"), Object.keys((await run("list_templates")).Templates)]).toEqual([
    {},
    ["debian-12", "web1"],
  ]);
});

test("the reading functions answer, and those that administer say that they do not", async () => {
  const { run } = await open();
  expect(await run("list_portgroups")).toEqual({ Portgroups: ["10.0.0.0/24"] });
  expect(await run("list_datastore_clusters")).toEqual({ "Datastore Clusters": ["pod"] });
  expect(await run("list_hosts_by_cluster", { cluster: "west-cluster" })).toEqual({
    "Hosts by Cluster": { "west-cluster": ["west-esx1"] },
  });
  await expect(run("list_clusters_by_datacenter", { datacenter: "wets" })).rejects.toThrow('Did you mean "west"?');
  const adapters = {
    "east-esx1": { "iSCSI Adapter": { vmhba0: { driver: "iscsi", status: "online", type: "BlockHba" } } },
  };
  expect(await run("list_hbas", { host: "east-esx1", type: "block" })).toEqual({ "HBAs by Host": adapters });
  expect([await run("test_vcenter_connection"), await run("get_vcenter_version")]).toEqual([
    "connection successful",
    "VMware vCenter Server 8.0.2",
  ]);
  await expect(run("add_host")).rejects.toThrow("not supported");
});

test("the certificate is checked, an expired session is renewed, and the session is closed", async () => {
  const { tls, file } = await selfSigned();
  const fake = await startVsphere({ tls });
  await expect((await benchOn(definition, fake)).bench.live()).rejects.toMatchObject({
    fix: expect.stringContaining("ca_file"),
  });
  const { bench, make, act } = await benchOn(definition, fake, { ...fake.provider, ...fake.profile, ca_file: file });
  const machine = await make("web1");
  for (const use of [() => bench.live(), () => act("stop", machine)]) {
    fake.sessions.clear();
    expect(await use()).not.toHaveLength(0);
  }
  await bench.close();
  expect([fake.sent("Login").length, fake.sessions.size]).toEqual([3, 0]);
});

testWith("root")("the example's profiles become verified minions, and -d leaves nothing", async () => {
  const [fake, { master, salt }] = await Promise.all([startVsphere({ hosts: true }), salted()]);
  const { clonefrom, cloud_init, ...place } = fake.profile;
  const files = {
    "cloud.profiles.d/own.conf": `own: {extends: customized, private_key: ${(await loginKey()).keyFile}}`,
  };
  const saltern = example("vmware", { ...fake.provider, ...place, datastore: "fast", ...salt }, [fake.password], files);
  for (const [profile, name] of Object.entries({ "cloud-image": "web1", own: "web2" })) {
    expect((await saltern(`-p ${profile} ${name}`)).result[name]).toMatchObject({ deployed: true, verified: "ping" });
  }
  expect([master.acceptedKeys(), fake.sent("CustomizeVM_Task").length]).toEqual([["web1", "web2"], 1]);
  await saltern("-d -y web1 web2");
  expect([fake.machines(), master.acceptedKeys(), fake.sessions.size]).toEqual([[], [], 0]);
});

test("a VM that is to stay off, and a template, can be asked for again", async () => {
  const fake = await startVsphere();
  const profiles = "unstarted: {extends: cloud-image, power_on: false}\ngolden: {extends: cloud-image, template: true}";
  const settings = { ...fake.provider, ...fake.profile, datastore: "fast", master_access: "none" };
  const saltern = example("vmware", settings, [], { "cloud.profiles.d/off.conf": profiles });
  for (const name of ["unstarted", "unstarted", "golden", "golden"]) await saltern(`-p ${name} ${name}`);
  expect(fake.sent("CloneVM_Task")).toHaveLength(2);
});
