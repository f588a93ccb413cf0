import { expect, test } from "vitest";
import definition from "../../../src/drivers/ec2/index.js";
import { driverContract, MemoryJournal } from "../../../src/testing.js";
import { field, fields, IMAGE, refusal, startEc2 } from "../../lab/ec2.js";
import { describeWith } from "../../lab/index.js";
import { failureOf, setUp } from "./bench.js";

/** Settings that make one of each kind of resource. */
const EVERYTHING = {
  network_interfaces: [{ DeviceIndex: 0, allocate_new_eip: true, delete_interface_on_terminate: false }],
  volumes: [{ device: "/dev/sdf", size: 2 }],
  del_root_vol_on_destroy: false,
  spot_config: { type: "persistent" },
};
const ALL_KINDS = ["eipalloc", "eni", "i", "sir", "vol", "vol"];
const CHANGES = [
  "ImportKeyPair",
  "RunInstances",
  "DeleteKeyPair",
  "AllocateAddress",
  "AssociateAddress",
  "CreateVolume",
  "AttachVolume",
];
const kinds = async (ec2) => (await ec2.inventory()).map((id) => id.split("-")[0]);
const plainly = (bench, machine) =>
  bench.driver.destroy({ machine, rollback: false, journal: new MemoryJournal(), signal: bench.signal });

/** Ends a create as a crash would: `action` is carried out, and nothing after it is heard or written. */
async function crashAt(ec2, bench, request, action) {
  const [held, stop, journal] = [ec2.hold(action, { after: true }), new AbortController(), new MemoryJournal()];
  const attempt = failureOf(bench.driver.create({ ...request, journal, signal: stop.signal }));
  await held.reached;
  request.journal.resources = journal.resources;
  stop.abort(new Error("crashed"));
  held.release();
  await attempt;
  await bench.reopen();
}

describeWith("moto")("the driver contract", () => {
  async function subject() {
    const { provider, profile, copy } = await startEc2();
    const refusing = await startEc2();
    refusing.fail("*", { code: "AuthFailure", status: 401, times: Infinity });
    return {
      definition,
      settings: { ...provider, ...profile, consistency_timeout: 1 },
      faultySettings: { image: "ami-0000000000000dead" },
      refusedSettings: { endpoint: refusing.url, key: "a-refused-secret" },
      copy: ({ id }) => copy(id),
    };
  }
  let made: ReturnType<typeof subject>;
  for (const { name, run } of driverContract(() => (made ??= subject()))) test(name, run);
});

