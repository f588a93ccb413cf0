// A destroy removes only what it has identified, and names what stays.
import { expect, test } from "vitest";
import definition from "../../../src/drivers/ec2/index.js";
import { MemoryJournal } from "../../../src/testing.js";
import { field, fields, startEc2 } from "../../lab/ec2.js";
import { describeWith } from "../../lab/index.js";
import { benchOn, failureOf, setUp } from "./bench.js";

const DATA = { volumes: [{ device: "/dev/sdf", size: 2 }] };
const ELASTIC = { network_interfaces: [{ DeviceIndex: 0, allocate_new_eip: true }] };
const idsIn = (lines) => lines.map((line) => /\w+-\w+(?=:)/.exec(line)[0]).sort();
const volumesOf = async (ec2) => (await ec2.inventory()).filter((id) => id.startsWith("vol-"));

async function made(settings = {}, options = {}) {
  const world = await setUp({ deploy: false, consistency_timeout: 3 }, options);
  const request = await world.bench.request("web1", settings, { profile: "web", expires: 1900000000 });
  return { ...world, request, machine: await world.bench.create(request) };
}

describeWith("moto")("who and where", () => {
  test("the account is AWS's id, whatever the key or the region", async () => {
    const [ec2, other] = [await startEc2(), await startEc2()];
    const before = await (await benchOn(ec2)).account();
    ec2.rotateKey();
    const after = await (await benchOn(ec2, { location: "eu-west-1" })).account();
    expect([before, after, await (await benchOn(other)).account()]).toEqual([
      ec2.accountId,
      ec2.accountId,
      other.accountId,
    ]);
  });

  test("get finds an instance that a listing misses, and only in its own region", async () => {
    const { ec2, bench, machine, request } = await made({ location: "US-East-1" });
    const { driver, signal } = bench;
    ec2.hideFromListings(machine.id);
    expect(await bench.live()).toEqual([]);
    expect(driver.locationOf(request.spec.settings)).toBe(machine.location);
    expect(await driver.get(machine.id, machine.location, signal)).toMatchObject({ labels: request.labels });
    expect(await driver.get(machine.id, "eu-west-1", signal)).toBeUndefined();
    expect(await driver.locations(signal)).toContain("eu-west-1");
  });

  test("a copy is a stranger: listed, looked for by token, renamed, and after the original has gone", async () => {
    const { ec2, bench, machine, request } = await made(ELASTIC);
    const id = await ec2.copy(machine.id);
    const labelsById = async () => Object.fromEntries((await bench.live()).map((one) => [one.id, one.labels]));
    expect(await labelsById()).toEqual({ [machine.id]: request.labels, [id]: {} });
    await bench.undo(request, { journal: new MemoryJournal() });
    await bench.undo(request, { journal: new MemoryJournal() });
    expect(await labelsById()).toEqual({ [id]: {} });
    await bench.driver.relabel((await bench.live())[0], { minionId: "other" }, bench.signal);
    expect(await labelsById()).toEqual({ [id]: { minionId: "other" } });
  });

  test("an adopted instance keeps its labels, and its copy has none", async () => {
    const { ec2, bench } = await setUp({ deploy: false });
    const request = await bench.request("web1", { instance_id: await ec2.launch("old") }, { adopted: true });
    await ec2.copy((await bench.create(request)).id);
    expect((await bench.live()).map(({ labels }) => labels)).toEqual([request.labels, {}]);
  });
});

