import { once } from "node:events";
import { existsSync, readFileSync, statSync } from "node:fs";
import { createServer } from "node:http";
import { connect } from "node:net";
import { join } from "node:path";
import { createServer as createTlsServer } from "node:tls";
import { expect, onTestFinished, test } from "vitest";
import { IMAGE, startEc2 } from "../../lab/ec2.js";
import { BRIDGE_ADDRESS, CHECKOUT, describeWith, loginKey, runCli, succeed, tempDir } from "../../lab/index.js";
import { deployScript, startMaster } from "../../lab/salt.js";

/** A configuration folder, and the command on it. JSON is YAML. */
function configure({ providers, profiles = {}, main = {}, files = {} }) {
  const dir = tempDir({
    cloud: JSON.stringify({ ...main, state_dir: tempDir() }),
    "cloud.providers": JSON.stringify(providers),
    "cloud.profiles": JSON.stringify(profiles),
    ...files,
  });
  return async (line: string, env = {}) => {
    const run = await runCli(["-c", dir, "-y", "--out", "json", ...line.split(" ")], { env });
    return { ...run, result: run.stdout ? JSON.parse(run.stdout) : undefined };
  };
}

async function succeeds(running) {
  const run = await running;
  expect(run.code, run.stdout + run.stderr).toBe(0);
  return run.result;
}

describeWith("root", "moto")("from a profile to a minion", () => {
  async function setUp(profile = {}) {
    const [ec2, master] = await Promise.all([startEc2({ hosts: true }), startMaster({ interface: BRIDGE_ADDRESS })]);
    const saltern = configure({
      main: { minion: master.minion, master_access: master.access, keysize: 2048 },
      providers: { aws: ec2.provider },
      profiles: { web: { provider: "aws", script: "install", ...ec2.profile, ...profile } },
      files: { "cloud.deploy.d/install.sh": deployScript() },
    });
    return { ec2, master, saltern };
  }

  test("-p verifies it over SSH with a key of its own making, and -d leaves nothing", async () => {
    const { ec2, master, saltern } = await setUp({ host_key_policy: "strict", ttl: "2h" });
    ec2.lose("RunInstances");
    ec2.throttle("DescribeInstances");
    const creating = saltern("-l trace -p web web1");
    const { web1 } = await succeeds(creating);
    const [instance, ...others] = await ec2.instances();
    expect(others).toEqual([]);
    expect(web1).toMatchObject({
      deployed: true,
      verified: "ping",
      id: instance.id,
      public_ips: instance.publicAddress,
    });
    expect(instance.tags).toMatchObject({ Name: "web1", "saltern:profile": "web", "saltern:minion-id": "web1" });
    expect(instance.tags["saltern:expires"] - Date.now() / 1000).toBeCloseTo(7200, -3);
    expect(master.acceptedKeys()).toEqual(["web1"]);

    expect(statSync(web1.key_filename).mode & 0o777).toBe(0o600);
    expect((await ec2.inventory()).join()).not.toContain("saltern-");
    const { stdout, stderr } = await creating;
    expect(stderr).toContain(web1.key_filename);
    expect(stderr).toContain("RunInstances");
    for (const secret of [ec2.provider.key, readFileSync(web1.key_filename, "utf8").split("\n")[2]]) {
      expect(stdout + stderr).not.toContain(secret);
    }

    const destroyed = await succeeds(saltern("-d web1"));
    expect(destroyed.aws.ec2.web1).toMatchObject({ instanceId: instance.id, currentState: { name: "shutting-down" } });
    expect([await ec2.inventory(), master.acceptedKeys(), existsSync(web1.key_filename)]).toEqual([[], [], false]);
  });

  test("a host whose key is not the one on its console is refused, and rolled back", async () => {
    const { keyFile, publicKey } = await loginKey();
    const { ec2, master, saltern } = await setUp({ host_key_policy: "strict", keyname: "mine", private_key: keyFile });
    await ec2.call("ImportKeyPair", { KeyName: "mine", PublicKeyMaterial: btoa(publicKey) });
    ec2.options.consoleHostKey = publicKey;
    const { code, result } = await saltern("-p web web1");
    expect([code, result.web1]).toMatchObject([1, { deployed: false, Error: expect.stringMatching(/host key/) }]);
    expect([await ec2.inventory(), master.acceptedKeys()]).toEqual([["mine"], []]);
  });
});

