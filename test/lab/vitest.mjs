import { spawnSync } from "node:child_process";

/** Both of these work from the checkout's root. */
export const VITEST = [process.execPath, "node_modules/vitest/vitest.mjs", "run"];

export function build() {
  if (process.env.SALTERN_NO_BUILD) return;
  const { status } = spawnSync("npm", ["run", "--silent", "build"], { stdio: "inherit" });
  if (status !== 0) process.exit(status ?? 1);
}
