// An existing host is changed only once it is identified: by its recorded address, its host key and its minion's key.
import { expect, test } from "vitest";
import { BRIDGE_ADDRESS, describeWith, startHost } from "../lab/index.js";
import { startMaster } from "../lab/salt.js";
import { acceptedKey, answers, labMaster, minionPid, saltifyProject } from "./support.js";

const twoHosts = () => Promise.all([startHost(), startHost()]);
const profileAt = (host, settings = {}) => ({
  "cloud.profiles": { host: { provider: "hosts", ssh_host: host.address, ...settings } },
});

describeWith("root")("saltify", () => {
  test("two projects with two masters each destroy their own host, and a master that was dropped is listed", async () => {
    const [[one, two], first, second] = await Promise.all([
      twoHosts(),
      labMaster(),
      startMaster({ interface: BRIDGE_ADDRESS }),
    ]);
    const prod = await saltifyProject(one);
    const theirs = { minion: second.minion, master_access: second.access };
    const staging = await saltifyProject(two, theirs, {}, prod.stateDir);
    await prod.run("-p", "host", "web1");
    expect(await staging.run("-dy", "web1")).toMatchObject({ code: 1, stderr: expect.stringContaining("left alone") });
    expect(await staging.run("-p", "host", "web1")).toMatchObject({ code: 0 });
    expect(await staging.run("-dy", "web1")).toMatchObject({ code: 0 });
    expect([await minionPid(two), await answers(first, "web1"), prod.records().length]).toEqual(["", true, 1]);

    staging.write(profileAt(two, { ...theirs, master_access: [first.access, second.access] }));
    await staging.run("-p", "host", "multi");
    staging.write(profileAt(two, theirs));
    expect(await staging.run("-dy", "multi")).toMatchObject({
      code: 1,
      json: {
        hosts: {
          saltify: {
            multi: { error_code: "key-elsewhere", left_behind: [expect.stringContaining("accepted key multi")] },
          },
        },
      },
    });
    staging.write(profileAt(two, { ...theirs, master_access: [first.access, second.access] }));
    expect([(await staging.run("-dy", "multi")).code, acceptedKey(first, "multi")]).toEqual([0, undefined]);
  });

  test("another project that points at our host is refused, and changes neither the minion nor its record", async () => {
    const [host, second] = await Promise.all([startHost(), startMaster({ interface: BRIDGE_ADDRESS })]);
    const prod = await saltifyProject(host, {}, { cloud: { project: "prod" } });
    await prod.run("-p", "host", "ours");
    const world = async () => [prod.records(), await minionPid(host)];
    const before = await world();
    const refusal = (error_code) => ({ code: 1, json: { ours: { error_code } } });

    const named = await saltifyProject(host, {}, { cloud: { project: "staging" } }, prod.stateDir);
    expect(await named.run("-p", "host", "ours")).toMatchObject(refusal("other-project"));
    expect(await named.run("-dy", "ours")).toMatchObject({ code: 1, stderr: expect.stringContaining("project prod") });
    // This master has the first one's address, and another port.
    const theirs = { minion: second.minion, master_access: second.access };
    const unnamed = await saltifyProject(host, theirs, {}, prod.stateDir);
    expect(await unnamed.run("-p", "host", "ours")).toMatchObject(refusal("foreign-minion"));
    expect(await world()).toEqual(before);

    const { json } = await prod.run("-p", "host", "next", "--replace-key", "--dry-run");
    expect(json.next).toMatchObject({
      change: "create",
      reason: expect.stringContaining('REPLACES the minion "ours"'),
    });
  });

  test("with ssh_host edited for the next host, the first is still reached where it was recorded", async () => {
    const [one, two] = await twoHosts();
    const { run, write, master } = await saltifyProject(one);
    await run("-p", "host", "first");
    write(profileAt(two));
    await run("-p", "host", "second");
    await run("call", "first", "cmd.run", "touch /root/called");
    expect([await one.exists("/root/called"), await two.exists("/root/called")]).toEqual([true, false]);
    expect(await run("-p", "host", "first")).toMatchObject({ code: 1, json: { first: { error_code: "other-host" } } });

    // With no records, they are known as salt-cloud's hosts are: by a grain, and by their profile.
    const bare = await saltifyProject(two);
    expect(await bare.run("call", "first", "cmd.run", "touch /root/called")).toMatchObject({
      code: 1,
      json: { first: { error_code: "other-minion" } },
    });
    expect((await run("-d", "first", "--dry-run")).json.first).toMatchObject({ address: one.address });
    expect(await bare.run("-dy", "first")).toMatchObject({ code: 0 });
    expect([await minionPid(one), await two.exists("/root/called"), await answers(master, "second")]).toEqual([
      "",
      false,
      true,
    ]);
  });

  test("a stale record does not cost the minion that now has its id, and forget lets it go", async () => {
    const [old, rebuilt] = await twoHosts();
    const stale = await saltifyProject(old);
    await stale.run("-p", "host", "reborn");
    await old.stop();
    await (await saltifyProject(rebuilt)).run("-p", "host", "reborn", "--replace-key");
    const key = acceptedKey(stale.master, "reborn");
    const refused = { code: 1, stderr: expect.stringContaining("saltern forget reborn") };
    stale.write(profileAt(old, { ssh_connect_timeout: 1, hard_timeout: 1 }));
    expect(await stale.run("-dy", "reborn")).toMatchObject(refused);
    const { key_filename: _, ...withoutLogin } = stale.provider;
    stale.write({ "cloud.providers": { hosts: withoutLogin } });
    expect(await stale.run("-dy", "reborn")).toMatchObject({
      ...refused,
      json: { hosts: { saltify: { reborn: { error_code: "other-minion" } } } },
    });
    expect(await stale.run("forget", "-y", "reborn")).toMatchObject({ code: 0 });
    expect([stale.records(), acceptedKey(stale.master, "reborn"), await answers(stale.master, "reborn")]).toEqual([
      [],
      key,
      true,
    ]);
  });

  test("forget removes the host's own key, and leaves the host as it is", async () => {
    const host = await startHost();
    const { run, master, records } = await saltifyProject(host);
    await run("-p", "host", "dropped");
    expect(await run("forget", "-y", "dropped")).toMatchObject({
      code: 0,
      json: { dropped: { minion_key: "removed" } },
    });
    expect([records(), acceptedKey(master, "dropped"), await host.exists("/etc/salt/pki/minion/minion.pem")]).toEqual([
      [],
      undefined,
      true,
    ]);
  });

  test("a working minion that someone else set up runs only post_deploy, is never pruned, and is copied before -d", async () => {
    const host = await startHost();
    await (await saltifyProject(host)).run("-p", "host", "theirs");
    await host.must("echo '# by hand' >>/etc/salt/minion");
    const steps = {
      start_action: "cmd.run 'touch /root/action'",
      inline_script: ["touch /root/inline"],
      post_deploy: [{ name: "mark", cmd: "touch /root/step" }],
    };
    const { run, records } = await saltifyProject(host, steps, { map: "host: [theirs]" });
    expect((await run("-m", "map", "--dry-run")).json.theirs.reason).toBe("it has follow-ups left: post_deploy: mark");
    await run("-ym", "map");
    expect(await run("-ym", "map")).toMatchObject({ code: 0, stderr: expect.stringContaining("unchanged") });
    expect([await host.must("ls /root | grep -E 'action|inline|step'"), records()[0].adopted]).toEqual([
      "step\n",
      true,
    ]);
    const { json, stderr } = await run("-dy", "theirs");
    expect(stderr).toContain("NOT made by saltern");
    expect(await host.read(`${json.hosts.saltify.theirs.backup}/minion`)).toContain("# by hand");
  });

  test("two names for one host are refused, however the host is spelt", async () => {
    const host = await startHost();
    const { run, write, master } = await saltifyProject(
      host,
      { force_minion_config: true },
      { map: "host: [twin1, twin2]" },
    );
    expect(await run("-ym", "map")).toMatchObject({
      code: 64,
      stderr: expect.stringContaining("twin1 and twin2 are both the host"),
    });
    write({ map: { host: ["twin1", { twin2: { ssh_host: host.address6 } }] } });
    const { code, json } = await run("-Pym", "map");
    const [kept, refused] = json.twin1.deployed ? ["twin1", "twin2"] : ["twin2", "twin1"];
    expect([code, json[refused].failed_step, await answers(master, kept)]).toEqual([1, "check", true]);
    expect(await run("-ym", "map", refused)).toMatchObject({
      code: 1,
      json: { [refused]: { error_code: "foreign-minion" } },
    });
  });
});
