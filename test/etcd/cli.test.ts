import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { sharedEtcd } from "../lab/etcd.js";
import { CHECKOUT, describeWith, freePort, runCli, tempDir, testWith, writeTree } from "../lab/index.js";
import { cliIn, configWith, etcdIn, etcdOn } from "./support.js";

test("an etcd that is down is exit 1, and bad usage is 64", async () => {
  const port = await freePort();
  const cli = cliIn(configWith({ shared: { "etcd.port": port } }));
  const said = (code, words) => ({ code, stdout: "", stderr: expect.stringContaining(words) });
  const runs = [
    ["get", "/a"],
    ["gte", "/a"],
    ["set", "/a"],
    ["rm", "/a", "--ttl", "5"],
    ["ls", "--etcd-profile", "x"],
  ];
  expect(await Promise.all(runs.map((words) => cli("etcd", ...words)))).toMatchObject([
    said(1, `etcd is unreachable at 127.0.0.1:${port}`),
    said(64, 'Did you mean "get"?'),
    said(64, "takes KEY VALUE"),
    said(64, "--ttl does not go with etcd rm"),
    said(64, 'There is no etcd profile "x"'),
  ]);
});

describeWith("etcd")("saltern etcd", () => {
  test("sets, gets, lists, watches and removes", async () => {
    const configDir = configWith({ shared: (await sharedEtcd()).profile });
    const cli = async (...words) => {
      const { code, result, stderr } = await cliIn(configDir, { input: "piped\n" })("etcd", ...words);
      expect(code, stderr).toBe(0);
      return result;
    };
    const watch = runCli([
      "-c",
      configDir,
      ..."etcd watch /c --recurse --count 3 --out json --out-indent -1".split(" "),
    ]);
    await once(watch.child.stderr, "data");
    expect(await cli("set", "/c/a", "007", "--etcd-profile", "shared")).toEqual({ key: "/c/a", changed: true });
    expect(await cli("set", "/c/d/b", "-", "--ttl", "600")).toEqual({ key: "/c/d/b", changed: true });
    expect(await Promise.all([cli("get", "/c/a"), cli("get", "/c/none"), cli("ls", "/c")])).toEqual([
      "007",
      null,
      { "/c": { "/c/a": "007", "/c/d/": {} } },
    ]);
    expect(await cli("rm", "/c", "--recurse")).toEqual({ key: "/c", removed: 2 });
    const { code, stdout } = await watch;
    const changes = stdout.trim().split("\n");
    expect([code, ...changes.map((line) => JSON.parse(line))]).toMatchObject([
      0,
      { action: "set", key: "/c/a", value: "007" },
      { action: "set", key: "/c/d/b", value: "piped" },
      { action: "delete", key: "/c/a" },
    ]);
  });

  test("a run takes sdb values and pillar from etcd, and another runner sees its job and its record", async () => {
    const server = await sharedEtcd();
    const seen = join(tempDir(), "seen");
    const opts = {
      shared: { driver: "etcd", ...server.profile },
      "etcd.returner": "shared",
      ext_pillar: [{ etcd: "shared root=/p/%(minion_id)s" }],
    };
    const files = {
      "cloud.providers": "box: {driver: sandbox}",
      "cloud.profiles": "web:\n  provider: box\n  script: note\n  script_env:\n    WORD: sdb://shared//secret/word\n",
      "cloud.deploy.d/note.sh": `#!/bin/sh\necho "{{ pillar.db.port }} $WORD" | tee ${seen}\nsandbox-bootstrap "$@"\n`,
    };
    const configDir = configWith(opts, files);
    const cli = cliIn(configDir);
    const etcd = await etcdOn(server);
    const missing = /cloud.profiles:5:\d+: .*etcd has no key "\/secret\/word"\. Set it with saltern etcd set\.$/m;
    expect(await cli("-p", "web", "web1")).toMatchObject({ code: 64, stderr: expect.stringMatching(missing) });

    await server.etcdctl(["put", "/secret/word", "open-sesame"]);
    await etcd.set("/p/web1/db/port", 5432);
    await etcd.set("/p/web10/db/port", 1);
    onTestFinished(() => cli("-dy", "web1"), 120_000);
    const made = await cli("-p", "web", "web1");
    expect(made, made.stderr).toMatchObject({ code: 0, result: { web1: { verified: "ping" } } });
    expect(readFileSync(seen, "utf8")).toBe("5432 open-sesame\n");
    expect(made.stderr).toContain("5432 ********");

    const elsewhere = configWith(opts);
    const [pillar, listed, imported] = await Promise.all([
      cli("etcd", "pillar", "web1"),
      cliIn(elsewhere)("jobs"),
      cli("etcd", "import", "--etcd-profile", "shared"),
    ]);
    expect(pillar.result).toEqual({ db: { port: 5432 } });
    expect(Object.values(listed.result)).toMatchObject([{ fun: "cloud.profile", ok: true, targets: ["web1"] }]);
    expect(imported).toMatchObject({ code: 0, result: { records: { copied: 1 }, jobs: { unchanged: 1 } } });
    const [jid] = Object.keys(listed.result);
    expect((await cliIn(elsewhere)("jobs", jid)).result.machines.web1.result).toEqual(made.result.web1);
    const types = (await (await etcdIn(elsewhere)).returns.events(jid)).map(({ type }) => type);
    expect([types[0], ...types.slice(-2)]).toEqual(["run-started", "machine-finished", "run-finished"]);
    const stored = await server.etcdctl(["get", "--prefix", "/salt"]);
    expect(stored).toContain("/saltern/records/box/sandbox/web1");
    expect(stored).not.toMatch(/open-sesame|PRIVATE KEY/);
  }, 300_000);
});