describeWith("moto")("machines of which there is no record", () => {
  const main = { master_access: "none", "query.selection": ["instanceType", "state"] };

  test("are queried, acted on and destroyed, once under two aliases", async () => {
    const ec2 = await startEc2();
    const saltern = configure({ main, providers: { a: ec2.provider, b: { ...ec2.provider, id: "AKIAOTHER" } } });
    const id = await ec2.launch("old1");
    const [{ address, publicAddress }] = await ec2.instances();
    const old1 = { id, image: IMAGE, name: "old1", size: "t3.micro", state: "running" };
    expect(await succeeds(saltern("-Q"))).toEqual({
      a: { ec2: { old1: { ...old1, private_ips: address, public_ips: publicAddress } } },
    });
    expect((await succeeds(saltern("-F"))).a.ec2.old1).toMatchObject({ ...old1, instanceState: { code: "16" } });
    expect((await succeeds(saltern("-S"))).a.ec2).toEqual({ old1: { instanceType: "t3.micro", state: "running" } });
    expect((await succeeds(saltern("-a stop old1"))).a.ec2.old1).toMatchObject([{ currentState: { name: "stopped" } }]);
    expect(await succeeds(saltern(`-f get_tags b resource_id=${id}`))).toMatchObject({
      b: { ec2: [{ value: "old1" }] },
    });
    await succeeds(saltern("-d old1"));
    expect([await ec2.inventory(), ec2.sent("TerminateInstances").length]).toEqual([[], 1]);
  });

  test("two of one name are both shown, and destroyed only by id", async () => {
    const ec2 = await startEc2();
    const saltern = configure({ main, providers: { aws: ec2.provider } });
    const ids = [await ec2.launch("twin"), await ec2.launch("twin")];
    expect(Object.values((await succeeds(saltern("-Q"))).aws.ec2).map(({ id }) => id)).toEqual(ids);
    const refused = await saltern("-d twin");
    expect(refused.code).toBe(1);
    for (const id of ids) expect(refused.stdout + refused.stderr).toContain(id);
    await succeeds(saltern(`-d ${ids[0]}`));
    expect(await ec2.instances()).toMatchObject([{ id: ids[1] }]);
  });

  test("a profile's own location is seen by queries and destroy", async () => {
    const ec2 = await startEc2();
    const profiles = { far: { provider: "aws", deploy: false, ...(await ec2.profileIn("eu-west-1")) } };
    const [maker, other] = [1, 2].map(() => configure({ main, providers: { aws: ec2.provider }, profiles }));
    const { far1 } = await succeeds(maker("-p far far1"));
    expect(await ec2.instances({ region: "eu-west-1" })).toMatchObject([{ id: far1.id }]);
    expect((await succeeds(other("-Q"))).aws.ec2.far1.id).toBe(far1.id);
    await succeeds(other("-d far1"));
    expect(await ec2.inventory("eu-west-1")).toEqual([]);
  });
});

describeWith("moto")("the way to EC2", () => {
  async function listening(server) {
    await once(server.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void server.close());
    return server.address().port;
  }
  function splice(socket, port) {
    const onward = connect(port, "127.0.0.1").on("error", () => socket.destroy());
    socket
      .on("error", () => onward.destroy())
      .pipe(onward)
      .pipe(socket);
  }

  test("goes through HTTPS_PROXY unless NO_PROXY says otherwise, and checks the certificate", async () => {
    const [ec2, pem, tunnels] = [await startEc2(), join(tempDir(), "ec2.pem"), []];
    const request = "req -x509 -newkey ed25519 -nodes -subj /CN=ec2 -addext subjectAltName=DNS:localhost";
    await succeed("openssl", [...request.split(" "), "-keyout", `${pem}.key`, "-out", pem]);
    const identity = { key: readFileSync(`${pem}.key`), cert: readFileSync(pem) };
    const port = await listening(createTlsServer(identity, (socket) => splice(socket, new URL(ec2.url).port)));
    const proxy = createServer().on("connect", ({ url }, socket) => {
      tunnels.push(url);
      socket.write("HTTP/1.1 200 OK\r\n\r\n");
      splice(socket, port);
    });
    const viaProxy = `http://127.0.0.1:${await listening(proxy)}`;
    const saltern = configure({ providers: { aws: { ...ec2.provider, endpoint: `localhost:${port}` } } });
    const query = (NO_PROXY, NODE_EXTRA_CA_CERTS) =>
      saltern("-Q", {
        HTTPS_PROXY: viaProxy,
        https_proxy: undefined,
        NO_PROXY,
        no_proxy: undefined,
        NODE_EXTRA_CA_CERTS,
      });
    await ec2.launch("web1");

    expect((await succeeds(query("", pem))).aws.ec2).toHaveProperty("web1");
    expect(tunnels).toEqual([`localhost:${port}`]);
    const untrusted = await query("localhost", undefined);
    expect([untrusted.code, untrusted.stderr]).toEqual([1, expect.stringContaining("self-signed certificate")]);
    expect(tunnels).toHaveLength(1);
  });
});

test("the example profiles load with no warning", async () => {
  const dir = join(CHECKOUT, "profiles/ec2");
  for (const [, profile] of readFileSync(join(dir, "cloud.profiles"), "utf8").matchAll(/^([\w-]+):/gm)) {
    const { code, stdout, stderr } = await runCli(["-c", dir, "--explain", "--out", "json", "-p", profile, "web1"]);
    expect([code, stderr, JSON.parse(stdout).web1.driver]).toEqual([0, "", "ec2"]);
  }
});
