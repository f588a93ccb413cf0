// What only Salt's own salt-run can show. It needs no running master.
import { join } from "node:path";
import { expect } from "vitest";
import { toyUser } from "../commands/support.js";
import { CHECKOUT, CLI, capture, testWith, writeTree } from "../lab/index.js";

testWith("root", "salt")("salt-run exits 1 when a cloud function fails, and 0 when it does not", async () => {
  const { dir, env, machines } = toyUser();
  const master = {
    root_dir: dir,
    module_dirs: [join(CHECKOUT, "python/extension")],
    "saltern.command": [process.execPath, CLI, "-c", dir, "--log-file", "log"],
  };
  // From 3008 on, a runner needs this folder, which a master makes as it starts.
  writeTree(dir, { "salt/master": JSON.stringify(master), "var/cache/salt/master/proc/.keep": "" });
  const run = (...words) => capture("salt-run", ["-c", join(dir, "salt"), ...words], { cwd: dir, env });
  expect(await run("cloud.profile", "bare", "good")).toMatchObject({ code: 0 });
  expect(await run("cloud.profile", "bare", "bad")).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("Error"),
  });
  expect(machines()).toEqual(["good"]);
});
