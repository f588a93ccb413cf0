import { join } from "node:path";
import { expect, test } from "vitest";
import { METAL, mapOf, open, RACK, refusal } from "./helpers.js";

test.each([
  ["rack: [a, b]", ["a", "b"]],
  ["rack: a", ["a"]],
  ["rack:\n- a: {ssh_port: 1}\n- b:\n- c", ["a", "b", "c"]],
  ["rack:\n  a:\n  master: {ssh_port: 1}", ["a", "master"]],
  ["rack:\n- a:\n  b:", ["a", "b"]],
  ["rack: [007, 10, 1.10, no, __proto__]", ["007", "10", "1.10", "no", "__proto__"]],
  ["rack:", []],
  ["rack: []", []],
  ['{"rack": [{"a": null}]}', ["a"]],
  ["#!yaml\nrack: ['{{a}}']", ["{{a}}"]],
  ["#!jinja|yaml\nrack:\n{% for i in range(2) %}\n- {{ 'web%02d' % i }}\n{% endfor %}", ["web00", "web01"]],
])("the map %j names %j", async (text, expected) => {
  const { names, warnings } = await mapOf(text);
  expect([names, warnings]).toEqual([expected, []]);
});

test("a template sees opts and the files beside it", async () => {
  const files = { ...RACK, cloud: "domain: example.test", "hosts.yml": "[a, b]" };
  const text =
    "{% import_yaml 'hosts.yml' as all %}rack:\n{% for h in all %}\n- {{ h }}.{{ opts.domain }}\n{% endfor %}";
  expect((await mapOf(text, files)).names).toEqual(["a.example.test", "b.example.test"]);
});

test("an entry can rename its machine, change its provider, and use the old map_ names", async () => {
  const files = { ...RACK, "cloud.providers": `${METAL["cloud.providers"]}other: {driver: saltify, ssh_port: 2200}` };
  const text = `rack:
- a: {name: alpha, provider: other, map_grains: {x: 1}, requires: []}
- b: {requires: a}
- c: {map_requires: [alpha, a, b]}`;
  const { machines, warnings } = await mapOf(text, files);
  expect(machines).toMatchObject([
    { name: "alpha", entry: "a", provider: { alias: "other" }, settings: { ssh_port: 2200, grains: { x: 1 } } },
    { name: "b", requires: ["alpha"] },
    { name: "c", requires: ["alpha", "b"] },
  ]);
  expect(machines[1].provider).toBe(machines[2].provider);
  expect(warnings).toEqual([expect.stringContaining("map_grains"), expect.stringContaining("map_requires")]);
});

test.each([
  ["", "This map is empty"],
  ["- a", "must be a mapping"],
  ["rak: [a]", 'map:1:1: The map uses profile "rak", which is not defined. Change it to "rack"'],
  ["rak:", 'uses profile "rak"'],
  ["include: other.map\nrack: [a]", "{% include"],
  ["rack:\n- a:\n  ssh_port: 22", 'map:3:3: "ssh_port" stands where a machine\'s name should'],
  ["rack:\n- a:\n  grains:\n    x: 1", 'map:3:3: "grains" is indented level with the machine above it'],
  ["rack:\n- a\n  - b", '"a - b" is read as the name of one machine'],
  ["rack:\n  -a", '"-a" is read as the name of one machine'],
  ["rack:\n- a\n-", "has no name"],
  ["rack:\n- “a”", "curly quotes"],
  ["rack:\n- a\n- b: {name: a}", 'map:3:3: The machine "a" is named twice. It is first named on line 2'],
  ["rack:\n- db1\n- a: {requires: [db2]}", 'map:3:18: "a" requires "db2", which is not in the map. Change it to "db1"'],
  ["rack:\n- a: {requires: a}", "loop: a -> a"],
  ["rack:\n- a: {provider: absent}", 'map:2:17: "a" uses provider "absent"'],
  ["#!mako|yaml\nrack: [a]", 'map:1:1: This line asks for "mako|yaml"'],
  ["rack:\n% for a in b:\n  - ${a}\n% endfor", "Mako"],
  ["rack:\n\n- {{ absent }}", "map:3"],
])("the map %j is refused", async (text, cause) => {
  expect(await refusal(mapOf(text))).toContain(cause);
});

test("a fault inside a loop is told once, at the template's line", async () => {
  const text = "{# a comment\n#}\nrack:\n{% for i in range(500) %}\n- w{{ i }}:\n    sudo: maybe\n{% endfor %}";
  expect(await refusal(mapOf(text))).toMatch(/^map:6:11: sudo must be true or false[^\n]*$/);
});

test("a map is taken from the working directory, and one in cloud.maps.d is pointed out", async () => {
  const { config, dir } = await open({ ...RACK, "cloud.maps.d/web.map": "rack: [a]" });
  await expect(config.fromMap("web.map")).rejects.toThrow(`Did you mean ${join(dir, "cloud.maps.d/web.map")}?`);
});

test("a chain of requirements may be as long as the map", async () => {
  const lines = Array.from({ length: 12_000 }, (_, n) => `- m${n}: {requires: m${n + 1}}\n`);
  expect((await mapOf(`rack:\n${lines.join("")}- m12000`)).machines[0].requires).toEqual(["m1"]);
}, 60_000);
