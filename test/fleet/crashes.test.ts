import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { startEc2 } from "../lab/ec2.js";
import { capture, describeWith, startHost } from "../lab/index.js";
import { eventually } from "../lab/salt.js";
import { acceptedKey, ec2Project, minionPid, privateKeysInTemp, saltifyProject, scriptAround } from "./support.js";

const STEPS = ["record", "create", "connect", "preseed", "upload", "bootstrap", "verify", "inline_script"];
const BOUNDARIES = [...STEPS.map((step) => ["step-started", step]), ["step-finished", "inline_script"]];

function killedAt({ dir, stateDir }, [type, step]) {
  const args = [join(import.meta.dirname, "killed-run.mjs"), dir, join(dir, "map"), type, step];
  return capture(process.execPath, args, { env: { ...process.env, HOME: dir, SALTERN_STATE_DIR: stateDir } });
}

async function convergesOnce({ expect }, { run, master, records }, name, hostOf) {
  const second = await run("-ym", "map");
  expect(second, second.stderr).toMatchObject({ code: 0, json: { [name]: { verified: "ping" } } });
  const host = await hostOf();
  const world = async () => [
    acceptedKey(master, name),
    await minionPid(host),
    records(),
    await host.read("/root/marks"),
  ];
  const before = await world();
  expect(before[0]).toBe(await host.read("/etc/salt/pki/minion/minion.pub"));
  expect(await run("-ym", "map")).toMatchObject({ code: 0, stderr: expect.stringContaining("unchanged") });
  expect(await world()).toEqual(before);
  expect([before[3], await privateKeysInTemp(host)]).toEqual(["done\n", ""]);
}

const MARK = { inline_script: ["echo done >>/root/marks"] };

