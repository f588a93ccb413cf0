// `node test/lab/run.mjs [vitest arguments]`: builds, then runs the tests in the lab.
import { spawnSync } from "node:child_process";
import { inLab } from "./lab.mjs";
import { CHECKOUT } from "./servers.mjs";

process.chdir(CHECKOUT);
if (!process.env.SALTERN_NO_BUILD) {
  const { status } = spawnSync("npm", ["run", "--silent", "build"], { stdio: "inherit" });
  if (status !== 0) process.exit(status ?? 1);
}
process.exitCode = await inLab([process.execPath, "node_modules/vitest/vitest.mjs", "run", ...process.argv.slice(2)]);
