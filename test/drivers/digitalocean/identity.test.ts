// A destroy removes only what it has identified, and names what stays.
import { describe, expect, test } from "vitest";
import definition from "../../../src/drivers/digitalocean/index.js";
import { MemoryJournal } from "../../../src/testing.js";
import { benchFor, ocean, publicKey } from "./bench.js";

const DNS = { create_dns_record: true };

async function made(settings = {}, options = {}) {
  const world = await ocean(options);
  const request = await world.bench.request("web.example.com", settings, { profile: "web", expires: 1900000000 });
  const machine = await world.bench.create(request);
  const labelsById = async () => Object.fromEntries((await world.bench.live()).map((one) => [one.id, one.labels]));
  return { ...world, request, machine, labelsById, droplet: world.account.droplets[0] };
}

describe("who and where", () => {
  test("the account is the team, whatever the token", async () => {
    const { fake, account, bench } = await ocean();
    const before = await bench.account();
    account.rotateToken();
    expect([before, await (await benchFor(account)).account()]).toEqual([`team ${account.team}`, before]);
    expect(await (await benchFor(fake.addAccount())).account()).not.toBe(before);
    fake.fail("GET /account", { status: 403 });
    await expect((await benchFor(account)).account()).rejects.toMatchObject({
      fix: expect.stringContaining("account:read"),
    });
  });

  test("get finds a droplet that a listing misses", async () => {
    const { account, bench, machine, request } = await made();
    account.hideFromListings(machine.id);
    expect(await bench.live()).toEqual([]);
    expect(await bench.driver.get(machine.id, undefined, bench.signal)).toMatchObject({ labels: request.labels });
    expect(await bench.driver.get("1", undefined, bench.signal)).toBeUndefined();
  });

  test("a location is its slug, however it is written", async () => {
    const { bench } = await ocean();
    const locationOf = async (location) => bench.driver.locationOf((await bench.spec("web", { location })).settings);
    expect(await Promise.all(["NYC3", "Amsterdam 3", "Atlantis 1"].map(locationOf))).toEqual([
      "nyc3",
      "ams3",
      undefined,
    ]);
  });

  test("a copy is a stranger, also once the original has gone", async () => {
    const { account, bench, machine, request, labelsById } = await made();
    const { id } = account.copyDroplet(machine.id);
    expect(await labelsById()).toEqual({ [machine.id]: request.labels, [id]: {} });
    for (const _ of [1, 2]) await bench.undo(request, { journal: new MemoryJournal() });
    expect(await labelsById()).toEqual({ [id]: {} });
  });

  test("of droplets with the tags of saltern 0.1.0, the oldest is ours", async () => {
    const { account, bench, machine, request, droplet, labelsById } = await made();
    droplet.tags = droplet.tags.filter((tag) => !tag.startsWith("saltern:id:"));
    const { id } = account.copyDroplet(machine.id);
    account.droplets.reverse();
    expect(await labelsById()).toEqual({ [machine.id]: request.labels, [id]: {} });
    expect((await bench.driver.get(`${id}`, undefined, bench.signal)).labels).toEqual({});
    await bench.undo(request, { journal: new MemoryJournal() });
    expect(account.droplets).toMatchObject([{ id }]);
  });
});

describe("what a destroy spares", () => {
  test("a live droplet that was taken for gone, and its records", async () => {
    const { account, bench, machine, request, records } = await made(DNS);
    account.hideFromListings(machine.id);
    await expect(bench.undo(request, { token: undefined, machineId: machine.id })).rejects.toMatchObject({
      code: "not-destroyed",
    });
    expect([account.droplets.length, records().length]).toEqual([1, 1]);
  });

  test.each([true, false])("a reserved IP, its record and a volume (with a journal: %s)", async (recorded) => {
    const { account, bench, machine, request, droplet, records } = await made(DNS);
    const { ip } = account.pointReservedIp(account.addReservedIp(droplet.region), droplet);
    account.addRecord("example.com", { type: "A", name: "web", data: ip });
    droplet.volume_ids.push("506f78a4");
    await bench.reopen();
    const { kept } = await bench.undo(request, {
      machine,
      rollback: false,
      ...(!recorded && { journal: new MemoryJournal() }),
    });
    expect(records()).toEqual([`web A ${ip}`]);
    expect(kept.map((line) => line.split(":")[0])).toEqual(["volume 506f78a4", `reserved-ip ${ip}`]);
  });

  test("the records of the droplet that a copy was made from", async () => {
    const { account, bench, machine, records } = await made({ ...DNS, dns_hostname: "www" });
    const copy = account.copyDroplet(machine.id, "copy");
    account.addRecord("example.com", { type: "A", name: "www", data: copy.networks.v4[1].ip_address });
    const how = { rollback: false, journal: new MemoryJournal(), signal: bench.signal };
    await bench.driver.destroy({ ...how, machine: (await bench.live())[1] });
    expect(records()).toHaveLength(2);
  });

  test("our record, once it points elsewhere", async () => {
    const { account, bench, machine, request, records } = await made(DNS);
    account.domains.get("example.com")[0].data = "192.0.2.9";
    const { kept } = await bench.undo(request, { machine, rollback: false });
    expect([records(), kept]).toEqual([
      ["web A 192.0.2.9"],
      [expect.stringMatching(/^dns-record web.example.com .*192.0.2.9/)],
    ]);
  });

  test("our record, once its address has passed to another droplet", async () => {
    const { account, bench, machine, request, droplet, records } = await made(DNS);
    await account.removeDroplet(droplet);
    const heir = Object.assign(account.addDroplet("heir"), { networks: droplet.networks });
    const { kept } = await bench.undo(request, { token: undefined, machineId: machine.id, rollback: false });
    expect([records().length, kept, request.journal.resources]).toEqual([
      1,
      [expect.stringContaining(`${heir.id}`)],
      [],
    ]);
  });
});

