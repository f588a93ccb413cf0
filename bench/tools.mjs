// Each tool's way to do the copy job. Each function prepares, and gives another that does the job once and checks it.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { CHECKOUT } from "../test/lab/servers.mjs";
import { checkAndClear, MASTER, SCRIPT } from "./job.mjs";
import { folderOf, saltern, timed } from "./measure.mjs";

function fromCondaForge(name, conda, program) {
  const folder = join(CHECKOUT, ".tools", name);
  return { conda, folder, program: join(folder, "bin", program) };
}

export const PEERS = {
  opentofu: fromCondaForge("opentofu", "opentofu", "tofu"),
  node24: fromCondaForge("node24", "nodejs=24", "node"),
};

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

/** Each run starts with no state. Like OpenTofu, it files no key on a master and verifies nothing. */
export function withSaltern(hosts, { script = SCRIPT, main, run = saltern } = {}) {
  const entry = ({ id, address, port, keys }) => ({
    [id]: { ssh_host: address, ssh_port: port, priv_key: keys.privateKey, pub_key: keys.publicKey },
  });
  const dir = folderOf({
    cloud: { minion: { master: MASTER }, verify: "none", master_access: "none", ...main },
    "cloud.deploy.d/copy.sh": script,
    "cloud.providers": { hosts: { driver: "saltify" } },
    "cloud.profiles": { web: { provider: "hosts", key_filename: hosts[0].keyFile, script: "copy" } },
    map: { web: hosts.map(entry) },
  });
  return async () => {
    const outcome = await run(dir, ["-y", "-P", "-m", "map"]);
    await checkAndClear(hosts);
    rmSync(join(dir, "state"), { recursive: true });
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
    const outcome = await timed(PEERS.opentofu.program, args, { cwd: dir });
    await checkAndClear(hosts);
    rmSync(join(dir, "terraform.tfstate"));
    return outcome;
  };
}
