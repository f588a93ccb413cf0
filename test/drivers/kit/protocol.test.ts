// The kit's protocol on clouds unlike the built-in ones, and what plug-ins are promised.
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, describe, expect, test } from "vitest";
import * as z from "zod";
import { CloudError, cloudDriver, patienceSettings, RestClient, withIntent } from "../../../src/drivers/kit/index.js";
import { BUILT_IN } from "../../../src/drivers/registry.js";
import { DriverBench, driverContract, MemoryJournal } from "../../../src/testing.js";
import { CHECKOUT, tempDir } from "../../lab/index.js";

const QUICK = { consistency_timeout: 0.05, wait_for_ip_interval: 0.01 };
const { signal } = new AbortController();

/** Its clones carry their template's labels, start off, and are labelled afterwards. The driver chooses the id. */
function cloningCloud(traits = {}) {
  const machines = new Map();
  const faults = { loseReply: false, crashInSetUp: false };
  let lastId = 0;
  function add(name, labels, id = `${++lastId}`) {
    machines.set(id, { id, name, labels, on: false });
    return id;
  }
  const cloud = {
    title: "Cloner",
    noun: "clone",
    account: "one",
    list: async () => structuredClone([...machines.values()]),
    get: async (id) => structuredClone(machines.get(id)),
    read({ id, name, labels, on }) {
      const [phase, privateIps] = on ? ["running", ["10.0.0.1"]] : ["stopped", []];
      const summary = { id, image: "", size: "", state: phase, public_ips: [], private_ips: privateIps };
      return { id, name, labels, phase, publicIps: [], privateIps, summary, details: {} };
    },
    launch({ spec, intent, remember, signal }) {
      const id = `${++lastId}`;
      remember({ id });
      return withIntent(intent, signal, async () => {
        add(spec.name, { token: "the-template's", id: "template" }, id);
        if (faults.loseReply) throw new CloudError("cloud-unreachable", "No reply.", faults.loseReply);
        return id;
      });
    },
    async setUp(id) {
      if (faults.crashInSetUp) throw new Error("crashed");
      machines.get(id).on = true;
    },
    setLabels: async ({ id }, labels) => void Object.assign(machines.get(id), { labels }),
    remove: async ({ id }) => void machines.delete(id),
    ...traits,
  };
  const definition = {
    name: "cloner",
    settings: z.object(patienceSettings("Cloner")),
    open: async (provider) => cloudDriver(provider, cloud),
  };
  const subject = {
    definition,
    settings: QUICK,
    copy: async ({ id }) => add(machines.get(id).name, machines.get(id).labels),
  };
  return { machines, faults, add, subject, open: () => DriverBench.open({ ...subject, stateDir: "" }) };
}

describe("a cloud that clones first and labels afterwards", () => {
  for (const { name, run } of driverContract(cloningCloud().subject)) test(name, run);

  test("a clone whose reply was lost is found by the id that was noted", async () => {
    const { machines, faults, open } = cloningCloud();
    const bench = await open();
    faults.loseReply = { unsure: true, transient: true };
    const request = await bench.request("web1");
    expect([(await bench.create(request)).labels, machines.size]).toEqual([request.labels, 1]);
  });

  test.each([{ loseReply: { unsure: true } }, { crashInSetUp: true }])(
    "after %j, a clone with no labels is finished or removed",
    async (fault) => {
      const { machines, faults, open } = cloningCloud();
      const bench = await open();
      const [finished, removed] = [await bench.request("web1"), await bench.request("web2")];
      Object.assign(faults, fault);
      for (const request of [finished, removed]) await expect(bench.create(request)).rejects.toThrow();
      Object.assign(faults, { loseReply: false, crashInSetUp: false });
      await bench.reopen();
      await bench.create({ ...finished, resumed: true });
      await bench.undo(removed);
      expect([[...machines.values()], removed.journal.resources]).toMatchObject([
        [{ id: "1", name: "web1", on: true }],
        [],
      ]);
    },
  );

  test("where ids are reused, the machine that has ours now is never touched", async () => {
    const { machines, add, open } = cloningCloud({ reusesIds: true });
    const bench = await open();
    const request = await bench.request("web1");
    const machine = await bench.create(request);
    add("web1", {}, machine.id);
    await expect(bench.driver.relabel(machine, { minionId: "x" }, signal)).rejects.toMatchObject({
      code: "machine-gone",
    });
    for (const how of [{}, { machine }, { machineId: machine.id }]) await bench.undo(request, how);
    expect([...machines.values()]).toMatchObject([{ id: machine.id, labels: {} }]);
  });

  test("a machine that is not the recorded one is refused", async () => {
    const { machines, open } = cloningCloud();
    const bench = await open();
    const machine = await bench.create(await bench.request("web1"));
    const request = { machine, machineId: "7", rollback: false, journal: new MemoryJournal(), signal };
    await expect(bench.driver.destroy(request)).rejects.toMatchObject({ code: "not-destroyed" });
    expect(machines.size).toBe(1);
  });

  test.each([
    [{ setUp: undefined }, "machine-stopped"],
    [{ failure: () => "No valid host was found." }, "machine-failed"],
    [{ address: () => undefined }, "timeout"],
    [{ setUp: undefined, goal: () => "exists" }, undefined],
  ])("a create ends as the machine does (case %#)", async (traits, code) => {
    const bench = await cloningCloud(traits).open();
    const made = bench.create(await bench.request("web1", { wait_for_ip_timeout: 0.05 }));
    expect(
      await made.then(
        () => undefined,
        (error) => error.code,
      ),
    ).toBe(code);
  });
});