describe("edits", () => {
  test("observe agrees with the settings that made it, and shows what differs from others", async () => {
    const settings = { image: "12 x64", size: "S-1vcpu-1gb", location: "New York 3", ipv6: true, tags: ["Web"] };
    const { bench, machine } = await made(settings);
    const observe = async (extra) => bench.driver.observe(machine, await bench.spec("web", extra), bench.signal);
    expect(await observe(settings)).toEqual(settings);
    const others = { image: "golden", size: "s-2vcpu-2gb", location: "ams3", monitoring: true, tags: ["web", "new"] };
    expect(await observe(others)).toEqual({
      image: "debian-12-x64",
      size: "s-1vcpu-1gb",
      location: "nyc3",
      monitoring: false,
      tags: ["web"],
    });
    expect(Object.keys(definition.settings.shape)).toEqual(
      expect.arrayContaining(Object.values(bench.driver.settingKinds).flat()),
    );
  });

  test("retag sets the new tags, removes the dropped ones, and leaves other people's", async () => {
    const before = { tags: ["old", "Stays"] };
    const { account, bench, machine, droplet } = await made(before);
    droplet.tags.push(account.spelling("billing"));
    await bench.driver.retag(machine, await bench.spec("web", { tags: ["stays", "new"] }), before, bench.signal);
    expect(droplet.tags.filter((tag) => !tag.startsWith("saltern:")).sort()).toEqual(["Stays", "billing", "new"]);
  });
});

describe("ways in which DigitalOcean is known to differ from a tidy API", () => {
  test.each([
    [{}, []],
    [{ deploy: false, ssh_key_name: "deploy" }, []],
    [{ deploy: false }, ["missing-setting"]],
    [{ key_filename: import.meta.filename }, ["missing-setting"]],
    [{ ipv6: true, monitoring: true }, ["unavailable", "unavailable"]],
  ])("a custom image is refused by the check just where the API would refuse it (case %#)", async (settings, codes) => {
    const { account, bench } = await ocean();
    account.addKey("deploy", publicKey("deploy"));
    const request = await bench.request("web", { image: "imported", ...settings });
    expect((await bench.driver.check(request.spec, bench.signal)).map(({ code }) => code)).toEqual(codes);
    expect(
      await bench.create(request).then(
        () => 202,
        ({ status }) => status,
      ),
    ).toBe(codes.length > 0 ? 422 : 202);
  });

  test("the key made for a droplet stays until the first login", async () => {
    const { account, bench, machine, request } = await made();
    expect(account.keys).toMatchObject([{ public_key: request.loginKey }]);
    await bench.driver.afterLogin(machine, request.journal, bench.signal);
    expect(account.keys).toEqual([]);
  });

  test("if there was no login, it goes with the droplet, also on a runner with no records", async () => {
    const { account, bench, machine, request } = await made();
    account.addKey("theirs", publicKey("theirs"));
    await bench.reopen();
    await bench.undo(request, { machine, rollback: false, journal: new MemoryJournal() });
    expect(account.keys).toMatchObject([{ name: "theirs" }]);
  });

  test.each([undefined, "drop-reply"])("a reserved IP whose actions never show is moved (fault: %s)", async (fault) => {
    const { fake, account, droplet, run } = await made({}, { hideIpActions: true });
    const reserved = account.addReservedIp(droplet.region);
    if (fault) fake.fail("POST /reserved_ips/*/actions", fault);
    const { action } = await run("assign_reserved_ip", { reserved_ip: reserved.ip, droplet_id: `${droplet.id}` });
    expect([action.status, reserved.droplet]).toEqual(["completed", droplet]);
    await run("unassign_reserved_ip", { reserved_ip: reserved.ip });
    expect(reserved.droplet).toBeNull();
  });
});
