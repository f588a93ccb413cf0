// What must hold against the fake and against the real services alike.
import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import definition from "../../../src/drivers/openstack/index.js";
import { MemoryJournal } from "../../../src/testing/bench.js";
import { DriverBench, driverContract } from "../../../src/testing.js";
import { CHECKOUT, runCli, tempDir, writeTree } from "../../lab/index.js";

export const PROFILE = { image: "debian-12", size: "small", network: "private" };

export const benchFor = (settings) =>
  DriverBench.open({ definition, stateDir: "", settings: { ...PROFILE, ...settings } });

/** The shipped example, with `settings` laid over its provider. Gives a function that runs saltern on it. */
export function example(settings, env = {}) {
  const dir = tempDir();
  cpSync(join(CHECKOUT, "profiles/openstack"), dir, { recursive: true });
  const shipped = readFileSync(join(dir, "cloud.providers"), "utf8").replace(/ {2}minion:\n.*\n/, "");
  const own = Object.entries(settings).map(([key, value]) => `  ${key}: ${JSON.stringify(value)}\n`);
  writeTree(dir, { "cloud.providers": shipped + own.join("") });
  const saltern = async (args: string) => {
    const options = { env: { SALTERN_STATE_DIR: join(dir, "state"), ...env } };
    const run = await runCli(["-c", dir, "--out", "json", "-l", "debug", ...args.split(" ")], options);
    return { ...run, result: run.stdout ? JSON.parse(run.stdout) : undefined };
  };
  const edit = (from: string, to: string) =>
    writeTree(dir, { "cloud.profiles": readFileSync(join(dir, "cloud.profiles"), "utf8").replace(from, to) });
  return Object.assign(saltern, { edit });
}

/** The first page of all that a project can be billed for. */
export async function inventory({ member }) {
  return {
    servers: (await member("compute", "GET", "/servers/detail")).servers.map(({ name }) => name),
    keys: (await member("compute", "GET", "/os-keypairs")).keypairs.map(({ keypair }) => keypair.name),
    addresses: (await member("network", "GET", "/v2.0/floatingips")).floatingips.map((one) => one.floating_ip_address),
    volumes: (await member("volumev3", "GET", "/volumes/detail")).volumes.map(({ id }) => id),
  };
}
export const NOTHING = { servers: [], keys: [], addresses: [], volumes: [] };