async function serve(answer) {
  const server = createServer(async (request, reply) => {
    const [status, body] = answer(request, await text(request));
    reply.writeHead(status).end(JSON.stringify(body));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  servers.push(server);
  return `http://127.0.0.1:${server.address().port}`;
}
const servers = [];
afterAll(() => servers.forEach((server) => void server.close().closeAllConnections()));

describe("the example in the manual", () => {
  async function subject() {
    const all = [];
    const url = await serve(({ method, url, headers }, sent) => {
      const { pathname, searchParams } = new URL(url, "http://acme");
      const [, kind, id, part] = pathname.split("/");
      const [server, page] = [all.find((one) => one.id === id), Number(searchParams.get("page"))];
      if (headers.authorization !== "Bearer right-token") return [401, { error: { code: "denied", text: "Who?" } }];
      if (kind === "me") return [200, { project_id: "p1" }];
      if (method === "POST")
        return [
          201,
          all[all.push({ ...JSON.parse(sent), id: `${all.length + 1}`, state: "up", ips: ["192.0.2.1"] }) - 1],
        ];
      if (!id) return [200, { servers: all.slice(page, page + 5), next: page + 5 < all.length ? page + 5 : null }];
      if (!server) return [404, { error: { code: "no_such" } }];
      if (method !== "GET") Object.assign(server, part ? { tags: JSON.parse(sent) } : { state: "deleted" });
      return [200, server];
    });
    const page = readFileSync(join(CHECKOUT, "docs/drivers/plug-ins.md"), "utf8");
    const source = /```js\n(import \{ cloudDriver.*?)```/s.exec(page)[1].replace("https://api.acme.example/v1", url);
    const file = join(
      tempDir({ "acme.js": source.replace('"zod"', JSON.stringify(join(CHECKOUT, "node_modules/zod/index.js"))) }),
      "acme.js",
    );
    const { default: definition } = await import(file);
    return { definition, settings: { ...QUICK, token: "right-token" }, refusedSettings: { token: "wrong-token" } };
  }
  let made: ReturnType<typeof subject>;
  for (const { name, run } of driverContract(() => (made ??= subject()))) test(name, run);
});

test("a REST client logs in again once when its session has ended, and sends a form as a form", async () => {
  const seen = [];
  const url = await serve(({ headers }, body) => {
    seen.push([headers.cookie, headers["content-type"], body].join(" "));
    return [headers.cookie === "2" ? 200 : 401, {}];
  });
  let session = 1;
  const [headers, onExpired] = [() => ({ cookie: `${session}` }), () => session++];
  const api = new RestClient({ title: "It", url, apiMs: 0, report() {}, readError: () => ({}), headers, onExpired });
  const post = () => api.json("POST", "/", { signal, body: new URLSearchParams({ a: "b c" }) });
  await post();
  expect(seen).toEqual([1, 2].map((cookie) => `${cookie} application/x-www-form-urlencoded a=b+c`));
  session++;
  await expect(post()).rejects.toMatchObject({ code: "cloud-credentials" });
  expect(seen).toHaveLength(4);
});

// The other two make no machines in a cloud: they are made of saltern's own records, SSH server and stand-in Salt.
test.each(BUILT_IN.filter((name) => name !== "saltify" && name !== "sandbox"))(
  "%s uses only what a plug-in can import",
  (name) => {
    const folder = join(CHECKOUT, "src/drivers", name);
    const outside = readdirSync(folder).flatMap(
      (file) => readFileSync(join(folder, file), "utf8").match(/"\.\.\/[^"]*\.js"/g) ?? [],
    );
    expect([...new Set(outside)]).toEqual(['"../kit/index.js"']);
  },
);
