import { expect, test } from "vitest";
import { BRIDGE_ADDRESS, describeWith, startHost } from "../lab/index.js";
import { deployScript, overhear, startMaster } from "../lab/salt.js";
import { acceptedKey, labMaster, minionPid, project, reaching, saltifyProject } from "./support.js";

describeWith("root")("saltify", () => {
  test("shows silent hosts and those that salt-cloud made, and destroys those through the master", async () => {
    const [ours, theirs, master] = await Promise.all([
      startHost(),
      startHost(),
      startMaster({ interface: BRIDGE_ADDRESS }),
    ]);
    const own = { minion: master.minion, master_access: master.access };
    await (await saltifyProject(theirs, own)).run("-p", "host", "theirs");
    const { run, write } = await saltifyProject(ours, own);
    await run("-p", "host", "ours");
    expect(await run("-ya", "show_instance", "ours")).toMatchObject({
      code: 0,
      json: { hosts: { saltify: { ours: { id: "ours", "salt-cloud": { profile: "host" } } } } },
    });
    await ours.must(`kill -9 ${await minionPid(ours)}`);
    const listed = {
      ours: { state: "silent", image: "host" },
      theirs: { state: "running", private_ips: expect.arrayContaining([theirs.address]) },
    };
    expect(await run("-Q")).toMatchObject({ code: 0, json: { hosts: { saltify: listed } } });

    write({
      "cloud.providers": { hosts: { driver: "saltify" } },
      "cloud.profiles": { host: { provider: "hosts", ...own } },
    });
    expect(await run("verify", "theirs")).toMatchObject({
      code: 0,
      json: { theirs: { verified: "ping", host_checked: false } },
    });
    expect(await run("-dy", "theirs")).toMatchObject({ code: 0 });
    expect([master.acceptedKeys(), await minionPid(theirs), await theirs.exists("/etc/salt/minion")]).toEqual([
      ["ours"],
      "",
      false,
    ]);

    await master.stop();
    const alone = await run("-Q");
    expect([alone.code, Object.keys(alone.json.hosts.saltify), alone.stderr]).toEqual([
      0,
      ["ours"],
      expect.stringContaining("Only the hosts that saltern"),
    ]);
  }, 240_000);

  test("with deploy: false tests the login, and records nothing", async () => {
    const host = await startHost({ users: { ann: { password: "right-password" } } });
    const { run, write, records } = project({
      "cloud.providers": { hosts: { driver: "saltify" } },
      "cloud.profiles": { host: { provider: "hosts", ssh_host: host.address, ssh_username: "ann", deploy: false } },
      cloud: { password: "wrong-password" },
    });
    expect(await run("-p", "host", "login")).toMatchObject({ code: 1, json: { login: { failed_step: "connect" } } });
    write({ cloud: { password: "right-password" } });
    expect([await run("-p", "host", "login"), records()]).toMatchObject([
      { code: 0, json: { login: { deployed: false, Message: expect.stringContaining("Logged in") } } },
      [],
    ]);
    write({ cloud: { password: "right-password", inline_script: ["true"] } });
    expect(await run("-p", "host", "login", "--detailed-exitcode")).toMatchObject({ code: 2 });
  });

  test("-b needs no profile, fires salt-cloud's events, and its host can be rebooted and destroyed", async () => {
    const [host, master] = await Promise.all([startHost(), labMaster()]);
    const heard = await overhear(master);
    const { run } = project({ cloud: reaching(master), "cloud.deploy.d/deploy.sh": deployScript() });
    expect(await run("-b", host.address, "bare", `key_filename=${host.keyFile}`)).toMatchObject({
      code: 0,
      json: { bare: { verified: "ping" } },
    });

    // The host shares this machine's kernel, so its `reboot` only changes what a boot changes.
    await host.write(
      "/usr/local/sbin/reboot",
      "#!/bin/sh\necho new >/root/boot_id; mount --bind /root/boot_id /proc/sys/kernel/random/boot_id\n",
      0o755,
    );
    expect([(await run("-ya", "reboot", "bare")).code, await host.exists("/root/boot_id")]).toEqual([0, true]);
    expect(await run("-ya", "start", "bare")).toMatchObject({
      code: 64,
      stderr: expect.stringContaining("show_instance"),
    });
    expect(await run("-ya", "reboot", "nobody")).toMatchObject({ code: 1, json: { "Not Found": ["nobody"] } });

    expect([(await run("-dy", "bare")).code, acceptedKey(master, "bare")]).toEqual([0, undefined]);
    const suffixes = () => heard("salt/cloud/bare/").map(({ tag }) => tag.split("/").at(-1));
    await expect.poll(suffixes).toEqual(["deploying", "deploy_script", "verified", "destroying", "destroyed"]);
  });

  test("wakes a host through another minion", async () => {
    const [sender, sleeper] = await Promise.all([startHost(), startHost({ sshd: false })]);
    await (await saltifyProject(sender)).run("-p", "host", "sender");
    const listen = `require("dgram").createSocket("udp4").on("message", (m) => { console.log(m.toString("hex")); process.exit(); }).bind(9)`;
    await sender.must("ip route add default dev eth0");
    const woken = sender.must(`${process.execPath} -e '${listen}'`).finally(() => sleeper.startSshd());
    await expect.poll(() => sender.read("/proc/net/udp"), { timeout: 30_000 }).toContain(":0009 ");
    const { run } = await saltifyProject(sleeper, {
      wake_on_lan_mac: "02:00:00:aa:bb:cc",
      wol_sender_node: "sender",
      deploy: false,
    });
    expect(await run("-p", "host", "sleeper")).toMatchObject({ code: 0 });
    expect(await woken).toBe(`${"ff".repeat(6)}${"020000aabbcc".repeat(16)}\n`);
  });

  test("seeds and removes the key on each of several masters", async () => {
    const [host, one, other] = await Promise.all([
      startHost(),
      labMaster(),
      startMaster({ interface: BRIDGE_ADDRESS }),
    ]);
    const { run } = await saltifyProject(host, { master_access: [other.access, one.access] });
    expect(await run("-p", "host", "multi")).toMatchObject({ code: 0, json: { multi: { verified: "ping" } } });
    expect([acceptedKey(one, "multi"), await host.read("/etc/salt/minion")]).toEqual([
      acceptedKey(other, "multi"),
      expect.not.stringContaining("master_finger"),
    ]);
    await run("-dy", "multi");
    expect([acceptedKey(one, "multi"), other.acceptedKeys()]).toEqual([undefined, []]);
  });
});
