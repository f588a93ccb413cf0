// Each tool's way to do the job. Each function prepares, and gives another that does the job once and checks it.
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { CHECKOUT } from "../test/lab/servers.mjs";
import { checkAndClear, MASTER, SCRIPT } from "./job.mjs";
import { folderOf, saltern, timed } from "./measure.mjs";

export const PEERS = join(CHECKOUT, ".tools/peers");

const login = ({ address, port }) => ({ ssh_host: address, ssh_port: port });

/** A folder of files for each host, and `more`. */
function uploads(hosts, more) {
  const files = hosts.flatMap(({ id, keys }) => [
    [`${id}/minion`, `id: ${id}\nmaster: ${MASTER}\n`],
    [`${id}/minion.pem`, keys.privateKey],
    [`${id}/minion.pub`, keys.publicKey],
    [`${id}/deploy.sh`, SCRIPT],
  ]);
  return folderOf({ ...Object.fromEntries(files), ...more });
}

/** The files that salt-cloud and saltern both read. `entryOf` gives a host's settings in the map. */
function cloudFolder(hosts, main, entryOf, script = SCRIPT) {
  const root = folderOf({ "deploy.sh": script, "pki/minions/.keep": "", "pki/minions_pre/.keep": "" });
  const master = {
    root_dir: root,
    pki_dir: join(root, "pki"),
    sock_dir: join(root, "s"),
    cachedir: join(root, "cache"),
  };
  const dir = folderOf({
    master,
    cloud: { ...master, log_file: join(root, "log"), minion: { master: MASTER }, keysize: 2048, ...main },
    "cloud.providers": { hosts: { driver: "saltify" } },
    "cloud.profiles": {
      web: { provider: "hosts", ssh_username: "root", key_filename: hosts[0].keyFile, script: join(root, "deploy.sh") },
    },
    map: { web: hosts.map((host) => ({ [host.id]: entryOf(host) })) },
  });
  const accepted = ({ id }) => join(root, "pki/minions", id);
  const finish = async () => {
    await checkAndClear(
      hosts,
      main.master_access === "none" ? undefined : (host) => readFileSync(accepted(host), "utf8"),
    );
    for (const path of [join(dir, "state"), ...hosts.map(accepted)]) rmSync(path, { recursive: true, force: true });
  };
  return { dir, finish };
}

/** Each run starts with no state and no accepted key. `run` may be `salternWithMemory`. */
export function withSaltern(hosts, { makeKeys = false, script, main, run = saltern } = {}) {
  const given = ({ keys }) => (makeKeys ? {} : { priv_key: keys.privateKey, pub_key: keys.publicKey });
  const entryOf = (host) => ({ ...login(host), ...given(host) });
  // Like the peer that it is compared with: OpenTofu files no key on a master, and salt-cloud does.
  const settings = { verify: "none", master_access: makeKeys ? "local" : "none", ...main };
  const { dir, finish } = cloudFolder(hosts, settings, entryOf, script);
  return async () => {
    const outcome = await run(dir, ["-y", "-P", "-m", "map"]);
    await finish();
    return outcome;
  };
}

export function withSaltCloud(hosts) {
  const { dir, finish } = cloudFolder(hosts, {}, login);
  return async () => {
    const outcome = await timed("salt-cloud", ["-c", dir, "-y", "-P", "-m", join(dir, "map")], { cwd: dir });
    await finish();
    return outcome;
  };
}

export function withOpenTofu(hosts) {
  const dir = uploads(hosts, {
    "main.tf": `resource "terraform_data" "minion" {
  for_each = ${JSON.stringify(Object.fromEntries(hosts.map(({ id, address, port }) => [id, { address, port }])))}
  connection {
    host        = each.value.address
    port        = each.value.port
    private_key = file("${hosts[0].keyFile}")
    agent       = false
  }
  provisioner "file" {
    source      = each.key
    destination = "/tmp/job"
  }
  provisioner "remote-exec" {
    inline = ["sh /tmp/job/deploy.sh"]
  }
}`,
  });
  const args = ["apply", "-auto-approve", "-input=false", `-parallelism=${Math.max(hosts.length, 10)}`];
  return async () => {
    const outcome = await timed(join(PEERS, "bin/tofu"), args, { cwd: dir });
    await checkAndClear(hosts);
    rmSync(join(dir, "terraform.tfstate"));
    return outcome;
  };
}

export function withAnsible(hosts) {
  const tasks = [{ copy: { src: "{{ inventory_hostname }}/", dest: "/tmp/job/" } }, { shell: "sh /tmp/job/deploy.sh" }];
  const dir = uploads(hosts, {
    "play.yml": [{ hosts: "all", gather_facts: false, tasks }],
    inventory: hosts.map(({ id, address, port }) => `${id} ansible_host=${address} ansible_port=${port}\n`).join(""),
  });
  const env = {
    ...process.env,
    HOME: dir,
    LC_ALL: "C.UTF-8",
    ANSIBLE_PIPELINING: "true",
    ANSIBLE_HOST_KEY_CHECKING: "false",
    ANSIBLE_PYTHON_INTERPRETER: join(PEERS, "bin/python3"),
    ANSIBLE_SSH_ARGS: "-o ControlMaster=auto -o ControlPersist=5s -o UserKnownHostsFile=/dev/null",
  };
  const args = [
    "-i",
    "inventory",
    "-u",
    "root",
    "--private-key",
    hosts[0].keyFile,
    "-f",
    `${hosts.length}`,
    "play.yml",
  ];
  return async () => {
    const outcome = await timed(join(PEERS, "bin/ansible-playbook"), args, { cwd: dir, env });
    await checkAndClear(hosts);
    return outcome;
  };
}

/** The least that the job can be: one login and one command for each host. */
export function withTarAndSsh(hosts) {
  const dir = uploads(hosts);
  const ssh = `ssh -q -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -i ${hosts[0].keyFile}`;
  const remote = "'mkdir /tmp/job && tar -C /tmp/job -x && sh /tmp/job/deploy.sh'";
  const lines = hosts.map(
    ({ id, address, port }) => `tar -C ${id} -c . | ${ssh} -p ${port} root@${address} ${remote} &`,
  );
  return async () => {
    const outcome = await timed("sh", ["-c", `${lines.join("\n")}\nwait`], { cwd: dir });
    await checkAndClear(hosts);
    return outcome;
  };
}
