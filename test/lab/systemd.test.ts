import { expect, test } from "vitest";
import { describeWith } from "./index.js";
import { bootstrapScript, PACKAGED, startSystemdHost } from "./systemd.js";

describeWith("root", "systemd")("a host with systemd", () => {
  test("installs the version that the script is given, starts it, and starts it again after a reboot", async () => {
    const host = await startSystemdHost();
    await host.write("/root/bootstrap.sh", bootstrapScript());
    const hold = await host.holdInstall("unpack");
    const install = host.must(`touch /tmp/mark; sh /root/bootstrap.sh -X stable ${PACKAGED.version}`);
    await Promise.race([hold.reached(), install]);
    expect(await host.exists("/usr/bin/salt-call")).toBe(false);
    await hold.release();
    await install;
    expect(await host.must("salt-call --version")).toContain(`salt-call ${PACKAGED.version} `);
    expect(await host.must("systemctl is-active salt-minion")).toBe("active\n");

    await host.reboot();
    expect(await host.must("systemctl is-active ssh salt-minion")).toBe("active\nactive\n");
    expect([await host.exists("/root/bootstrap.sh"), await host.exists("/tmp/mark")]).toEqual([true, false]);
    expect(await host.must("systemctl --failed --no-legend")).toBe("");
  });

  test("reboots while a command is running and paused", async () => {
    const host = await startSystemdHost();
    const paused = host.exec("touch /run/ready; kill -STOP $$; sleep 600");
    await expect.poll(() => host.exists("/run/ready"), { timeout: 60_000 }).toBe(true);
    await host.reboot();
    expect((await paused).code).not.toBe(0);
  });

  test("cannot change the kernel that it shares", async () => {
    const host = await startSystemdHost();
    expect(await host.must("findmnt -no OPTIONS /sys; findmnt -no OPTIONS /proc/sys")).toMatch(/^ro,.*\nro,/);
  });
});
