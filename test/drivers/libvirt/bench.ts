import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import definition from "../../../src/drivers/libvirt/index.js";
import { DriverBench } from "../../../src/testing.js";
import { CHECKOUT, runCli, tempDir, writeTree } from "../../lab/index.js";

export const QUICK = { wait_for_ip_timeout: 60, wait_for_ip_interval: 0.05, consistency_timeout: 0.1 };

export const benchFor = (settings) =>
  DriverBench.open({ definition, stateDir: "", settings: { ...QUICK, ...settings } });

/** This provider, with the shipped example's profiles unless others are given. Gives a function that runs saltern on them. */
export function example(provider, profiles = undefined) {
  const dir = tempDir();
  cpSync(join(CHECKOUT, "profiles/libvirt"), dir, { recursive: true });
  writeTree(dir, { "cloud.providers": JSON.stringify({ mine: { driver: "libvirt", ...provider } }) });
  if (profiles) writeTree(dir, { "cloud.profiles": JSON.stringify(profiles) });
  const saltern = async (...args: string[]) => {
    const run = await runCli(["-c", dir, "--out", "json", ...args.flatMap((words) => words.split(" "))], {
      env: { SALTERN_STATE_DIR: join(dir, "state") },
    });
    return { ...run, result: run.stdout ? JSON.parse(run.stdout) : undefined };
  };
  const edit = (from: string, to: string) =>
    writeTree(dir, { "cloud.profiles": readFileSync(join(dir, "cloud.profiles"), "utf8").replace(from, to) });
  return Object.assign(saltern, { edit });
}
