import { join } from "node:path";
import { expect, test } from "vitest";
import { format } from "../../src/output/formats.js";
import { painter } from "../../src/output/text.js";
import { testWith } from "../lab/index.js";
import { askSalt } from "../lab/salt-python.js";
import { HIGHSTATE, STATES } from "./states.js";

const MACHINE = {
  id: "i-0abc",
  state: "running",
  private_ips: ["10.0.0.4"],
  public_ips: [],
  size: { cpus: 2, price: 0.0119, spot: false },
  tags: { Name: "web1", "a b": "it's", é: "café", empty: "", flag: "yes", octal: "010", when: "2026-01-02T03:04:05Z" },
  volumes: [{ device: "/dev/sda", gb: 8 }, ["nested", null], {}, []],
  kernel: null,
};
const RESULTS = [
  { aws: { ec2: { web1: MACHINE, web2: "Absent" } } },
  { aws: { ec2: {} }, do: { digitalocean: {} } },
  { web1: { deployed: false, left_behind: [] }, count: 2, note: "plain" },
];
const LONG_TEXT = { web1: { Error: `It failed:\n  | ${"word ".repeat(30)}\n\nTry "again".` }, log: "a\nb\n" };
const STYLES = [
  ["nested", null, false],
  ["nested", null, true],
  ...[null, 2, 0, -1].map((indent) => ["json", indent, false]),
  ...[null, 4].map((indent) => ["pprint", indent, false]),
  ["raw", null, false],
  ["txt", null, false],
];

test.each([STATES, { Error: "It failed.", ret: STATES }])("states are shown in order, with a summary", async (web1) => {
  expect((await format("highstate", { web1 }, { paint: painter(false) })).replace(/ +$/gm, "")).toBe(HIGHSTATE);
});

testWith("salt")("every outputter writes what real Salt's does", async () => {
  const cases = [
    ...STYLES.flatMap((style) => [...RESULTS, LONG_TEXT].map((data) => [...style, data])),
    // Long texts are folded and quoted in another way, to the same meaning.
    ...RESULTS.map((data) => ["yaml", null, false, data]),
    ...[{ web1: STATES, web2: {} }, { web1: ["No matching sls found"] }].map((data) => [
      "highstate",
      null,
      false,
      data,
    ]),
  ];
  const answers = await askSalt(join(import.meta.dirname, "judge.py"), cases);
  for (const [index, [name, indent, colour, data]] of cases.entries()) {
    const text = await format(name, data, { indent: indent ?? undefined, paint: painter(colour) });
    expect.soft(text, `${name} ${indent} ${colour}`).toBe(answers[index]);
  }
});
