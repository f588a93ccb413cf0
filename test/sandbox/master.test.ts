// What saltern relies on from a master's commands, bus and salt-api. Real Salt, when it is on PATH, must pass too.
import { connect } from "node:net";
import { join } from "node:path";
import { encode } from "@msgpack/msgpack";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { fingerprint } from "../../src/common/salt-keys.js";
import { masterFileText } from "../../src/drivers/sandbox/master.js";
import { pickPorts } from "../../src/drivers/sandbox/place.js";
import { writeTree } from "../lab/index.js";
import { eventually, keyPair, type LabMaster, overhear, SALT_KINDS, startMaster, startMinion } from "../lab/salt.js";

const [ours, other] = await Promise.all([keyPair(), keyPair("other")]);

describe.each(SALT_KINDS)("%s master", (kind) => {
  let master: LabMaster;
  let minion: Awaited<ReturnType<typeof startMinion>>;
  let heard: Awaited<ReturnType<typeof overhear>>;
  beforeAll(async () => {
    master = await startMaster({ kind, api: true, config: { gather_job_timeout: 1 } });
    heard = await overhear(master);
    writeTree(master.pkiDir, { "minions/silent": other.publicKey });
    minion = await startMinion(master, "web1");
    await vi.waitUntil(() => heard("salt/minion/web1/start").length > 0, { timeout: 120_000 });
  }, 180_000);
  afterAll(() => Promise.all([master.stop(), minion.stop()]));

  test("a static ping gives true; for a silent minion nothing and exit 2; for no key a line of text first", async () => {
    const ping = (id, seconds) => master.run("salt", "--out=json", "--static", "-t", seconds, id, "test.ping");
    const [alive, silent, unknown] = await Promise.all([ping("web1", "30"), ping("silent", "1"), ping("none", "30")]);
    expect([alive.code, JSON.parse(alive.stdout)]).toEqual([0, { web1: true }]);
    expect([silent.code, JSON.parse(silent.stdout)]).toEqual([2, {}]);
    expect(unknown).toMatchObject({
      code: 2,
      stdout: expect.stringMatching(/^No minions matched the target.*\n\{\}\n$/),
    });
  });

  test("a job's id is printed first, and the bus says whom it went to and what each answered", async () => {
    const flags = ["--out=json", "--out-indent=-1", "--show-jid", "-t", "30"];
    const { stdout } = await master.run("salt", ...flags, "-L", "web1,none", "test.ping");
    const jid = /^jid: (\d{20})\n/.exec(stdout)[1];
    expect(JSON.parse(stdout.split("\n")[1])).toEqual({ web1: true });
    await eventually(() => heard(`salt/job/${jid}/`)).toMatchObject([
      { tag: `salt/job/${jid}/new`, data: { minions: ["web1"], missing: ["none"] } },
      { tag: `salt/job/${jid}/ret/web1`, data: { id: "web1", return: true, retcode: 0 } },
    ]);
  });

  test("a frame written to the pull socket reaches the readers of the pub socket", async () => {
    const body = Buffer.concat([Buffer.from("my/tag\n\n"), encode({ a: 1 })]);
    const pull = connect(join(master.root, "var/run/salt/master/master_event_pull.ipc"));
    pull.write(encode({ head: {}, body }));
    await eventually(() => heard("my/tag")).toEqual([{ tag: "my/tag", data: { a: 1 } }]);
    pull.destroy();
  });

  test("a key that differs from the accepted one is announced as denied", async () => {
    const stranger = await startMinion(master, "stranger", { filed: { minions: other } });
    const about = () => heard("salt/auth").find(({ data }) => data.id === "stranger")?.data;
    await eventually(about).toMatchObject({ act: "denied", result: false, pub: ours.publicKey });
    await stranger.stop();
  });

  test("salt-key shows the fingerprint that saltern works out", async () => {
    const { stdout } = await master.run("salt-key", "--out=json", "-f", "web1");
    expect(JSON.parse(stdout)).toEqual({ minions: { web1: fingerprint(ours.publicKey) } });
  });

  test("a syndic signs in with its minion's id and key", async () => {
    const below = await startMinion(master, "below");
    const above = { syndic_master: "127.0.0.1", syndic_master_port: master.minion.master_port };
    writeTree(below.configDir, { master: masterFileText(below.root, await pickPorts(), above) });
    for (const daemon of ["salt-master", "salt-syndic"]) expect((await below.run(daemon, "-d")).code).toBe(0);
    await eventually(() => heard("salt/syndic/below/start").length).toBe(1);
    await below.stop();
  });

  describe("salt-api", () => {
    const post = (path, body, token) =>
      fetch(master.api.url + path, {
        method: "POST",
        headers: { Accept: "application/json", "Content-Type": "application/json", "X-Auth-Token": token ?? "" },
        body: JSON.stringify(body),
      });
    const logIn = async () => (await (await post("/login", master.api)).json()).return[0];
    const ask = async (command) => post("/", [command], (await logIn()).token);
    const result = async (command) => (await (await ask(command)).json()).return[0];

    test("a login gives a token; a bad one is 401, and a disabled client 400", async () => {
      expect(await logIn()).toMatchObject({ token: expect.any(String), user: "saltern", expire: expect.any(Number) });
      expect((await post("/login", { ...master.api, password: "wrong" })).status).toBe(401);
      expect((await post("/", [{ client: "wheel", fun: "key.list_all" }], "0".repeat(40))).status).toBe(401);
      expect((await ask({ client: "wheel_async", fun: "key.list_all" })).status).toBe(400);
    });

    test("key.accept_dict accepts only a pending key", async () => {
      const { publicKey } = await keyPair();
      writeTree(master.pkiDir, { "minions_pre/web_9": publicKey, "minions_denied/web_8": publicKey });
      await result({ client: "wheel", fun: "key.accept_dict", match: { minions_pre: ["web_9"] } });
      expect(master.acceptedKeys().filter((id) => id.startsWith("web_"))).toEqual(["web_9"]);
    });

    test("a function that fails is HTTP 200", async () => {
      expect((await result({ client: "wheel", fun: "key.delete_dict" })).data.success).toBe(false);
    });

    test("a ping gives true, false for a silent minion, and nothing for no key", async () => {
      const ping = (id, timeout) => result({ client: "local", tgt: [id], tgt_type: "list", fun: "test.ping", timeout });
      expect([await ping("web1", 30), await ping("silent", 1), await ping("none", 30)]).toEqual([
        { web1: true },
        { silent: false },
        {},
      ]);
    });
  });
});
