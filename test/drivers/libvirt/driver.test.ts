import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import definition from "../../../src/drivers/libvirt/index.js";
import { MemoryJournal } from "../../../src/testing/bench.js";
import { driverContract } from "../../../src/testing.js";
import { loginKey } from "../../lab/host.mjs";
import { BRIDGE_ADDRESS, describeWith, tempDir, testWith } from "../../lab/index.js";
import { startLibvirt } from "../../lab/libvirt.js";
import { deployScript, startMaster } from "../../lab/salt.js";
import { benchFor, example, QUICK } from "./bench.js";

const disk = (name, dev, format = "qcow2", more = "") =>
  `<disk type="file"><driver name="qemu" type="${format}"/><source file="/default-pool/${name}"/><target dev="${dev}"/>${more}</disk>`;
const domain = (name, devices, os = "") =>
  `<domain type="test"><name>${name}</name><memory unit="MiB">512</memory><os><type>hvm</type>${os}</os><devices>${devices}</devices></domain>`;
const NETWORK = '<interface type="network"><mac address="52:54:00:00:00:01"/><source network="default"/></interface>';

describeWith("libvirt")("libvirt", () => {
  let libvirt;
  let bench;
  const make = async (name, extra = {}) => {
    const request = await bench.request(name, extra);
    return { request, machine: await bench.create(request) };
  };
  const destroy = ({ request, machine }, how = {}) => bench.undo(request, { machine, rollback: false, ...how });
  const volumesOf = async (name) => (await libvirt.volumes()).filter((volume) => volume.startsWith(`${name}-`));
  const problems = async (extra, name = "vm") =>
    (await bench.driver.check(await bench.spec(name, extra), bench.signal)).map(
      ({ message, fix }) => `${message} ${fix}`,
    );
  const IMAGE = { image: "debian.qcow2" };
  const BASE = { base_domain: "base" };

  beforeAll(async () => {
    libvirt = await startLibvirt();
    await Promise.all([
      libvirt.addVolume("base.qcow2"),
      libvirt.addVolume("base data.img", "raw"),
      libvirt.addVolume("tools.img", "raw"),
    ]);
    const disks =
      disk("base.qcow2", "vda") + disk("base data.img", "vdb", "raw") + disk("tools.img", "vdc", "raw", "<readonly/>");
    const console = '<graphics type="vnc" port="5901" passwd="secret"/>';
    const firmware = '<loader readonly="yes" type="pflash">/code.fd</loader><nvram>/base_VARS.fd</nvram>';
    await libvirt.define(domain("base", disks + NETWORK + console));
    await libvirt.define(domain("efi", NETWORK, firmware));
    await libvirt.define(domain("bridged", '<interface type="bridge"><source bridge="br0"/></interface>'));
    bench = await benchFor({ ...libvirt.provider, pool: "default-pool" });
  });

  const subject = () => ({
    definition,
    settings: { ...libvirt.provider, ...libvirt.profile, ...QUICK, clone_strategy: "quick" },
    async copy({ id, name }) {
      const xml = await libvirt.virsh("dumpxml", id, "--inactive");
      await libvirt.define(
        xml.replace(`${name}</name>`, `${name}-copy</name>`).replace(/<uuid>.*<\/uuid>|<disk.*<\/disk>/gs, ""),
      );
    },
    faultySettings: { image: "nothing" },
    refusedSettings: { url: `test+unix:///default?socket=${tempDir()}/none` },
  });
  for (const { name, run } of driverContract(subject)) test(name, run);

  test("the check names what is mistyped, missing or contradictory", async () => {
    const key = readFileSync((await loginKey()).keyFile, "utf8");
    const html = join(tempDir({ "a.qcow2": "<html>Not found</html>", key }), "a.qcow2");
    const cases = [
      [{ image: "debain.qcow2" }, 'Did you mean "debian.qcow2"?'],
      [{ ...IMAGE, pool: "default-pol" }, 'Did you mean "default-pool"?'],
      [{ ...IMAGE, pool: "defalt" }, "Choose one of default-pool."],
      [{ ...IMAGE, private_key: join(html, "../none") }, "none does not exist"],
      [{ ...IMAGE, network: "defualt" }, 'Did you mean "default"?'],
      [{ base_domain: "bsae" }, 'Did you mean "base"?'],
      [{ ...IMAGE, disk_size: 1 }, "Make it 2 or more"],
      [{ ...IMAGE, virt_type: "kvm" }, "cannot run a kvm guest"],
      [{ ...IMAGE, bridge: "br0" }, "ip_source: qemu-agent"],
      [{ base_domain: "bridged" }, "ip_source: qemu-agent"],
      [{ ...IMAGE, private_key: join(html, "../key") }, "key.pub, which is missing"],
      [{ image_file: html }, "neither a qcow2 image nor a raw disk"],
      [{ ...IMAGE, ...BASE }, "both set"],
      [{}, "Set one of"],
    ];
    for (const [extra, said] of cases) expect(await problems(extra)).toEqual([expect.stringContaining(said)]);
    await libvirt.virsh("start", "bridged");
    expect(await problems({ base_domain: "bridged" })).toEqual([expect.stringContaining("would be corrupt")]);
  });

  test("the disk of a domain that runs is no image", async () => {
    const live = await make("live", IMAGE);
    const fresh = await benchFor({ ...libvirt.provider, pool: "default-pool" });
    const spec = await fresh.spec("vm", { image: live.machine.details.disks[0], clone_strategy: "quick" });
    expect(await fresh.driver.check(spec, fresh.signal)).toMatchObject([
      { message: expect.stringContaining("is a disk of live, which is running") },
    ]);
    await destroy(live);
  });

  test("a copy has its own disks in their own formats, and shares only what is read-only", async () => {
    const copy = await make("a <copy> & 'more'", { ...BASE, clone_strategy: "quick", memory: 1024 });
    const xml = await libvirt.virsh("dumpxml", copy.machine.id, "--inactive", "--security-info");
    expect(xml).toMatch(
      /type='qcow2'\/>\s*<source file='\S*-disk0\.qcow2'.*type='raw'\/>\s*<source file='\S*-disk1\.raw'.*tools\.img/s,
    );
    expect(xml).toMatch(/autoport='yes'.*passwd='secret'/);
    expect(xml).not.toContain("52:54:00:00:00:01");
    expect(await libvirt.virsh("vol-dumpxml", copy.machine.details.disks[0])).toMatch(
      /backingStore>\s*<path>\S*base\.qcow2/,
    );
    expect(copy.machine).toMatchObject({ name: "a <copy> & 'more'", details: { memory: 1024 } });
    expect(await bench.driver.observe(copy.machine, copy.request.spec, bench.signal)).toEqual({ memory: 1024 });

    const { kept } = await destroy(copy, { keepData: true, journal: new MemoryJournal(), token: undefined });
    expect(kept).toEqual([expect.stringMatching(/disk1\.raw: it may hold data/)]);
    expect(await volumesOf("a__copy_____more_")).toEqual([expect.stringContaining("disk1")]);
    expect(await libvirt.volumes()).toEqual(expect.arrayContaining(["base.qcow2", "tools.img"]));
  });

  test("a copy does not write to its base's NVRAM", async () => {
    const { machine } = await make("efi-copy", { base_domain: "efi" });
    expect(await libvirt.virsh("dumpxml", machine.id)).toContain("<nvram template='/base_VARS.fd'/>");
  });

  test("destroy deletes no disk that it did not make, nor one that something else needs", async () => {
    const first = await make("first", IMAGE);
    const [boot] = first.machine.details.disks;
    const xml = await libvirt.virsh("dumpxml", first.machine.id, "--inactive");
    await libvirt.define(xml.replace(/<name>first/, "<name>twin").replace(/<uuid>.*<\/uuid>/, ""));
    const twin = (await bench.live()).find(({ name }) => name === "twin");
    expect(twin.labels).toEqual({});
    const removed = await bench.driver.destroy({
      machine: twin,
      rollback: false,
      journal: new MemoryJournal(),
      signal: bench.signal,
    });
    expect(removed.kept).toEqual([`volume ${boot}: saltern did not make it`]);
    expect(await volumesOf("first")).toHaveLength(2);

    await libvirt.virsh("vol-create-as", "default-pool", "on-top", "1G", "--format=qcow2", `--backing-vol=${boot}`);
    expect((await destroy(first)).kept).toEqual([`volume ${boot}: /default-pool/on-top is an overlay of it`]);
    expect(await volumesOf("first")).toEqual([expect.stringContaining("disk0")]);
  });

  test("the disk of a domain that someone else undefined is kept, and named", async () => {
    const { request, machine } = await make("undefined", IMAGE);
    await libvirt.virsh(`destroy ${machine.id}; undefine ${machine.id}`);
    const { kept } = await bench.undo(request, {
      token: undefined,
      machineId: machine.id,
      rollback: false,
      keepData: true,
    });
    expect([kept, await volumesOf("undefined")]).toEqual([
      [expect.stringContaining("disk0")],
      [expect.stringContaining("disk0")],
    ]);
  });

  test("a namesake is not adopted", async () => {
    const request = await bench.request("base", IMAGE);
    await expect(bench.create(request)).rejects.toThrow(/already exists/);
    expect(await bench.undo(request)).toMatchObject({ leftBehind: [] });
    expect([await libvirt.domains(), await volumesOf("base")]).toEqual([expect.arrayContaining(["base"]), []]);
  });

  test("a local image is uploaded whole and grown, though every kind of reply is lost once", async () => {
    const image = Buffer.alloc(300_000, 7).fill(0, 0, 32);
    image.write("QFI\xfb", "latin1");
    image.writeBigUInt64BE(2n ** 31n, 24);
    const image_file = join(tempDir(), "my image.qcow2");
    writeFileSync(image_file, image);
    const calls = [
      "define",
      "vol-create",
      "vol-upload",
      "metadata",
      "start",
      "list",
      "destroy",
      "vol-delete",
      "undefine",
    ];
    for (const name of calls) onTestFinished(libvirt.fail(name, "drop-reply"));
    const made = await make("lossy", { image_file, disk_size: 30, userdata: "#!/bin/sh\necho größe" });
    const [boot, seed] = await volumesOf("lossy");
    expect([libvirt.uploads.get(boot).equals(image), libvirt.sizes.get(boot)]).toEqual([true, 30 * 2 ** 30]);
    for (const part of ["echo größe", made.request.loginKey]) expect(`${libvirt.uploads.get(seed)}`).toContain(part);
    expect(await destroy(made)).toMatchObject({ leftBehind: [] });
    expect([await volumesOf("lossy"), (await libvirt.domains()).includes("lossy")]).toEqual([[], false]);
  });

  test("a half-made disk is made again, and a disk that cannot be deleted keeps its domain", async () => {
    const request = await bench.request("half", IMAGE);
    libvirt.fail("vol-resize", { message: "No space left on device" });
    await expect(bench.create(request)).rejects.toThrow("No space left on device");
    const half = (await bench.live()).find(({ name }) => name === "half");
    await expect(bench.driver.actions.start(half, {}, bench.signal)).rejects.toThrow("not complete");
    const machine = await bench.create({ ...request, resumed: true });
    expect(libvirt.sizes.get((await volumesOf("half"))[0])).toBe(10 * 2 ** 30);

    libvirt.fail("vol-delete", { message: "Read-only file system" });
    await expect(destroy({ request, machine })).rejects.toThrow("Read-only file system");
    await destroy({ request, machine }, { journal: new MemoryJournal() });
    expect(await volumesOf("half")).toEqual([]);
  });

  test("a domain that cannot be read is not taken for gone", async () => {
    const [{ id }] = await bench.live();
    onTestFinished(libvirt.fail("dumpxml", { message: "out of order" }, 2));
    await expect(bench.driver.get(id, undefined, bench.signal)).rejects.toThrow("out of order");
  });
});

