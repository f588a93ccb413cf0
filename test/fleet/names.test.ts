import { expect, test } from "vitest";
import { startEc2 } from "../lab/ec2.js";
import { describeWith, loginKey, startHost, writeTree } from "../lab/index.js";
import { deployScript, keyPair, SALT_KIND } from "../lab/salt.js";
import {
  acceptedKey,
  answers,
  ec2Project,
  labMaster,
  minionPid,
  project,
  reaching,
  SHORT_VERIFY,
  saltifyProject,
} from "./support.js";

describeWith("root", "moto")("a name belongs to a provider", () => {
  test("a script that does nothing fails, and saltify takes a name that EC2 has too", async () => {
    const [ec2, host, master] = await Promise.all([startEc2({ hosts: true }), startHost(), labMaster()]);
    const { run } = project({
      cloud: reaching(master),
      "cloud.providers": { aws: { ...ec2.provider, api_timeout: 3 }, hosts: { driver: "saltify" } },
      "cloud.profiles": {
        idle: { provider: "aws", ...ec2.profile, script: "nothing" },
        bare: { provider: "aws", ...ec2.profile, deploy: false },
        host: { provider: "hosts", ssh_host: host.address, key_filename: host.keyFile },
      },
      "cloud.deploy.d/nothing.sh": "#!/bin/sh\nexit 0\n",
      "cloud.deploy.d/deploy.sh": deployScript(),
    });
    expect(await run("-p", "idle", "web1")).toMatchObject({
      code: 1,
      json: { web1: { deployed: false, left_behind: [] } },
    });
    expect([await ec2.instances(), acceptedKey(master, "web1")]).toEqual([[], undefined]);

    expect(await run("-p", "bare", "web1")).toMatchObject({
      code: 0,
      json: { web1: { deployed: false, verified: "none" } },
    });
    await ec2.down();
    expect(await run("-p", "host", "web1")).toMatchObject({
      code: 0,
      json: { web1: { deployed: true, verified: "ping" } },
    });
    const [query, blind] = await Promise.all([run("-Q"), run("-dy", "web1")]);
    expect(query).toMatchObject({ code: 1, json: { hosts: { saltify: { web1: { state: "running" } } } } });
    expect(query.stderr).toContain("aws:ec2 could not be asked");
    expect(blind).toMatchObject({ code: 1, stderr: expect.stringContaining("Nothing was changed") });
    await ec2.up();
    expect(await run("-p", "host", "web1")).toMatchObject({ code: 0, json: { web1: { verified: "ping" } } });

    expect(await run("-dy", "web1")).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/ambiguous[\s\S]*--provider/),
    });
    expect(await ec2.instances()).toHaveLength(1);
    expect(await run("-dy", "web1", "--provider", "aws")).toMatchObject({ code: 0 });
    expect(await ec2.instances()).toEqual([]);
    expect(await answers(master, "web1")).toBe(true);
  }, 240_000);

  test("someone else's machine is refused by -p, verified by a map, and destroyed without a key that is not its own", async () => {
    const [ec2, host, master] = await Promise.all([startEc2(), startHost(), labMaster()]);
    const { run } = project({
      cloud: reaching(master),
      "cloud.providers": { aws: ec2.provider, hosts: { driver: "saltify" } },
      "cloud.profiles": {
        web: { provider: "aws", ...ec2.profile },
        host: { provider: "hosts", ssh_host: host.address, key_filename: host.keyFile },
      },
      "cloud.deploy.d/deploy.sh": deployScript(),
      map: "web: [theirs]",
    });
    await ec2.launch("theirs");
    expect(await run("-p", "web", "theirs")).toMatchObject({
      code: 1,
      json: { theirs: { error_code: "name-taken", Error: expect.stringContaining("saltify") } },
    });
    expect(await run("-ym", "map")).toMatchObject({ code: 1, json: { theirs: { error_code: "key-missing" } } });
    expect(await ec2.instances()).toHaveLength(1);

    expect(await run("-p", "host", "theirs")).toMatchObject({ code: 0 });
    const destroyed = await run("-dy", "theirs", "--provider", "ec2");
    expect(destroyed).toMatchObject({
      code: 0,
      json: { aws: { ec2: { theirs: { minion_key: expect.stringMatching(/^kept/) } } } },
    });
    expect([await ec2.instances(), acceptedKey(master, "theirs")]).toEqual([[], expect.any(String)]);
  });

  test("an accepted or a rejected key stops a create before anything is made", async () => {
    const ec2 = await startEc2({ hosts: true });
    const { run, master, records } = await ec2Project(ec2);
    const { publicKey } = await keyPair();
    writeTree(master.pkiDir, { "minions/taken": publicKey, "minions_rejected/banned": publicKey });
    const { code, json } = await run("-Pp", "web", "taken", "banned");
    expect(json.taken).toMatchObject({
      failed_step: "check",
      Error: expect.stringMatching(/does not answer[\s\S]*--replace-key/),
    });
    expect(json.banned).toMatchObject({ failed_step: "check", error_code: "key-rejected" });
    expect([code, ec2.sent("RunInstances"), records(), acceptedKey(master, "taken")]).toEqual([1, [], [], publicKey]);

    expect(await run("-p", "web", "taken", "--replace-key", "--script-args=-A x")).toMatchObject({ code: 1 });
    expect(acceptedKey(master, "taken")).toBe(publicKey);
    expect(await run("-p", "web", "taken", "--replace-key")).toMatchObject({ code: 0 });
    expect(acceptedKey(master, "taken")).not.toBe(publicKey);
  });

  test("our own machine is verified again, left alone if it fails, and repaired by saltify", async () => {
    const ec2 = await startEc2({ hosts: { authorizedKeys: [(await loginKey()).publicKey] } });
    const { run, master, write } = await ec2Project(ec2);
    const { json } = await run("-p", "web", "mine");
    const key = acceptedKey(master, "mine");
    expect(await run("-p", "web", "mine")).toMatchObject({
      code: 0,
      json: { mine: { id: json.mine.id, verified: "ping" } },
    });

    const host = ec2.hosts.get(json.mine.id);
    await host.must(`kill -9 ${await minionPid(host)}`);
    expect(await run("-p", "web", "mine", "--on-error", "destroy")).toMatchObject({
      code: 1,
      json: { mine: { error_code: "minion-died" } },
    });
    expect([(await ec2.instances()).length, acceptedKey(master, "mine")]).toEqual([1, key]);

    write({
      "cloud.providers.d/fix.conf": { hosts: { driver: "saltify", ...reaching(master) } },
      "cloud.profiles.d/fix.conf": {
        fix: {
          provider: "hosts",
          ssh_host: host.address,
          ssh_username: "ec2-user",
          key_filename: json.mine.key_filename ?? ec2.provider.private_key ?? ec2.profile.private_key,
        },
      },
    });
    expect(await run("-p", "fix", "mine")).toMatchObject({ code: 0 });
    expect(await run("-p", "web", "mine")).toMatchObject({ code: 0 });
    expect(acceptedKey(master, "mine")).toBe(key);
  });
});

