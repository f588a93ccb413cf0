import { expect, test } from "vitest";
import { METAL, machineOf, mapOf, open, refusal, rosterOf } from "./helpers.js";

const lines = (count, line) => Array.from({ length: count }, (_, n) => `${line(n)}\n`).join("");
const filesOf = (count, content) => Object.fromEntries(Array.from({ length: count }, (_, n) => [`f${n}`, content(n)]));
const nested = (depth) => `a: ${"[".repeat(depth - 1)}${"]".repeat(depth - 1)}`;

test.each([
  ["16 MiB in one file", () => open({ cloud: "#".repeat(16 * 2 ** 20 + 1) })],
  ["1,000,000 lines and list items", () => open({ cloud: `a: [${"1,".repeat(1_000_001)}]` })],
  ["100 levels of nesting", () => open({ cloud: nested(101) })],
  ["100 levels of nesting", () => open({ cloud: nested(100_000) })],
  ["100 levels of nesting", () => open({ cloud: `a0: &a0 1\n${lines(200, (n) => `a${n + 1}: &a${n + 1} [*a${n}]`)}` })],
  [
    "100,000 values behind one alias",
    () => open({ cloud: `a0: &a0 1\n${lines(40, (n) => `a${n + 1}: &a${n + 1} [*a${n}, *a${n}]`)}` }),
  ],
  ["100 includes", () => open({ cloud: "include: f0", ...filesOf(110, (n) => `include: f${n + 1}`) })],
  [
    "1,000 links of extends",
    () =>
      machineOf({
        ...METAL,
        "cloud.profiles": `p0: {}\n${lines(1001, (n) => `p${n + 1}: {extends: p${n}}`)}rack: {extends: p1001}`,
      }),
  ],
  ["100,000 machines", () => mapOf(`rack:\n${lines(100_001, (n) => `- m${n}:\n    ssh_port: 22`)}`)],
  ["100,000 machines", () => rosterOf(lines(100_001, (n) => `m${n}: h`))],
  [
    "10,000,000 values in all the merged settings",
    () => {
      const profiles = `rack:\n  provider: metal\n  grains:\n${lines(4000, (n) => `    g${n}: 1`)}`;
      return mapOf(`rack:\n${lines(3000, (n) => `- m${n}`)}`, { ...METAL, "cloud.profiles": profiles });
    },
  ],
])("more than %s is refused (%#)", { timeout: 60_000 }, async (limit, load) => {
  expect(await refusal(load())).toContain(`more than ${limit}`);
});

test.each([
  ["map", (items) => `rack: [${items}]`],
  ["map", (items) => `"rack": &all\n  {${items}}`],
  ["map", (items) => `# c\n---\n{rack: [{${items},},]}`],
  ["roster", (items) => `{${items}}`],
])("a %s in brackets has its machines counted before it is parsed (%#)", async (kind, around) => {
  const first = `a: &a {b: [1, 2], c: "\\", ]", d: 'it''s, }', e: it's}, # x, y\n  `;
  // The parser would stop at the control character.
  const load = (count) =>
    refusal((kind === "map" ? mapOf : rosterOf)(`${around(`${first}${"m: *a, ".repeat(count - 2)}z: *a`)}\n#\x01`));
  expect(await load(100_001)).toContain("more than 100,000 machines");
  expect(await load(100_000)).toContain("control character");
});

test("nesting of 100 is read", async () => {
  expect((await open({ cloud: nested(100) })).config.opts.a).toHaveLength(1);
});

test("files that each include the next one twice are read once", async () => {
  const files = filesOf(60, (n) => `k${n}: [1]\ninclude: [f${n + 1}, f${n + 1}]`);
  expect((await open({ cloud: "include: f0", ...files })).config.opts.k59).toEqual([1]);
});

test("problems and warnings stop at a hundred", async () => {
  expect((await refusal(mapOf(`rack:\n${lines(300, (n) => `- m${n}: {sudo: x}`)}`))).split("\n")).toHaveLength(101);
  expect((await mapOf(`rack:\n${lines(300, (n) => `- m${n}: {odd: x}`)}`)).warnings).toHaveLength(101);
});
