import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { labelsOf, labelTags } from "../../../src/drivers/digitalocean/tags.js";
import { MemoryJournal } from "../../../src/testing.js";
import { VPCS } from "../../lab/digitalocean.js";
import { loginKey } from "../../lab/host.mjs";
import { ocean, publicKey } from "./bench.js";

const DNS = { create_dns_record: true, ipv6: true };

test("a droplet gets what its settings ask for, and the event leaves out the user data", async () => {
  const { account, bench } = await ocean();
  const keys = ["deploy", "on call laptop", "unused"].map((name) => account.addKey(name, publicKey(name)));
  const request = await bench.request("web1", {
    image: "golden",
    size: "S-1VCPU-2GB",
    location: "Amsterdam 3",
    ssh_key_names: ["deploy, on call laptop"],
    ssh_key_file: "/keys/deploy",
    ssh_interface: "private",
    tags: ["env:Prod"],
    vpc_uuid: VPCS[1].id,
    backups_enabled: true,
    monitoring: true,
    userdata: "#cloud-config",
  });
  const events = [];
  const machine = await bench.create({ ...request, announce: (...event) => events.push(event) });
  expect(account.droplets).toMatchObject([
    {
      image: { id: 901 },
      size_slug: "s-1vcpu-2gb",
      region: { slug: "ams3" },
      features: ["backups", "monitoring"],
      tags: ["env:Prod", `saltern:token:${request.labels.token}`, `saltern:id:${machine.id}`],
    },
  ]);
  const publicKeys = [keys[0].public_key, keys[1].public_key];
  expect(account.insides.get(Number(machine.id))).toMatchObject({ userData: "#cloud-config", publicKeys });
  expect(bench.driver.access(machine, request.spec)).toMatchObject({
    host: expect.stringMatching(/^10\./),
    usernames: ["root"],
    keyFile: "/keys/deploy",
  });
  expect(events).toMatchObject([["requesting", "requesting instance", { name: "web1", vpc_uuid: VPCS[1].id }]]);
  expect(JSON.stringify(events)).not.toContain("cloud-config");
});

test("any labels make tags that DigitalOcean takes, and come back whatever case it gives them", () => {
  const value = fc.string({ unit: "grapheme", minLength: 1, maxLength: 255, size: "max" });
  const labels = fc.record({ profile: value, minionId: value, expires: fc.nat() });
  const property = fc.property(labels, (given) => {
    const tags = labelTags(given);
    for (const tag of tags) expect(tag).toMatch(/^[\w:-]{1,255}$/);
    expect(labelsOf(tags.map((tag) => tag.toUpperCase()).reverse())).toEqual({ ...given });
  });
  fc.assert(property, { seed: 4, numRuns: 30 });
  expect(labelsOf(["web", "saltern:expires:soon", "saltern:minion-id:web1_2eexample_2ecom"])).toEqual({
    minionId: "web1.example.com",
  });
});

describe("the check", async () => {
  const { keyFile } = await loginKey();
  test.each([
    ["web_1", {}, "bad-name"],
    ["web-", {}, "bad-name"],
    ["web", { tags: ["v1.2"] }, "bad-tag"],
    ["web", { tags: ["Saltern:expires:1"] }, "bad-tag"],
    ["web", { image: "" }, "missing-setting"],
    ["web", { image: "../droplets" }, "unknown-image"],
    ["web", { image: "nightly" }, "ambiguous-name"],
    ["web", { image: "903" }, undefined],
    ["web", { image: "golden", size: "s-1vcpu-2gb" }, "unavailable"],
    ["web", { image: "golden", location: "ams3" }, "disk-too-small"],
    ["web", { size: "gpu-h100x1-80gb" }, "unavailable"],
    ["web", { location: "nyc2" }, "unavailable"],
    ["web", { location: "Atlantis" }, "unknown-region"],
    ["web", { ssh_key_name: "nobody" }, "unknown-ssh-key"],
    ["web", { ssh_key_file: keyFile }, "missing-setting"],
    ["web", { ssh_key_file: `${keyFile}.gone`, userdata: "x" }, "key-file-missing"],
    ["web", { ssh_key_file: `${keyFile}.pub`, userdata: "x" }, "key-file-invalid"],
    ["web", { vpc_uuid: VPCS[1].id }, "unknown-vpc"],
    ["web", { userdata: "é".repeat(33_000) }, "userdata-too-large"],
    ["web", DNS, "missing-setting"],
    ["web.example.org", DNS, "unknown-domain"],
    ["web", { personal_access_token: "another" }, "ignored-key"],
  ])("case %#: %s", async (name, settings, code) => {
    const { bench, fake } = await ocean();
    const problems = await bench.driver.check(await bench.spec(name, settings), bench.signal);
    expect(problems.map((problem) => problem.code)).toEqual(code ? [code] : []);
    expect(fake.requests.filter(({ operation }) => !operation.startsWith("GET"))).toEqual([]);
  });
});

