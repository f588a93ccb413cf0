import { describe, expect, test } from "vitest";
import { tempDir } from "../../lab/index.js";
import { ocean, publicKey } from "./bench.js";

test("listings have salt-cloud's shapes", async () => {
  const { bench, make } = await ocean();
  const { id, publicIps, privateIps } = await make("web", { ipv6: true, tags: ["web"] });
  const [{ summary, details }] = await bench.live();
  expect(publicIps).toEqual([expect.stringMatching(/^198\./), expect.stringMatching(/^2001:/)]);
  expect(summary).toEqual({
    id: Number(id),
    image: "12 x64",
    name: "web",
    private_ips: privateIps,
    public_ips: publicIps,
    size: "s-1vcpu-1gb",
    state: "active",
  });
  expect(details).toMatchObject({ id, kernel: null, locked: "False", features: "['ipv6']", status: "active" });
  expect(details.region).toMatch(/^\{'name': 'New York 3', 'slug': 'nyc3', .*'available': True/);

  const [images, sizes, locations] = await Promise.all(
    ["images", "sizes", "locations"].map((kind) => bench.driver.catalog(kind, bench.signal)),
  );
  expect(Object.keys(images)).toHaveLength(216);
  expect(images).toMatchObject({ "12 x64": { public: true }, nightly: { id: 902 }, "nightly (903)": { id: 903 } });
  expect(sizes["s-1vcpu-1gb"]).toMatchObject({ price_hourly: "0.00893", available: "True" });
  expect(locations["Amsterdam 3"]).toMatchObject({ slug: "ams3" });
});

describe("actions", () => {
  async function withDroplet(options = {}) {
    const world = await ocean(options);
    const droplet = world.account.addDroplet("web");
    const { driver, signal } = world.bench;
    const [machine] = await world.bench.live();
    return { ...world, droplet, act: (name: string) => driver.actions[name](machine, {}, signal) };
  }

  test("wait for their result", async () => {
    const { droplet, act } = await withDroplet({ actionMs: 80 });
    expect(await act("start")).toMatchObject({ success: true, msg: "Machine is already running." });
    expect(await act("stop")).toEqual({ success: true, action: "shutdown", state: "completed" });
    expect(droplet.status).toBe("off");
    expect(await act("stop")).toMatchObject({ success: true, msg: "Machine is already off." });
    await expect(act("reboot")).rejects.toMatchObject({ code: "machine-stopped" });
    expect(await act("start")).toEqual({ success: true, action: "power_on", state: "completed" });
    expect(await act("show_instance")).toMatchObject({ id: droplet.id, status: "active", locked: false });
  });

  test("reboot once though the reply is lost, and do not take an earlier reboot for this one", async () => {
    const { fake, account, act } = await withDroplet();
    for (const fault of ["drop-reply", "drop-request"]) {
      fake.fail("POST /droplets/*/actions", fault);
      expect(await act("reboot")).toEqual({ success: true, action: "reboot", state: "completed" });
    }
    expect(account.actions).toHaveLength(2);
  });

  test("fail if DigitalOcean does, or if the droplet is gone", async () => {
    const { account, act } = await withDroplet({ failActions: ["reboot"] });
    await expect(act("reboot")).rejects.toMatchObject({ code: "action-failed" });
    account.droplets.pop();
    await expect(act("start")).rejects.toMatchObject({ code: "machine-gone" });
  });
});

describe("functions", () => {
  test("manage SSH keys", async () => {
    const { fake, account, run } = await ocean();
    const dir = tempDir({ "id.pub": `${publicKey("file")}\n`, id: "-----BEGIN OPENSSH PRIVATE KEY-----" });
    fake.fail("POST /account/keys", "drop-reply");
    const { ssh_key } = await run("create_key", { name: "typed", public_key: publicKey("typed") });
    expect(await run("show_keypair", { keyname: "typed" })).toEqual({ ssh_key });
    await run("import_keypair", { keyname: "file", file: `${dir}/id.pub` });
    await expect(run("import_keypair", { keyname: "oops", file: `${dir}/id` })).rejects.toThrow("is a private key");
    expect(await run("list_keypairs")).toMatchObject({
      typed: { id: `${ssh_key.id}` },
      file: { public_key: publicKey("file") },
    });
    fake.fail("DELETE /account/keys/*", "drop-reply");
    expect(await run("remove_key", { id: ssh_key.fingerprint })).toBe(true);
    expect(account.keys.map(({ name }) => name)).toEqual(["file"]);
    await expect(run("remove_key", { id: `${ssh_key.id}` })).rejects.toThrow("HTTP 404");
    await expect(run("show_keypair", { keyname: "typed" })).rejects.toThrow('no SSH keys called "typed"');
  });

  test("keep an argument within its part of the path", async () => {
    const { account, run, names } = await ocean();
    const { id } = account.addDroplet("web");
    await expect(run("remove_key", { id: `../../droplets/${id}` })).rejects.toThrow("HTTP 404");
    await expect(run("remove_key", { id: ".." })).rejects.toThrow("not a name");
    await expect(run("delete_floating_ip", { floating_ip: `../droplets/${id}` })).rejects.toThrow("IPv4");
    await expect(run("assign_floating_ip")).rejects.toThrow("needs floating_ip and droplet_id");
    expect(names()).toEqual(["web"]);
  });

  test("post a DNS record once", async () => {
    const { run, records } = await ocean();
    const args = { dns_domain: "example.com", name: "www", record_type: "a", record_data: "192.0.2.1" };
    expect(await run("post_dns_record", args)).toEqual(await run("post_dns_record", args));
    expect(records()).toEqual(["www A 192.0.2.1"]);
    await expect(run("post_dns_record", { ...args, dns_domain: "example.org" })).rejects.toThrow("HTTP 404");
  });

  test("show a profile's prices", async () => {
    const { run } = await ocean();
    expect(await run("show_pricing", { profile: "bench" })).toEqual({
      bench: { per_hour: 0.00893, per_day: 0.21432, per_week: 1.50024, per_month: 6, per_year: 78.01248 },
    });
    await expect(run("show_pricing", { profile: "other" })).rejects.toThrow('no profile "other"');
  });

  test.each(["reserved_ip", "floating_ip"])("manage each %s", async (word) => {
    const { fake, account, run } = await ocean();
    const droplet_id = `${account.addDroplet("web").id}`;
    await expect(run(`create_${word}`, { region: "nyc3", droplet: droplet_id })).rejects.toThrow(
      'no argument "droplet"',
    );
    fake.fail("POST /reserved_ips", "drop-reply");
    const { ip } = (await run(`create_${word}`, { region: "nyc3" }))[word];
    const [named, [reserved]] = [{ [word]: ip }, account.reservedIps];
    fake.fail("POST /reserved_ips/*/actions", "drop-reply");
    expect(await run(`assign_${word}`, { ...named, droplet_id })).toMatchObject({ action: { status: "completed" } });
    expect(await run(`show_${word}`, named)).toMatchObject({ [word]: { ip, droplet: { name: "web" } } });
    await run(`unassign_${word}`, named);
    expect(reserved.droplet).toBeNull();
    expect(Object.keys(await run(`list_${word}s`))).toEqual([ip]);
    expect([await run(`delete_${word}`, named), account.reservedIps]).toEqual([true, []]);
    expect(await run(`create_${word}`, { droplet_id })).toMatchObject({ [word]: { droplet: { name: "web" } } });
  });
});
