// The driver against govmomi's vCenter simulator, which is built from Debian's library.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import definition from "../../../src/drivers/vmware/index.js";
import { driverContract } from "../../../src/testing.js";
import { CHECKOUT, describeWith, succeed, tempDir } from "../../lab/index.js";
import { benchOn, QUICK } from "../with-fake.js";

// The simulator runs no guests. This line of extra_config makes it report an address all the same.
const PROFILE = {
  clonefrom: "DC0_C0_RP0_VM0",
  datacenter: "DC0",
  cluster: "DC0_C0",
  extra_config: { "SET.guest.ipAddress": "10.77.0.9" },
};

describeWith("vcsim")("on vcsim", () => {
  let [server, settings] = [];
  beforeAll(async () => {
    const program = join(tempDir(), "vcsim");
    const env = { ...process.env, GO111MODULE: "off", GOPATH: "/usr/share/gocode" };
    await succeed("go", ["build", "-o", program, join(CHECKOUT, "test/lab/vsphere/vcsim.go")], { env });
    server = spawn(program, [], { stdio: ["pipe", "pipe", "inherit"] });
    const { port, username, password } = new URL(`${await once(server.stdout, "data")}`);
    settings = {
      url: "127.0.0.1",
      protocol: "http",
      port: Number(port),
      user: username,
      password,
      ...PROFILE,
      ...QUICK,
      ssh_agent: true,
      wait_for_ip_timeout: 60,
    };
  });
  afterAll(() => void server.stdin.end());

  const cases = driverContract(async () => {
    return {
      definition,
      settings,
      faultySettings: { datastore: "LocalDS_9" },
      refusedSettings: { password: "a-wrong-one" },
    };
  });
  for (const { name, run } of cases) test(name, run);

  test("a clone of a template gets its size and devices, and takes power and snapshot actions", async () => {
    const { bench, make, act, run, destroy } = await benchOn(definition, undefined, settings);
    await make("golden", { template: true });
    await bench.reopen();
    const devices = {
      scsi: { Second: { type: "paravirtual" } },
      disk: { Data: { size: 2, controller: "Second", datastore: "LocalDS_1" } },
      network: { "ethernet-0": { name: "DC0_DVPG0" }, Other: { name: "VM Network", adapter_type: "e1000e" } },
    };
    const machine = await make("web1", {
      clonefrom: "golden",
      num_cpus: 4,
      memory: "2GB",
      cloud_init: true,
      deploy: false,
      devices,
    });
    expect(machine.details).toMatchObject({ size_dict: { cpu: 4, memory: "2048 MB" }, private_ips: ["10.77.0.9"] });
    expect(Object.values(machine.details.devices)).toEqual(
      expect.arrayContaining(
        [{ capacityInKB: 2 * 2 ** 20 }, { type: "VirtualE1000e" }].map((one) => expect.objectContaining(one)),
      ),
    );
    await bench.driver.relabel(machine, { expires: 7 }, bench.signal);
    for (const name of ["reset", "suspend", "start"]) await act(name, machine);
    await act("create_snapshot", machine, { snapshot_name: "one" });
    await act("revert_to_snapshot", machine, { snapshot_name: "one" });
    expect(Object.keys((await run("list_snapshots")).web1)).toEqual(["/one"]);
    expect(await act("remove_snapshot", machine, { snapshot_name: "one" })).toBe("Snapshots removed successfully");
    expect(await act("stop", machine, { soft: "true" })).toBe("powered off");
    expect((await destroy(machine, { keepData: true })).kept.join()).toContain("[LocalDS_1]");
    expect(await bench.driver.get(machine.id, undefined, bench.signal)).toBeUndefined();
  });

  test("an empty VM can be made, and a customization is accepted and then waited for", async () => {
    const { bench, make } = await benchOn(definition, undefined, settings);
    const empty = { clonefrom: null, image: "otherGuest", datastore: "LocalDS_0", power_on: false };
    expect(await make("empty", empty)).toMatchObject({ phase: "stopped", details: { guest_id: "otherGuest" } });
    // The simulator applies a customization, but never posts the event that ends it.
    const network = { "ethernet-0": { name: "VM Network", ip: "10.77.0.5", subnet_mask: "255.255.255.0" } };
    const making = make("web2.example.com", { devices: { network }, wait_for_ip_timeout: 5 });
    await expect(making).rejects.toThrow("customization did not end");
    const made = (await bench.live()).find(({ name }) => name === "web2.example.com");
    expect(made.details).toMatchObject({ hostname: "web2", private_ips: ["10.77.0.5"] });
  });

  test("each listing function finds something", async () => {
    const { bench, run, faults } = await benchOn(definition, undefined, settings);
    for (const name of Object.keys(bench.driver.functions).filter((one) => /^list_(?!snap|templ)/.test(one))) {
      expect(Object.keys(Object.values(await run(name))[0]), name).not.toEqual([]);
    }
    expect(await faults({ customization_spec: "vcsim-linus" })).toMatch('Did you mean "vcsim-linux"?');
  });
});