describe("one request, one machine", () => {
  const faults = ["drop-request", "drop-reply", { status: 500 }, { status: 502, after: true }, { status: 429 }];
  test.each(faults)("when each POST first meets %j, and new things show late", async (fault) => {
    const { fake, account, make, names, records } = await ocean({ lagMs: 60 });
    for (const path of ["/droplets", "/account/keys", "/domains/*/records"]) fake.fail(`POST ${path}`, fault);
    const machine = await make("web.example.com", { create_dns_record: true });
    expect([names(), records(), account.keys]).toEqual([["web.example.com"], [`web A ${machine.publicIps[0]}`], []]);
    expect(account.insides.size).toBe(1);
  });

  test("a GPU droplet is found after a lost reply", async () => {
    const { fake, account, make } = await ocean();
    fake.fail("POST /droplets", "drop-reply");
    await make("gpu1", { size: "gpu-h100x1-80gb", location: "tor1" });
    expect(account.insides.size).toBe(1);
  });

  test("a request that is carried out after it was given up for lost loses its droplet", async () => {
    const { fake, account, make } = await ocean();
    fake.fail("POST /droplets", { status: 504 });
    const second = fake.hold("POST /droplets");
    const making = make("web");
    account.addDroplet("web", { tags: (await second.arrived).body.tags });
    second.release();
    const { id } = await making;
    expect(account.droplets.map((droplet) => `${droplet.id}`)).toEqual([id]);
  });

  test("nothing is sent again while the first request cannot be looked for", async () => {
    const { fake, make } = await ocean({}, { api_timeout: 0.2 });
    fake.fail("POST /droplets", "drop-reply");
    fake.fail("GET /droplets", { status: 503 }, Infinity);
    await expect(make("web")).rejects.toMatchObject({ code: "outcome-unknown" });
    expect(fake.count("POST /droplets")).toBe(1);
  });
});

describe.each(["POST /account/keys", "POST /droplets", "DELETE /account/keys/*", "POST /domains/*/records"])(
  "an interrupt while the reply to %s is on its way",
  (operation) => {
    async function interrupted() {
      const world = await ocean({ lagMs: 60 }, { consistency_timeout: 3 });
      const request = await world.bench.request("web.example.com", DNS);
      const [held, interrupt] = [world.fake.hold(operation, { reply: true }), new AbortController()];
      held.arrived.then(() => interrupt.abort(new Error("interrupted")));
      await expect(world.createAndLogIn({ ...request, signal: interrupt.signal })).rejects.toThrow("interrupted");
      await world.bench.reopen();
      return { ...world, request };
    }

    test("is rolled back to nothing", async () => {
      const { bench, request, account, records } = await interrupted();
      expect((await bench.undo(request)).leftBehind).toEqual([]);
      expect([account.droplets, account.keys, records(), request.journal.resources]).toEqual([[], [], [], []]);
    });

    test("is taken up by a later run", async () => {
      const { createAndLogIn, request, account, records } = await interrupted();
      await createAndLogIn({ ...request, resumed: true });
      expect([...account.insides.values()]).toMatchObject([{ publicKeys: [request.loginKey] }]);
      expect([account.keys, records().length]).toEqual([[], 2]);
    });
  },
);

