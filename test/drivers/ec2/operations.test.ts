import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { COMMANDS } from "../../../src/drivers/ec2/commands.js";
import { field, fields, IMAGE } from "../../lab/ec2.js";
import { CHECKOUT, describeWith, succeed, tempDir } from "../../lab/index.js";
import { failureOf, setUp } from "./bench.js";

describeWith("moto")("listings", () => {
  test("every page is followed, through throttling, in salt-cloud's shapes", async () => {
    const { ec2, bench, run } = await setUp({}, { pageSize: 2 });
    const ids = [];
    for (const name of ["web", "web", "007 <&>", "", "last"]) ids.push(await ec2.launch(name));
    await ec2.call("TerminateInstances", { "InstanceId.1": ids[4] });
    ec2.intercept("DescribeInstances", (_, next) => next());
    ec2.throttle("DescribeInstances");
    const machines = await bench.driver.list([], bench.signal);
    expect(ec2.requests.map(({ status }) => status)).toEqual([200, 503, 200, 200]);
    expect(machines.map(({ name }) => name)).toEqual(["web", "web", "007 <&>", ids[3], "last"]);

    const [{ address, publicAddress }] = await ec2.instances();
    const summary = { id: ids[0], image: IMAGE, name: "web", size: "t3.micro", state: "running" };
    expect(machines[0].summary).toEqual({ ...summary, private_ips: address, public_ips: publicAddress });
    expect(machines[4]).toMatchObject({ phase: "gone", summary: { state: "terminated", public_ips: [] } });
    expect(machines[2].details).toMatchObject({
      instanceState: { code: "16", name: "running" },
      ebsOptimized: "false",
      productCodes: null,
      tagSet: { item: { key: "Name", value: "007 <&>" } },
    });
    expect(Object.values(await run("list_nodes_min")).map(({ id }) => id)).toEqual(ids);
    expect(await run("show_instance", { name: "007 <&>" })).toEqual(machines[2].details);
    expect(await failureOf(run("show_instance", { name: "web" }))).toMatchObject({ code: "ambiguous-name" });
    await expect(run("create_volume", { zone: "us-east-1a", sise: "20" })).rejects.toThrow('Did you mean "size"?');
  });

  test("a page that fails, is cut short or is not EC2's is never an empty listing", async () => {
    const { ec2, bench } = await setUp({ api_timeout: 0 });
    await ec2.launch("web");
    const cut = async (_, next) => ({ status: 200, xml: (await next()).xml.split("<instancesSet>")[0] });
    for (const rule of [cut, () => ({ status: 200, xml: "<html>Sign in</html>" }), () => ({ status: 502, xml: "" })]) {
      ec2.intercept("DescribeInstances", rule);
      await expect(bench.live()).rejects.toThrow("DescribeInstances in us-east-1");
    }
    ec2.down();
    expect(await failureOf(bench.live())).toMatchObject({ code: "cloud-unreachable" });
  });

  test("images, sizes and locations", async () => {
    const { ec2, bench, run } = await setUp();
    const catalog = (kind) => bench.driver.catalog(kind, bench.signal);
    // moto takes seconds to write out all of its types.
    ec2.intercept("DescribeInstanceTypes", (request, next) => {
      request.params["InstanceType.1"] = "t3.micro";
      return next();
    });
    expect(await catalog("sizes")).toEqual({
      t3: { "t3.micro": { id: "t3.micro", cores: "2", disk: "EBS", ram: "1 GiB" } },
    });
    expect((await catalog("images"))[IMAGE]).toMatchObject({ imageId: IMAGE, architecture: "x86_64" });
    expect((await catalog("locations"))["eu-west-1"]).toEqual({ name: "eu-west-1", endpoint: expect.any(String) });
    expect(await run("avail_images", { owner: "111122223333" })).toEqual({});
    expect(await run("show_image", { image: IMAGE })).toMatchObject([{ name: "debian-12-amd64-20260601" }]);
  });
});

