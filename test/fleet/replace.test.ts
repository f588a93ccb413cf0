import { beforeAll, expect, test } from "vitest";
import { startEc2 } from "../lab/ec2.js";
import { describeWith, startHost } from "../lab/index.js";
import { deployScript, eventually } from "../lab/salt.js";
import { acceptedKey, answers, ec2Project, project, saltifyProject } from "./support.js";

describeWith("root", "moto")("replace", () => {
  let ec2;
  beforeAll(async () => {
    ec2 = await startEc2({ hosts: true });
  });
  const idsOf = async (name) => (await ec2.instances()).filter((one) => one.name === name).map(({ id }) => id);

  test("keeps the old machine until the new one is verified, and never deletes a data volume", async () => {
    const profile = { volumes: [{ device: "/dev/sdf", size: 1 }], del_all_vols_on_destroy: true };
    const { run, write, master, records } = await ec2Project(ec2, profile);
    const old = (await run("-p", "web", "renewed")).json.renewed.id;
    const [key, [record]] = [acceptedKey(master, "renewed"), records()];
    const volume = record.resources.find(({ kind }) => kind === "volume").id;
    write({
      "cloud.profiles": { web: { provider: "aws", ...ec2.profile, ...profile, size: "t3.large" } },
      "cloud.deploy.d/deploy.sh": "exit 1",
    });
    expect((await run("replace", "renewed", "--dry-run")).json.renewed).toMatchObject({
      id: old,
      reason: expect.stringContaining("once the new one is verified"),
      changes: [{ setting: "size", new: "t3.large" }],
    });
    expect(await run("replace", "-y", "renewed")).toMatchObject({ code: 1, json: { renewed: { left_behind: [] } } });
    expect([await idsOf("renewed"), acceptedKey(master, "renewed"), records()]).toEqual([[old], key, [record]]);
    await eventually(() => answers(master, "renewed")).toBe(true);

    write({ "cloud.deploy.d/deploy.sh": deployScript() });
    const { code, json, stderr } = await run("replace", "-y", "renewed");
    expect([code, json.renewed], stderr).toMatchObject([
      0,
      { verified: "ping", replaced: old, kept: [expect.stringContaining(volume)] },
    ]);
    expect([await idsOf("renewed"), records().length]).toEqual([[json.renewed.id], 1]);
    expect(acceptedKey(master, "renewed")).not.toBe(key);
    expect(JSON.stringify(await ec2.inventory())).toContain(volume);
    expect(await run("-p", "web", "renewed", "--detailed-exitcode")).toMatchObject({ code: 0 });
  });

  test.each([
    ["resumed", ["replace", "-y"], 1],
    ["abandoned", ["-dy"], 0],
  ])("that is killed while both machines exist can be %s", async (name, args, count) => {
    const { run, start, master, records } = await ec2Project(ec2);
    const old = (await run("-p", "web", name)).json[name].id;
    const held = ec2.hold(count ? "TerminateInstances" : "RunInstances", { after: !count });
    const killed = start(["replace", "-y", name]);
    await held.reached;
    killed.child.kill("SIGKILL");
    await killed;
    held.release();
    const again = await run(...args, name);
    expect(again, again.stderr).toMatchObject({ code: 0 });
    const left = await idsOf(name);
    expect([left.length, left.includes(old), records().length, Boolean(acceptedKey(master, name))]).toEqual([
      count,
      false,
      count,
      count === 1,
    ]);
    expect(ec2.sent("RunInstances").filter(({ params }) => Object.values(params).includes(name))).toHaveLength(2);
  });

  test("that has to destroy first, and then fails, says that there is now no machine", async () => {
    const { run, write } = project({
      "cloud.providers": "box: {driver: sandbox}",
      "cloud.profiles": "web: {provider: box}",
    });
    await run("-p", "web", "only");
    write({ "cloud.profiles": "web: {provider: box, script: fails}", "cloud.deploy.d/fails.sh": "exit 1" });
    const { code, json, stderr } = await run("replace", "-y", "only");
    expect(stderr).toContain("destroyed BEFORE");
    expect([code, json.only.Error]).toEqual([1, expect.stringContaining("so now there is none")]);
    expect((await run("status")).json.machines[0].state).toBe("gone");
    write({ "cloud.profiles": "web: {provider: box}" });
    expect(await run("replace", "-y", "only")).toMatchObject({ code: 0, json: { only: { verified: "ping" } } });
    await run("-dy", "only");
  });

  test("is refused for an existing host", async () => {
    const { run } = await saltifyProject(await startHost());
    await run("-p", "host", "metal");
    expect(await run("replace", "-y", "metal")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("is an existing host"),
    });
  });
});
