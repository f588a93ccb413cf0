import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { runCli, succeed, tempDir } from "../lab/index.js";
import { until } from "./support.js";

function startDemo() {
  const [home, temp] = [tempDir(), tempDir()];
  // The user's own configuration must not be read, however broken.
  const config = tempDir({ cloud: "{" });
  const env = {
    HOME: home,
    XDG_STATE_HOME: home,
    XDG_CACHE_HOME: home,
    NODE_DISABLE_COMPILE_CACHE: "1",
    TMPDIR: temp,
    SALT_CLOUD_CONFIG: `${config}/cloud`,
  };
  const leftovers = async () => [
    ...readdirSync(home),
    ...readdirSync(temp),
    ...(await succeed("ps", ["axeww"])).split("\n").filter((line) => line.includes(temp)),
  ];
  return { run: runCli(["demo"], { env }), leftovers };
}

test("the demo verifies a minion, catches a broken script, runs a map in parallel and leaves nothing", async () => {
  const { run, leftovers } = startDemo();
  const { code, stdout, stderr } = await run;
  expect(code, stderr).toBe(0);
  expect(stdout).toContain("The demo passed");
  expect(stderr).toMatch(/stand-in.*^web1 +created .*^web2 +rolled-back .*3 machines: 3 created/ms);
  expect(stderr).toMatch(/grains.role: \(unset\) -> "database".*^db +updated .*^NAME +PROVIDER/ms);
  const at = (line) => stderr.indexOf(`\n${line}`);
  expect(at("cache: create ...")).toBeLessThan(at("db: created"));
  expect(at("db: created")).toBeLessThan(at("app: create ..."));
  expect(await leftovers()).toEqual([]);
});

test("an interrupted demo leaves nothing either", async () => {
  const { run, leftovers } = startDemo();
  let seen = "";
  run.child.stderr.on("data", (text) => {
    seen += text;
  });
  await until(() => seen.includes("web2: connect"));
  expect(await leftovers()).not.toEqual([]);
  run.child.kill("SIGINT");
  expect((await run).code).toBe(130);
  expect(await leftovers()).toEqual([]);
});
