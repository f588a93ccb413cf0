// Installs the dependencies on a fresh clone, so that `npm test` and `npm run demo` need nothing before them.
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";

// npm writes this file last, so an install that was cut short is done again.
if (!existsSync("node_modules/.package-lock.json") || !existsSync("node_modules/esbuild")) {
  const args = ["ci", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund"];
  const { status, error } = spawnSync("npm", args, { stdio: ["ignore", 2, 2] });
  if (error) throw error;
  if (status !== 0) process.exit(status ?? 1);
}
