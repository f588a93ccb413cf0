// What `--hard` and `reap` may destroy.
import { renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, expect, test } from "vitest";
import { startDigitalOcean } from "../lab/digitalocean.js";
import { BARE, bareProject } from "./support.js";

let server;
beforeEach(async () => {
  server = await startDigitalOcean();
});
const fleet = (map, profile = {}) => bareProject(server.account, profile, { map });

test("--hard prunes only once all that the map names is verified", async () => {
  const { run, write, names } = fleet("web: [blue, base]");
  await run("-Pym", "map");
  write({ map: "web: [green, base]" });
  const mend = server.onRequest(({ body }) =>
    body?.name === "green" ? { status: 422, message: "no room" } : undefined,
  );
  expect(await run("-HPym", "map")).toMatchObject({
    code: 1,
    json: { destroyed: { blue: { error_code: "skipped" } } },
    stderr: expect.stringContaining("blue was skipped:"),
  });
  expect(await run("-Hym", "map", "base")).toMatchObject({
    code: 1,
    json: { green: { error_code: "required-missing" } },
  });
  expect(names()).toEqual(["base", "blue"]);
  mend();
  expect([(await run("-HPym", "map")).code, names()]).toEqual([0, ["base", "green"]]);
});

test("a machine belongs to the map that applied it last, also for a runner with no records", async () => {
  const { run, write, names, stateDir } = fleet("web: [a, b, c]");
  await run("-Pym", "map", "--fleet", "one");
  write({ map: "web: [a]", other: "web: [b, c]" });
  await run("-ym", "other", "b");
  expect([(await run("-Hym", "map", "--fleet", "one", "--exclude", "c")).code, names()]).toEqual([0, ["a", "b", "c"]]);
  rmSync(stateDir, { recursive: true });
  await run("-ym", "other", "--fleet", "two");
  expect([(await run("-Hym", "map", "--fleet", "one")).code, names()]).toEqual([0, ["a", "b", "c"]]);
  write({ other: "web: [b]" });
  expect([(await run("-Hym", "other", "--fleet", "two")).code, names()]).toEqual([0, ["a", "b"]]);
});

test("--hard refuses a map that is empty, reads an unset variable, or reads the environment with no --fleet", async () => {
  const { start, write, names } = fleet("web:\n- base\n- app-{{ salt['environ.get']('ENV') }}");
  const hard = (env, ...args) => start(["-Hym", "map", ...args], env);
  const refused = (words) => ({ code: 64, stderr: expect.stringContaining(words) });
  await start(["-ym", "map"], { ENV: "prod" });
  expect(await hard({ ENV: "staging" })).toMatchObject(refused("--fleet"));
  write({ map: "web:\n- base\n- app{{ salt['environ.get']('ENV') }}" });
  expect(await hard({}, "--fleet", "x")).toMatchObject(refused("ENV, which is not set"));
  expect(await hard({ ENV: "" }, "--fleet", "x")).toMatchObject(refused("ENV, which is not set or is empty"));
  write({ map: "web: []" });
  expect([await hard({}), names()]).toMatchObject([refused("saltern -d app-prod base"), ["app-prod", "base"]]);
});

test("a moved map, or an entry moved to another provider, strands no machine in silence", async () => {
  const { run, write, names, dir } = fleet("web: [a, b]");
  await run("-Pym", "map");
  renameSync(join(dir, "map"), join(dir, "moved"));
  write({ moved: "web: [a]" });
  expect(await run("-Hym", "moved")).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/b was applied by .*map, which is no longer there/),
  });
  expect((await run("jobs", "last")).stdout).toContain("b was applied by");
  await run("-dy", "b");

  const other = server.addAccount();
  write({
    "cloud.providers": { ocean: server.account.provider, second: other.provider },
    "cloud.profiles": { web: { ...BARE, provider: "second" } },
  });
  expect(await run("-ym", "moved")).toMatchObject({
    code: 0,
    stderr: expect.stringContaining("under ocean:digitalocean, which stays"),
  });
  expect([(await run("-Hym", "moved")).code, names(), other.droplets.length]).toEqual([0, [], 1]);
});

test.each([
  ["its records", false],
  ["no records", true],
])("a ttl that is extended or removed holds for reap, on a runner with %s", async (_, forgets) => {
  const { run, write, names, stateDir } = fleet("web: [longer, lasting, brief]", { ttl: "0s" });
  const lose = () => forgets && rmSync(stateDir, { recursive: true });
  await run("-Pym", "map");
  write({ map: "web:\n- longer: {ttl: 2h}\n- lasting: {ttl: null}\n- brief" });
  lose();
  expect(await run("-m", "map", "--detailed-exitcode")).toMatchObject({
    code: 2,
    json: {
      longer: { change: "update", changes: [{ setting: "ttl", old: "0s", new: "2h" }] },
      brief: { change: "keep" },
    },
  });
  expect(await run("-Pym", "map")).toMatchObject({ code: 0, stderr: expect.stringContaining("2 updated") });
  expect(await run("-m", "map", "--detailed-exitcode")).toMatchObject({ code: 0 });
  rmSync(stateDir, { recursive: true });
  await expect
    .poll(async () => (await run("reap", "-y")) && names(), { timeout: 30_000 })
    .toEqual(["lasting", "longer"]);
});
