// Each format is given to its real tool, which must get through the bastion and check the host keys.
import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { startDigitalOcean } from "../lab/digitalocean.js";
import { capture, describeWith, type LabHost, runCli, startHost, tempDir, testWith } from "../lab/index.js";
import { ANSIBLE } from "../lab/servers.mjs";
import { bareProject } from "./support.js";

const WHENCE = "echo $SSH_CLIENT";

describeWith("root")("an inventory", () => {
  let bastion: LabHost;
  let made: ReturnType<typeof bareProject>;
  const inventory = async (format, ...more) => {
    const args = ["-c", made.dir, "inventory", "--format", format, ...more];
    const { code, stdout, stderr } = await runCli(args, { env: { SALTERN_STATE_DIR: made.stateDir } });
    expect(code, stderr).toBe(0);
    expect(stdout).not.toMatch(/hunter2|PRIVATE KEY|\*\*\*\*/);
    return join(tempDir({ "hosts.yml": stdout }), "hosts.yml");
  };

  beforeAll(async () => {
    const cloud = await startDigitalOcean({ hosts: true });
    bastion = await startHost({ port: 2200, users: { jump: {} } });
    const [jumpKey, key] = ["it's a key", "my key"].map((name) => join(tempDir(), name));
    for (const file of [jumpKey, key]) copyFileSync(bastion.keyFile, file);
    cloud.account.addKey("lab", bastion.publicKey);
    const profile = {
      ...{ ssh_key_names: "lab", ssh_key_file: key, sudo_password: "hunter2-hunter2" },
      ...{ ssh_gateway: `${bastion.address}:2200`, ssh_gateway_username: "jump", ssh_gateway_private_key: jumpKey },
      grains: { roles: ["web", "a-b"], db: { password: "hunter2-grain" } },
    };
    made = bareProject(cloud.account, profile, {}, join(tempDir(), "my state"));
    expect(await made.run("-Pp", "web", "web1", "web2")).toMatchObject({ code: 0 });
    // So web1's host key is remembered, and web2's is not.
    expect(await made.start(["ssh", "web1", "--", "true"])).toMatchObject({ code: 0 });
  });

  test("works for ssh, which refuses a host key that is not the remembered one", async () => {
    const ssh = async (file) => capture("ssh", ["-F", file, "-o", "BatchMode=yes", "web1", WHENCE]);
    const file = await inventory("ssh-config");
    expect(readFileSync(file, "utf8").match(/^Host .*/gm)).toEqual(["Host web1", "Host web2"]);
    expect(await ssh(file)).toMatchObject({ code: 0, stdout: expect.stringContaining(bastion.address) });
    const known = join(made.stateDir, "known_hosts");
    writeFileSync(known, readFileSync(known, "utf8").replace(/ ssh-ed25519 .*/g, ` ${bastion.hostKey}`));
    expect(await ssh(file)).toMatchObject({ code: 255, stderr: expect.stringContaining("verification failed") });
  });

  testWith("ansible")("works for Ansible, with groups by profile and grain", async () => {
    const file = await inventory("ansible", "web1");
    const env = { ...process.env, HOME: tempDir(), LC_ALL: "C.UTF-8", ANSIBLE_SSH_ARGS: "-o ControlMaster=no" };
    const ran = await capture(ANSIBLE, ["-i", file, "profile_web:&grain_roles_a_b", "-m", "raw", "-a", WHENCE], {
      env,
    });
    expect(ran).toMatchObject({ code: 0, stdout: expect.stringMatching(`^web1 .*\n${bastion.address} `) });
  });

  testWith("salt")("works for salt-ssh", async () => {
    const dir = tempDir();
    writeFileSync(join(dir, "master"), JSON.stringify({ root_dir: dir }));
    const args = ["-c", dir, "--roster-file", await inventory("roster"), "--out=json", "web1", "-r", WHENCE];
    const { stdout, stderr } = await capture("salt-ssh", args);
    expect(JSON.parse(stdout).web1, stderr).toMatchObject({
      retcode: 0,
      stdout: expect.stringContaining(bastion.address),
    });
  });
});