describeWith("moto")("what a destroy spares", () => {
  test("the termination protection of an adopted instance, even in a rollback", async () => {
    const { ec2, bench } = await setUp({ deploy: false, consistency_timeout: 1 });
    const id = await ec2.launch("old", { DisableApiTermination: "true" });
    const request = await bench.request("web1", { instance_id: id });
    const machine = await bench.create(request);
    for (const how of [{}, { machine, journal: new MemoryJournal() }]) {
      expect(await failureOf(bench.undo(request, how))).toMatchObject({ code: "termination-protected" });
    }
    expect([ec2.sent("ModifyInstanceAttribute"), await ec2.instances()]).toMatchObject([[], [{ id }]]);
  });

  test("a live instance that was taken for gone", async () => {
    const { ec2, bench, machine, request } = await made(ELASTIC);
    const before = await ec2.inventory();
    for (const machineId of [machine.id, undefined]) {
      const error = await failureOf(bench.undo(request, { token: undefined, machineId, keepData: true }));
      expect(error).toMatchObject({ code: "not-destroyed", message: expect.stringContaining(machine.id) });
    }
    expect(await ec2.inventory()).toEqual(before);
  });

  test("the data volume of an instance that was terminated by hand", async () => {
    const { ec2, bench, machine, request } = await made({ ...DATA, ...ELASTIC });
    await ec2.call("TerminateInstances", { "InstanceId.1": machine.id });
    const { kept, leftBehind } = await bench.undo(request, { token: undefined, machineId: machine.id, keepData: true });
    expect([idsIn(kept), leftBehind, request.journal.resources]).toEqual([await ec2.inventory(), [], []]);
    expect(kept).toEqual([expect.stringMatching(/^volume vol-/)]);
  });

  test("under keepData, disks that the settings would delete with the instance", async () => {
    const block_device_mappings = [
      { DeviceName: "/dev/sda1", Ebs: { VolumeSize: 8, DeleteOnTermination: true } },
      { DeviceName: "/dev/sdg", Ebs: { VolumeSize: 3, DeleteOnTermination: true } },
    ];
    const { ec2, bench, machine, request } = await made({
      ...DATA,
      block_device_mappings,
      del_all_vols_on_destroy: true,
    });
    const { kept } = await bench.undo(request, { machine, rollback: false, keepData: true });
    expect(idsIn(kept)).toEqual(await ec2.inventory());
    expect(fields(await ec2.call("DescribeVolumes"), "size").sort()).toEqual(["2", "3"]);
  });

  test("-d names each volume that stays, with no record too", async () => {
    const { ec2, bench, machine, request, volume, act } = await made({ ...DATA, del_root_vol_on_destroy: false });
    await act("attach_volume", machine.id, { volume_id: await volume(), device: "/dev/sdg" });
    const { kept } = await bench.undo(request, { machine, rollback: false, journal: new MemoryJournal() });
    expect([kept.length, idsIn(kept)]).toEqual([3, await volumesOf(ec2)]);
  });

  test("a volume that was moved to another instance, even in a rollback", async () => {
    const { ec2, bench, machine, request } = await made(DATA);
    const [{ id: VolumeId }] = request.journal.resources.filter(({ kind }) => kind === "volume");
    await ec2.call("DetachVolume", { VolumeId, InstanceId: machine.id });
    const InstanceId = await ec2.launch("other");
    await ec2.call("AttachVolume", { VolumeId, InstanceId, Device: "/dev/sdf" });
    const { kept, leftBehind } = await bench.undo(request);
    expect([kept, leftBehind]).toEqual([[expect.stringMatching(`${VolumeId}: .*${InstanceId}`)], []]);
    expect(await volumesOf(ec2)).toContain(VolumeId);
  });

  test.for(["interface", "instance"])("our Elastic IP, once it serves another %s", async (kind) => {
    const { ec2, bench, machine, request } = await made(ELASTIC);
    const ours = await ec2.call("DescribeAddresses");
    const card = () => ec2.call("CreateNetworkInterface", { SubnetId: ec2.profile.subnetid });
    const holder =
      kind === "instance"
        ? { InstanceId: await ec2.launch("other") }
        : { NetworkInterfaceId: field(await card(), "networkInterfaceId") };
    const AllocationId = field(ours, "allocationId");
    await ec2.call("DisassociateAddress", { AssociationId: field(ours, "associationId") });
    await ec2.call("AssociateAddress", { AllocationId, ...holder });
    const { kept, leftBehind } = await bench.undo(request, { machine, rollback: false });
    expect([kept, leftBehind]).toEqual([[expect.stringMatching(`${AllocationId}: .*${Object.values(holder)[0]}`)], []]);
    expect(field(await ec2.call("DescribeAddresses"), "associationId")).toMatch(/^eipassoc/);
  });
});

describeWith("moto")("edits", () => {
  test("observe agrees with the settings that made it, and shows what differs from others", async () => {
    const settings = { image: "debian-12-amd64-2025*", tag: { team: "web" } };
    const { ec2, bench, machine } = await made(settings);
    const observe = async (extra) => bench.driver.observe(machine, await bench.spec("web1", extra), bench.signal);
    const { subnetid } = ec2.profile;
    expect(await observe(settings)).toEqual({ ...settings, size: "t3.micro", location: "us-east-1", subnetid });
    expect(
      await observe({ image: "debian-12-arm64-*", size: "t3.small", tag: { team: "db", new: "1" } }),
    ).toMatchObject({
      image: "ami-0000000000000deb1",
      size: "t3.micro",
      tag: { team: "web" },
    });
    expect(Object.keys(definition.settings.shape)).toEqual(
      expect.arrayContaining(Object.values(bench.driver.settingKinds).flat()),
    );
  });

  test("retag sets the new tags, removes the dropped ones, and leaves other people's", async () => {
    const before = { tag: { team: "web", old: "1", Name: "ignored" } };
    const { ec2, bench, machine, act } = await made(before);
    await act("set_tags", machine.id, { billing: "x" });
    await bench.driver.retag(machine, await bench.spec("web1", { tag: { team: "db" } }), before, bench.signal);
    const { tags } = (await ec2.instances())[0];
    expect(
      Object.entries(tags)
        .filter(([key]) => !key.startsWith("saltern:"))
        .sort(),
    ).toEqual([
      ["Name", "web1"],
      ["billing", "x"],
      ["team", "db"],
    ]);
    const blocks = async (extra) => bench.driver.blocksSuccessor(await bench.spec("web1", extra));
    expect(await blocks({ ...DATA, ...ELASTIC })).toBeUndefined();
    expect(await blocks({ volumes: [{ device: "/dev/sdf", volume_id: "vol-1" }] })).toContain("vol-1");
    expect(await blocks({ network_interfaces: [{ DeviceIndex: 0, PrivateIpAddress: "10.0.0.9" }] })).toContain(
      "10.0.0.9",
    );
  });
});
