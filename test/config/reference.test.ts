import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import Ajv from "ajv";
import { expect, test } from "vitest";
import { referenceFiles } from "../../scripts/reference/files.mjs";
import { packageFile } from "../../src/common/files.js";
import { parseSaltYaml } from "../../src/config/salt-yaml.js";

const files = await referenceFiles();
const ajv = new Ajv({ strict: false });
for (const [name, text] of Object.entries(files)) {
  if (name.endsWith(".json")) ajv.addSchema(JSON.parse(text), name);
}
const accepts = (kind, text) => ajv.validate(`schema/${kind}.json`, parseSaltYaml(text, kind));

test.each(Object.keys(files))("%s is what `npm run reference` writes", (name) => {
  expect(readFileSync(packageFile(name), "utf8")).toBe(files[name]);
});

test("the JSON Schemas accept the sample configurations", () => {
  const root = join(import.meta.dirname, "cases");
  const samples = readdirSync(root, { recursive: true }).filter((name) => !name.startsWith("error-"));
  const kinds = {
    cloud: /\/cloud$/,
    providers: /providers.*conf$/,
    profiles: /profiles.*conf$/,
    map: /maps.*conf$|racks/,
  };
  for (const [kind, pattern] of Object.entries(kinds)) {
    const names = samples.filter((name) => pattern.test(name));
    expect(names.length).toBeGreaterThan(1);
    expect(
      names.filter((name) => !accepts(kind, readFileSync(join(root, name), "utf8").replaceAll("@DIR@", root))),
    ).toEqual([]);
  }
});

test("the JSON Schemas take values as people write them, and refuse wrong ones", () => {
  const good = [
    "sudo: 'yes'",
    "ssh_port: '22'",
    "ssh_port: sdb://a/b",
    "password: 123",
    "inline_script: ls",
    "minion:",
  ];
  const bad = ["sudo: maybe", "ssh_port: 70000", "verify: pnig", "minion: x", "master_access: {ssh: {port: 1}}"];
  expect([...good, ...bad].filter((line) => accepts("profiles", `web:\n  ${line}`))).toEqual(good);
});