describeWith("root")("saltify", () => {
  test("is safe twice, also with the records lost, and mends what is broken", async () => {
    const host = await startHost();
    const first = await saltifyProject(host, { grains: { role: "web" } });
    expect(await first.run("-p", "host", "twice")).toMatchObject({ code: 0 });
    const [key, pid, records] = [acceptedKey(first.master, "twice"), await minionPid(host), first.records()];
    const second = await saltifyProject(host, { grains: { role: "web" } });
    for (const { run } of [first, second]) {
      expect(await run("-p", "host", "twice", "--detailed-exitcode")).toMatchObject({ code: 0 });
      expect(await run("-p", "host", "twice")).toMatchObject({ code: 0, stderr: expect.stringContaining("unchanged") });
    }
    expect([acceptedKey(first.master, "twice"), await minionPid(host), first.records()]).toEqual([key, pid, records]);

    await host.must(`kill -9 ${pid}; rm /usr/local/bin/salt-minion`);
    expect((await first.run("verify", "twice")).json.twice.Error).toMatch(/no salt-minion[\s\S]*install it again/);
    expect(await first.run("-p", "host", "twice")).toMatchObject({
      code: 0,
      json: { twice: { verified: "ping" } },
      stderr: expect.stringContaining("twice: done: repaired"),
    });
    expect(acceptedKey(first.master, "twice")).toBe(key);

    // Real Salt writes its own.
    if (SALT_KIND !== "real")
      await host.write(
        "/etc/salt/minion.d/_schedule.conf",
        "schedule:\n  __mine_interval: {minutes: 60,\n    run: true}\n",
      );
    expect(await second.run("-dy", "twice")).toMatchObject({
      code: 0,
      json: { hosts: { saltify: { twice: { Destroyed: "twice was destroyed." } } } },
    });
    expect([
      acceptedKey(first.master, "twice"),
      await minionPid(host),
      await host.must("find /etc/salt -mindepth 1 ! -name pki ! -name proxy.d"),
    ]).toEqual([undefined, "", ""]);
  });

  test("refuses a minion of another id, and puts it back if taking it over fails", async () => {
    const host = await startHost();
    const { run, master, write } = await saltifyProject(host, { verify_timeout: SHORT_VERIFY * 4 });
    await run("-p", "host", "old");
    await host.write("/etc/salt/minion.d/id.conf", "id: old\n");
    const files = () => host.must("cd /etc/salt && find . -type f ! -name '_*' | sort | xargs sha256sum");
    const before = await files();
    expect(await run("-p", "host", "new")).toMatchObject({
      code: 1,
      json: { new: { error_code: "foreign-minion", failed_step: "check" } },
    });
    expect(await files()).toBe(before);

    write({ "cloud.deploy.d/deploy.sh": `${deployScript()}\nexit 3` });
    expect(await run("-p", "host", "new", "--replace-key")).toMatchObject({
      code: 1,
      json: { new: { left_behind: [] } },
    });
    expect([await files(), acceptedKey(master, "new")]).toEqual([before, undefined]);
    await expect.poll(() => answers(master, "old"), { timeout: 60_000 }).toBe(true);

    // Such a script places nothing over what is there, and starts nothing that is running.
    write({
      "cloud.deploy.d/deploy.sh":
        '#!/bin/sh\ncd "$(dirname "$0")"; cp -n minion /etc/salt; cp -n minion.p* /etc/salt/pki/minion',
    });
    const { code, json, stderr } = await run("-p", "host", "new", "--replace-key");
    expect(stderr).toContain('"old", whose key may still be accepted');
    expect([code, json.new.verified]).toEqual([0, "ping"]);
    expect(await host.read(`${json.new.backup}/minion.d/id.conf`)).toBe("id: old\n");

    await host.write("/etc/salt/minion.d/id.conf", "id: other\n");
    expect((await run("verify", "new")).json.new.Error).toMatch(/"other"[\s\S]*take it back/);
  });

  test("refuses an id that another host holds, and says that it answers", async () => {
    const [one, other] = await Promise.all([startHost(), startHost()]);
    await (await saltifyProject(one)).run("-p", "host", "shared");
    const { run, master, records } = await saltifyProject(other);
    const key = acceptedKey(master, "shared");
    expect(await run("-p", "host", "shared")).toMatchObject({
      code: 1,
      json: { shared: { Error: expect.stringContaining("its minion answers") } },
    });
    expect([acceptedKey(master, "shared"), records(), await other.exists("/etc/salt")]).toEqual([key, [], false]);
  });
});