describeWith("moto")("create", () => {
  test("the launch carries the name, the labels and every setting", async () => {
    const { ec2, bench } = await setUp();
    const vpc = field(await ec2.call("DescribeSubnets", { "SubnetId.1": ec2.profile.subnetid }), "vpcId");
    const group = await ec2.call("CreateSecurityGroup", { GroupName: "web", GroupDescription: "x", VpcId: vpc });
    ec2.intercept("RunInstances", (request, next) => {
      request.params = { ...request.params };
      launch = { ...request.params };
      delete request.params["IamInstanceProfile.Name"];
      return next();
    });
    let launch = {};
    const settings = {
      image: "debian-12-amd64-2025*",
      tag: { Name: "ignored", team: `<a & "b">` },
      securitygroup: ["web"],
      iam_profile: "web-role",
      userdata: "#cloud-config\n# é",
      metadata_options: { HttpTokens: "required" },
      block_device_mappings: [{ DeviceName: "/dev/sda1", "Ebs.VolumeSize": 30, tag: { disk: "root" } }],
    };
    const request = await bench.request("web1", settings, { profile: "web", expires: 1900000000 });
    const announced = [];
    const machine = await bench.create({ ...request, announce: (...event) => announced.push(event) });

    const [instance] = await ec2.instances();
    expect(instance.tags).toEqual({
      Name: "web1",
      team: `<a & "b">`,
      "saltern:token": request.labels.token,
      "saltern:profile": "web",
      "saltern:expires": "1900000000",
    });
    expect(launch).toMatchObject({
      ImageId: "ami-0000000000000deb1",
      ClientToken: request.labels.token,
      "TagSpecification.1.Tag.1.Value": "web1",
      "SecurityGroupId.1": field(group, "groupId"),
      "IamInstanceProfile.Name": "web-role",
      UserData: Buffer.from(settings.userdata).toString("base64"),
      "MetadataOptions.HttpTokens": "required",
      "BlockDeviceMapping.1.Ebs.VolumeSize": "30",
    });
    const volumes = await ec2.call("DescribeVolumes");
    expect(fields(volumes, "value")).toEqual(expect.arrayContaining(["root", "web1"]));
    expect(announced.map(([suffix, , , name]) => name ?? suffix)).toEqual([
      "requesting",
      "querying",
      "tagging",
      `block_volume_${field(volumes, "volumeId")}`,
    ]);
    expect(announced[0][2].kwargs).toMatchObject({ InstanceType: "t3.micro", "SecurityGroupId.1": expect.any(String) });
    expect(announced[0][2].kwargs).not.toHaveProperty("UserData");
    expect(bench.driver.access(machine, request.spec)).toMatchObject({
      host: instance.publicAddress,
      usernames: ["admin", "ec2-user", "ubuntu", "rocky", "fedora", "centos", "bitnami", "root"],
    });
    const inner = await bench.spec("web1", { ssh_interface: "private_ips" });
    expect(bench.driver.access(machine, inner).host).toBe(instance.address);
  });

  test("with every reply lost once, and late visibility, each thing is made once", async () => {
    const { ec2, bench } = await setUp({}, { lagMs: 400, pendingMs: 700 });
    for (const action of CHANGES) ec2.lose(action);
    const request = await bench.request("web1", EVERYTHING);
    const machine = await bench.create(request);
    expect(await kinds(ec2)).toEqual(ALL_KINDS);
    expect(machine.publicIps).toEqual(fields(await ec2.call("DescribeAddresses"), "publicIp"));
    expect(ec2.requests.filter(({ status }) => !status).map(({ action }) => action)).toEqual(CHANGES);

    const undoing = ["CancelSpotInstanceRequests", "TerminateInstances", "DisassociateAddress", "ReleaseAddress"];
    for (const action of [...undoing, "DeleteVolume", "DeleteNetworkInterface"]) ec2.lose(action);
    expect((await bench.undo(request)).leftBehind).toEqual([]);
    expect([await ec2.inventory(), request.journal.resources]).toEqual([[], []]);
  });

  test.concurrent.for(CHANGES)("after a crash at %s, a rerun finishes the same machine", async (action, { expect }) => {
    const { ec2, bench } = await setUp({}, { lagMs: 300 });
    const request = await bench.request("web1", EVERYTHING);
    await crashAt(ec2, bench, request, action);
    await bench.create({ ...request, resumed: true });
    expect(await kinds(ec2)).toEqual(ALL_KINDS);
  });

  test.concurrent.for(CHANGES)("after a crash at %s, a rollback leaves nothing", async (action, { expect }) => {
    const { ec2, bench } = await setUp({}, { lagMs: 300 });
    const request = await bench.request("web1", EVERYTHING);
    await crashAt(ec2, bench, request, action);
    expect((await bench.undo(request)).leftBehind).toEqual([]);
    expect(await ec2.inventory()).toEqual([]);
  });

  test("settings changed after a lost launch make no second machine", async () => {
    const { ec2, bench } = await setUp({}, { lagMs: 1500 });
    const request = await bench.request("web1");
    await crashAt(ec2, bench, request, "RunInstances");
    const elsewhere = await bench.spec("web1", { location: "eu-west-1" });
    await expect(bench.create({ ...request, spec: elsewhere, resumed: true })).rejects.toThrow("begun in us-east-1");
    await bench.create({ ...request, spec: await bench.spec("web1", { size: "t3.small" }), resumed: true });
    expect(await kinds(ec2)).toEqual(["eni", "i", "vol"]);
  });

  test("a quota is reported in EC2's words, is not retried, and leaves nothing", async () => {
    const { ec2, bench } = await setUp();
    ec2.fail("RunInstances", { code: "VcpuLimitExceeded", message: "Your limit is 0.", times: 9 });
    const request = await bench.request("web1");
    await expect(bench.create(request)).rejects.toThrow("Your limit is 0 (VcpuLimitExceeded, request id lab-request)");
    expect(await kinds(ec2)).toEqual(["saltern"]);
    expect((await bench.undo(request)).leftBehind).toEqual([]);
    expect([ec2.sent("RunInstances").length, await ec2.inventory()]).toEqual([1, []]);
  });

  test("throttling, server errors and a spot price that is too low are waited out", async () => {
    const { ec2, make } = await setUp();
    ec2.throttle("RunInstances");
    ec2.fail("RunInstances", { code: "SpotMaxPriceTooLow" });
    ec2.fail("RunInstances", { after: true });
    await make("web1", { spot_config: { spot_price: "0.1" }, wait_for_spot_interval: 0.1 });
    expect(ec2.sent("RunInstances").map(({ status }) => status)).toEqual([503, 400, 500, 200]);
    expect(await kinds(ec2)).toEqual(["eni", "i", "sir", "vol"]);
  });

  test("an instance that ends, or never runs, fails with the reason", async () => {
    const { ec2, make } = await setUp({}, { pendingMs: 60_000 });
    await expect(make("web1", { wait_for_ip_timeout: 0.1 })).rejects.toThrow(/i-\w+ still is pending/);
    ec2.intercept("RunInstances", async (_, next) => {
      const reply = await next();
      await ec2.call("TerminateInstances", { "InstanceId.1": field(reply.xml, "instanceId") });
      return reply;
    });
    await expect(make("web2")).rejects.toThrow("is terminated: Client.UserInitiatedShutdown");
  });

  // The replies are written here, since moto takes seconds over each listing of this size.
  test("100 starting machines share each poll", async () => {
    const { ec2, bench } = await setUp({ deploy: false });
    const requests = await Promise.all(Array.from({ length: 100 }, (_, index) => bench.request(`web${index}`)));
    for (const { journal, labels } of requests) {
      await journal.add({ kind: "instance", id: `i-${labels.token}`, data: { location: "us-east-1" } });
    }
    function listing({ params }) {
      const state = ec2.requests.length > 2 ? "running" : "pending";
      const item = (id) => `<item><instanceId>${id}</instanceId><instanceState><name>${state}</name></instanceState>
        <clientToken>${id.slice(2)}</clientToken><privateIpAddress>127.64.0.4</privateIpAddress>
        <tagSet><item><key>saltern:token</key><value>${id.slice(2)}</value></item></tagSet></item>`;
      const items = Object.values(params)
        .filter((value) => value.startsWith("i-"))
        .map(item)
        .join("");
      const body = `<reservationSet><item><instancesSet>${items}</instancesSet></item></reservationSet>`;
      return { status: 200, xml: `<DescribeInstancesResponse>${body}</DescribeInstancesResponse>` };
    }
    ec2.intercept("DescribeInstances", listing, Infinity);
    const resume = (request) => bench.create({ ...request, resumed: true, signal: new AbortController().signal });
    const machines = await Promise.all(requests.map(resume));
    expect(machines.filter(({ phase }) => phase === "running")).toHaveLength(100);
    expect(ec2.requests).toHaveLength(3);
  });
});

