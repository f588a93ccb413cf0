// salt-setup, on a host that has a user `salt`.
import { expect, test } from "vitest";
import { CHECKOUT, CLI, describeWith, startHost } from "../lab/index.js";

const PROVIDERS = `toys: {driver: ${CHECKOUT}/test/commands/toy-driver.mjs, folder: /srv/toys}`;

describeWith("root")("salt-setup", () => {
  test("asks, brings in both users' state, shares one folder, and can be run twice", async () => {
    const host = await startHost({ sshd: false, users: { salt: {} } });
    await host.must("mkdir -p /etc/salt /srv/other /srv/toys/machines; chown -R salt /srv/toys");
    for (const dir of ["/etc/salt", "/srv/other"]) {
      await host.write(
        `${dir}/cloud.providers`,
        dir === "/etc/salt" ? PROVIDERS : PROVIDERS.replace("toys:", "other:"),
        0o644,
      );
      await host.write(
        `${dir}/cloud.profiles`,
        `bare: {provider: ${dir === "/etc/salt" ? "toys" : "other"}, deploy: false}`,
        0o644,
      );
    }
    await host.write("/etc/salt/master", "user: salt\nmodule_dirs: [/srv/mine]\n", 0o644);
    const saltern = `${process.execPath} ${CLI}`;
    const asRoot = (words) => host.exec(`cd /; HOME=/root ${saltern} ${words} </dev/null`);
    const asSalt = (words) => host.must(`cd /; sudo -Hu salt ${saltern} ${words}`);
    await Promise.all([
      asRoot("-p bare by-root"),
      asRoot("-c /srv/other -p bare elsewhere"),
      asSalt("-p bare by-salt"),
    ]);

    const old = "/root/.local/state/saltern";
    const tokenOf = async (name) => JSON.parse(await host.must(`cat $(find ${old}/records -name ${name}.json)`)).token;
    const [own, other] = [await tokenOf("by-root"), await tokenOf("elsewhere")];
    await host.must(`mkdir -p ${old}/keys; echo own >${old}/keys/${own}; echo other >${old}/keys/${other}`);

    const unasked = await asRoot("salt-setup");
    expect(unasked).toMatchObject({
      code: 64,
      stderr: expect.stringContaining("Write /etc/salt/master.d/saltern.conf"),
    });
    expect([await host.exists("/var/lib/saltern"), await host.exists("/etc/salt/master.d")]).toEqual([false, false]);

    await host.must("chmod 600 /etc/salt/cloud.providers");
    expect(await asRoot("salt-setup -y")).toMatchObject({
      code: 64,
      stderr: expect.stringMatching(/salt, cannot run[\s\S]*cloud.providers/),
    });
    await host.must("chmod 644 /etc/salt/cloud.providers");

    await host.must("echo key >/root/login; echo key >/srv/login; chmod 700 /root; chmod 644 /srv/login");
    const keyed = ["root", "srv"].map((dir) => `${dir}: {extends: bare, key_filename: /${dir}/login}`);
    await host.must("cat >>/etc/salt/cloud.profiles", `\n${keyed.join("\n")}\n`);
    const done = await asRoot("salt-setup -y");
    expect(done.stderr.match(/\S+ The master's user, salt, cannot read \S+/g)).toEqual([
      "/etc/salt/cloud.profiles:2:37: The master's user, salt, cannot read /root/login,",
    ]);
    expect(done).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("systemctl restart salt-master"),
    });
    expect(await host.read("/etc/salt/master.d/saltern.conf")).toMatch(/python\/extension"?\n *- "?\/srv\/mine/);
    expect((await asRoot("-p bare later")).code).toBe(0);
    expect(await host.must("cat /var/lib/saltern/keys/*")).toBe("own\n");
    const records = () => host.must("find /var/lib/saltern/records -type f -printf '%f\\n' | sort");
    expect(await records()).toBe("by-root.json\nby-salt.json\nlater.json\n");
    expect(await host.must("find /var/lib/saltern ! -user salt -o -perm /077")).toBe("");

    await host.must("chown -R salt /srv/toys");
    // salt-run becomes `salt`, and stays in root's folder.
    await host.must(`cd /root; sudo -Hu salt ${saltern} -dy by-root later`);
    expect(await asRoot("salt-setup")).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("Nothing was changed"),
    });
    expect(await records()).toBe("by-salt.json\n");
  });
});
