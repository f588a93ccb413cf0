// Four machines: a runner with no root, a bastion, a master, and a host that only the bastion can reach.
import { readFileSync } from "node:fs";
import { beforeAll, expect, test, vi } from "vitest";
import { launchers } from "../../src/drivers/sandbox/installation.js";
import { sh } from "../../src/ssh/quote.js";
import { CHECKOUT, describeWith, type LabHost, startHost } from "../lab/index.js";
import { deployScript, keyPair, SALT_KIND } from "../lab/salt.js";
import { saltApiLauncher } from "../lab/salt-api/build.mjs";
import { leastApiRights, selfSigned } from "./support.js";

const API_PASSWORD = "the api's password";
const SUDO_PASSWORD = "the master's sudo password";
const KEYS = "/etc/salt/pki/master/minions";

async function startMasterHost() {
  const master = await startHost({ users: { deploy: { password: SUDO_PASSWORD, sudo: "password" } } });
  const { cert, key } = await selfSigned(`IP:${master.address}`);
  const config = {
    worker_threads: 3,
    rest_cherrypy: { host: master.address, port: 8000, ssl_crt: "/etc/salt/api.crt", ssl_key: "/etc/salt/api.key" },
    netapi_enable_clients: ["local", "wheel", "runner"],
    sharedsecret: API_PASSWORD,
    external_auth: { sharedsecret: { saltern: leastApiRights } },
  };
  await master.write("/etc/salt/master", JSON.stringify(config), 0o600);
  await master.write("/etc/salt/api.crt", readFileSync(cert));
  await master.write("/etc/salt/api.key", readFileSync(key), 0o600);
  const saltApi = new Map(launchers(SALT_KIND)).get("salt-api") ?? saltApiLauncher();
  await master.write("/usr/local/bin/salt-api", saltApi, 0o755);
  await master.write("/root/install.sh", deployScript());
  await master.must("(sh /root/install.sh -M -N && salt-api -d) </dev/null >/root/install.log 2>&1");
  const listens = async () => expect(await master.must("ss -ltn")).toMatch(/(?=.*:4506 )(?=.*:8000 )/s);
  await vi.waitFor(listens, { timeout: 120_000, interval: 200 });
  return master;
}

