// `upgrade` and `rotate-key`, on hosts with systemd and packages.
import { beforeAll, expect, test } from "vitest";
import { describeWith, writeTree } from "../lab/index.js";
import { eventually } from "../lab/salt.js";
import { OLDER, PACKAGED, packagedMaster, repository, startSystemdHost, systemdProject } from "../lab/systemd.js";
import { acceptedKey, answers, minionPid } from "./support.js";

const KEY = "/etc/salt/pki/minion/minion.pub";
const installed = (host) => host.must("dpkg-query -W -f '${Version}' salt-minion");

describeWith("root", "systemd")("on packaged hosts", () => {
  beforeAll(async () => void (await packagedMaster({ api: true })));

  test("upgrade goes one by one, stops at a failure, resumes after a kill, and never passes the master", async ({
    skip,
  }) => {
    skip(!(await repository()).versions.includes(OLDER), "needs the packages of an older Salt");
    const hosts = await Promise.all([startSystemdHost(), startSystemdHost()]);
    const { dir, run, must, setProfile, master } = await systemdProject(hosts[0], { salt_version: OLDER });
    writeTree(dir, {
      map: JSON.stringify({ host: hosts.map(({ address }, index) => ({ [`up${index}`]: { ssh_host: address } })) }),
    });
    await must("-Pym", `${dir}/map`);
    const key = acceptedKey(master, "up0");
    setProfile({ salt_version: "latest" });
    expect(await run("upgrade", "-y", "up*")).toMatchObject({
      code: 1,
      json: { up0: { error_code: "passes-master" } },
    });

    setProfile({ salt_version: PACKAGED.version });
    expect(await run("-m", `${dir}/map`, "--detailed-exitcode")).toMatchObject({
      code: 2,
      json: { up0: { change: "drift", changes: [{ setting: "salt_version", old: OLDER, by: "upgrade" }] } },
    });
    await hosts[0].write("/etc/apt/apt.conf.d/99fail", 'DPkg::Pre-Invoke { "false"; };');
    expect(await run("upgrade", "-y", "up*")).toMatchObject({
      code: 1,
      json: { up0: { left_behind: [] }, up1: { error_code: "skipped" } },
    });
    expect(await Promise.all(hosts.map(installed))).toEqual([OLDER, OLDER]);
    expect(await hosts[0].read("/etc/apt/preferences.d/salt-pin-1001")).toContain(`version ${OLDER}\n`);

    await hosts[0].must("rm /etc/apt/apt.conf.d/99fail");
    const held = await hosts[0].holdInstall("configure");
    const killed = run("upgrade", "-y", "up*");
    await held.reached();
    killed.child.kill("SIGKILL");
    await killed;
    await held.release();
    const now = { verified: "ping", salt_version: PACKAGED.version };
    expect((await must("upgrade", "-y", "up*")).json).toMatchObject({ up0: now, up1: now });
    expect((await master.run("salt", "--out=json", "up0", "test.version")).stdout).toContain(PACKAGED.version);
    expect([await installed(hosts[1]), acceptedKey(master, "up0")]).toEqual([PACKAGED.version, key]);
    expect([
      (await run("-m", `${dir}/map`, "--detailed-exitcode")).code,
      (await run("upgrade", "up*", "--detailed-exitcode")).code,
    ]).toEqual([0, 0]);
  }, 900_000);

  test("rotate-key gives a new pair, and leaves one key that works after a failure or a kill", async () => {
    const host = await startSystemdHost();
    const { run, must, master, setProfile } = await systemdProject(host);
    await must("-p", "host", "turned");
    const hasOneKey = async () => {
      expect([acceptedKey(master, "turned"), await host.must("ls -d /etc/salt*")]).toEqual([
        await host.read(KEY),
        "/etc/salt\n",
      ]);
      await eventually(() => answers(master, "turned")).toBe(true);
      return host.read(KEY);
    };
    const first = await host.read(KEY);
    expect((await run("rotate-key", "turned")).code).toBe(64);
    await must("rotate-key", "-y", "turned");
    const second = await hasOneKey();
    expect(second).not.toBe(first);

    // The service now refuses to start, or hangs, with any other key.
    const guard = (otherwise) =>
      host.must(`cp ${KEY} /root/only.pub; mkdir -p /etc/systemd/system/salt-minion.service.d
printf '[Service]\\nExecStartPre=/bin/sh -c "cmp ${KEY} /root/only.pub || ${otherwise}"\\n' >/etc/systemd/system/salt-minion.service.d/guard.conf
systemctl daemon-reload`);
    await guard("exit 1");
    expect(await run("rotate-key", "-y", "turned")).toMatchObject({ code: 1, json: { turned: { left_behind: [] } } });
    expect(await hasOneKey()).toBe(second);

    const WAIT = "{ touch /root/waiting; until [ -e /root/go ]; do sleep 0.1; done; }";
    /** Kills a rotation where the host waits. With no further run, the minion is started anew with the accepted key. */
    const killAndGiveKey = async () => {
      const pid = await minionPid(host);
      await host.must("rm -f /root/waiting /root/go");
      const killed = run("rotate-key", "-y", "turned");
      await eventually(() => host.exists("/root/waiting")).toBe(true);
      killed.child.kill("SIGKILL");
      await killed;
      await host.must("touch /root/go");
      await eventually(async () => (await host.exec("pgrep -fx '/bin/sh -s'")).stdout).toBe("");
      expect(await host.read(KEY)).toBe(acceptedKey(master, "turned"));
      await eventually(() => minionPid(host)).not.toMatch(new RegExp(`^(${pid})?$`));
      await eventually(() => answers(master, "turned")).toBe(true);
      const kept = await host.read(KEY);
      await must("-p", "host", "turned");
      expect([await hasOneKey(), master.keys("minions_denied")]).toEqual([second, []]);
      return kept;
    };
    // The host has the new pair, and the master has not.
    await host.write("/usr/local/sbin/mv", `#!/bin/sh\n/bin/mv "$@" && case $* in *${KEY}) ${WAIT} ;; esac\n`, 0o755);
    expect(await killAndGiveKey()).toBe(second);
    await host.must("rm /usr/local/sbin/mv");
    // Both have it, and the minion is stopped.
    await guard(WAIT);
    expect(await killAndGiveKey()).not.toBe(second);

    // salt-api is given no key, so there the old one must stay until the minion has offered the new.
    setProfile({ master_access: { api: master.api } });
    expect(await killAndGiveKey()).toBe(second);
    await must("rotate-key", "-y", "turned");
    expect(await hasOneKey()).not.toBe(second);
  }, 900_000);
});