describeWith("moto")("rollback", () => {
  test("what existed before is detached and kept, and termination protection is no obstacle", async () => {
    const { ec2, bench, volume } = await setUp();
    const card = await ec2.call("CreateNetworkInterface", { SubnetId: ec2.profile.subnetid });
    const address = field(await ec2.call("AllocateAddress", { Domain: "vpc" }), "publicIp");
    const request = await bench.request("web1", {
      termination_protection: true,
      volumes: [{ device: "/dev/sdf", volume_id: await volume() }],
      del_all_vols_on_destroy: true,
      network_interfaces: [
        { DeviceIndex: 0, associate_eip: address, Name: "front", SourceDestCheck: false },
        { DeviceIndex: 1, NetworkInterfaceId: field(card, "networkInterfaceId") },
      ],
    });
    const before = await ec2.inventory();
    expect(await bench.driver.check(request.spec, bench.signal)).toEqual([]);
    expect((await bench.create(request)).publicIps).toEqual([address]);
    const cards = await ec2.call("DescribeNetworkInterfaces");
    expect([fields(cards, "sourceDestCheck"), fields(cards, "value")]).toEqual([
      ["true", "false"],
      expect.arrayContaining(["front"]),
    ]);
    expect((await bench.undo(request)).leftBehind).toEqual([]);
    expect(await ec2.inventory()).toEqual(before);
    expect(field(await ec2.call("DescribeAddresses"), "associationId") ?? "").toBe("");
  });

  test("what cannot be removed is listed by id, and a later try removes it", async () => {
    const { ec2, bench } = await setUp();
    const request = await bench.request("web1", EVERYTHING);
    await bench.create(request);
    const allow = ["DeleteVolume", "ReleaseAddress", "DeleteNetworkInterface", "CancelSpotInstanceRequests"].map(
      (action) => ec2.fail(action, { code: "UnauthorizedOperation", times: Infinity }),
    );
    const { leftBehind } = await bench.undo(request);
    expect(leftBehind.map((line) => /\w+-\w+(?=:)/.exec(line)[0]).sort()).toEqual(await ec2.inventory());
    expect(leftBehind).toHaveLength(5);
    for (const end of allow) end();
    expect([(await bench.undo(request)).leftBehind, await ec2.inventory()]).toEqual([[], []]);
  });

  test("an adopted instance is given back as it was found", async () => {
    const { ec2, bench } = await setUp({ deploy: false });
    const id = await ec2.launch("old-name");
    const before = [await ec2.instances(), await ec2.inventory()];
    const request = await bench.request("web1", { instance_id: id, volumes: EVERYTHING.volumes });
    expect(await bench.create(request)).toMatchObject({ id, name: "web1", labels: request.labels });
    expect((await bench.undo(request, { keepMachine: true })).leftBehind).toEqual([]);
    expect([await ec2.instances(), await ec2.inventory()]).toEqual(before);
  });
});