describe("a create that fails", () => {
  test("on an interrupt while it waits for the rate limit leaves nothing in doubt", async () => {
    const { fake, bench } = await ocean();
    const [request, interrupt] = [await bench.request("web", { deploy: false }), new AbortController()];
    fake.fail("POST /droplets", { status: 429, headers: { "retry-after": "29" } });
    const making = bench.create({ ...request, signal: interrupt.signal });
    await expect.poll(() => bench.events.at(-1)?.type, { timeout: 30_000 }).toBe("notice");
    // As a process that is killed now would leave it.
    expect(request.journal.resources).toEqual([]);
    interrupt.abort(new Error("interrupted"));
    await expect(making).rejects.toThrow("interrupted");
    expect(request.journal.resources).toEqual([]);
  });

  test("on an interrupt while its request is being noted ends only once the note is withdrawn", async () => {
    const { fake, bench } = await ocean();
    const [request, interrupt] = [await bench.request("web", { deploy: false }), new AbortController()];
    const { journal } = request;
    const add = journal.add.bind(journal);
    journal.add = async (entry) => {
      await add(entry);
      interrupt.abort(new Error("interrupted"));
      await sleep(20);
    };
    await expect(bench.create({ ...request, signal: interrupt.signal })).rejects.toThrow("interrupted");
    expect([journal.resources, fake.count("POST /droplets")]).toEqual([[], 0]);
  });

  test("on the quota is not retried, gives the cloud's words, and leaves no key", async () => {
    const { fake, account, bench } = await ocean({ dropletLimit: 0 });
    const request = await bench.request("web");
    await expect(bench.create(request)).rejects.toThrow(/exceed your droplet limit \(HTTP 422, request [\da-f-]{36}\)/);
    expect(request.journal.resources.map(({ kind }) => kind)).toEqual(["ssh-key"]);
    await bench.undo(request);
    expect([fake.count("POST /droplets"), account.keys]).toEqual([1, []]);
  });

  test("inside DigitalOcean is noticed without waiting out the timeout", async () => {
    const { make } = await ocean({ failActions: ["create"] });
    await expect(make("web")).rejects.toMatchObject({ code: "machine-gone" });
  });

  test("to boot in time says what it waited for", async () => {
    const { make } = await ocean({ bootMs: 60_000 });
    await expect(make("web", { wait_for_ip_timeout: 0.1 })).rejects.toThrow(/After 0.1 s, droplet \d+ still is new/);
  });
});

describe("destroy", () => {
  test("lists by id what it could not remove, and finishes when asked again", async () => {
    const { fake, account, bench, records } = await ocean();
    const request = await bench.request("web.example.com", { create_dns_record: true });
    const machine = await bench.create(request);
    fake.fail("DELETE /domains/*/records/*", { status: 403, message: "No scope" });
    const { leftBehind } = await bench.undo(request);
    expect(leftBehind).toEqual([expect.stringContaining(`dns-record web.example.com A ${machine.publicIps[0]}: `)]);
    expect(account.droplets).toEqual([]);
    expect([(await bench.undo(request)).leftBehind, records()]).toEqual([[], []]);
  });

  test("throws if the droplet stays, and leaves its records", async () => {
    const { fake, bench, records } = await ocean();
    const request = await bench.request("web.example.com", DNS);
    await bench.create(request);
    fake.fail("DELETE /droplets/*", { status: 403 });
    await expect(bench.undo(request)).rejects.toThrow("HTTP 403");
    expect(records()).toHaveLength(2);
  });

  async function destroyAll(bench) {
    await bench.reopen();
    for (const machine of await bench.live()) {
      await bench.driver.destroy({ machine, rollback: false, journal: new MemoryJournal(), signal: bench.signal });
    }
  }

  test("removes only the records that point at a droplet that salt-cloud made", async () => {
    const { fake, account, bench, records, names } = await ocean();
    const address = account.addDroplet("web.example.com").networks.v4[1].ip_address;
    account.addDroplet("web.elsewhere.org");
    const spared = ["web A 192.0.2.1", `web TXT ${address}`, `www A ${address}`];
    for (const [name, type, data] of [`web A ${address}`, ...spared].map((line) => line.split(" "))) {
      account.addRecord("example.com", { name, type, data });
    }
    fake.fail("DELETE /droplets/*", "drop-reply");
    await destroyAll(bench);
    expect([names(), records()]).toEqual([[], spared]);
  });

  test("learns a profile's DNS settings from the tags alone", async () => {
    const { account, bench, make, records } = await ocean();
    account.domains.set("lab.example.net", []);
    await make("db1.lab.example.net", { ...DNS, dns_domain: "lab.example.net" });
    await make("db2", { ...DNS, dns_domain: "lab.example.net", dns_hostname: "@" });
    const kept = await make("kept.example.com", { create_dns_record: true, delete_dns_record: false });
    expect(records("lab.example.net").join()).toMatch(/^db1 A .*db1 AAAA .*@ A .*@ AAAA /);
    await destroyAll(bench);
    expect([records("lab.example.net"), records()]).toEqual([[], [`kept A ${kept.publicIps[0]}`]]);
  });

  test("warns, and goes on, if the token may not look for records that the name only suggests", async () => {
    const { fake, account, bench, names } = await ocean();
    account.addDroplet("web.example.com");
    fake.fail("GET /domains/*", { status: 403 });
    await destroyAll(bench);
    expect(names()).toEqual([]);
    expect(bench.events.filter(({ type }) => type === "warning")).toMatchObject([
      { problem: { code: "dns-not-checked" } },
    ]);
  });
});