describeWith("moto")("actions", () => {
  test("power, protection, monitoring and the console", async () => {
    const { ec2, act } = await setUp();
    const id = await ec2.launch("web");
    const state = async () => (await ec2.instances())[0].state;
    expect(await act("stop", id)).toMatchObject([{ instanceId: id, currentState: { name: "stopped" } }]);
    expect(await state()).toBe("stopped");
    expect(await act("start", id)).toMatchObject([
      { previousState: { name: "stopped" }, currentState: { name: "running" } },
    ]);
    expect([await act("reboot", id), ec2.sent("RebootInstances").length]).toEqual([{ Reboot: "Complete" }, 1]);
    for (const [action, shown] of [
      ["show_term_protect", "false"],
      ["enable_term_protect", "true"],
      ["show_term_protect", "true"],
      ["disable_term_protect", "false"],
      ["enable_detailed_monitoring", { state: "enabled" }],
      ["show_detailed_monitoring", { state: "enabled" }],
      ["disable_detailed_monitoring", { state: "disabled" }],
    ]) {
      expect(await act(action, id), action).toEqual(shown);
    }
    expect(await act("get_console_output", id)).toMatchObject({ output_decoded: expect.stringContaining("Linux") });
    await expect(act("get_password_data", id)).rejects.toThrow("not supported");
  });

  test("tags and names", async () => {
    const { ec2, act, run } = await setUp();
    const id = await ec2.launch("web");
    expect(await act("set_tags", id, { a: "1 & <2>", b: "", c: "x" })).toContainEqual({
      resourceId: id,
      resourceType: "instance",
      key: "a",
      value: "1 & <2>",
    });
    await expect(act("del_tags", id, { tags: "," })).rejects.toThrow("names no tag");
    await act("del_tags", id, { tags: "a,b" });
    await act("rename", id, { newname: "db" });
    await run("set_tags", { resource_id: id, d: "y" });
    await run("del_tags", { resource_id: id, tags: "c" });
    expect((await ec2.instances())[0].tags).toEqual({ Name: "db", d: "y" });
    expect((await act("get_tags", id)).map(({ key }) => key)).toEqual(["Name", "d"]);
    expect(await run("get_tags", { resource_id: id })).toEqual(await act("get_tags", id));
  });

  test("volumes", async () => {
    const { ec2, act, run } = await setUp();
    const id = await ec2.launch("web");
    ec2.lose("CreateVolume");
    const made = await run("create_volume", { zone: "us-east-1a", size: "3", tags: "{use: 5}" });
    expect(made).toMatchObject({ size: "3", status: "available", tags: [{ key: "use", value: "5" }] });
    const { volumeId: volume_id } = made;
    expect(await act("attach_volume", id, { volume_id, device: "/dev/sdf" })).toMatchObject({ status: "attached" });
    expect(await run("show_volume", { volume_id })).toMatchObject([[{ status: "in-use" }], `${ec2.url}/`]);
    const disk = { device_name: "/dev/sdf", volume_id };
    expect(await act("delvol_on_destroy", id, { volume_id })).toEqual([{ ...disk, deleteOnTermination: "true" }]);
    await act("keepvol_on_destroy", id, { device: "/dev/sdf" });
    expect((await act("show_delvol_on_destroy", id)).map((one) => one.deleteOnTermination)).toEqual(["true", "false"]);
    await expect(act("keepvol_on_destroy", id, { device: "/dev/sdz" })).rejects.toThrow("has no volume /dev/sdz");
    await act("detach_volume", id, { volume_id });
    ec2.lose("DeleteVolume");
    await act("delete_volume", id, { volume_id });
    await expect(run("delete_volume", { volume_id })).rejects.toThrow("InvalidVolume.NotFound");
    await expect(act("create_attach_volumes", id, { volumes: "[{size: 1}]" })).rejects.toThrow("volumes.0.device");
    expect(await act("create_attach_volumes", id, { volumes: "[{device: /dev/sdg, size: 1}]" })).toEqual([
      expect.stringMatching(`^vol-\\w+ attached to ${id} \\(aka web\\) as device /dev/sdg$`),
    ]);
    expect((await run("describe_volumes"))[0].map(({ size }) => size)).toEqual(["8", "1"]);
  });
});

describeWith("moto")("functions", () => {
  test("key pairs: the private half goes to a new file, and is never sent or shown", async () => {
    const { ec2, run } = await setUp();
    const file = join(tempDir(), "key.pem");
    const made = await run("create_keypair", { keyname: "one", file });
    expect(made).toMatchObject({ keyName: "one", private_key: file });
    expect(JSON.stringify(made)).not.toContain("PRIVATE");
    expect([statSync(file).mode & 0o777, readFileSync(file, "utf8")]).toEqual([
      0o600,
      expect.stringMatching("PRIVATE"),
    ]);
    await expect(run("create_keypair", { keyname: "two", file })).rejects.toThrow("Name a new file");
    await expect(run("import_keypair", { keyname: "two", file })).rejects.toThrow("is a private key");
    const folder = tempDir({ "key.pub": await succeed("ssh-keygen", ["-y", "-f", file]) });
    await run("import_keypair", { keyname: "two", file: join(folder, "key.pub") });
    expect((await run("show_keypair", { keyname: "two" }))[0]).toMatchObject([{ keyName: "two" }]);
    await run("delete_keypair", { keyname: "one" });
    expect(await ec2.inventory()).toEqual(["two"]);
  });

  test("snapshots and images", async () => {
    const { ec2, run, volume } = await setUp();
    const volume_id = await volume();
    const made = await run("create_snapshot", { volume_id, description: "nightly", wait_to_finish: "true" });
    expect(made).toMatchObject({ volumeId: volume_id, status: "completed" });
    const { snapshotId: snapshot_id } = made;
    const copy = await run("copy_snapshot", { source_region: "us-east-1", source_snapshot_id: snapshot_id });
    expect((await run("describe_snapshots", { snapshot_ids: `${snapshot_id},${copy.snapshotId}` }))[0]).toHaveLength(2);
    const { imageId } = await run("register_image", { ami_name: "mine", snapshot_id, root_device_name: "/dev/xvda" });
    expect(field(await ec2.call("DescribeImages", { "ImageId.1": imageId }), "name")).toBe("mine");
    await run("delete_snapshot", { snapshot_id: copy.snapshotId });
    expect(fields(await ec2.call("DescribeSnapshots"), "snapshotId")).not.toContain(copy.snapshotId);
    await expect(run("show_pricing")).rejects.toThrow("not supported");

    // It takes no client token, so a repeat would make a second one.
    ec2.lose("CreateSnapshot");
    await expect(run("create_snapshot", { volume_id })).rejects.toThrow("may have been carried out");
    expect(ec2.sent("CreateSnapshot")).toHaveLength(2);
  });
});

test("the manual's permissions name every call that the driver makes", () => {
  const permissions = readFileSync(join(CHECKOUT, "docs/drivers/ec2.md"), "utf8").split("## Least permissions")[1];
  expect(Object.keys(COMMANDS).filter((call) => !permissions.includes(`\`${call}\``))).toEqual([]);
});
