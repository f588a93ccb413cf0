// What is particular to salt-api: TLS, proxies, logins, permissions and failures that come under HTTP 200.
import { once } from "node:events";
import { existsSync } from "node:fs";
import { createServer } from "node:http";
import { connect } from "node:net";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from "vitest";
import { parse } from "yaml";
import { BRIDGE_ADDRESS, CHECKOUT, freePort, succeed, tempDir, testWith, writeTree } from "../lab/index.js";
import { eventually, keyPair, type LabMaster, SALT_KINDS, startMaster, startMinion, textOf } from "../lab/salt.js";
import { failureOf, open, signal, within } from "./forms.js";

const least = parse(/netapi_enable_clients:[^`]*/.exec(textOf(join(CHECKOUT, "docs/masters.md")))[0]).external_auth.pam
  .saltern;
const TOKEN_SECONDS = { "stand-in": 1, real: 5 };

async function selfSigned() {
  const dir = tempDir();
  const [cert, key] = [join(dir, "cert.pem"), join(dir, "key.pem")];
  const request = "req -x509 -nodes -newkey rsa:2048 -subj /CN=lab -addext subjectAltName=IP:127.0.0.1".split(" ");
  await succeed("openssl", [...request, "-out", cert, "-keyout", key]);
  return { cert, key };
}

const servers = [];
async function serve(handler, host = "127.0.0.1") {
  const server = createServer(handler).listen(0, host);
  servers.push(server);
  await once(server, "listening");
  return Object.assign(server, { url: `http://${host}:${server.address().port}` });
}
afterAll(() => {
  for (const server of servers) server.close().closeAllConnections();
});
afterEach(() => vi.unstubAllEnvs());

describe.each(SALT_KINDS)("%s salt-api", (kind) => {
  let lab: LabMaster;
  let tls: { cert: string; key: string };
  const api = (settings = {}) => open({ api: { ...lab.api, ca: tls.cert, ...settings } });
  beforeAll(async () => {
    tls = await selfSigned();
    const earlier = [{ "@wheel": ["key.list_all", "key.print", "key.gen_accept", "key.delete_dict"] }];
    const users = { earlier, saltern: [".*", "@wheel", "@runner"], keeper: ["@wheel"], pinger: ["test.ping"], least };
    const config = { token_expire: TOKEN_SECONDS[kind], external_auth: { sharedsecret: users } };
    lab = await startMaster({ kind, api: true, tls, config });
  }, 180_000);
  afterAll(() => lab.stop());

  test("its certificate must be signed by `ca` and carry its name", async () => {
    expect(await api().acceptedIds(signal)).toEqual([]);
    for (const settings of [{ ca: undefined }, { url: lab.api.url.replace("127.0.0.1", "localhost") }])
      expect(await failureOf(api(settings).acceptedIds(signal))).toMatch(/^master-unreachable: .*Set `ca`/s);
    expect(await failureOf(api({ ca: "/nowhere.pem" }).acceptedIds(signal))).toContain("Cannot read the `ca`");
  });

  test("HTTPS_PROXY carries it, unless NO_PROXY names it", async () => {
    const tunnels = [];
    const proxy = await serve();
    proxy.on("connect", ({ url }, client) => {
      tunnels.push(url);
      const upstream = connect(Number(url.split(":")[1]), "127.0.0.1", () => client.write("HTTP/1.1 200 OK\r\n\r\n"));
      for (const socket of [client, upstream]) socket.on("error", () => socket.destroy());
      client.pipe(upstream).pipe(client);
    });
    for (const name of ["https_proxy", "no_proxy", "npm_config_https_proxy", "npm_config_proxy"]) vi.stubEnv(name, "");
    vi.stubEnv("HTTPS_PROXY", proxy.url).stubEnv("NO_PROXY", "127.0.0.1");
    await api().acceptedIds(signal);
    expect(tunnels).toEqual([]);
    vi.stubEnv("NO_PROXY", "");
    expect(await api().acceptedIds(signal)).toEqual([]);
    expect(tunnels).toContain(new URL(lab.api.url).host);
    expect(await failureOf(api({ ca: undefined }).acceptedIds(signal))).toContain("Set `ca`");
  });

  test("a wrong password and a missing permission each say so", async () => {
    const refusal = await failureOf(api({ password: "not-the-password" }).acceptedIds(signal));
    expect(refusal).toMatch(/^master-denied: The login of saltern \(eauth sharedsecret\) was refused/);
    const noKeys = await failureOf(api({ username: "pinger" }).key("web1", signal));
    expect(noKeys).toMatch(/^master-denied: pinger may not run key.print/);
    const keeper = api({ username: "keeper" });
    expect(await (await keeper.check({ running: false }, signal)).version(signal)).toBeUndefined();
    expect(await failureOf(keeper.check({ running: true }, signal))).toMatch(/^master-denied: .* test.ping/);
    expect(await failureOf(keeper.fire("tag", {}, signal))).toMatch(/^master-denied: .*`@runner`/s);
  });

  test("a token that has expired is renewed, if there is a login to do it with", async () => {
    const master = api();
    const minion = await startMinion(lab, "web1");
    await eventually(() => master.ping("web1", within(3))).toBe(true);
    await new Promise((resolve) => setTimeout(resolve, TOKEN_SECONDS[kind] * 1000 + 100));
    const asked = [master.acceptedIds(signal), master.ping("web1", within(30))];
    expect(await Promise.all(asked)).toEqual([["web1"], true]);
    expect(await api({ token: "0".repeat(40) }).acceptedIds(signal)).toEqual(["web1"]);
    const tokenOnly = api({ token: "0".repeat(40), username: undefined, password: undefined });
    expect(await failureOf(tokenOnly.acceptedIds(signal))).toMatch(/^master-denied: The token has expired/);
    await minion.stop();
  });

  test("the check finds a missing right to a key function, and changes nothing", async () => {
    const failure = await failureOf(api({ username: "earlier" }).check({ running: false }, signal));
    expect(failure).toMatch(/^master-denied: earlier may not run key.accept_dict/);
    await api().check({ running: false }, signal);
    expect(existsSync(join(lab.root, "var/cache/salt/master/.dfn"))).toBe(false);
  });

  test("the permissions in the docs are enough", async () => {
    const master = api({ username: "least" });
    expect(await (await master.check({ running: true }, signal)).fingerprint("sha256", signal)).toMatch(/^\w\w:/);
    const { publicKey } = await keyPair();
    writeTree(lab.pkiDir, { "minions_pre/short-lived": publicKey });
    await master.accept("short-lived", publicKey, signal);
    await master.fire("salt/cloud/short-lived/created", {}, signal);
    await master.remove("short-lived", ["accepted"], signal);
    expect(lab.acceptedKeys()).not.toContain("short-lived");
  });

  test("with its master stopped, it gives no verdict on a key or a minion", async () => {
    await lab.stop();
    await lab.startApi();
    for (const asked of [api().key("web1", signal), api().ping("web1", within(1))].map(failureOf))
      expect(await asked).toMatch(/^master-unreachable: .*is not running/);
  });
});

describe("what is not a working salt-api", () => {
  const at = (url) => open({ api: { url, token: "lab-token" } });
  const replying = (status, body) => (_request, response) => response.writeHead(status).end(body);
  const wheel = (value) => JSON.stringify({ return: [{ data: { success: true, return: value } }] });

  test.each([
    ["a gateway's error", 502, "<p>Bad gateway</p>"],
    ["a redirect", 302, ""],
    ["a login page", 200, "<html>Sign in</html>"],
    ["a reply that is cut short", 200, '{"return": [{"data": {"success": true'],
    ["no results", 200, '{"return": []}'],
    ["an error as text", 200, '{"return": ["Salt request timed out."]}'],
    ["a result of another shape", 200, wheel("nothing")],
  ])("%s is neither a missing key nor a silent minion", async (_what, status, body) => {
    const master = at((await serve(replying(status, body))).url);
    expect(await failureOf(master.key("web1", signal))).toMatch(/^master-unreachable/);
    expect(await failureOf(master.ping("web1", within(1)))).toMatch(/^master-unreachable/);
  });

  test("a key function that fails under HTTP 200 is a failure", async () => {
    const failed = JSON.stringify({ return: [{ data: { success: false, return: "Exception occurred: disk full" } }] });
    const master = at((await serve(replying(200, failed))).url);
    expect(await failureOf(master.key("web1", signal))).toMatch(/failed to run key.print.*disk full/s);
  });

  test("a key that took the place of ours just before it was accepted is removed again", async () => {
    const [ours, theirs] = [(await keyPair()).publicKey, (await keyPair("other")).publicKey];
    let keys = { minions_pre: { web1: ours } };
    const server = await serve(async (request, response) => {
      const [{ fun }] = await json(request);
      if (fun === "key.accept_dict") keys = { minions: { web1: theirs } };
      if (fun === "key.delete_dict") keys = {};
      response.end(wheel(keys));
    });
    expect(await failureOf(at(server.url).accept("web1", ours, signal))).toMatch(/^key-not-offered/);
    expect(keys).toEqual({});
  });

  test("a key that it reports deleted, and still has, is a failure", async () => {
    const master = at((await serve(replying(200, wheel({ minions: { web1: "KEY" } })))).url);
    expect(await failureOf(master.remove("web1", ["accepted"], signal))).toContain("is still in minions");
  });

  test("a closed port is unreachable, and a password in the address is not shown", async () => {
    const failure = await failureOf(at(`http://ann:in-the-url@127.0.0.1:${await freePort()}`).key("web1", signal));
    expect(failure).toMatch(/^master-unreachable: .*ECONNREFUSED/);
    expect(failure).not.toContain("in-the-url");
  });

  testWith("root")("plain HTTP warns once, except on loopback", async () => {
    const warnings = async (host) => {
      const master = at((await serve(replying(200, wheel({})), host)).url);
      for (const id of ["a", "b"]) await master.key(id, signal);
      return master.events.map(({ problem }) => problem?.code);
    };
    expect([await warnings("127.0.0.1"), await warnings(BRIDGE_ADDRESS)]).toEqual([[], ["plain-http"]]);
  });
});
