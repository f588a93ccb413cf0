import { once } from "node:events";
import { cpSync, readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { connect } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { startDigitalOcean } from "../../lab/digitalocean.js";
import { BRIDGE_ADDRESS, CHECKOUT, runCli, succeed, tempDir, testWith, writeTree } from "../../lab/index.js";
import { deployScript, startMaster } from "../../lab/salt.js";
import { QUICK } from "./bench.js";

/** The shipped example, with `settings` laid over its provider. */
function example(account, settings = {}) {
  const dir = tempDir();
  cpSync(join(CHECKOUT, "profiles/digitalocean"), dir, { recursive: true });
  const own = Object.entries({ api_root: account.provider.api_root, ...QUICK, ...settings });
  const shipped = readFileSync(join(dir, "cloud.providers"), "utf8").replace(/ {2}minion:\n.*\n/, "");
  writeTree(dir, {
    "cloud.providers": shipped + own.map(([key, value]) => `  ${key}: ${JSON.stringify(value)}\n`).join(""),
  });
  account.domains.set("example.com", []);
  const env = { DIGITALOCEAN_TOKEN: account.token, SALTERN_STATE_DIR: join(dir, "state") };
  return {
    async saltern(args: string, more = {}) {
      const run = await runCli(["-c", dir, "--out", "json", "-l", "debug", ...args.split(" ")], {
        env: { ...env, ...more },
      });
      expect(run.stdout + run.stderr).not.toContain(account.token);
      return { ...run, result: run.stdout ? JSON.parse(run.stdout) : undefined };
    },
    stored: () =>
      readdirSync(env.SALTERN_STATE_DIR, { recursive: true, withFileTypes: true })
        .filter((entry) => entry.isFile())
        .map((entry) => readFileSync(join(entry.parentPath, entry.name), "utf8"))
        .join("\n"),
  };
}

async function withMaster(script: string) {
  const [fake, master] = await Promise.all([
    startDigitalOcean({ hosts: true }),
    startMaster({ interface: BRIDGE_ADDRESS }),
  ]);
  const salt = { minion: master.minion, master_access: master.access, keysize: 2048 };
  const path = join(tempDir({ "deploy.sh": script }), "deploy.sh");
  return { fake, master, account: fake.account, ...example(fake.account, { ...salt, script: path }) };
}

testWith("root")("-p makes a verified minion though a reply is lost, and -d leaves nothing", async () => {
  const { fake, account, master, saltern, stored } = await withMaster(deployScript());
  fake.fail("POST /droplets", "drop-reply");
  const made = await saltern("-p public web1.example.com");
  expect(made.code, made.stderr).toBe(0);
  const [droplet, ...others] = account.droplets;
  expect(made.result).toMatchObject({ "web1.example.com": { id: droplet.id, deployed: true, verified: "ping" } });
  expect(made.stderr).toContain("POST /droplets");
  expect([others, account.keys, master.acceptedKeys()]).toEqual([[], [], ["web1.example.com"]]);
  expect(account.domains.get("example.com")).toMatchObject([{ type: "A" }, { type: "AAAA" }]);
  expect(stored()).toContain("PRIVATE KEY");

  const destroyed = await saltern("-d -y web1.example.com");
  expect(destroyed.code, destroyed.stderr).toBe(0);
  expect([account.droplets, account.domains.get("example.com"), master.acceptedKeys()]).toEqual([[], [], []]);
  expect(stored()).not.toMatch(new RegExp(`PRIVATE KEY|${account.token}`));
});

testWith("root")("a failed bootstrap leaves no droplet, record or key", async () => {
  const { account, master, saltern } = await withMaster("#!/bin/sh\necho no packages; exit 3");
  const { code, result } = await saltern("-p public web1.example.com");
  expect(result["web1.example.com"]).toMatchObject({ Error: expect.stringContaining("no packages"), left_behind: [] });
  const left = [account.droplets, account.keys, account.domains.get("example.com"), master.acceptedKeys()];
  expect([code, left.flat()]).toEqual([1, []]);
});

test("a runner with no records reaps by the tags, and spares what has none", async () => {
  const { account } = await startDigitalOcean();
  account.addDroplet("theirs");
  const made = await example(account, { deploy: false, ttl: "0s" }).saltern("-p small old");
  expect(made.code, made.stderr).toBe(0);
  await example(account, { deploy: false }).saltern("-p throwaway young");
  const { saltern } = example(account, { deploy: false });
  const reaped = await saltern("reap -y");
  expect(reaped.code, reaped.stderr).toBe(0);
  expect(Object.keys((await saltern("-Q")).result.ocean.digitalocean).sort()).toEqual(["theirs", "young"]);
});

test("HTTPS_PROXY and NO_PROXY are followed, and a certificate is checked", async () => {
  const dir = tempDir();
  const [key, cert] = [join(dir, "key"), join(dir, "cert")];
  const request = "req -x509 -newkey ed25519 -nodes -subj /CN=fake -addext subjectAltName=IP:127.0.0.1";
  await succeed("openssl", [...request.split(" "), "-keyout", key, "-out", cert]);
  const fake = await startDigitalOcean({ tls: { key: readFileSync(key), cert: readFileSync(cert) } });
  const { host, port } = new URL(fake.url);
  const tunnels = [];
  const proxy = createServer().on("connect", ({ url }, client) => {
    tunnels.push(url);
    const server = connect(Number(port), "127.0.0.1", () => client.write("HTTP/1.1 200 OK\r\n\r\n"));
    for (const socket of [client, server]) socket.on("error", () => socket.destroy());
    client.pipe(server).pipe(client);
  });
  onTestFinished(() => void proxy.close());
  await once(proxy.listen(0, "127.0.0.1"), "listening");

  const { saltern } = example(fake.account, { api_timeout: 1 });
  const through = (NO_PROXY: string, NODE_EXTRA_CA_CERTS?: string) => {
    const others = { https_proxy: undefined, no_proxy: undefined, npm_config_https_proxy: undefined };
    const HTTPS_PROXY = `http://127.0.0.1:${proxy.address().port}`;
    return saltern("--list-locations ocean", { ...others, HTTPS_PROXY, NO_PROXY, NODE_EXTRA_CA_CERTS });
  };
  expect([(await through("127.0.0.1", cert)).code, tunnels]).toEqual([0, []]);
  const { result } = await through("", cert);
  expect([result.ocean.digitalocean["Amsterdam 3"].slug, tunnels]).toEqual(["ams3", [host]]);
  expect(await through("")).toMatchObject({ code: 1, stderr: expect.stringContaining("certificate") });
  expect(fake.requests).toHaveLength(2);
});
