// Settings that change under a machine that exists.
import { readFileSync, rmSync } from "node:fs";
import { expect, test } from "vitest";
import { startDigitalOcean } from "../lab/digitalocean.js";
import { startEc2 } from "../lab/ec2.js";
import { describeWith, loginKey, startHost } from "../lab/index.js";
import { answers, bareProject, ec2Project, minionPid, SHORT_VERIFY, saltifyProject } from "./support.js";

test("a new size is drift until the machine has it, and a new tag is set", async () => {
  const { account } = await startDigitalOcean();
  const { run, setProfile } = bareProject(
    account,
    { tags: ["old", "both"], userdata: "first-secret-data" },
    { map: "web: [a]" },
  );
  await run("-ym", "map");
  const [droplet] = account.droplets;
  droplet.tags.push("by-hand");
  const edited = { size: "s-2vcpu-4gb", userdata: "second-secret-data", tags: ["both", "new"] };
  setProfile(edited);
  const plan = await run("-m", "map", "--detailed-exitcode");
  expect([plan.code, plan.json.a.change, plan.stdout + plan.stderr]).toEqual([
    2,
    "update",
    expect.not.stringContaining("secret-data"),
  ]);
  expect(plan.stderr).toContain('size: "s-1vcpu-1gb" -> "s-2vcpu-4gb" (needs replace)');
  expect(await run("-ym", "map")).toMatchObject({ code: 0, stderr: expect.stringContaining("a: updated") });
  expect(droplet.tags.filter((tag) => !tag.startsWith("saltern")).sort()).toEqual(["both", "by-hand", "new"]);

  // Drift alone changes nothing, so it needs no -y.
  expect(await run("-m", "map")).toMatchObject({
    code: 0,
    stderr: expect.stringMatching(/saltern replace a[\s\S]*a: drifted/),
  });
  expect(await run("-m", "map", "--detailed-exitcode")).toMatchObject({ code: 2, json: { a: { change: "drift" } } });
  setProfile({ ...edited, ignore_changes: ["sise"] });
  expect((await run("-m", "map", "--dry-run")).stderr).toContain('Did you mean "size"?');
  setProfile({ ...edited, ignore_changes: ["size", "userdata"] });
  expect(await run("-m", "map", "--detailed-exitcode")).toMatchObject({ code: 0 });
  expect(account.droplets).toEqual([droplet]);

  setProfile({ ...edited, ignore_changes: ["userdata"] });
  droplet.size_slug = edited.size;
  expect(await run("-m", "map", "--detailed-exitcode")).toMatchObject({ code: 0 });
  expect((await run("-m", "map")).stderr).toContain("a: unchanged");
  expect((await run("status")).json.machines[0].drift).toEqual([]);
});

describeWith("root", "moto")("a runner with no records", () => {
  test("compares the settings with what the cloud and the host show", async () => {
    const ec2 = await startEc2({ hosts: { authorizedKeys: [(await loginKey()).publicKey] } });
    const profile = { key_filename: (await loginKey()).keyFile, grains: { role: "web" } };
    const { run, write, stateDir } = await ec2Project(ec2, profile, { map: "web: [bare]" });
    const { id } = (await run("-ym", "map")).json.bare;
    rmSync(stateDir, { recursive: true });
    expect(await run("-m", "map", "--detailed-exitcode")).toMatchObject({ code: 0 });
    write({ map: { web: [{ bare: { size: "t3.large", grains: { role: "db" } } }] } });
    const { code, json } = await run("-ym", "map");
    expect([code, json.bare.changes.map(({ setting }) => setting)]).toEqual([0, ["size", "grains.role"]]);
    expect(await ec2.hosts.get(id).read("/etc/salt/grains")).toBe("role: db\n");
  });
});

