import { once } from "node:events";
import { createServer } from "node:http";
import { inspect } from "node:util";
import { expect, onTestFinished, test, vi } from "vitest";
import { Account } from "../../../src/drivers/digitalocean/account.js";
import { idTagger } from "../../../src/drivers/digitalocean/tags.js";
import { MemoryJournal } from "../../../src/testing.js";
import { startDigitalOcean } from "../../lab/digitalocean.js";
import { freePort } from "../../lab/index.js";
import { benchFor, ocean, publicKey } from "./bench.js";

const numbered = (count: number, stem = "web") => Array.from({ length: count }, (_, n) => `${stem}${n}`);
const listed = async (bench) => (await bench.live()).map(({ name }) => name);

test("450 droplets are all listed with every ninth request throttled, GPU droplets too", async () => {
  const { fake, account, bench, names } = await ocean({ throttleEvery: 9 });
  for (const name of numbered(448)) account.addDroplet(name);
  account.addDroplet("web0");
  account.addDroplet("gpu", { size: "gpu-h100x1-80gb" });
  for (let round = 0; round < 7; round++) expect(await listed(bench)).toEqual(names());
  expect(fake.requests.filter(({ status }) => status === 429)).toHaveLength(3);
});

test("a deletion between two pages hides no other droplet", async () => {
  const { fake, account, bench, names } = await ocean();
  for (const name of numbered(202)) account.addDroplet(name);
  const remove = fake.onRequest(({ query }) => void (query.page === "2" && remove() && account.droplets.shift()));
  expect(await listed(bench)).toEqual(expect.arrayContaining(names()));
  expect(names()).toHaveLength(201);
});

test("accounts that work side by side never cross", async () => {
  const [one, two] = [await startDigitalOcean({ throttleEvery: 7 }), await startDigitalOcean()];
  const accounts = [one.account, one.addAccount(), two.account];
  const benches = await Promise.all(accounts.map((account) => benchFor(account)));
  const work = benches.flatMap((bench, n) =>
    numbered(6, `a${n}-`).map(async (name, index) => {
      const request = await bench.request(name);
      await bench.create(request);
      if (index > 1) await bench.undo(request);
    }),
  );
  await Promise.all(work);
  expect(accounts.map(({ droplets }) => droplets.map(({ name }) => name).sort())).toEqual(
    [0, 1, 2].map((n) => numbered(2, `a${n}-`)),
  );
  expect([...one.requests, ...two.requests].filter(({ status }) => status === 401)).toEqual([]);
  expect(new Set(await Promise.all(benches.map((bench) => bench.account()))).size).toBe(3);
});

test("100 machines share each question and each poll", async () => {
  const { fake, account, bench } = await ocean({}, { ssh_key_name: "deploy", wait_for_ip_interval: 1 });
  account.addKey("deploy", publicKey("deploy"));
  const requests = await Promise.all(numbered(100).map((name) => bench.request(name)));
  await Promise.all(requests.map(({ spec }) => bench.driver.check(spec, bench.signal)));
  const machines = await Promise.all(requests.map((request) => bench.create(request)));
  const asked = ["GET /images/*", "GET /sizes", "GET /regions", "GET /account/keys", "POST /droplets"];
  expect(asked.map(fake.count)).toEqual([1, 1, 1, 1, 100]);
  expect(fake.count("POST /tags")).toBeLessThan(30);
  const copies = machines.map(({ id }) => account.copyDroplet(id));
  for (const { id } of machines) account.hideFromListings(id);
  expect((await bench.live()).map(({ labels }) => labels)).toEqual(copies.map(() => ({})));
  account.unlisted.clear();
  for (const copy of copies) await account.removeDroplet(copy);
  await Promise.all(machines.map((machine) => bench.driver.actions.stop(machine, {}, bench.signal)));
  await Promise.all(requests.map((request) => bench.undo(request)));
  const polls = ["GET /droplets", "GET /droplets/*", "GET /actions", "GET /actions/*"].map(fake.count);
  // One look at each machine for each of the five waits would be 500.
  expect(polls.reduce((sum, count) => sum + count)).toBeLessThan(200);
  expect(account.droplets).toEqual([]);
});

test("waiting for droplets of an account of 1,000 leaves most of the rate limit alone", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const { signal } = new AbortController();
  const account = new Account({ wait_for_ip_interval: 10, wait_for_ip_timeout: 600 }, () => {});
  const call = vi.spyOn(account, "call").mockResolvedValue(Array.from({ length: 1000 }, (_, id) => ({ id })));
  await account.droplets(signal);
  call.mockClear();
  // One more each second for a minute, and each takes 30 s to boot.
  const lateness = [];
  for (let id = 0; id < 60; id++) {
    const up = performance.now() + 30_000;
    const booted = () => performance.now() >= up && lateness.push(performance.now() - up);
    void account.byId.until("it", `${id}`, booted, account.waiting(AbortSignal.any([signal])));
    await vi.advanceTimersByTimeAsync(1000);
  }
  const requests = call.mock.calls.reduce((sum, [{ pages }]) => sum + (pages ? 5 : 1), 0);
  expect(requests).toBeLessThan(250 / 3);
  await vi.runAllTimersAsync();
  expect(Math.max(...lateness)).toBeLessThanOrEqual(10_000);
});

