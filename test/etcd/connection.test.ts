import { once } from "node:events";
import { createServer } from "node:net";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { defaultProfileName, readProfile, readReturnerSettings } from "../../src/etcd/profile.js";
import { makeCertificates, sharedEtcd, startEtcd } from "../lab/etcd.js";
import { describeWith, freePort, tempDir, testWith } from "../lab/index.js";
import { configWith, etcdIn, etcdOn } from "./support.js";

async function silentServer() {
  const server = createServer((socket) => socket.on("error", () => undefined).unref()).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  return `127.0.0.1:${server.address().port}`;
}

const closedPort = async () => `127.0.0.1:${await freePort()}`;
const failure = (code, words) => ({ code, message: expect.stringContaining(words) });

describe("a server that does not answer", () => {
  test.each([
    ["etcd-unreachable", closedPort, { "etcd.timeout": 60 }],
    ["etcd-timeout", silentServer, {}],
    ["etcd-timeout", silentServer, { "etcd.username": "ci", "etcd.password": "pass-word" }],
  ])("is %s to every call, with its endpoint (case %#)", async (code, start, more) => {
    const endpoint = await start();
    const opts = { "etcd.returner": "shared", state_store: "shared", ext_pillar: [{ etcd: "shared" }] };
    const etcd = await etcdOn({ profile: { "etcd.host": endpoint, "etcd.timeout": 1 } }, more, opts);
    const calls = [etcd.get("/a"), etcd.set("/a", 1), etcd.ls("/"), etcd.rm("/a"), etcd.watch("/a").next()];
    calls.push(etcd.pillar("web1"), etcd.returns.jids(), etcd.importState(), etcd.importReturns());
    const failures = (await Promise.allSettled(calls)).map(({ reason }) => reason);
    expect(failures).toMatchObject(calls.map(() => failure(code, endpoint)));
  });

  test("is given up at once when the signal aborts", async () => {
    const etcd = await etcdOn({ profile: { "etcd.host": await silentServer(), "etcd.timeout": 3600 } });
    await expect(etcd.get("/a", { signal: AbortSignal.timeout(200) })).rejects.toMatchObject({ name: "TimeoutError" });
  });

  testWith("etcd")("is passed over for the next host", async () => {
    const [{ endpoint }] = (await sharedEtcd()).members;
    const hosts = [await closedPort(), await silentServer(), endpoint];
    const etcd = await etcdOn({ profile: { "etcd.host": hosts, "etcd.timeout": 12 } });
    expect(await etcd.set("/a", 1)).toEqual({ changed: true });
  });

  testWith("etcd")("ends a watch that had begun, and serves again once it is back", async () => {
    const server = await sharedEtcd();
    const etcd = await etcdOn(server, { "etcd.timeout": 2 });
    const [member] = server.members;
    const watch = etcd.watch("/b", { onStart: () => member.pause() });
    await expect(watch.next()).rejects.toMatchObject(failure("etcd-timeout", member.endpoint));
    await member.stop();
    await member.start();
    await vi.waitFor(() => etcd.set("/b", 1), 60_000);
    expect(await server.keys("/b")).toEqual(["/b"]);
  });
});