describeWith("root")("a runner that is neither root nor the master", () => {
  let runner: LabHost;
  let bastion: LabHost;
  let master: LabHost;
  let host: LabHost;

  const asCi = (command) => runner.exec(sh`cd /home/ci && runuser -u ci -- sh -c ${command}`);
  const acceptedIds = async () => (await master.must(`ls ${KEYS}`)).split("\n").filter(Boolean);
  async function saltern(words) {
    const env = sh`API_PASSWORD=${API_PASSWORD} SUDO_PASSWORD=${SUDO_PASSWORD}`;
    const result = await asCi(`${env} node /opt/saltern/dist/cli.js -c salt --out json ${words}`);
    return { ...result, json: result.stdout && JSON.parse(result.stdout) };
  }

  beforeAll(async () => {
    [runner, bastion, master] = await Promise.all([
      startHost({ users: { ci: {} }, sshd: false }),
      startHost({ users: { jump: { shell: "nologin" } } }),
      startMasterHost(),
    ]);
    host = await startHost({ users: { admin: { sudo: true } }, sshdConfig: `AllowUsers admin@${bastion.address}` });
    const login = { host: master.address, username: "deploy", key_filename: "~/.ssh/ci" };
    const api = { url: `https://${master.address}:8000`, username: "saltern", eauth: "sharedsecret" };
    const files = {
      cloud: { env: { driver: "env" }, minion: { master: master.address }, keysize: 2048, script: "deploy" },
      "cloud.providers": {
        hosts: {
          driver: "saltify",
          ssh_host: host.address,
          ssh_username: "admin",
          key_filename: "~/.ssh/ci",
          ssh_gateway: bastion.address,
          ssh_gateway_username: "jump",
        },
      },
      "cloud.profiles": {
        unset: { provider: "hosts" },
        ssh: { provider: "hosts", master_access: { ssh: { ...login, sudo_password: "sdb://env/SUDO_PASSWORD" } } },
        api: {
          provider: "hosts",
          master_access: { api: { ...api, password: "sdb://env/API_PASSWORD", ca: "~/salt/ca.pem" } },
        },
        broken: { extends: "api", script: "broken" },
      },
      "ca.pem": await master.read("/etc/salt/api.crt"),
      "cloud.deploy.d/deploy.sh": deployScript(),
      "cloud.deploy.d/broken.sh": "#!/bin/sh\necho no space left\nexit 7\n",
    };
    for (const [name, content] of Object.entries(files))
      await runner.write(`/home/ci/salt/${name}`, typeof content === "string" ? content : JSON.stringify(content));
    await runner.write("/home/ci/.ssh/ci", readFileSync(runner.keyFile), 0o600);
    // The checkout may lie in a folder that only root can enter.
    await runner.must(sh`chown -R ci: /home/ci; mkdir -p /opt/saltern; mount --bind ${CHECKOUT} /opt/saltern`);
    await runner.must(`ip route add unreachable ${host.address}/32`);
  }, 240_000);

  test("has no sudo, no master's files and no route to the host", async () => {
    expect((await asCi("id -un; sudo -n true || echo no sudo; ls /etc/salt || echo no Salt")).stdout).toBe(
      "ci\nno sudo\nno Salt\n",
    );
    expect((await asCi(`ssh -i .ssh/ci admin@${host.address} true`)).stderr).toContain("No route to host");
  });

  test("is told to set master_access, before the host is touched", async () => {
    const { code, stderr } = await saltern("-p unset web1");
    expect([code, stderr]).toEqual([1, expect.stringContaining("master_access")]);
    expect(await host.exists("/etc/salt")).toBe(false);
  });

  test("by salt-api, a failed deploy withdraws its key", async () => {
    const { code, json, stderr } = await saltern("-p broken web1 --events events.jsonl");
    expect(code, stderr).toBe(1);
    expect(json.web1).toMatchObject({ deployed: false, error_code: "script-failed", left_behind: [] });
    expect(await runner.read("/home/ci/events.jsonl")).toMatch(/"step-undone","machine":"web1","step":"preseed"/);
    expect(await acceptedIds()).toEqual([]);
  });

  test("by salt-api, a key is replaced only when asked, and stays if the script fails", async () => {
    const { publicKey } = await keyPair();
    await master.write(`${KEYS}/taken`, publicKey);
    const refused = await saltern("-p broken taken");
    expect([refused.code, refused.json.taken.error_code]).toEqual([1, "key-exists"]);
    expect(await master.read(`${KEYS}/taken`)).toBe(publicKey);

    const { code, json, stderr } = await saltern("-p broken taken --replace-key");
    expect(code, stderr).toBe(1);
    expect(json.taken).toMatchObject({ error_code: "script-failed", left_behind: [] });
    expect(await master.read(`${KEYS}/taken`)).toBe(publicKey);
    await master.must(`rm ${KEYS}/taken`);
  }, 240_000);

  test.each(["ssh", "api"])(
    "provisions through the bastion, with the master by %s, and destroys",
    async (form) => {
      const name = `by-${form}`;
      const made = await saltern(`-p ${form} ${name}`);
      expect(made.code, made.stderr).toBe(0);
      expect(made.stderr).not.toMatch(/warning/i);
      expect(made.json[name]).toMatchObject({ deployed: true, verified: "ping", minion_id: name });
      expect((await master.read(`${KEYS}/${name}`)).trim()).toBe(
        (await host.read("/etc/salt/pki/minion/minion.pub")).trim(),
      );
      expect(JSON.parse(await master.must(`salt --out=json -t 20 ${name} test.ping`))).toEqual({ [name]: true });
      expect(await host.read("/etc/salt/minion")).toMatch(/^master_finger: \W?([0-9a-f]{2}:){31}/m);
      expect(await bastion.read("/var/log/sshd.log")).toContain(`Accepted publickey for jump from ${runner.address}`);

      const gone = await saltern(`-d -y ${name}`);
      expect(gone.code, gone.stderr).toBe(0);
      expect(gone.json.hosts.saltify[name].minion_key).toBe("removed");
      expect(await acceptedIds()).toEqual([]);
      expect(await host.exists("/etc/salt/pki/minion/minion.pem")).toBe(false);
    },
    240_000,
  );
});
