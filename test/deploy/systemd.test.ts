// What saltern makes of a host that has systemd and Salt's packages.
import { expect, test } from "vitest";
import { acceptedKey } from "../fleet/support.js";
import { describeWith } from "../lab/index.js";
import { eventually, keyPair } from "../lab/salt.js";
import { PACKAGED, repository, startSystemdHost, systemdProject } from "../lab/systemd.js";

const LONG = 600_000;
const OTHER = PACKAGED.version === "3007.8" ? "3006.16" : "3007.8";
const unit = async (host, property) => (await host.must(`systemctl show --value -p ${property} salt-minion`)).trim();
const installed = async (host) => (await host.must("dpkg-query -W -f '${Version}' salt-minion")).trim();
const starts = async (host) => (await host.must("journalctl -q -o cat -u salt-minion")).match(/^Started /gm).length;

describeWith("root", "systemd")("a host with systemd", () => {
  test(
    "gets the master's Salt, started once, and stays a minion through what its owner does to it",
    async () => {
      const host = await startSystemdHost();
      const { run, must, master, setProfile } = await systemdProject(host);
      const apply = async () => (await must("-p", "host", "life")).json.life;
      expect(await apply()).toMatchObject({ verified: "ping", salt_version: PACKAGED.version });
      expect([await installed(host), await starts(host)]).toEqual([PACKAGED.version, 1]);
      const [key, pid] = [acceptedKey(master, "life"), await unit(host, "MainPID")];

      // As a second salt-minion does when it exits.
      await host.must("rm /run/salt-minion.pid");
      await must("verify", "life");
      expect([await apply(), await unit(host, "MainPID")]).toMatchObject([
        { Message: "It was a working minion already.", salt_version: PACKAGED.version },
        pid,
      ]);

      await host.must("systemctl disable salt-minion");
      expect(await run("verify", "life")).toMatchObject({
        code: 1,
        json: { life: { error_code: "minion-not-enabled" } },
      });
      setProfile({ enable_service: false });
      await apply();
      expect(await unit(host, "UnitFileState")).toBe("disabled");
      setProfile({});
      await host.must("systemctl stop salt-minion");
      await eventually(async () => (await run("verify", "life")).json.life.Error).toMatch(/stopped and disabled/);
      await apply();
      expect(await unit(host, "UnitFileState")).toBe("enabled");

      // Without salt-common, Salt's commands are still under /opt.
      for (const packages of ["salt-minion", "salt-minion salt-common"]) {
        await host.must(`apt-get purge -y ${packages}`);
        expect(await apply()).toMatchObject({ verified: "ping" });
        expect([acceptedKey(master, "life"), await unit(host, "UnitFileState")]).toEqual([key, "enabled"]);
      }
      await host.stop();
    },
    LONG,
  );

  test(
    "that has the wanted Salt is only configured and started, as the minion's user",
    async () => {
      const host = await startSystemdHost({ salt: PACKAGED.version });
      // It does not stop when asked, like a real minion that cannot look up the name "salt".
      await host.must("mkdir /run/systemd/system/salt-minion.service.d");
      await host.write("/run/systemd/system/salt-minion.service.d/deaf.conf", "[Service]\nKillSignal=SIGURG\n");
      await host.must("systemctl daemon-reload");
      const { privateKey, publicKey: baked } = await keyPair();
      await host.write("/etc/salt/pki/minion/minion.pem", privateKey, 0o400);
      await host.write("/etc/salt/pki/minion/minion.pub", baked);
      await host.must("chown root: /etc/salt/pki; chmod 700 /etc/salt/pki");
      const { run, must, master } = await systemdProject(host, { minion: { user: "salt" }, grains: { role: "web" } });
      const { requests } = await repository();
      const asked = requests.length;
      // Only a minion that a master has accepted has that master's key.
      await host.write("/etc/salt/pki/minion/minion_master.pub", baked);
      expect((await run("-p", "host", "image")).json.image).toMatchObject({ error_code: "foreign-minion" });
      await host.must("rm /etc/salt/pki/minion/minion_master.pub");
      const { json, stderr } = await must("-p", "host", "image");
      expect(stderr).not.toContain("may still be accepted");
      expect(await host.must("journalctl -q -o cat -u salt-minion")).not.toContain("timed out");
      expect(json.image).toMatchObject({ verified: "ping", salt_version: PACKAGED.version, salt_preinstalled: true });
      expect(requests.slice(asked)).toEqual([]);
      expect(acceptedKey(master, "image")).not.toBe(baked);
      expect(
        await host.must(
          "cat /etc/salt/grains; stat -c '%U %a' /etc/salt/pki/minion/minion.pem; ls -A /tmp | grep -c saltcloud || :",
        ),
      ).toBe("role: web\nsalt 400\n0\n");
      expect(await host.must("su -s /bin/sh -c 'ls /etc/salt/pki' salt")).toContain("minion");
      await host.stop();
    },
    LONG,
  );

  test(
    "that has another Salt gets the wanted one, and fails where the script cannot choose",
    async ({ skip }) => {
      // With -r the script installs the repository's newest, which must not be the wanted one.
      const { versions } = await repository();
      skip(
        !versions.includes(OTHER) || versions.at(-1) === PACKAGED.version,
        `needs ${OTHER}, and a newer Salt than the master's`,
      );
      const host = await startSystemdHost({ salt: OTHER });
      const settings = { force_minion_config: true, minion: { user: "salt" } };
      const { run, must, setProfile } = await systemdProject(host, {
        ...settings,
        script_args: "-r",
        salt_version: PACKAGED.version,
      });
      expect((await run("-p", "host", "other")).json.other).toMatchObject({
        error_code: "wrong-salt-version",
        Error: expect.stringMatching(/has Salt .* was asked for[\s\S]*-r/),
        left_behind: [],
      });
      setProfile(settings);
      expect((await must("-p", "host", "other")).json.other).toMatchObject({ salt_version: PACKAGED.version });
      expect(await host.must("su -s /bin/sh -c 'head -c 10 /etc/salt/pki/minion/minion.pem' salt")).toBe("-----BEGIN");
      await host.stop();
    },
    LONG,
  );

  test(
    "keeps its packages whole through an interrupt, and has them mended after a harder end",
    async () => {
      const host = await startSystemdHost();
      const { run, must } = await systemdProject(host);
      let hold = await host.holdInstall("unpack");
      const interrupted = run("-p", "host", "cut");
      let said = "";
      interrupted.child.stderr.on("data", (chunk) => (said += chunk));
      await hold.reached();
      interrupted.child.kill("SIGINT");
      await eventually(() => said).toContain("Letting the package manager finish");
      await hold.release();
      expect(await interrupted).toMatchObject({ code: 130, json: { cut: { left_behind: [] } } });
      expect([await host.must("dpkg --audit"), await installed(host)]).toEqual(["", PACKAGED.version]);

      await host.must("apt-get purge -y salt-minion salt-common");
      hold = await host.holdInstall("unpack");
      const lost = run("-p", "host", "cut");
      await hold.reached();
      await host.must("kill -9 $(pgrep -x apt-get) $(pgrep -x dpkg)");
      await hold.release();
      expect((await lost).json.cut.left_behind).toEqual([expect.stringMatching(/half-installed packages .*salt-/)]);

      await host.must("mv /var/lib/saltern-install-unfinished /root/note");
      expect((await run("-p", "host", "cut")).json.cut).toMatchObject({
        error_code: "packages-broken",
        Error: expect.stringMatching(/not saltern's is unfinished: .*salt-/),
        left_behind: [],
      });

      await host.must("mv /root/note /var/lib/saltern-install-unfinished");
      expect((await must("-p", "host", "cut")).stderr).toContain("Mending");
      expect(await host.must("dpkg --audit; ls /var/lib | grep saltern || :")).toBe("");
      await host.stop();
    },
    LONG,
  );

  test(
    "that is masterless is left with no daemon that fails",
    async () => {
      const host = await startSystemdHost();
      const { run, must } = await systemdProject(host, {
        minion: { file_client: "local", master: null },
        salt_version: PACKAGED.version,
      });
      expect((await must("-p", "host", "alone")).json.alone).toMatchObject({ verified: "local" });
      expect(await host.read("/etc/salt/minion")).toMatch(/^master_type: disable$/m);
      await must("verify", "alone");
      expect(await host.must("grep -E 'ERROR|CRITICAL' /var/log/salt/minion || :")).toBe("");
      await host.must("systemctl kill -s KILL salt-minion");
      await eventually(() => unit(host, "ActiveState")).toBe("failed");
      expect((await run("verify", "alone")).json.alone).toMatchObject({ error_code: "minion-died" });
      await host.stop();
    },
    LONG,
  );
});
