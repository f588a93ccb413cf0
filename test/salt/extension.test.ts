// The Python of the Salt extension, against the real command and the toy cloud. extension.real.ts has real Salt.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { toyUser } from "../commands/support.js";
import { CLI, describeWith, succeed } from "../lab/index.js";

function salt(files = {}, pillar = {}) {
  const user = toyUser(files);
  const logged = ["sh", "-c", 'echo "$@" >>"$0"; exec "$@"', join(user.dir, "argv")];
  const opts = { "saltern.command": [...logged, process.execPath, CLI, "-c", user.dir, "--log-file", "log"] };
  const calls = async (...list) => {
    const options = { input: JSON.stringify({ opts, pillar, calls: list }), cwd: user.dir, env: user.env };
    return JSON.parse(await succeed("python3", ["-B", join(import.meta.dirname, "call.py")], options));
  };
  return { ...user, calls };
}

describeWith("python")("the Salt extension", () => {
  test("a state plans, makes, keeps and destroys, and its changes are true", async () => {
    const { calls, machines, dir } = salt();
    const web = { name: "web1", profile: "bare", password: "state-secret" };
    const results = await calls(
      ["states", "profile", web, { test: true }],
      ["states", "profile", { ...web, unless: "true" }],
      ["states", "profile", { ...web, onlyif: false }],
      ["states", "profile", { ...web, onlyif: "true" }],
      ["states", "profile", web],
      ["states", "profile", { ...web, ttl: "2h" }],
      ["states", "absent", { name: "web1" }, { test: true }],
      ["states", "absent", { name: "web1" }],
      ["states", "absent", { name: "web1" }],
    );
    expect(
      results.map(({ return: { result, changes } }) => [result, changes.web1?.outcome ?? changes.web1?.change]),
    ).toEqual([
      [null, "create"],
      [true, undefined],
      [true, undefined],
      [true, "created"],
      [true, undefined],
      [true, "updated"],
      [null, "destroy"],
      [true, "destroyed"],
      [true, undefined],
    ]);
    expect(results.at(-1).return).toEqual({ name: "web1", result: true, changes: {}, comment: "web1: already absent" });
    expect(machines()).toEqual([]);
    expect(JSON.stringify(results) + readFileSync(join(dir, "argv"), "utf8")).not.toContain("state-secret");
  });

  test("what a state lays over the profile is no drift in status", async () => {
    const { calls, run } = salt();
    await calls(["states", "profile", { name: "web1", profile: "bare", ttl: "2h", size: "large" }]);
    expect(JSON.parse((await run("status --out=json")).stdout).machines).toMatchObject([{ name: "web1", drift: [] }]);
  });

  test("machines come from a provider alone, from the pillar and from a map given as data", async () => {
    const cloud = { profiles: { small: { provider: "toys", deploy: false } }, maps: { shop: { small: ["c"] } } };
    // The runner that it replaces reads no Saltfile.
    const { calls, machines } = salt({ Saltfile: "salt-cloud: {dry_run: true}" }, { cloud });
    const results = await calls(
      ["states", "present", { name: "a", cloud_provider: "toys", deploy: false }],
      ["runners", "map_run", { map_data: { bare: ["b"] }, __pub_jid: "1" }],
      ["modules", "map_run", { map_pillar: "shop" }],
      ["modules", "has_instance", { name: "a" }],
      ["modules", "get_instance", { name: "z" }],
      ["runners", "destroy", { instances: "a", test: true }],
      ["modules", "destroy", { names: "b", test: true }],
      ["runners", "query", {}],
    );
    expect(results).toMatchObject([
      { return: { result: true, changes: { a: { outcome: "created" } } } },
      { return: { b: {} }, retcode: 0 },
      { return: { c: {} } },
      { return: true },
      { return: null },
      { return: { a: { change: "destroy" } }, retcode: 0 },
      { return: { b: { change: "destroy" } } },
      { return: { toys: { toy: { a: {}, b: {}, c: {} } } } },
    ]);
    expect(machines()).toHaveLength(3);
  });

  test("a failure fails the runner, the module and the state, with its cause", async () => {
    const { calls } = salt();
    expect(
      await calls(
        ["runners", "profile", { prof: "bare", instances: "good,bad" }],
        ["modules", "profile", { profile: "bar", names: "x" }],
        ["states", "profile", { name: "bad", profile: "bare" }],
        ["runners", "destroy", { instances: "" }],
        ["runners", "map_run", { map_data: { bare: ["b"] }, hard: true, enable_hard_maps: true }],
        ["states", "volume_present", { name: "disk" }],
        ["states", "absent", { name: "x" }, { "saltern.command": ["/nonexistent"] }],
      ),
    ).toMatchObject([
      {
        retcode: 1,
        return: { good: {}, bad: { Error: expect.any(String) }, Error: expect.stringMatching(/^bad: \w/), retcode: 1 },
      },
      { raised: expect.stringContaining('profile "bar", which is not defined') },
      { return: { result: false, comment: expect.stringMatching(/^bad: \w/) } },
      { retcode: 1, return: { Error: expect.stringContaining("names is missing") } },
      { return: { Error: expect.stringContaining("In Salt, --fleet is written fleet=NAME.") } },
      { return: { result: false, comment: expect.stringContaining("not supported") } },
      { return: { result: false, comment: expect.stringContaining("could not be started") } },
    ]);
  });
});

test("salt-request refuses what is no request", async () => {
  const { code, stderr } = await toyUser().run("salt-request");
  expect([code, stderr]).toEqual([64, expect.stringContaining("not a request")]);
});