describeWith("etcd")("TLS and passwords", () => {
  test("a password is checked, roles are respected, and a login that went stale is made again", async () => {
    const server = await startEtcd({ password: "0123 s3cret", tls: true });
    const denied = failure("etcd-denied", server.members[0].endpoint);
    const etcd = await etcdOn(server, { "etcd.encode_values": false });
    await etcd.set("/open/a", "one");
    expect(await server.etcdctl(["get", "--print-value-only", "/open/a"])).toBe("one\n");
    await expect((await etcdOn(server, { "etcd.password": "wrong-one" })).get("/a")).rejects.toMatchObject(denied);
    const nobody = await etcdOn(server, { "etcd.username": null, "etcd.password": null });
    await expect(nobody.get("/a")).rejects.toMatchObject(denied);

    await server.etcdctl(["user", "add", "reader:reader-pw"]);
    await server.etcdctl(["role", "add", "reading"]);
    await server.etcdctl(["role", "grant-permission", "reading", "--prefix", "read", "/open/"]);
    await server.etcdctl(["user", "grant-role", "reader", "reading"]);
    const reader = await etcdOn(server, { "etcd.username": "reader", "etcd.password": "reader-pw" });
    expect(await reader.ls("/open")).toEqual({ "/open/a": "one" });
    await expect(reader.set("/open/a", 2)).rejects.toMatchObject(denied);
    await expect(reader.get("/closed")).rejects.toMatchObject(denied);
    await expect(reader.watch("/closed").next()).rejects.toMatchObject(denied);

    await server.members[0].stop();
    await server.members[0].start();
    expect(await etcd.get("/open/a")).toBe("one");
  });

  test("a client certificate is shown, and the server's is checked", async () => {
    const server = await startEtcd({ tls: "mutual" });
    const warnings = vi.spyOn(process, "emitWarning");
    expect(await (await etcdOn(server)).set("/a", 1)).toEqual({ changed: true });
    expect(warnings).not.toHaveBeenCalled();
    const stranger = await makeCertificates(tempDir());
    const get = async (more) => (await etcdOn(server, more)).get("/a");
    const anonymous = { "etcd.client_cert": null, "etcd.client_key": null };
    await expect(get({ "etcd.ca": stranger.ca })).rejects.toMatchObject(failure("etcd-unreachable", "certificate"));
    const underAnotherName = { "etcd.hosts": server.members[0].endpoint.replace("127.0.0.1", "localhost") };
    await expect(get(underAnotherName)).rejects.toMatchObject(failure("etcd-unreachable", "altnames"));
    await expect(get(anonymous)).rejects.toMatchObject({ code: "etcd-unreachable" });
    await expect(get({ ...anonymous, "etcd.ca": null })).rejects.toMatchObject({
      fix: expect.stringContaining("etcd.ca"),
    });
    await expect(get({ "etcd.ca": "/no/such.pem" })).rejects.toThrow("Cannot use etcd.ca /no/such.pem");
    await expect(get({ "etcd.client_key": stranger.key })).rejects.toMatchObject({ name: "ConfigError" });
  });
});

describe("a profile", () => {
  const read = (shared) => readProfile({ opts: { shared } }, "shared");

  test.each([
    [{ driver: "etcd" }, ["127.0.0.1:2379"]],
    [{ "etcd.host": "a, b:1", "etcd.port": "4001" }, ["a:4001", "b:1"]],
    [{ "etcd.hosts": ["::1", "[::1]:7", "https://c/"] }, ["[::1]:2379", "[::1]:7", "c:2379"]],
  ])("%j means %j, with a deadline of 10 s", (written, endpoints) => {
    expect(read(written)).toMatchObject({ endpoints, timeoutMs: 10_000 });
  });

  test.each([
    ["etcd.require_v2", true, "saltern speaks etcd's v3 API only"],
    ["etcd.port", 70000, "a port from 1 to 65535"],
    ["etcd.host", "a b", "host or host:port"],
    ["etcd.username", "ci", "needs etcd.password too"],
    ["etcd.timeout", "soon", "a number of seconds"],
  ])("with %s: %j is refused at that line", async (key, value, words) => {
    const configDir = tempDir({ cloud: `\nshared:\n  ${key}: ${value}\n` });
    await expect(etcdIn(configDir, { profile: "shared" })).rejects.toThrow(
      new RegExp(`cloud:3:\\d+: ${key} .*${words}`),
    );
  });

  test("that is not named is the top level, or else the only one", async () => {
    const a = { "etcd.host": "a" };
    expect(defaultProfileName({ a, "etcd.returner": "a" })).toBe("a");
    expect(defaultProfileName({ a, ...a })).toBeUndefined();
    expect(() => defaultProfileName({ a, b: a })).toThrow("--etcd-profile");
    await expect(etcdIn(configWith({ a }), { profile: "b" })).rejects.toThrow('There is no etcd profile "b"');
  });

  test("for the returner may be split into reading and writing, whose TTL then counts", () => {
    const opts = {
      r: { "etcd.host": "r" },
      w: { "etcd.host": "w", "etcd.ttl": 5 },
      "etcd.returner": "r",
      "etcd.ttl": 9,
    };
    expect(readReturnerSettings({ opts })).toMatchObject({ write: { endpoints: ["r:2379"] }, ttl: 9 });
    expect(readReturnerSettings({ opts: { ...opts, "etcd.returner_write_profile": "w" } })).toMatchObject({
      read: { endpoints: ["r:2379"] },
      write: { endpoints: ["w:2379"] },
      root: "/salt/return",
      ttl: 5,
    });
  });
});
