// Real QEMU guests, with their CPU emulated, since KVM is seldom usable where tests run.
import { readFileSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, expect } from "vitest";
import { findProgram } from "../../../src/drivers/sandbox/installation.js";
import { CHECKOUT, describeWith, succeed, tempDir, testWith } from "../../lab/index.js";
import { HOST_ADDRESS, POOL_PATH, startHypervisor } from "../../lab/libvirt/real.mjs";
import { deployScript, SALT_KIND, startMaster } from "../../lab/salt.js";
import { benchFor, example } from "./bench.js";

const HOUR = 3600;
const PATIENT = { wait_for_ip_timeout: HOUR, api_timeout: 600, wait_for_ip_interval: 10, virt_type: "qemu" };
const LOGIN = { ssh_connect_timeout: HOUR, wait_for_passwd_timeout: HOUR, hard_timeout: 300 };

/** The guest has no way out, so its image holds the files that the deploy script installs Salt's commands from. */
async function saltFiles(): Promise<string[]> {
  if (SALT_KIND === "stand-in") return [process.execPath, join(CHECKOUT, "dist"), join(CHECKOUT, "package.json")];
  const minion = findProgram("salt-minion");
  const python = readFileSync(minion, "utf8").match(/^#!(\S+)/)[1];
  const prefixes = await succeed(python, ["-c", "import sys; print(sys.prefix, sys.base_prefix, sep='\\n')"]);
  return [...new Set([dirname(minion), dirname(realpathSync(minion)), ...prefixes.trim().split("\n")])];
}

describeWith("root", "libvirt")("QEMU", () => {
  let hypervisor;
  const virsh = async (url, command) => (await succeed("virsh", ["-q", "-c", url, command])).trim();
  const left = async (url) => [
    await virsh(url, "list --all --name"),
    (await virsh(url, "vol-list default")).match(/(?<=\s)\/\S+/g),
  ];
  const test = (name, body) => testWith("root")(name, body, HOUR * 1000);

  beforeAll(async () => {
    hypervisor = await startHypervisor(await saltFiles());
  }, HOUR * 1000);
  afterAll(() => hypervisor?.stop());

  test("over qemu+ssh, disks are copied, overlaid and removed, and a domain is copied and switched", async () => {
    const bench = await benchFor({ url: hypervisor.sshUrl, ...PATIENT, deploy: false, memory: 256, num_cpus: 1 });
    const act = (name, machine, args = {}) => bench.driver.actions[name](machine, args, bench.signal);
    const base = await bench.request("base", { image: "debian.qcow2", clone_strategy: "quick", firmware: "efi" });
    const machine = await bench.create(base);
    expect(await act("stop", machine, { force: "true" })).toMatchObject({ state: "shutdown" });

    const copy = await bench.request("copy", {
      base_domain: "base",
      clone_strategy: "quick",
      cloud_init: true,
      ip_source: "qemu-agent",
    });
    expect(await bench.driver.check(copy.spec, bench.signal)).toEqual([]);
    const copied = await bench.create(copy);
    await bench.driver.relabel(copied, { minionId: "größe & <more>" }, bench.signal);
    expect(await act("reboot", copied, { force: "true" })).toMatchObject({ state: "running" });
    expect((await bench.driver.get(copied.id, undefined, bench.signal)).labels).toEqual({
      ...copy.labels,
      minionId: "größe & <more>",
    });
    expect(await hypervisor.must("ls /var/lib/libvirt/qemu/nvram")).toBe("base_VARS.fd\ncopy_VARS.fd\n");
    expect(await bench.undo(copy)).toMatchObject({ leftBehind: [] });
    expect(await bench.undo(base)).toMatchObject({ leftBehind: [] });

    const full = await bench.request("full", { image: `${POOL_PATH}/debian.qcow2`, disk_size: 12 });
    const [disk] = (await bench.create(full)).details.disks;
    const info = JSON.parse(await hypervisor.must(`qemu-img info -U --output=json ${disk}`));
    expect([info["virtual-size"], info["backing-filename"]]).toEqual([12 * 2 ** 30, undefined]);
    await bench.undo(full);
    expect(await left(hypervisor.url)).toEqual(["", [`${POOL_PATH}/debian.qcow2`]]);
    expect(await hypervisor.must("ls /var/lib/libvirt/qemu/nvram")).toBe("");
  });

  test("a guest boots from an image, gets Salt and answers its master", async () => {
    const master = await startMaster({ interface: HOST_ADDRESS });
    const salt = { minion: master.minion, master_access: master.access, keysize: 2048, verify_timeout: HOUR };
    const script = join(tempDir({ "deploy.sh": deployScript() }), "deploy.sh");
    const userdata = "#cloud-config\nwrite_files: [{path: /etc/greeting, content: größe}]\n";
    const post_deploy = [
      { cmd: '[ "$(hostname) $(cat /etc/greeting)" = "vm1 größe" ] && lsblk -n /dev/vda1 /dev/vda2 | grep 19.9G' },
    ];
    await hypervisor.must(`cd ${POOL_PATH}; ln debian.qcow2 debian-12-genericcloud-amd64.qcow2`);
    const saltern = example({
      url: hypervisor.url,
      ...PATIENT,
      ...LOGIN,
      ...salt,
      num_cpus: 1,
      script,
      userdata,
      post_deploy,
    });
    const made = await saltern("-p debian vm1");
    expect(made.code, made.stderr).toBe(0);
    expect(made.result.vm1).toMatchObject({
      verified: "ping",
      public_ips: [expect.stringMatching(/^192\.168\.122\./)],
    });
    expect((await saltern("-a stop -y vm1")).code).toBe(0);
    const destroyed = await saltern("-d -y vm1");
    expect(destroyed.code, destroyed.stderr).toBe(0);
    await hypervisor.must(`rm ${POOL_PATH}/debian-12-*; virsh pool-refresh default`);
    expect([await left(hypervisor.url), master.acceptedKeys()]).toEqual([["", [`${POOL_PATH}/debian.qcow2`]], []]);
  });

  test("a user with no privileges boots a local image, and logs in through a forwarded port", async () => {
    const url = await hypervisor.startSession();
    const { imageFile: image_file } = hypervisor;
    const settings = {
      url,
      ...PATIENT,
      ...LOGIN,
      image_file,
      num_cpus: 1,
      deploy: false,
      inline_script: ['[ "$(hostname)" = vm2 ]'],
    };
    const saltern = example(settings, { local: { provider: "mine", ip_source: "qemu-agent" } });
    const made = await saltern("-p local vm2");
    expect(made.code, made.stderr).toBe(0);
    expect(made.result.vm2).toMatchObject({ public_ips: ["127.0.0.1"], ssh_port: expect.any(Number) });
    expect((await saltern("-d -y vm2")).code).toBe(0);
    expect(await left(url)).toEqual(["", null]);
  });
});
