import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { makeLoginKey } from "../../src/ssh/login-key.js";
import { describeWith, type LabHost, succeed, tempDir } from "../lab/index.js";
import { asRoot, connect, failure, NO_PENALTIES, newRun, startHost, startOpenSsh10, whoami } from "./support.js";

const soon = (read) => expect.poll(read, { timeout: 30_000 });
const strangerKey = () => join(tempDir({ key: makeLoginKey().privateKey }), "key");
const booting = { booting: true };

describeWith("root")("a first boot", () => {
  const WAIT = "Please wait while we get your droplet ready...";
  let lab: LabHost;
  beforeAll(async () => {
    lab = await startHost({ users: { ann: { password: "a secret" }, late: { authorizedKeys: [] } } });
  });
  const configure = async (lines) => {
    await lab.write("/etc/ssh/lab.conf", NO_PENALTIES + lines);
    await lab.restartSshd();
  };

  test("a forced command is waited out past the login deadline, in the host's own words", async () => {
    await configure(`Match User root\n ForceCommand echo "${WAIT}"`);
    expect(await failure(connect(lab, { ssh_connect_timeout: 0 }, booting))).toMatchObject({
      code: "ssh-no-shell",
      output: WAIT,
    });
    const early = await connect(lab);
    expect((await failure(whoami(early))).code).toBe("ssh-no-shell");

    const run = newRun();
    const host = run.connect(lab, { wait_for_passwd_timeout: 0 }, booting);
    await soon(() => run.traced("login").length).toBeGreaterThan(2);
    await configure("");
    expect([await whoami(host), await whoami(early)]).toEqual(["root", "root"]);
    expect(run.notices()).toEqual([`Waiting to log in to ${lab.address}:22. It says: ${WAIT}`]);
  });

  test("advice to log in as another user is a refusal, and no first boot", async () => {
    await configure("Match User root\n ForceCommand echo Please login as the user ann");
    const error = await failure(connect(lab, { wait_for_passwd_timeout: 0 }, booting));
    expect(error).toMatchObject({ code: "ssh-no-shell", output: "Please login as the user ann" });
  });

  test("a key that saltern made is waited for until the connect deadline, and any other until the login deadline", async () => {
    await configure("");
    const target = { ...booting, usernames: ["late"], keyIsOurs: true };
    expect((await failure(connect(lab, { ssh_connect_timeout: 0 }, target))).code).toBe("ssh-key-refused");
    const run = newRun();
    const host = run.connect(lab, { ssh_connect_timeout: 0 }, { ...target, keyIsOurs: false });
    await soon(run.notices).toEqual([expect.stringMatching(/refused the key .* for late/)]);
    await lab.must("cat >/home/late/.ssh/authorized_keys", lab.publicKey);
    expect(await whoami(host)).toBe("late");
  });

  test("a refusal is shown before the first pause between names, and a login deadline that is set cuts them short", async () => {
    const run = newRun();
    const usernames = ["a", "b", "c", "d", "e", "f", "g", "root"];
    const error = await failure(run.connect(lab, { wait_for_passwd_timeout: 4 }, { ...booting, usernames }));
    expect([error.code, run.traced("login").length < 6]).toEqual(["ssh-key-refused", true]);
    expect(run.notices()[0]).toMatch(/refused the key/);
  });

  test("with ssh_username set, no other name is tried", async () => {
    const run = newRun();
    await failure(run.connect(lab, { ssh_username: ["nobody-here"] }, { usernames: ["ann"] }));
    expect(run.traced("login")).toEqual([`ssh login: nobody-here@${lab.address}:22`]);
  });

  test("after a restart of sshd, the names go on from where they were", async () => {
    const run = newRun();
    const host = run.connect(lab, {}, { ...booting, usernames: ["no1", "no2", "no3", "ann"] });
    // The fourth login has to wait for the penalties of the first three.
    await soon(() => lab.read("/var/log/sshd.log")).toMatch(/(closed by|from) invalid user no3/);
    await lab.stopSshd();
    await soon(() => run.traced("login").length).toBeGreaterThan(3);
    await lab.startSshd();
    expect((await host).username).toBe("ann");
    expect(run.traced("login").filter((line) => !line.includes("ann@"))).toHaveLength(3);
  });

  test.each([6, 2])(
    "many keys in the agent do not keep the password from a server that allows %i tries",
    async (tries) => {
      await configure(`MaxAuthTries ${tries}`);
      const socket = join(tempDir(), "agent");
      const agent = spawn("ssh-agent", ["-D", "-a", socket]);
      onTestFinished(() => void agent.kill());
      await once(agent.stdout, "data");
      vi.stubEnv("SSH_AUTH_SOCK", socket);
      for (let count = 0; count < tries + 2; count++)
        await succeed("ssh-add", ["-"], { input: makeLoginKey().privateKey });
      const settings = { key_filename: undefined, ssh_agent: true, ssh_username: ["ann"], password: "a secret" };
      expect(await whoami(connect(lab, settings))).toBe("ann");
      expect((await lab.read("/var/log/sshd.log")).includes("maximum authentication attempts")).toBe(tries < 6);
    },
  );

  test("sudo-rs asking for a password gets the advice to set one", async () => {
    await lab.write(
      "/usr/local/bin/sudo",
      '#!/bin/sh\necho "sudo-rs: interactive authentication is required" >&2; exit 1',
      0o755,
    );
    const error = await failure(whoami(connect(lab, { ssh_username: ["ann"] }), asRoot));
    expect(error).toMatchObject({ code: "sudo-failed", fix: "Set sudo_password." });
  });
});

describeWith("root", "openssh10")("against the penalties of OpenSSH 10", () => {
  test("an image that admits only the fifth name lets us in, and never blocks us", async () => {
    const [lab, run] = [await startOpenSsh10(), newRun()];
    const usernames = ["ec2-user", "centos", "ubuntu", "admin", "root"];
    expect(await whoami(run.connect(lab, {}, { ...booting, usernames }))).toBe("root");
    expect(await lab.read("/var/log/sshd.log")).not.toMatch(/activating|drop connection/);
  });

  test("a wrong key is reported as one at the login deadline, even by a server that blocks us at once", async () => {
    const [lab, run] = [await startOpenSsh10({ sshdConfig: "PerSourcePenalties authfail:300" }), newRun()];
    const error = await failure(run.connect(lab, { key_filename: strangerKey(), wait_for_passwd_timeout: 2 }, booting));
    expect(error.code).toBe("ssh-key-refused");
    expect(await failure(run.connect(lab, { ssh_connect_timeout: 0 }))).toMatchObject({ code: "ssh-blocked" });
  });
});
