// `npm run demo`: installs the dependencies if need be, builds, and runs `saltern demo`.
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";

function run(program, ...args) {
  const { status, error } = spawnSync(program, args, { stdio: ["ignore", 2, 2] });
  if (error) throw error;
  if (status !== 0) process.exit(status ?? 1);
}

if (!existsSync("node_modules/esbuild")) {
  run("npm", "ci", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund");
}
run(process.execPath, "scripts/build.mjs");

// In this process, so that the signals which npm passes on reach the demo.
process.argv.splice(2, 0, "demo");
await import("../dist/cli.js");
