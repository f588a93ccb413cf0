// Every secret holds MARK at both ends, so that even half of one is found.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { shapeOf } from "../../src/config/schema-shape.js";
import { machineSettings } from "../../src/config/settings.js";
import { findDriver } from "../../src/drivers/registry.js";
import { project } from "../fleet/support.js";
import { startDigitalOcean } from "../lab/digitalocean.js";
import { startEc2 } from "../lab/ec2.js";
import { startEtcd } from "../lab/etcd.js";
import { BRIDGE_ADDRESS, describeWith, loginKey, startHost, succeed, tempDir, writeTree } from "../lab/index.js";
import { deployScript, keyPair, overhear, startMaster } from "../lab/salt.js";

const MARK = "Zq7xK";
const secretFor = (name) => `${MARK} ${name}'s "<$&\\> ${MARK}`;
/** These go into HTTP headers. */
const TOKENS = /(^|\.)(\w+_)?token$/;
const PEM_SETTINGS = ["priv_key", "master_pem"];

function secretPaths(schema, path = []) {
  const { secret, fields, options, rest } = shapeOf(schema);
  if (secret) return [path.join(".")];
  return [
    ...Object.entries(fields).flatMap(([name, field]) => secretPaths(field, [...path, name])),
    ...[...options, ...(rest ? [rest] : [])].flatMap((inner) => secretPaths(inner, path)),
  ];
}

const secretsOf = async (driver) => [
  ...new Set([machineSettings, (await findDriver(driver, "/")).settings].flatMap((schema) => secretPaths(schema))),
];

/** Prints each line of the file in two writes, once on each stream, with the other stream cutting in. */
const BLAB = `
cat /root/secrets /etc/salt/pki/*/*.pem "$(dirname "$0")"/*.pem 2>/dev/null >/root/all
halves() { sed -E 's/^(.{9})/\\1\\n/;t;s/$/\\n/' /root/secrets; }
halves | while IFS= read -r first && IFS= read -r second; do
  printf 'out: %s' "$first"; printf 'err: %s' "$first" >&2; sleep 0.02
  printf '%s\\n' "$second"; printf '%s\\n' "$second" >&2
done
dd if=/root/all bs=13 2>/dev/null; rm /root/all; env
`;
/** A login shell that notes each command that it is given. */
const NOTING_SHELL = `printf '#!/bin/sh\\nprintf "%%s\\\\n" "$*" >>/var/log/commands\\nexec /bin/sh "$@"\\n' >/bin/noting
chmod 755 /bin/noting; install -m 666 /dev/null /var/log/commands; usermod -s /bin/noting admin`;