describeWith("moto")("destroy", () => {
  test("someone else's machine is terminated and renamed, in salt-cloud's shape", async () => {
    const { ec2, bench } = await setUp();
    const id = await ec2.launch("old1");
    const { output } = await plainly(bench, (await bench.live())[0]);
    expect(output).toEqual({
      instanceId: id,
      currentState: { code: "32", name: "shutting-down" },
      previousState: { code: "16", name: "running" },
      newname: expect.stringMatching(/^old1-DEL[0-9a-f]{32}$/),
    });
    expect(await ec2.instances({ all: true })).toMatchObject([{ name: output.newname, state: "terminated" }]);
  });

  test("with no record, volumes go or stay as the settings said, and our address and spot request go", async () => {
    const { ec2, bench, make } = await setUp({ rename_on_destroy: false });
    const network_interfaces = [{ DeviceIndex: 0, allocate_new_eip: true }];
    const machine = await make("web1", { ...EVERYTHING, network_interfaces, del_all_vols_on_destroy: true });
    const { output, leftBehind } = await plainly(bench, machine);
    expect([output.spotInstance.state, leftBehind]).toEqual(["cancelled", []]);
    expect(await ec2.inventory()).toEqual([machine.details.blockDeviceMapping.item[0].ebs.volumeId]);
    expect(await ec2.instances({ all: true })).toMatchObject([{ name: "web1" }]);
  });

  test("a machine that stays is an error, and keeps its name", async () => {
    const { ec2, bench, make, act } = await setUp();
    const machine = await make("web1", { termination_protection: true });
    expect(await failureOf(plainly(bench, machine))).toMatchObject({ code: "termination-protected" });
    await act("disable_term_protect", machine.id);
    ec2.fail("TerminateInstances", { code: "UnauthorizedOperation" });
    expect(await failureOf(plainly(bench, machine))).toMatchObject({ code: "cloud-permission" });
    expect(await ec2.instances()).toMatchObject([{ name: "web1", state: "running" }]);
  });

  test("a machine that a listing misses is terminated all the same", async () => {
    const { ec2, bench, make } = await setUp();
    const machine = await make("web1");
    ec2.intercept("DescribeInstances", () => ({ status: 200, xml: "<DescribeInstancesResponse/>" }), Infinity);
    await plainly(bench, machine);
    expect(await ec2.inventory()).toEqual([]);
    expect(await plainly(bench, { ...machine, id: "i-0000000000000dead" })).toEqual({ output: {}, leftBehind: [] });
  });
});

