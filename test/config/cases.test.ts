import { cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { runCli, tempDir } from "../lab/index.js";

// Each folder is a configuration. Its case.json has the settings that Salt computes, or what the error must mention.
const root = join(import.meta.dirname, "cases");

test.each(readdirSync(root))("--explain agrees with the case %s", async (name) => {
  // A copy, since a case may write a log, and @DIR@ in its files stands for its folder.
  const folder = tempDir();
  cpSync(join(root, name), folder, { recursive: true });
  for (const file of ["cloud", "master"].map((one) => join(folder, one)).filter(existsSync)) {
    writeFileSync(file, readFileSync(file, "utf8").replaceAll("@DIR@", folder));
  }
  const { args, machines, error_mentions, no_warning } = JSON.parse(readFileSync(join(folder, "case.json"), "utf8"));
  const { code, stdout, stderr } = await runCli(["-c", folder, "--explain", "--out", "json", ...args], { cwd: folder });
  if (error_mentions) {
    expect([code, stdout]).toEqual([64, ""]);
    for (const words of error_mentions) expect(stderr).toContain(words);
    return;
  }
  expect(code, stderr).toBe(0);
  if (no_warning) expect(stderr).toBe("");
  const explained = JSON.parse(stdout);
  expect(Object.keys(explained).sort()).toEqual(Object.keys(machines).sort());
  for (const [machine, { driver, settings }] of Object.entries(machines)) {
    expect(explained[machine].driver).toBe(driver);
    for (const [key, value] of Object.entries(settings)) expect(explained[machine].settings[key], key).toEqual(value);
  }
  expect(stdout).not.toMatch(/fake-secret|fake-token/);
});
