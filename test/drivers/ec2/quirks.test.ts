// Ways in which AWS is known to differ from a tidy API.
import { expect, test } from "vitest";
import { loginsFor } from "../../../src/drivers/ec2/access.js";
import { refusal } from "../../lab/ec2.js";
import { describeWith } from "../../lab/index.js";
import { failureOf, setUp } from "./bench.js";

const SPOT = { deploy: false, spot_config: { type: "persistent" } };
const HOST_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";

describeWith("moto")("spot requests", () => {
  test("one that is denied at first is cancelled all the same", async () => {
    const { ec2, bench } = await setUp(SPOT, { spotLagMs: 600_000 });
    const request = await bench.request("web1");
    await bench.create(request);
    ec2.options.onRequest = () =>
      void (ec2.sent("CancelSpotInstanceRequests").length > 1 && delete ec2.options.spotLagMs);
    expect([(await bench.undo(request)).leftBehind, await ec2.inventory()]).toEqual([[], []]);
  });

  test("one that stays denied is reported", async () => {
    const { ec2, bench } = await setUp({ ...SPOT, consistency_timeout: 0.3 }, { spotLagMs: 600_000 });
    const request = await bench.request("web1");
    await bench.create(request);
    const { leftBehind } = await bench.undo(request);
    expect(leftBehind).toEqual([expect.stringContaining(`spot request ${await ec2.inventory()}: `)]);
  });

  test("one whose instance ended before it ran is cancelled, and a successor is reported", async () => {
    const { ec2, bench } = await setUp({ ...SPOT, wait_for_ip_timeout: 0.1 }, { pendingMs: 600_000 });
    const request = await bench.request("web1");
    await failureOf(bench.create(request));
    const [{ id }] = await ec2.instances();
    await ec2.call("TerminateInstances", { "InstanceId.1": id });
    const successor = await ec2.launchSpotSuccessor(id);
    expect((await bench.undo(request)).leftBehind).toEqual([expect.stringContaining(successor)]);
    await ec2.call("TerminateInstances", { "InstanceId.1": successor });
    expect([(await bench.undo(request)).leftBehind, await ec2.inventory()]).toEqual([[], []]);
  });
});

describeWith("moto")("a launch", () => {
  test("waits for a new instance profile, and for no other bad parameter", async () => {
    const { ec2, make } = await setUp({ deploy: false }, { profileLagMs: 600_000 });
    ec2.addInstanceProfile("fresh");
    ec2.options.onRequest = () => void (ec2.sent("RunInstances").length > 1 && delete ec2.options.profileLagMs);
    await make("web1", { iam_profile: "fresh" });
    ec2.fail("RunInstances", { code: "InvalidParameterValue", message: "Invalid device name." });
    await expect(make("web2", { iam_profile: "fresh" })).rejects.toThrow("Invalid device name");
  });

  test("that found no capacity can be taken up with another size, once", async () => {
    const quick = { deploy: false, api_timeout: 0.1, consistency_timeout: 0.3 };
    const { ec2, bench } = await setUp(quick, { soldOut: ["t3.micro"] });
    const request = await bench.request("web1");
    await expect(bench.create(request)).rejects.toThrow("InsufficientInstanceCapacity");
    const again = { ...request, spec: await bench.spec("web1", { size: "t3.small" }), resumed: true };
    expect(await bench.create(again)).toMatchObject({ summary: { size: "t3.small" }, labels: request.labels });
    ec2.options.soldOut = [];
    await ec2.copy((await bench.create(again)).id);
    expect((await bench.live()).map(({ labels }) => labels)).toEqual([request.labels, {}]);
  });

  test("leaves a private address that the settings do not give to EC2", async () => {
    const { ec2, make } = await setUp({ deploy: false });
    await make("web1", { network_interfaces: [{ DeviceIndex: 0, PrivateIpAddresses: [{ Primary: true }] }] });
    expect(Object.keys(ec2.sent("RunInstances")[0].params).join()).not.toContain("PrivateIpAddresses");
  });

  test("in an IPv6-only subnet is reached at its IPv6 address", async () => {
    const { bench } = await setUp({ wait_for_ip_timeout: 3 }, { ipv6Only: true });
    const request = await bench.request("web1");
    const machine = await bench.create(request);
    for (const spec of [request.spec, await bench.spec("web1", { ssh_interface: "private_ips" })]) {
      expect(bench.driver.access(machine, spec)).toMatchObject({ host: "2001:db8::7", saltAddress: "2001:db8::7" });
    }
    expect(machine.summary.public_ips).toBe("2001:db8::7");
  });
});

describeWith("moto")("other calls", () => {
  test.for([false, true])("AuthFailure from a release is no permission error (released: %s)", async (after) => {
    const { ec2, bench } = await setUp({ deploy: false });
    const request = await bench.request("web1", { network_interfaces: [{ DeviceIndex: 0, allocate_new_eip: true }] });
    await bench.create(request);
    const denied = refusal("AuthFailure", "You do not have permission to access the specified resource.");
    ec2.intercept(
      "ReleaseAddress",
      async (_, next) => (after ? next().then(() => denied) : denied),
      after ? Infinity : 2,
    );
    expect([(await bench.undo(request)).leftBehind, await ec2.inventory()]).toEqual([[], []]);
  });

  test("a clock that is an hour off is corrected, and other refusals are still not retried", async () => {
    const { ec2, bench } = await setUp({}, { clockSkewMs: 3_600_000 });
    expect([await bench.live(), await bench.account()]).toEqual([[], ec2.accountId]);
    ec2.fail("DescribeInstances", { code: "UnauthorizedOperation" });
    expect(await failureOf(bench.live())).toMatchObject({ code: "cloud-permission" });
  });

  test.for([{ consoleLagMs: 1_200_000 }, { nitro: false }])("the host key is at hand with %j", async (options) => {
    const { ec2, bench } = await setUp({}, { ...options, consoleHostKey: HOST_KEY });
    const request = await bench.request("web1");
    const { hostKeys } = bench.driver.access(await bench.create(request), request.spec);
    expect(await hostKeys(bench.signal)).toEqual([HOST_KEY]);
    ec2.fail("GetConsoleOutput", { code: "InvalidInstanceID.NotFound", times: 2 });
    expect(await hostKeys(bench.signal)).toEqual([]);
  });
});

test.for([
  ["Rocky-9-EC2-Base-9.4-20240523.0.x86_64", "rocky"],
  ["Fedora-Cloud-Base-AmazonEC2.x86_64-41-1.4", "fedora"],
  ["ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-amd64-server-*", "ubuntu"],
  ["debian-12-amd64-20260601", "admin"],
  ["bitnami-nginx-1.27.0-r01-linux-debian-12-x86_64", "bitnami"],
  ["CentOS Linux 7 x86_64 HVM EBS ENA", "centos"],
  ["CentOS Stream 9 x86_64", "ec2-user"],
  ["al2023-ami-2023.5.20240624.0-kernel-6.1-x86_64", "ec2-user"],
  ["golden-2026", "ec2-user"],
])("the first login for %s is %s, and the others follow", ([image, first]) => {
  const logins = loginsFor(image);
  expect(logins[0]).toBe(first);
  expect(logins.toSorted()).toEqual(["admin", "bitnami", "centos", "ec2-user", "fedora", "rocky", "root", "ubuntu"]);
});
