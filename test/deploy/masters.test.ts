// A minion that does not sign in, or not to all of its masters.
import { once } from "node:events";
import { copyFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { test } from "vitest";
import { labMaster, SHORT_VERIFY, saltifyProject } from "../fleet/support.js";
import { BRIDGE_ADDRESS, describeWith, startHost } from "../lab/index.js";
import { startMaster } from "../lab/salt.js";

const addressOf = ({ minion }) => `${minion.master}:${minion.master_port}`;

async function deployed(name, profile) {
  const host = await startHost();
  const { json } = await (await saltifyProject(host, profile)).run("-p", "host", name);
  await host.stop();
  return json[name];
}

describeWith("root")("a minion", () => {
  test("with a mistyped second master fails, unless it is to fail over", async ({ expect }) => {
    const master = [addressOf(await labMaster()), `${BRIDGE_ADDRESS}:9`];
    expect(await deployed("typo", { minion: { master }, verify_timeout: SHORT_VERIFY })).toMatchObject({
      error_code: "master-not-reached",
      Error: expect.stringMatching(/on port 9\. The host says: Connection refused/),
    });
    expect(await deployed("spare", { minion: { master, master_type: "failover" } })).toMatchObject({
      verified: "ping",
    });
  });

  test("with two masters must answer each", async ({ expect }) => {
    const [one, two] = await Promise.all([labMaster(), startMaster({ interface: BRIDGE_ADDRESS })]);
    // Masters that share minions share their key. From 3008 on these are links, so it is their content that is copied.
    await two.stop();
    for (const name of ["master.pem", "master.pub"]) copyFileSync(join(one.pkiDir, name), join(two.pkiDir, name));
    await two.start();
    const both = (publish_port) => ({
      minion: { master: [addressOf(one), addressOf(two)], publish_port },
      master_access: [one.access, two.access],
    });
    // With 4506, Salt listens where each master says. Any other port it uses for all.
    expect(await deployed("both", both(4506))).toMatchObject({ verified: "ping" });
    expect(await deployed("deaf", { ...both(9), verify_timeout: SHORT_VERIFY })).toMatchObject({
      error_code: "master-not-reached",
      Error: expect.stringContaining("on port 9"),
    });
    // Two names for one master look like two connections, so only the other's ping can tell.
    expect(
      await deployed("twice", {
        minion: { master: [addressOf(one), one.minion.master] },
        master_access: [one.access, two.access],
        verify_timeout: SHORT_VERIFY,
      }),
    ).toMatchObject({ error_code: "no-ping", Error: expect.stringContaining(two.configDir) });
  });

  test("that signs in again while it is rolled back leaves no pending key", async ({ expect }) => {
    const host = await startHost();
    const settings = { minion: { publish_port: 9 }, verify_timeout: SHORT_VERIFY };
    const { run, master } = await saltifyProject(host, settings);
    // Each command on the host now starts late, so the minion outlives its key.
    await host.must("echo '[ ! -e /etc/salt/minion ] || sleep 2' >/root/.bashrc");
    const { json } = await run("-p", "host", "eager");
    expect(json.eager).toMatchObject({ failed_step: "verify", left_behind: [] });
    expect(["minions", "minions_pre", "minions_denied"].flatMap(master.keys)).not.toContain("eager");
  });

  test("that can connect but not sign in does not have the network blamed", async ({ expect }) => {
    const server = createServer((socket) => socket.destroy()).listen(0, BRIDGE_ADDRESS);
    await once(server, "listening");
    const { port } = server.address();
    const result = await deployed("mute", { minion: { master_port: port }, verify_timeout: SHORT_VERIFY });
    server.close();
    expect(result).toMatchObject({
      error_code: "minion-not-signed-in",
      Error: expect.stringContaining("the network is not the cause"),
    });
  });
});