describeWith("moto")("check", () => {
  let shared: ReturnType<typeof setUp>;
  const card = (more) => ({ network_interfaces: [{ DeviceIndex: 0, ...more }] });
  const disk = (more) => ({ volumes: [{ device: "/dev/sdf", ...more }] });

  test.for([
    [{ image: undefined, size: "t3.nope" }, 'no instance type "t3.nope"'],
    [{ image: "ami-0000000000000dead" }, "no available image"],
    [{ image: "debian-*", owner: ["111122223333"] }, "owned by 111122223333"],
    [{ size: "t4g.micro" }, `but ${IMAGE} is x86_64`],
    [{ keyname: "nope", deploy: false }, 'no key pair "nope"'],
    [{ private_key: "/no/such/key" }, "The key file /no/such/key does not exist"],
    [{ subnetid: "subnet-0dead" }, "no subnet subnet-0dead"],
    [{ securitygroup: ["nope"] }, 'no security group "nope"'],
    [{ tag: { "saltern:token": "x" } }, "reserved prefix"],
    [{ userdata: "x".repeat(16_385) }, "larger than EC2's 16 KiB"],
    [{ max_instance: 2 }, "max_instance must be 1"],
    [{ role_arn: "arn:aws:iam::111122223333:role/other" }, "role_arn differs from the provider"],
    [{ spot_config: { spot_price: "cheap" } }, "is not a price"],
    [{ instance_id: "i-0000000000000dead", deploy: false }, "no instance i-"],
    [{ block_device_mappings: [{ DeviceName: "/dev/sda1", "Ebs.Size": 1 }] }, 'no "Ebs.Size"'],
    [disk({}), "has no source"],
    [disk({ size: 4, type: "io2" }), "needs iops"],
    [disk({ volume_id: "vol-0dead" }), "no volume vol-0dead"],
    [card({ DeviceIndex: 1 }), "no primary interface"],
    [card({ associate_eip: "127.9.9.9" }), "no Elastic IP"],
  ])("finds: $1", async ([settings, message]) => {
    shared ??= setUp();
    const { check } = await shared;
    expect((await check(settings)).map((problem) => problem.message)).toEqual([expect.stringContaining(message)]);
  });

  test("an image name is looked up among the account's and Amazon's, once for all, and the newest wins", async () => {
    const { ec2, check, make } = await setUp({ image: "debian-12-amd64-*" });
    ec2.intercept("DescribeImages", async (_, next) => {
      const [reply, dates] = [await next(), ["2020", "2021"]];
      const xml = reply.xml.replace(/(?<=<creationDate>)\d{4}/g, () => dates.shift());
      newest = fields(xml, "imageId")[1];
      return { ...reply, xml };
    });
    let newest: string;
    expect((await Promise.all([check({}), check({}), check({})])).flat()).toEqual([]);
    expect((await make("web1")).summary.image).toBe(newest);
    expect(ec2.sent("DescribeImages")).toMatchObject([{ params: { "Owner.1": "self", "Owner.2": "amazon" } }]);
  });

  test("a policy that allows no look ahead is a warning; a cloud that fails is no verdict", async () => {
    const { ec2, bench, check } = await setUp();
    ec2.intercept("DescribeInstanceTypes", () => refusal("UnauthorizedOperation"));
    expect(await check({})).toEqual([]);
    expect(bench.events).toContainEqual({
      type: "warning",
      problem: expect.objectContaining({ code: "check-not-allowed" }),
    });
    ec2.fail("DescribeImages", { code: "AuthFailure" });
    expect(await failureOf(check({ image: "other" }))).toMatchObject({ code: "cloud-credentials" });
  });
});
