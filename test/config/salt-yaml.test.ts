import fc from "fast-check";
import { expect, test } from "vitest";
import { parseSaltYaml } from "../../src/config/salt-yaml.js";
import { dumpSaltYaml } from "../../src/config/yaml-writer.js";
import { documents } from "./documents.js";

const read = (text) => parseSaltYaml(text, "f");

test("scalars are typed as Salt types them", () => {
  const typed = [
    ["yes No ON false y n tRue", [true, false, true, false, "y", "n", "tRue"]],
    ["~ null NULL None", [null, null, null, "None"]],
    ["010 0644 00 089 0o17 -010", [10, 644, 0, "089", "0o17", -8]],
    ["0x1f 0b11 1_000 1:30 22:22 22:80", [31, 3, 1000, 90, 1342, "22:80"]],
    ["3006.10 .5 1.0e+3 .inf 1e3 1.0e3 2024-01-02", [3006.1, 0.5, 1000, Infinity, "1e3", "1.0e3", "2024-01-02"]],
  ];
  for (const [words, values] of typed) expect(read(words.replace(/(\S+) ?/g, "- $1\n"))).toEqual(values);
});

test("merge keys are shallow, own keys win, and a key that comes twice is an error", () => {
  expect(read("a: &a {x: {p: 1}, y: 1}\nb: {x: {q: 2}, <<: *a}").b).toEqual({ x: { q: 2 }, y: 1 });
  expect(() => read("a: &a {x: 1}\nb: &b {x: 2}\nc: {<<: [*a, *b]}")).toThrow('"x" is repeated');
  expect(() => read("a: 1\na: 2")).toThrow('f:2:1: The key "a" is repeated. It is first set on line 1');
});

test.each([
  ["a:\n  k: [\n  b,\nc\n]\n  l: 1", ["b", "c"]],
  ["a:\n  k: {\n  b: [1,\n 2]}\n  l: 1", { b: [1, 2] }],
  ['a:\n  k: "x\ny\n\n  z"\n  l: 1', "x y\nz"],
  ["a:\n  k: 'x'#comment\n  l: 1", "x"],
])("%j breaks the YAML standard, and is read as Salt reads it", (text, k) => {
  expect(read(text)).toEqual({ a: { k, l: 1 } });
});

test("a quote or bracket that is left open is reported near it", () => {
  const rest = "c: 1\nd: 2\ne: 3\n";
  expect(() => read(`a: 1\nb: 'x\n${rest}`)).toThrow("f:2:4:");
  expect(() => read(`a: 1\nb: [x\n${rest}`)).toThrow("f:3:");
});

test("a syntax error does not quote the text, which may be a password", () => {
  for (const value of [
    "*hunter2",
    "!hunter2",
    "@hunter2",
    '"hunter2\\q"',
    "'a' hunter2",
    "[hunter2",
    "%hunter2",
    "|hunter2",
  ]) {
    expect(() => read(`password: ${value}`)).toThrow(/^f:1:\d+: (?!.*hunter2)/);
  }
});

test("what is written for a minion reads back the same", () => {
  const readsBack = (data) =>
    void expect(JSON.stringify(sorted(read(dumpSaltYaml(data))))).toBe(JSON.stringify(sorted(data)));
  fc.assert(fc.property(documents, readsBack), { seed: 3, numRuns: 300 });
});

function sorted(data) {
  if (data === null || typeof data !== "object") return data;
  if (Array.isArray(data)) return data.map(sorted);
  return {
    entries: Object.keys(data)
      .sort()
      .map((key) => [key, sorted(data[key])]),
  };
}