describeWith("root", "moto")("on EC2", () => {
  let ec2;
  beforeAll(async () => {
    ec2 = await startEc2({ hosts: true });
  });
  const named = async (name) => (await ec2.instances()).filter((one) => one.name === name);
  const onlyHost = (name) => async () => {
    const found = await named(name);
    expect(found).toHaveLength(1);
    return ec2.hosts.get(found[0].id);
  };

  for (const [index, boundary] of BOUNDARIES.entries()) {
    test.concurrent(`a rerun finishes after SIGKILL at ${boundary.join(" ")}`, async (context) => {
      const made = await ec2Project(ec2, MARK, { map: `web: [killed${index}]` });
      context.expect(await killedAt(made, boundary)).toMatchObject({ signal: "SIGKILL" });
      await convergesOnce(context, made, `killed${index}`, onlyHost(`killed${index}`));
    }, 240_000);
  }

  test("a rerun finishes after SIGKILL in the middle of the create request", async (context) => {
    const made = await ec2Project(ec2, MARK, { map: "web: [midway]" });
    const held = ec2.hold("RunInstances", { after: true });
    const first = made.start(["-ym", "map"]);
    await held.reached;
    first.child.kill("SIGKILL");
    await first;
    held.release();
    await convergesOnce(context, made, "midway", onlyHost("midway"));
  });

  test("of two runs at once, the second waits and says who holds the name", async () => {
    const { start } = await ec2Project(ec2, {}, { map: "web: [contested]" });
    const held = ec2.hold("RunInstances");
    const first = start(["-ym", "map"]);
    await held.reached;
    const second = start(["-ym", "map"]);
    let said = "";
    second.child.stderr.on("data", (chunk) => (said += chunk));
    await eventually(() => said).toMatch(new RegExp(`held by .*${first.child.pid}`));
    held.release();
    expect([(await first).code, (await second).code, (await named("contested")).length]).toEqual([0, 0, 1]);
  });

  test("an interrupt rolls back the machine in hand and starts no other", async () => {
    const { start, master, records } = await ec2Project(
      ec2,
      {},
      { map: "web: [stopped1, stopped2]", "cloud.deploy.d/deploy.sh": "sleep 600" },
    );
    const run = start(["-ym", "map"]);
    await eventually(() => acceptedKey(master, "stopped1")).toBeDefined();
    run.child.kill("SIGINT");
    const { code, stdout } = await run;
    expect(JSON.parse(stdout)).toMatchObject({
      stopped1: { left_behind: [] },
      stopped2: { error_code: "interrupted" },
    });
    expect([
      code,
      await named("stopped1"),
      await named("stopped2"),
      acceptedKey(master, "stopped1"),
      records(),
    ]).toEqual([130, [], [], undefined, []]);
  });

  test("--on-error keep withdraws the key, a later rollback spares the machine, and a rerun goes on with it", async () => {
    const { run, write, master } = await ec2Project(ec2, {}, { "cloud.deploy.d/deploy.sh": "exit 1" });
    const kept = await run("-p", "web", "kept", "--on-error", "keep");
    const [{ id }] = await named("kept");
    expect([kept.code, kept.json.kept.left_behind, acceptedKey(master, "kept")]).toEqual([
      1,
      [`machine ${id} under aws:ec2`],
      undefined,
    ]);
    expect(await run("-p", "web", "kept")).toMatchObject({
      code: 1,
      json: { kept: { left_behind: [expect.stringContaining(id)] } },
    });
    write({ "cloud.deploy.d/deploy.sh": scriptAround() });
    expect(await run("-p", "web", "kept")).toMatchObject({ code: 0, json: { kept: { id, verified: "ping" } } });
  });

  test("a failed follow-up keeps machine and key, unless --on-error destroy", async () => {
    const { run, master } = await ec2Project(ec2, { inline_script: ["exit 4"] });
    const { code, json } = await run("-p", "web", "half");
    expect([code, json.half]).toMatchObject([1, { deployed: false, verified: "ping", failed_step: "inline_script" }]);
    expect([(await named("half")).length, json.half.left_behind.length, acceptedKey(master, "half")]).toEqual([
      1,
      2,
      expect.any(String),
    ]);
    expect(await run("-p", "web", "half", "--on-error", "destroy")).toMatchObject({
      code: 1,
      json: { half: { left_behind: [] } },
    });
    expect([await named("half"), acceptedKey(master, "half")]).toEqual([[], undefined]);
  });

  test("an undo that fails is listed by id, and the next run finishes it", async () => {
    const { run, write } = await ec2Project(ec2, {}, { "cloud.deploy.d/deploy.sh": "exit 1" });
    ec2.fail("TerminateInstances", { code: "UnauthorizedOperation", status: 403 });
    const { json } = await run("-p", "web", "stuck");
    const [{ id }] = await named("stuck");
    expect(json.stuck.left_behind).toEqual([expect.stringMatching(`${id}.*UnauthorizedOperation`)]);
    write({ "cloud.deploy.d/deploy.sh": scriptAround() });
    const again = await run("-p", "web", "stuck");
    expect([again.code, (await named("stuck")).map((one) => one.id)]).toEqual([0, [again.json.stuck.id]]);
  });

  test("a damaged record, or one of a newer format, is reported and kept", async () => {
    const { run, records, recordFiles } = await ec2Project(ec2, { deploy: false });
    await run("-p", "web", "damaged");
    const [[file], [record]] = [recordFiles(), records()];
    for (const text of ['{"format": 1, "na', JSON.stringify({ ...record, format: 99 })]) {
      writeFileSync(file, text);
      for (const args of [["-p", "web"], ["-dy"]])
        expect(await run(...args, "damaged")).toMatchObject({ code: 1, stderr: expect.stringContaining(file) });
    }
    expect([records()[0].format, (await named("damaged")).length]).toEqual([99, 1]);
  });
});

describeWith("root")("on an existing host", () => {
  for (const step of ["upload", "bootstrap", "verify"]) {
    test.concurrent(`a rerun finishes after SIGKILL before ${step}`, async (context) => {
      const host = await startHost();
      const made = await saltifyProject(host, MARK, { map: `host: [host-${step}]` });
      context.expect(await killedAt(made, ["step-started", step])).toMatchObject({ signal: "SIGKILL" });
      await convergesOnce(context, made, `host-${step}`, () => host);
    }, 240_000);
  }

  test.concurrent("a rerun does not race the script of a run that was killed", async (context) => {
    const host = await startHost();
    // The host never learns that the first connection has ended, as when a network fails.
    const relay = createServer((near) => {
      const far = connect(22, host.address).on("error", () => near.destroy());
      near
        .on("error", () => far.unpipe())
        .pipe(far, { end: false })
        .pipe(near);
    }).listen(0, "127.0.0.1");
    await once(relay, "listening");
    const script = scriptAround(
      "mkdir /root/running || exit 9; [ -e /root/again ] || { touch /root/again; sleep 4; }; rmdir /root/running",
    );
    const profile = { ...MARK, ssh_host: "127.0.0.1", ssh_port: relay.address().port };
    const made = await saltifyProject(host, profile, { map: "host: [raced]", "cloud.deploy.d/deploy.sh": script });
    const first = made.start(["-ym", "map"]);
    await context.expect.poll(() => host.exists("/root/again"), { timeout: 80_000 }).toBe(true);
    first.child.kill("SIGKILL");
    await first;
    await convergesOnce(context, made, "raced", () => host);
  });
});