test("1,000 droplets that are launched at the rate limit share few requests for their id tags", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const account = new Account({ wait_for_ip_interval: 10, wait_for_ip_timeout: 600 }, () => {});
  const call = vi.spyOn(account, "send").mockResolvedValue({});
  const [tag, waits] = [idTagger(account), []];
  for (let id = 0; id < 1000; id++) {
    const launched = performance.now();
    void tag(`${id}`, new AbortController().signal).then(() => waits.push(performance.now() - launched));
    await vi.advanceTimersByTimeAsync(id % 250 === 249 ? 47_500 : 50);
  }
  expect(call.mock.calls.length).toBeLessThan(40);
  // Less than a droplet takes to boot.
  expect([waits.length, Math.max(...waits) < 25_000]).toEqual([1000, true]);
});

test("an https address that speaks plain HTTP is reported as wrong", async () => {
  const { account } = await ocean();
  const api_root = account.provider.api_root.replace("http:", "https:");
  const { driver, signal } = await benchFor(account, { api_root, api_timeout: 0.2 });
  await expect(driver.catalog("sizes", signal)).rejects.toMatchObject({ transient: false, unsure: false });
});

test("when one request is told to wait, the account's others wait too", async () => {
  const { fake, bench } = await ocean();
  const times = [];
  fake.onRequest(() => void times.push(performance.now()));
  fake.fail("GET /sizes", { status: 429, headers: { "retry-after": "1" } });
  const first = bench.driver.catalog("sizes", bench.signal);
  await expect.poll(() => bench.events.length, { timeout: 30_000 }).toBeGreaterThan(0);
  await Promise.all([first, bench.driver.catalog("locations", bench.signal)]);
  expect(times.map((time) => time - times[0] > 990)).toEqual([false, true, true]);
});

test.each([{ perMinute: 1 }, { perHour: 1 }])(
  "at the limit %j the wait is announced, and can be cut",
  async (rateLimits) => {
    const { fake, bench } = await ocean({ rateLimits });
    await bench.driver.catalog("locations", bench.signal);
    const interrupt = new AbortController();
    const asking = bench.driver.catalog("sizes", interrupt.signal);
    await expect
      .poll(() => bench.events.at(-1)?.message, { timeout: 30_000 })
      .toMatch(/rate limit is reached. Waiting \d\d s/);
    interrupt.abort(new Error("interrupted"));
    await expect(asking).rejects.toThrow("interrupted");
    expect(fake.requests.map(({ status }) => status)).toEqual([200, 429]);
  },
);

test("a bad token is not retried, and no token shows in an error or a log", async () => {
  const { fake, account, bench } = await ocean({}, { api_timeout: 0.2 });
  const closed = await benchFor(account, { api_root: `http://127.0.0.1:${await freePort()}/v2`, api_timeout: 0.2 });
  const revoked = await benchFor(account, { personal_access_token: `${account.token}0` });
  const errors = [await revoked.driver.catalog("sizes", bench.signal).catch((error) => error)];
  expect(fake.requests).toHaveLength(1);
  fake.fail("GET /sizes", { status: 500, message: `Bearer ${account.token} broke it` }, Infinity);
  for (const { driver } of [bench, closed]) errors.push(await driver.catalog("sizes", bench.signal).catch((e) => e));
  expect(errors.map(({ code }) => code)).toEqual(["cloud-credentials", "cloud-refused", "cloud-unreachable"]);
  const shown = [errors, bench.events, closed.events, revoked.events];
  expect(inspect(shown, { depth: 20, showHidden: true }) + JSON.stringify(shown)).not.toContain(account.token);
});

test.each([200, 404])("a web page with status %i is not taken for an answer", async (status) => {
  const server = createServer((_request, reply) => reply.writeHead(status).end("<html>")).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  const { account, make } = await ocean();
  const machine = await make("web");
  const { driver, signal } = await benchFor(account, { api_root: `http://127.0.0.1:${server.address().port}` });
  const fault = { fix: expect.stringContaining("api_root") };
  await expect(driver.list([], signal)).rejects.toMatchObject(fault);
  const destroying = driver.destroy({ machine, rollback: true, journal: new MemoryJournal(), signal });
  await expect(destroying).rejects.toMatchObject(fault);
});

test.each([{ personal_access_token: "two words" }, { api_root: "api.example.com/v2" }])(
  "%j is refused before any request",
  async (settings) => {
    await expect(ocean({}, settings)).rejects.toMatchObject({ problems: [{ code: "bad-setting" }] });
  },
);