testWith("etcd")("a user-data template gets the machine's pillar", async () => {
  const server = await sharedEtcd();
  await server.etcdctl(["put", "/u/web1/role", "cache"]);
  const echo = `import { writeFileSync } from "node:fs";
import toy from ${JSON.stringify(join(CHECKOUT, "test/commands/toy-driver.mjs"))};
export default { ...toy, async open(provider) {
  const driver = await toy.open(provider);
  const note = (text) => writeFileSync(provider.settings.folder + "/userdata", text);
  return { ...driver, create: (request) => (note(request.userdata), driver.create(request)) };
} };`;
  const folder = tempDir();
  const configDir = configWith(
    { shared: server.profile, ext_pillar: [{ etcd: "shared root=/u/%(minion_id)s" }] },
    {
      "echo.mjs": echo,
      "cloud.providers": `box: {driver: ./echo.mjs, folder: ${folder}}`,
      "cloud.profiles": `web: {provider: box, deploy: false, userdata_template: jinja, userdata_file: ${folder}/template}`,
    },
  );
  writeTree(folder, { template: "role={{ pillar.role }}" });
  const made = await cliIn(configDir)("-p", "web", "web1");
  expect(made.code, made.stderr).toBe(0);
  expect(readFileSync(join(folder, "userdata"), "utf8")).toBe("role=cache");
});

test("--explain asks etcd nothing", async () => {
  const shared = { driver: "etcd", "etcd.port": await freePort() };
  const opts = { shared, state_store: "shared", ext_pillar: [{ etcd: "shared" }], script_args: "sdb://shared/args" };
  const cli = cliIn(
    configWith(opts, { "cloud.providers": "box: {driver: sandbox}", "cloud.profiles": "web: {provider: box}" }),
  );
  const [explained, real] = await Promise.all([cli("-p", "web", "web1", "--explain"), cli("-p", "web", "web1")]);
  expect(explained).toMatchObject({ code: 0, result: { web1: { driver: "sandbox" } } });
  expect(real).toMatchObject({ code: 1, stderr: expect.stringContaining("etcd is unreachable") });
});

test("jobs lists one that cannot be read, says why, and exits 1", async () => {
  const configDir = configWith({}, { "state/jobs/20260101000000000001.json": "{" });
  expect(await runCli(["-c", configDir, "jobs"])).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/20260101000000000001 .* unreadable /),
    stderr: expect.stringContaining("20260101000000000001.json is damaged"),
  });
});