describeWith("root")("an edit of minion or grains", () => {
  async function deployed(name, first) {
    const host = await startHost();
    const made = await saltifyProject(host, first, { map: `host: [${name}]` });
    const set = (settings) =>
      made.write({ "cloud.profiles": { host: { provider: "hosts", ssh_host: host.address, ...settings } } });
    expect(await made.run("-ym", "map")).toMatchObject({ code: 0 });
    return { ...made, host, set };
  }

  test("is planned with secrets masked, applied with a restart, and never overwrites someone else's edit", async () => {
    const first = { grains: { role: "web", build: 1 }, minion: { "db.password": "first-password" } };
    const { run, set, host, master, recordFiles } = await deployed("edited", first);
    const pid = await minionPid(host);
    const second = {
      grains: { role: "db", build: 2 },
      minion: { "db.password": "second-password" },
      ignore_changes: "grains.build",
    };
    set(second);
    const plan = await run("-m", "map", "--detailed-exitcode");
    expect([plan.code, plan.json.edited.changes]).toEqual([
      2,
      [
        { setting: "minion.db.password", old: "********", new: "********", by: "update" },
        { setting: "grains.role", old: "web", new: "db", by: "update" },
      ],
    ]);
    const applied = await run("-ym", "map");
    expect(applied, applied.stderr).toMatchObject({ code: 0, stderr: expect.stringContaining("edited: updated") });
    expect(applied.json.edited.salt_version).toMatch(/^\d{4}\.\d+/);
    expect((await master.run("salt", "--out=json", "edited", "grains.get", "role")).stdout).toContain('"db"');
    expect([await host.read("/etc/salt/grains"), await host.must("ls -d /etc/salt*")]).toEqual([
      "build: 1\nrole: db\n",
      "/etc/salt\n",
    ]);
    expect(await host.read("/etc/salt/minion")).toContain("second-password");
    expect(await minionPid(host)).not.toBe(pid);
    expect(readFileSync(recordFiles()[0], "utf8") + plan.stderr + applied.stdout).not.toMatch(
      /(first|second)-password/,
    );
    expect(await run("-m", "map", "--detailed-exitcode")).toMatchObject({ code: 0 });

    await host.must("echo 'rack: 4' >>/etc/salt/grains");
    set({ ...second, grains: { role: "cache" } });
    expect(await run("-ym", "map")).toMatchObject({
      code: 1,
      json: { edited: { error_code: "file-edited", left_behind: [] } },
    });
    expect(await host.read("/etc/salt/grains")).toContain("rack: 4");
    set({ ...second, grains: { role: "cache" }, force_minion_config: true });
    const { json } = await run("-ym", "map");
    expect([await host.read("/etc/salt/grains"), await host.must(`cat ${json.edited.backup}/*grains*`)]).toEqual([
      "build: 1\nrole: cache\n",
      expect.stringContaining("rack: 4"),
    ]);
  });

  test("that breaks the minion is taken back, also after a kill", async () => {
    const made = await deployed("broken", { verify_timeout: SHORT_VERIFY * 6 });
    const { run, set, host, master } = made;
    const before = await host.read("/etc/salt/minion");
    set({ minion: { master_finger: "00:11" }, verify_timeout: SHORT_VERIFY * 3 });
    expect(await run("-ym", "map")).toMatchObject({
      code: 1,
      json: {
        broken: {
          failed_step: "reconfigure",
          left_behind: [],
          Error: expect.stringContaining("old files were put back"),
        },
      },
    });
    expect([await host.read("/etc/salt/minion"), await answers(master, "broken")]).toEqual([before, true]);

    const killed = made.start(["-ym", "map"]);
    await expect.poll(() => host.read("/etc/salt/minion"), { timeout: 120_000 }).toContain("00:11");
    killed.child.kill("SIGKILL");
    await killed;
    set({});
    expect(await run("-ym", "map")).toMatchObject({ code: 0, json: { broken: { verified: "ping" } } });
    expect([await host.read("/etc/salt/minion"), await host.must("ls -d /etc/salt*")]).toEqual([before, "/etc/salt\n"]);
  });
});