function filesUnder(dir) {
  const files = readdirSync(dir, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  return files.map(({ parentPath, name }) => join(parentPath, name)).map((file) => [file, readFileSync(file, "utf8")]);
}

/** Hosts' processes show here too, since their namespaces lie within the lab's. */
function noteCommandLines(seen) {
  for (const pid of readdirSync("/proc").filter((name) => /^\d+$/.test(name))) {
    try {
      seen.add(readFileSync(`/proc/${pid}/cmdline`, "utf8"));
    } catch (error) {
      if (!["ENOENT", "ESRCH"].includes(error.code)) throw error;
    }
  }
}

describeWith(
  "root",
  "moto",
  "etcd",
)("no secret is shown or kept", () => {
  const planted = new Set();
  const needles = [MARK];
  const addKey = (pem) => needles.push(...pem.trim().split("\n").slice(3, -2));
  let [bastion, first, second, master, heard, etcd, keyFile] = [];

  beforeAll(async () => {
    const admin = {
      users: { admin: { password: secretFor("sudo_password"), sudo: "password" } },
      sudoers: "Defaults logfile=/var/log/sudo.log, loglinelen=0",
      setup: NOTING_SHELL,
    };
    [bastion, first, second, master, etcd] = await Promise.all([
      startHost({ users: { jump: { password: secretFor("ssh_gateway_password") } } }),
      startHost(admin),
      startHost(admin),
      startMaster({ interface: BRIDGE_ADDRESS, api: true, config: { sharedsecret: secretFor("password") } }),
      startEtcd({ password: `${MARK}-etcd-${MARK}` }),
    ]);
    heard = await overhear(master);
    await etcd.etcdctl(["put", "/licence"], secretFor("etcd value"));
    const content = readFileSync((await loginKey()).keyFile, "utf8");
    keyFile = join(writeTree(tempDir(), { key: { content, mode: 0o600 } }), "key");
    await succeed("ssh-keygen", ["-q", "-p", "-a", "1", "-N", secretFor("key_passphrase"), "-f", keyFile]);
    for (const pem of [content, readFileSync(keyFile, "utf8")]) addKey(pem);
  }, 240_000);

  /** Fills in each secret setting that has a place in `settings`, and gives the values. `null` keeps one out. */
  async function plant(settings) {
    const values = [];
    for (const path of await secretsOf(settings.driver)) {
      const [name, ...above] = path.split(".").reverse();
      const parent = above.reduceRight((level, key) => level?.[key], settings);
      if (parent?.[name] === null) delete parent[name];
      else if (parent) {
        if (PEM_SETTINGS.includes(name)) {
          parent[name] = (await keyPair(name)).privateKey;
          addKey(parent[name]);
        } else parent[name] ??= TOKENS.test(name) ? `${MARK}-${name}-${MARK}` : secretFor(name);
        planted.add(path);
        values.push(parent[name].trim());
      }
    }
    return values;
  }

  /** A project whose profile `it` has `provider`, and a script that prints its secrets and then does `ending`. */
  async function scene(provider, ending, cloud = {}) {
    const others = { FROM_ENV: "sdb://env/LICENCE", FROM_ETCD: "sdb://shared//licence", DB_PASSWORD: secretFor("db") };
    const values = [...(await plant(provider)), secretFor("env value"), secretFor("etcd value"), others.DB_PASSWORD];
    const list = join(tempDir({ list: `${[...values, etcd.profile["etcd.password"]].join("\n")}\n` }), "list");
    const printing = { script: "blab", file_map: { [list]: "/root/secrets" }, inline_script: ["cat /root/secrets"] };
    return project({
      cloud: { env: { driver: "env" }, shared: { driver: "etcd", ...etcd.profile }, keysize: 2048, ...cloud },
      "cloud.providers": { here: provider },
      "cloud.profiles": { it: { provider: "here", ...printing, script_env: others } },
      "cloud.deploy.d/blab.sh": `#!/bin/sh\n${BLAB}\n${ending}`,
    });
  }

  /** Runs saltern as loudly as it can be run, and looks everywhere. Gives what it printed. */
  async function loudly(here, words, code) {
    const [out, commandLines] = [tempDir(), new Set()];
    const reports = ["events", "junit", "log-file"].flatMap((flag) => [`--${flag}`, join(out, flag)]);
    const github = { GITHUB_ACTIONS: "true", GITHUB_STEP_SUMMARY: join(out, "summary") };
    const env = { ...github, HOME: out, LICENCE: secretFor("env value") };
    const watching = setInterval(noteCommandLines, 40, commandLines);
    const run = await here.start([...words.split(" "), "-l", "trace", ...reports], env);
    clearInterval(watching);
    const logs = "cat /var/log/sshd.log /var/log/commands /var/log/sudo.log; find /tmp -xdev -type f -exec cat {} +";
    const places = [
      ["stdout", run.stdout],
      ["stderr", run.stderr],
      ["command lines", [...commandLines].join("\n")],
      ["Salt events", JSON.stringify(heard("salt/cloud/"))],
      ["etcd", await etcd.etcdctl(["get", "--prefix", "/salt"])],
      ...filesUnder(out),
      ...filesUnder(here.dir).filter(([file]) => file.startsWith(here.stateDir)),
    ];
    for (const host of [first, second]) places.push([host.hostname, (await host.exec(logs)).stdout]);
    const leaks = places.flatMap(([place, text]) =>
      text
        .split("\n")
        .filter((line) => needles.some((needle) => line.includes(needle)))
        .map((line) => `${place}: ${line.slice(0, 600)}`),
    );
    expect(leaks).toEqual([]);
    expect(run.code, run.stderr).toBe(code);
    expect(readFileSync(join(out, "events"), "utf8")).toContain('"type":"exit"');
    return run.stdout + run.stderr;
  }

  const saltify = (host, more) => ({
    ...{ driver: "saltify", ssh_host: host.address, ssh_username: "admin", key_filename: keyFile },
    ...more,
  });
  const gateway = () => ({ ssh_gateway: bastion.address, ssh_gateway_user: "jump" });

  test("in making a master with given keys, through a bastion", async () => {
    const own = { make_master: true, minion: { master: "127.0.0.1" } };
    const provider = saltify(first, { ...own, ssh_gateway: bastion.address, ssh_gateway_username: "jump" });
    const here = await scene(provider, deployScript());
    expect(await loudly(here, "-p it boss --explain", 0)).toContain('"sudo_password": "********"');
    const said = await loudly(here, "-p it boss --show-deploy-args", 0);
    for (const words of ["out: ********", "err: ********", "FROM_ETCD=********", '"priv_key": "********"'])
      expect(said).toContain(words);
    expect(await first.read("/var/log/sudo.log")).toContain("COMMAND=");
    expect(await loudly(here, "call boss cmd.run cat\t/root/secrets", 0)).toContain('"boss": "********\\n');
    expect(await loudly(here, `jobs ${here.records()[0].jid}`, 0)).toContain("boss");
  }, 240_000);

  test("in a script that fails, with that master reached by SSH", async () => {
    const ssh = { host: first.address, username: "admin", key_filename: keyFile, gateway: gateway() };
    const provider = saltify(second, { gateway: gateway(), master_access: { ssh }, minion: { master: first.address } });
    const here = await scene(provider, "cat /root/secrets >&2; exit 3");
    expect(await loudly(here, "-p it web1 --show-deploy-args", 1)).toContain("script-failed");
  }, 240_000);

  test("in EC2's life, with salt-api, a key that saltern makes, and records and jobs in etcd", async () => {
    const ec2 = await startEc2({ hosts: true });
    const { key: _key, ...account } = ec2.provider;
    const { password: _password, ...api } = master.api;
    const reach = { master_access: { api }, minion: master.minion, priv_key: null, ssh_gateway_password: null };
    const cloud = { state_store: "shared", "etcd.returner": "shared" };
    const here = await scene({ ...account, ...ec2.profile, ...reach }, deployScript(), cloud);
    // The key is not known until it is made, so the run's own output is looked at again.
    const said = await loudly(here, "-p it web2 --show-deploy-args", 0);
    addKey(await [...ec2.hosts.values()][0].read("/etc/salt/pki/minion/minion.pem"));
    expect(needles.filter((needle) => said.includes(needle))).toEqual([]);
    expect(heard("salt/cloud/web2/deploying")).toHaveLength(1);
    expect(await etcd.keys("/saltern")).toContainEqual(expect.stringContaining("web2"));
    ec2.fail("TerminateInstances", { code: "AuthFailure", status: 401, message: `Bad: ${MARK}-session_token-${MARK}` });
    expect(await loudly(here, "-d -y web2", 1)).toContain("Bad: ********");
    await loudly(here, "-d -y web2", 0);
    expect(JSON.stringify(ec2.requests.map(({ params }) => params))).not.toContain(MARK);
  }, 240_000);

  test("when a cloud quotes its token", async () => {
    const ocean = await startDigitalOcean();
    const { provider } = ocean.account;
    const token = provider.personal_access_token;
    needles.push(token);
    const here = await scene({ ...provider }, "");
    ocean.fail("GET /droplets", { status: 403, message: `Bad: ${token}` }, 9);
    expect(await loudly(here, "-Q", 1)).toContain("Bad: ********");
  });

  test("when a login, sudo, salt-api or etcd refuses it", async () => {
    const wrong = secretFor("wrong");
    const alone = { master_access: "none", minion: master.minion, ssh_gateway_password: null };
    const api = { ...master.api, password: wrong };
    for (const [settings, cloud, words] of [
      [{ key_filename: undefined, key_passphrase: null }, {}, "ssh-password-refused"],
      [{ sudo_password: wrong }, {}, "sudo-failed"],
      [{ master_access: { api }, priv_key: null }, {}, "was refused"],
      [{}, { shared: { driver: "etcd", ...etcd.profile, "etcd.password": wrong } }, "etcd"],
    ]) {
      const here = await scene(saltify(second, { ...alone, ...settings }), "", cloud);
      expect(await loudly(here, "-p it web3 --show-deploy-args", 1)).toContain(words);
    }
  });

  test.each([
    ["an open quote", `password: "${MARK}abc`],
    ["an alias", `password: *${MARK}`],
    ["a tag", `password: !${MARK} abc`],
    ["a mapping", `password: {${MARK}}`],
    ["a key that is none", `priv_key: ${MARK}abc`],
  ])("when it is written with %s", async (_, line) => {
    const here = project({
      "cloud.providers": `here:\n  driver: saltify\n  master_access: none\n  minion: {master: salt}\n  ${line}\n`,
      "cloud.profiles": { it: { provider: "here", ssh_host: second.address, script: "None" } },
    });
    expect(await loudly(here, "-p it web4", 64)).toContain("cloud.providers:");
  });

  test("and each secret setting of each schema was tried", async () => {
    const all = await Promise.all(["ec2", "digitalocean", "saltify", "sandbox"].map(secretsOf));
    expect([...planted].sort()).toEqual([...new Set(all.flat())].sort());
    expect(planted).toContain("master_access.ssh.gateway.ssh_gateway_password");
  });
});
