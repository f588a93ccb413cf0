// Debian's OpenStack. Its hypervisor runs no guest, so a lab host stands at the server's floating address.
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { loginKey } from "../../lab/host.mjs";
import { BRIDGE_ADDRESS, describeWith, startHost, tempDir } from "../../lab/index.js";
import { startRealOpenStack } from "../../lab/openstack/real.mjs";
import { deployScript, startMaster } from "../../lab/salt.js";
import { example, inventory, NOTHING, scenarios } from "./scenarios.js";

const PATIENT = { wait_for_ip_interval: 3, api_timeout: 300 };
const TIMEOUT_MS = 1_800_000;

describeWith("root")("OpenStack", () => {
  let cloud;
  beforeAll(async () => {
    cloud = await startRealOpenStack();
  }, TIMEOUT_MS);
  afterAll(() => cloud?.stop());

  async function fromProfileToNothing() {
    const [master, { keyFile, publicKey }] = [await startMaster({ interface: BRIDGE_ADDRESS }), await loginKey()];
    await cloud.member("compute", "POST", "/os-keypairs", { keypair: { name: "lab", public_key: publicKey } });
    const { driver: _, ...provider } = cloud.provider;
    const salt = { minion: master.minion, master_access: master.access, keysize: 2048 };
    const script = join(tempDir({ "deploy.sh": deployScript() }), "deploy.sh");
    const saltern = example({ ...provider, ...PATIENT, ...salt, script, ssh_key_name: "lab", ssh_key_file: keyFile });
    const making = saltern("-p small web1");
    const addresses = async () => (await cloud.member("network", "GET", "/v2.0/floatingips")).floatingips;
    await expect.poll(addresses, { timeout: 600_000, interval: 5000 }).toHaveLength(1);
    await startHost({ address: (await addresses())[0].floating_ip_address });
    const made = await making;
    expect(made.code, made.stderr).toBe(0);
    expect(made.result.web1).toMatchObject({ verified: "ping", image: "debian-12", size: "small" });
    const destroyed = await saltern("-d -y web1");
    expect(destroyed.code, destroyed.stderr).toBe(0);
    await cloud.member("compute", "DELETE", "/os-keypairs/lab");
    expect([await inventory(cloud), master.acceptedKeys()]).toEqual([NOTHING, []]);
  }
  test("-p makes a verified minion, and -d leaves nothing", fromProfileToNothing, TIMEOUT_MS);
  scenarios(() => cloud, PATIENT, TIMEOUT_MS);
});
