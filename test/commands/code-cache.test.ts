import { chmodSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ConfigError, SalternError } from "../../src/common/errors.js";
import { runCli, tempDir } from "../lab/index.js";

const NAME = `saltern-code-${process.geteuid()}`;
const config = tempDir({ "cloud.providers": "hosts: {driver: saltify}" });

async function listProviders(temp, env = {}) {
  const result = await runCli(["-c", config, "--list-providers", "--out=json"], { env: { TMPDIR: temp, ...env } });
  expect(result).toMatchObject({ code: 0, stderr: "" });
  expect(JSON.parse(result.stdout)).toEqual({ hosts: { saltify: {} } });
}

test("compiled code is kept for this user alone, used again, and replaced if it is damaged", async () => {
  const temp = tempDir();
  await listProviders(temp);
  const file = join(temp, NAME, readdirSync(join(temp, NAME))[0]);
  const first = statSync(file);
  expect([statSync(join(temp, NAME)).mode & 0o777, first.mode & 0o777]).toEqual([0o700, 0o600]);
  await listProviders(temp);
  expect(statSync(file).ino).toBe(first.ino);

  writeFileSync(file, readFileSync(file).fill(0xff, 10_000));
  await listProviders(temp);
  expect(statSync(file).ino).not.toBe(first.ino);
});

test("a cache folder that is open to others, or is a link, is not used", async () => {
  const [open, linked, target] = [tempDir({ [`${NAME}/other`]: "" }), tempDir(), tempDir()];
  chmodSync(join(open, NAME), 0o777);
  symlinkSync(target, join(linked, NAME));
  await listProviders(open);
  await listProviders(linked);
  expect([readdirSync(join(open, NAME)), readdirSync(target)]).toEqual([["other"], []]);
});

test("it runs with no temp folder, and keeps nothing when told not to", async () => {
  const temp = tempDir();
  await listProviders(join(temp, "absent"));
  await listProviders(temp, { NODE_DISABLE_COMPILE_CACHE: "1" });
  expect(readdirSync(temp)).toEqual([]);
});

test("the errors of another copy of the library, such as a plug-in's, count as ours", async () => {
  const other = await import("../../dist/index.js");
  class Narrower extends SalternError {}
  const error = new other.SalternError("some-code", "It failed.");
  const kinds = (value) => [SalternError, ConfigError, Narrower].map((kind) => value instanceof kind);
  expect(kinds(error)).toEqual([true, false, false]);
  expect(kinds(new other.ConfigError({ code: "some-code", message: "It is wrong." }))).toEqual([false, true, false]);
  expect(kinds(new Narrower("some-code", "It failed."))).toEqual([true, false, true]);
  expect([new Error("Plain."), undefined].flatMap(kinds)).not.toContain(true);
});
