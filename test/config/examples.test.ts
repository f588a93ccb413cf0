import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { packageFile } from "../../src/common/files.js";
import { open } from "./helpers.js";

afterEach(() => vi.unstubAllEnvs());

const root = packageFile("profiles");
const folders = readdirSync(root, { withFileTypes: true }).filter((entry) => entry.isDirectory());

test.each(folders.map(({ name }) => name))("the example profiles/%s loads with no warning", async (name) => {
  const dir = join(root, name);
  const files = readdirSync(dir, { recursive: true });
  for (const file of files.filter((path) => /^cloud(\.providers|\.profiles)?$|\.conf$|\.map$/.test(path))) {
    for (const [, variable] of readFileSync(join(dir, file), "utf8").matchAll(/sdb:\/\/\w+\/([A-Z_]+)\b/g)) {
      vi.stubEnv(variable, "from-the-environment");
    }
  }
  const { config, warnings } = await open(dir, { offline: true });
  expect((await config.providers()).broken).toEqual([]);
  expect(config.profiles()).not.toEqual([]);
  for (const profile of config.profiles()) await config.fromProfile(profile.name, ["example1"]);
  for (const map of files.filter((path) => path.endsWith(".map"))) {
    expect(await config.fromMap(join(dir, map))).not.toEqual([]);
  }
  for (const roster of files.filter((path) => path.endsWith("roster"))) {
    expect(await config.fromRoster(join(dir, roster))).not.toEqual([]);
  }
  expect(warnings).toEqual([]);
});