testWith("root", "libvirt")(
  "-p makes a verified minion, a failed bootstrap is undone, and -d leaves nothing",
  async () => {
    const [libvirt, master] = await Promise.all([
      startLibvirt({ hosts: true }),
      startMaster({ interface: BRIDGE_ADDRESS }),
    ]);
    const image = "debian-12-genericcloud-amd64.qcow2";
    await libvirt.addVolume(image);
    const scripts = tempDir({ "good.sh": deployScript(), "bad.sh": "#!/bin/sh\necho no packages; exit 3" });
    const settings = {
      ...libvirt.provider,
      ...QUICK,
      minion: master.minion,
      master_access: master.access,
      keysize: 2048,
    };
    const saltern = example({ ...settings, script: join(scripts, "good.sh") });
    const made = await saltern("-p debian vm1");
    expect(made.code, made.stderr).toBe(0);
    expect(made.result.vm1).toMatchObject({ deployed: true, verified: "ping", memory: 2048 });

    const failed = await example({ ...settings, script: join(scripts, "bad.sh") })("-p debian vm2");
    expect(failed.result.vm2).toMatchObject({ Error: expect.stringContaining("no packages"), left_behind: [] });
    expect([await libvirt.domains(), master.acceptedKeys()]).toEqual([["vm1"], ["vm1"]]);

    const destroyed = await saltern("-d -y vm1");
    expect(destroyed.code, destroyed.stderr).toBe(0);
    expect([await libvirt.domains(), await libvirt.volumes(), master.acceptedKeys()]).toEqual([
      [],
      [image, "debian.qcow2"],
      [],
    ]);
  },
);

testWith("libvirt")("edited memory is drift, which replace mends with a new domain", async () => {
  const libvirt = await startLibvirt();
  const saltern = example({ ...libvirt.provider, ...QUICK, deploy: false, ttl: "1h" });
  saltern.edit("debian-12-genericcloud-amd64", "debian");
  const { vm1: old } = (await saltern("-p debian vm1")).result;
  saltern.edit("memory: 2048", "memory: 1024");
  expect((await saltern("status")).stdout).toContain("drift");
  const replaced = await saltern("replace -y vm1");
  expect(replaced.code, replaced.stderr).toBe(0);
  expect(await libvirt.virsh("dumpxml", "vm1")).toMatch(/expires=.*>1048576<\/memory>/s);
  expect((await libvirt.volumes()).join()).not.toContain(old.id.slice(0, 8));
});
