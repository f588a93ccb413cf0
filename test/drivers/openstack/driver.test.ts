import { readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { BRIDGE_ADDRESS, succeed, tempDir, testWith } from "../../lab/index.js";
import { startOpenStack } from "../../lab/openstack.js";
import { deployScript, startMaster } from "../../lab/salt.js";
import { benchFor, example, inventory, NOTHING, scenarios } from "./scenarios.js";

const QUICK = { wait_for_ip_interval: 0.02, consistency_timeout: 0.2, wait_for_ip_timeout: 60 };
let shared;
beforeAll(async () => {
  shared = await startOpenStack();
});
scenarios(() => shared, QUICK);

async function fresh(settings = {}) {
  const fake = await startOpenStack();
  return { fake, bench: await benchFor({ ...fake.provider, ...QUICK, ...settings }) };
}

test("lost replies and an expired token still make one of each thing", async () => {
  const { fake, bench } = await fresh();
  for (const path of ["os-keypairs", "servers", "floatingips", "servers/*/metadata", "servers/*/action"])
    fake.fail(`POST /${path}`, "drop-reply");
  const request = await bench.request("vm");
  const machine = await bench.create(request);
  for (const token of [...fake.tokens].slice(1)) fake.tokens.delete(token);
  expect(await bench.driver.actions.stop(machine, {}, bench.signal)).toMatchObject({ state: "SHUTOFF" });
  expect(await inventory(fake)).toEqual({ ...NOTHING, servers: ["vm"], addresses: machine.summary.floating_ips });
  for (const path of ["servers", "floatingips"]) fake.fail(`DELETE /${path}/*`, "drop-reply");
  expect([(await bench.undo(request)).leftBehind, await inventory(fake)]).toEqual([[], NOTHING]);
});

test("a rollback during the build waits for the volume, and an address that cannot be released is listed", async () => {
  const { fake, bench } = await fresh({ boot_from_volume: true, api_timeout: 0 });
  const interrupt = new AbortController();
  fake.project.buildMs = 300;
  const stop = fake.onRequest(
    ({ operation }) => void (operation === "GET /servers/*" && interrupt.abort(new Error("interrupted"))),
  );
  const early = await bench.request("early");
  await expect(bench.create({ ...early, signal: interrupt.signal })).rejects.toThrow("interrupted");
  stop();
  expect([(await bench.undo(early)).leftBehind, await inventory(fake)]).toEqual([[], NOTHING]);

  const request = await bench.request("vm");
  const [address] = (await bench.create(request)).summary.floating_ips;
  fake.fail("DELETE /floatingips/*", { status: 500 });
  expect((await bench.undo(request)).leftBehind).toEqual([expect.stringContaining(`floating-ip ${address}`)]);
  expect([(await bench.undo(request)).leftBehind, await inventory(fake)]).toEqual([[], NOTHING]);
});

test("a rollback deletes a volume that Cinder failed to fill, which the server does not list", async () => {
  const { fake, bench } = await fresh({ boot_from_volume: true });
  fake.project.volumesFail = true;
  const request = await bench.request("vm");
  await expect(bench.create(request)).rejects.toThrow("did not finish being created");
  expect([(await bench.undo(request)).leftBehind, await inventory(fake)]).toEqual([[], NOTHING]);
});

test("machines made side by side do not take one spare address from each other", async () => {
  const { fake, bench } = await fresh({ reuse_ips: true });
  await fake.member("network", "POST", "/v2.0/floatingips", {
    floatingip: { floating_network_id: fake.project.networks[0].id },
  });
  const machines = await Promise.all(["a", "b", "c"].map(async (name) => bench.create(await bench.request(name))));
  expect(new Set(machines.flatMap(({ summary }) => summary.floating_ips)).size).toBe(3);
  expect([fake.project.floatingips.length, (await bench.live()).length]).toEqual([3, 3]);
});

test("a proxy's 404 is not taken for a server that is gone", async () => {
  const { fake, bench } = await fresh();
  fake.fail("GET /servers/*", { status: 404, body: "<html>Not Found</html>" });
  await expect(bench.driver.get("some-id", undefined, bench.signal)).rejects.toThrow("404");
  expect(await bench.driver.get("some-id", undefined, bench.signal)).toBeUndefined();
});

test("instance_id adopts a server, once it has the metadata that is waited for", async () => {
  const { fake, bench } = await fresh();
  const server = { id: "theirs", name: "old", status: "ACTIVE", metadata: {} };
  fake.project.servers.push(server);
  const request = await bench.request("new", {
    instance_id: "theirs",
    ssh_host: "192.0.2.1",
    wait_for_metadata: { state: "done" },
  });
  await expect(
    bench.create({ ...request, spec: await bench.spec("new", { ...request.spec.written, wait_for_ip_timeout: 0 }) }),
  ).rejects.toThrow("state=done");
  server.metadata.state = "done";
  expect(await bench.create(request)).toMatchObject({ id: "theirs", labels: request.labels });
  expect(await inventory(fake)).toEqual({ ...NOTHING, servers: ["old"] });
});

test("clouds.yaml is read as people write it, and certificates are checked", async () => {
  const dir = tempDir();
  const [key, cert] = [join(dir, "key"), join(dir, "cert")];
  const request = "req -x509 -newkey ed25519 -nodes -subj /CN=fake -addext subjectAltName=IP:127.0.0.1";
  await succeed("openssl", [...request.split(" "), "-keyout", key, "-out", cert]);
  const fake = await startOpenStack({
    tls: { key: readFileSync(key), cert: readFileSync(cert) },
    password: "0123456789",
  });
  const clouds = `\uFEFFclouds:
  strict: &strict
    auth: {auth_url: "${fake.provider.auth.auth_url}", username: demo, project_name: demo}
    regions: [RegionOne]
    identity_api_version: 3
  trusting: {<<: *strict, cacert: ${cert}}
  careless: {<<: *strict, verify: false}`.replaceAll("\n", "\r\n");
  const secure = `clouds:\n${["strict", "trusting", "careless"].map((name) => `  ${name}: {auth: {password: 0123456789}}\n`).join("")}`;
  const home = tempDir({ "openstack/clouds.yaml": clouds, "openstack/secure.yaml": secure });
  vi.stubEnv("XDG_CONFIG_HOME", home).stubEnv("OS_PROJECT_NAME", "another").stubEnv("OS_CLOUD", "trusting");
  onTestFinished(() => void vi.unstubAllEnvs());
  const live = async (settings) => (await benchFor(settings)).live();
  for (const settings of [{}, { cloud: "careless" }, { cloud: "strict", insecure: true }])
    expect(await live(settings)).toEqual([]);
  await expect(live({ cloud: "strict" })).rejects.toThrow("certificate");
  await expect(live({ cloud: "strikt" })).rejects.toThrow('Did you mean "strict"?');
  await expect(live({ region_name: "RegionOen" })).rejects.toMatchObject({ fix: 'Did you mean "RegionOne"?' });
  await expect(live({ auth: { auth_url: "https://127.0.0.1:9", username: "demo" } })).rejects.toThrow(
    "has no password",
  );
});

testWith("root")(
  "with an openrc, -p makes a verified minion, a failed bootstrap is undone, and -d leaves nothing",
  async () => {
    const [fake, master] = await Promise.all([
      startOpenStack({ hosts: true }),
      startMaster({ interface: BRIDGE_ADDRESS }),
    ]);
    const env = Object.fromEntries(
      Object.entries(fake.provider.auth).map(([key, value]) => [`OS_${key.toUpperCase()}`, value]),
    );
    const files = tempDir({
      "good.sh": deployScript(),
      "bad.sh": "#!/bin/sh\necho no packages; exit 3",
      data: "#cloud-config\n{}\n",
    });
    const settings = {
      ...QUICK,
      minion: master.minion,
      master_access: master.access,
      keysize: 2048,
      userdata: join(files, "data"),
      extra: { adminPass: "a-guest-secret", description: "shown" },
    };
    const saltern = example({ ...settings, script: join(files, "good.sh") }, env);
    const explained = await saltern("--explain -p on-a-volume web1");
    expect(explained.result?.web1.settings.extra, explained.stderr).toEqual({
      adminPass: "********",
      description: "shown",
    });
    const made = await saltern("-p on-a-volume web1");
    expect(made.code, made.stderr).toBe(0);
    expect(made.result.web1).toMatchObject({ deployed: true, verified: "ping", floating_ips: [expect.any(String)] });
    expect(atob(fake.project.insides.get(made.result.web1.id).asked.user_data)).toBe("#cloud-config\n{}\n");
    for (const secret of [env.OS_PASSWORD, ...fake.tokens]) expect(made.stdout + made.stderr).not.toContain(secret);

    const failed = await example({ ...settings, script: join(files, "bad.sh") }, env)("-p small web2");
    expect(failed.result.web2).toMatchObject({ Error: expect.stringContaining("no packages"), left_behind: [] });
    const planned = await saltern("-d --dry-run web1");
    expect(planned.stdout).toContain(`"${made.result.web1.floating_ips[0]}"`);
    const destroyed = await saltern("-d -y web1");
    expect(destroyed.stderr.split(/[\s,]+/)).toContain(made.result.web1.floating_ips[0]);
    expect(destroyed.code, destroyed.stderr).toBe(0);
    expect([await inventory(fake), master.acceptedKeys()]).toEqual([NOTHING, []]);
  },
);

test("an edited size is drift, which replace mends with a server of its own", async () => {
  const fake = await startOpenStack();
  const { driver: _, ...provider } = fake.provider;
  const saltern = example({ ...provider, ...QUICK, deploy: false, ttl: "1h" });
  const { web1: old } = (await saltern("-p small web1")).result;
  expect(fake.project.servers[0].metadata).toHaveProperty(["saltern:expires"]);
  saltern.edit("size: small", "size: large");
  expect((await saltern("status")).stdout).toContain("drift");
  const replaced = await saltern("replace -y web1");
  expect(replaced.code, replaced.stderr).toBe(0);
  expect(fake.project.servers).toMatchObject([
    { id: expect.not.stringMatching(old.id), flavor: { original_name: "large" } },
  ]);
  expect(fake.project.floatingips).toHaveLength(1);
});