/** `cloud()` gives the running cloud, which each scenario leaves empty. `pace` has the settings for its speed. */
export function scenarios(cloud, pace, timeout = undefined) {
  const eventually = (read) => expect.poll(read, { timeout: 120_000, interval: pace.wait_for_ip_interval * 1000 });
  const subject = () => ({
    definition,
    settings: { ...cloud().provider, ...PROFILE, ...pace },
    async copy({ name, details: { metadata, tags } }) {
      const { member } = cloud();
      const [flavor] = (await member("compute", "GET", "/flavors/detail")).flavors.filter((one) => one.name !== "huge");
      const [image] = (await member("image", "GET", "/v2/images")).images;
      const [network] = (await member("network", "GET", "/v2.0/networks?name=private")).networks;
      const server = {
        name,
        metadata,
        tags,
        flavorRef: flavor.id,
        imageRef: image.id,
        networks: [{ uuid: network.id }],
      };
      await member("compute", "POST", "/servers", { server });
    },
    faultySettings: { size: "smal" },
    refusedSettings: { auth: { password: "not-the-password" } },
  });
  for (const { name, run } of driverContract(subject)) test(name, run, timeout);

  function scenario(name, body) {
    const run = async () => {
      const { member, admin, provider } = cloud();
      const bench = await benchFor({ ...provider, ...pace });
      async function make(machine, extra = {}) {
        const request = await bench.request(machine, extra);
        return { request, machine: await bench.create(request) };
      }
      const destroy = ({ request, machine }, how = {}) => bench.undo(request, { machine, rollback: false, ...how });
      async function allocate(fields = {}) {
        const [{ id }] = (await member("network", "GET", "/v2.0/networks?name=public")).networks;
        return (
          await member("network", "POST", "/v2.0/floatingips", { floatingip: { floating_network_id: id, ...fields } })
        ).floatingip;
      }
      const release = ({ id }) => member("network", "DELETE", `/v2.0/floatingips/${id}`);
      await body({
        bench,
        driver: bench.driver,
        signal: bench.signal,
        member,
        admin,
        make,
        destroy,
        allocate,
        release,
      });
      await eventually(() => inventory(cloud())).toEqual(NOTHING);
    };
    test(name, run, timeout);
  }

  scenario("the check names every mistyped thing at once", async ({ bench, driver, signal }) => {
    const problems = async (extra) =>
      (await driver.check(await bench.spec("vm", extra), signal)).map(({ code, fix }) => `${code} ${fix}`);
    const mistyped = {
      image: "debain-12",
      size: "larg",
      network: "isolatd",
      security_groups: ["shh"],
      availability_zone: "nava",
      ip_pool: "pubic",
    };
    expect(await problems(mistyped)).toEqual(
      Object.entries({
        image: "debian-12",
        flavor: "large",
        network: "isolated",
        "security-group": "ssh",
        "availability-zone": "nova",
      })
        .concat([["network", "public"]])
        .map(([kind, near]) => `unknown-${kind} Did you mean "${near}"?`),
    );
    const codes = async (extra) => (await problems(extra)).map((problem) => problem.split(" ")[0]);
    for (const userdata of ["cloud-init.yml", "/no/such file"])
      expect(await codes({ userdata })).toEqual(["missing-file"]);
    expect(await codes({ userdata: "role=web" })).toEqual([]);
    expect(await codes({ volume_size: 100 })).toEqual(["ignored-key"]);
    expect(await codes({ ssh_key_file: "/no/such/key", deploy: true })).toEqual(["key-file-missing", "ignored-key"]);
    expect(await problems({ network: [] })).toEqual([
      expect.stringMatching(/Set network to one of: (private, isolated|isolated, private)/),
    ]);
    expect(
      await problems({ image: "0badf00d-0000-4000-8000-000000000000", ssh_key_name: "none", group: "none" }),
    ).toHaveLength(3);
    expect(
      await problems({
        ignore_cidr: ["10.0.0.0/33"],
        extra: { max_count: 2 },
        meta: { "a/b": "" },
        region_name: "Two",
      }),
    ).toHaveLength(4);
  });

  scenario(
    "an application credential reaches the same account, and the functions answer",
    async ({ driver, signal, member }) => {
      const path = `/users/${member.userId}/application_credentials`;
      const { id, secret } = (await member("identity", "POST", path, { application_credential: { name: "saltern" } }))
        .application_credential;
      const auth_url = cloud().provider.auth.auth_url.replace(/\/v3$/, "/");
      const other = await benchFor({
        auth: { auth_url, application_credential_id: id, application_credential_secret: secret },
      });
      expect(await other.driver.account(signal)).toBe(await driver.account(signal));
      const { functions } = other.driver;
      expect((await functions.list_networks({}, signal)).map(({ name }) => name).sort()).toEqual([
        "isolated",
        "private",
        "public",
      ]);
      expect(await functions.list_subnets({ network: "private" }, signal)).toMatchObject([{ name: "private" }]);
      expect(await functions.call({ func: "list_flavors" }, signal)).toHaveLength(3);
    },
  );

  scenario(
    "only the floating address that it allocated is released",
    async ({ make, destroy, allocate, release, admin, member }) => {
      const spare = await allocate();
      const address = spare.floating_ip_address;
      const own = await make("own");
      expect(own.machine.summary.floating_ips).toEqual([expect.not.stringMatching(`^${address}$`)]);
      await expect(make("thief", { ips: own.machine.summary.floating_ips })).rejects.toThrow("serves another port");
      const [thief] = (await member("compute", "GET", "/servers/detail?name=thief")).servers;
      await member("compute", "DELETE", `/servers/${thief.id}`);
      expect((await destroy(own, { journal: new MemoryJournal(), token: undefined })).kept).toBeUndefined();

      const quota = (floatingip) =>
        admin("network", "PUT", `/v2.0/quotas/${member.projectId}`, { quota: { floatingip } });
      await quota(1);
      for (const extra of [{ ips: [address] }, {}]) {
        const borrower = await make("borrower", extra);
        expect(borrower.machine.summary.floating_ips).toEqual([address]);
        expect((await destroy(borrower)).kept).toEqual([`floating-ip ${address}: saltern did not allocate it`]);
      }
      await quota(50);
      await release(spare);
    },
  );

  scenario("an address that has moved to another server stays", async ({ make, destroy, release, member }) => {
    const [first, second] = await Promise.all([make("first"), make("second", { auto_ip: false })]);
    const [address] = (await member("network", "GET", "/v2.0/floatingips")).floatingips;
    const [port] = (await member("network", "GET", `/v2.0/ports?device_id=${second.machine.id}`)).ports;
    await member("network", "PUT", `/v2.0/floatingips/${address.id}`, { floatingip: { port_id: port.id } });
    expect((await destroy(first)).kept).toEqual([expect.stringContaining("now serves another port")]);
    await destroy(second);
    await release(address);
  });

  scenario(
    "with no router, the fixed address serves; edits of tags and labels are applied",
    async ({ bench, driver, signal, make, destroy }) => {
      const before = { meta: { tier: "web", old: "1" }, tags: ["a", "b"] };
      const nics = [{ "net-name": "isolated", fixed_ip: "192.168.60.9" }];
      const more = {
        userdata: "#cloud-config\n{}",
        files: { "/etc/a": "b" },
        config_drive: true,
        availability_zone: "nova",
        extra: { description: "x", security_groups: ["default"] },
      };
      const made = await make("inner", { network: null, nics, security_groups: ["ssh"], ...more, ...before });
      const { machine, request } = made;
      expect([driver.access(machine, request.spec).host, machine.summary.image]).toEqual(["192.168.60.9", "debian-12"]);
      expect(driver.blocksSuccessor(request.spec)).toContain("fixed");
      const edited = await bench.spec("inner", { size: "large", meta: { tier: "db" }, tags: ["b", "c d"] });
      await driver.retag(machine, edited, before, signal);
      await driver.relabel(machine, { minionId: "renamed" }, signal);
      expect(await driver.actions.reboot(machine, {}, signal)).toMatchObject({ state: "ACTIVE" });
      const now = await driver.get(machine.id, undefined, signal);
      expect(await driver.observe(now, edited, signal)).toEqual({
        image: "debian-12",
        size: "small",
        meta: { tier: "db" },
        tags: ["b", "c d"],
      });
      expect([now.details.metadata.old, now.details.tags.includes("a"), now.labels.minionId]).toEqual([
        undefined,
        false,
        "renamed",
      ]);
      await destroy(made);
    },
  );

  scenario(
    "a build that fails is named and undone, and its namesake stays",
    async ({ bench, make, destroy, member }) => {
      const namesake = await make("twin", { auto_ip: false });
      const request = await bench.request("twin", { size: "huge" });
      await expect(bench.create(request)).rejects.toThrow("No valid host");
      expect((await bench.undo(request)).leftBehind).toEqual([]);
      expect((await bench.live()).map(({ id }) => id)).toEqual([namesake.machine.id]);
      await member("compute", "POST", `/servers/${namesake.machine.id}/action`, { lock: null });
      await expect(destroy(namesake)).rejects.toThrow("locked");
      await member("compute", "POST", `/servers/${namesake.machine.id}/action`, { unlock: null });
      await destroy(namesake);
    },
  );

  scenario(
    "a rollback deletes the volumes that it made, and nothing else deletes data",
    async ({ bench, make, destroy, member }) => {
      const { id } = (await member("volumev3", "POST", "/volumes", { volume: { name: "data", size: 1 } })).volume;
      const isFree = (volume) =>
        eventually(async () => (await member("volumev3", "GET", `/volumes/${volume}`)).volume.status).toBe("available");
      await isFree(id);
      const undone = await make("undone", {
        auto_ip: false,
        boot_from_volume: true,
        volume_size: 1,
        volumes: ["data"],
      });
      expect(await bench.undo(undone.request)).toMatchObject({ leftBehind: [], kept: [expect.stringContaining(id)] });
      expect((await inventory(cloud())).volumes).toEqual([id]);

      const scratch = { source_type: "blank", destination_type: "volume", volume_size: 1, delete_on_termination: true };
      const replaced = await make("replaced", {
        auto_ip: false,
        boot_from_volume: true,
        volume_size: 1,
        block_device_mapping_v2: [scratch],
      });
      const { kept } = await destroy(replaced, { keepData: true });
      expect(kept).toEqual(Array(2).fill(expect.stringContaining("it may hold data")));
      for (const volume of [id, ...kept.map((line) => line.split(/[ :]/)[1])]) {
        await isFree(volume);
        await member("volumev3", "DELETE", `/volumes/${volume}`);
      }
    },
  );
}
