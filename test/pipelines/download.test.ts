// The proxy takes every tunnel to a server of the test's own, which has a certificate for the release site.
import { createHash } from "node:crypto";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createServer as createProxy } from "node:http";
import { createServer } from "node:https";
import { connect } from "node:net";
import { join } from "node:path";
import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { project, saltifyProject } from "../fleet/support.js";
import { describeWith, startHost } from "../lab/index.js";
import { deployScript } from "../lab/salt.js";
import { selfSigned } from "./support.js";

const RELEASE = "/saltstack/salt-bootstrap/releases/download/v2024.12.12/bootstrap-salt.sh";
const SCRIPT = `${deployScript()}\necho this is the pinned release\n`;
const DIGEST = createHash("sha256").update(SCRIPT).digest("hex");

// Only where there is no route out, so that a download that passed the proxy by would reach nobody.
describeWith("root")("the bootstrap download", () => {
  const [tunnels, asked, servers] = [[], [], []];
  let env;
  let direct;

  async function listen(server) {
    servers.push(server);
    await once(server.listen(0, "127.0.0.1"), "listening");
    return server.address().port;
  }

  beforeAll(async () => {
    const { cert, key } = await selfSigned("DNS:github.com,DNS:assets.example,DNS:localhost");
    const site = createServer({ cert: readFileSync(cert), key: readFileSync(key) }, ({ url }, reply) => {
      asked.push(url);
      if (url === RELEASE) reply.writeHead(302, { location: "https://assets.example/script" }).end();
      else if (url === "/script") reply.end(SCRIPT);
      else if (url === `${RELEASE}.sha256`) reply.end(`${DIGEST}  bootstrap-salt.sh\n`);
      else reply.writeHead(404).end();
    });
    const port = await listen(site);
    const proxy = createProxy().on("connect", ({ url }, client) => {
      tunnels.push(url);
      const upstream = connect(port, "127.0.0.1", () => client.write("HTTP/1.1 200 OK\r\n\r\n"));
      for (const socket of [client, upstream]) socket.on("error", () => socket.destroy());
      client.pipe(upstream).pipe(client);
    });
    const unset = ["https_proxy", "no_proxy", "NO_PROXY"].map((name) => [name, undefined]);
    const HTTPS_PROXY = `http://127.0.0.1:${await listen(proxy)}`;
    env = { ...Object.fromEntries(unset), HTTPS_PROXY, NODE_EXTRA_CA_CERTS: cert };
    direct = `https://localhost:${port}/script`;
  });
  beforeEach(() => {
    tunnels.length = asked.length = 0;
  });
  afterAll(() => {
    for (const server of servers) server.close().closeAllConnections();
  });

  async function update(cloud, more = {}) {
    const { start, dir } = project({ cloud });
    const result = await start(["-u"], { ...env, ...more });
    return { ...result, written: existsSync(join(dir, "cloud.deploy.d/bootstrap-salt.sh")) };
  }

  test("bootstrap_version is fetched through HTTPS_PROXY, redirect and all, and runs on the host", async () => {
    const profile = { script: "bootstrap-salt", bootstrap_version: "2024.12.12" };
    const { start } = await saltifyProject(await startHost(), profile);
    const { code, stdout, stderr } = await start(["-p", "host", "web1"], env);
    expect(code, stderr).toBe(0);
    expect(JSON.parse(stdout).web1.verified).toBe("ping");
    expect(stderr).toContain("this is the pinned release");
    expect(asked.toSorted()).toEqual([RELEASE, `${RELEASE}.sha256`, "/script"]);
    expect(new Set(tunnels)).toEqual(new Set(["github.com:443", "assets.example:443"]));
  }, 240_000);

  test("NO_PROXY passes the proxy by", async () => {
    const result = await update({ bootstrap_script_url: direct, bootstrap_sha256: DIGEST }, { NO_PROXY: "localhost" });
    expect(result, result.stderr).toMatchObject({ code: 0, written: true });
    expect([tunnels, asked]).toEqual([[], ["/script"]]);
  });

  test("a mirror that publishes no digest needs bootstrap_sha256", async () => {
    const result = await update({ bootstrap_script_url: direct });
    expect(result).toMatchObject({ code: 1, written: false, stderr: expect.stringContaining("Set bootstrap_sha256") });
  });

  test.each([
    ["a release that does not exist", { bootstrap_version: "v1.2" }, {}, /v1\.2.*HTTP 404.*bootstrap_version/s],
    ["another digest", { bootstrap_version: "v2024.12.12", bootstrap_sha256: "0".repeat(64) }, {}, new RegExp(DIGEST)],
    ["an unknown certificate", {}, { NODE_EXTRA_CA_CERTS: undefined }, /self-signed certificate/],
    ["a proxy that is down", {}, { HTTPS_PROXY: "http://ci:proxy-pw@127.0.0.1:9" }, /through the proxy 127\.0\.0\.1:9/],
  ])("%s is refused", async (_, cloud, more, words) => {
    const result = await update(cloud, more);
    expect(result).toMatchObject({ code: 1, written: false, stderr: expect.stringMatching(words) });
    expect(result.stdout + result.stderr).not.toContain("proxy-pw");
  });
});
