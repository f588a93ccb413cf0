import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { registerSecret } from "../../src/common/secrets.js";
import { parseSaltYaml } from "../../src/config/salt-yaml.js";
import { ExactNumber } from "../../src/config/scalars.js";
import { FORMATS, format } from "../../src/output/formats.js";
import { painter, printable, withoutCiCommands } from "../../src/output/text.js";

const show = (name, data, indent?) => format(name, data, { indent, paint: painter(false) });
const DATA = {
  web: { up: true, gone: null, text: "a\nb", empty: "", none: {}, list: ["x\ny", 1, { k: "it's" }, [2]] },
  Z: 1.5,
};

describe("results are laid out as Salt lays them out", () => {
  test("nested", async () => {
    expect((await show("nested", DATA)).split("\n")).toEqual([
      "Z:",
      "    1.5",
      "web:",
      "    ----------",
      "    empty:",
      "    gone:",
      "        None",
      "    list:",
      "        - x",
      "          y",
      "        - 1",
      "        |_",
      "          ----------",
      "          k:",
      "              it's",
      "        |_",
      "          - 2",
      "    none:",
      "        ----------",
      "    text:",
      "        a",
      "        b",
      "    up:",
      "        True",
    ]);
  });

  test("nested, in colour", async () => {
    expect(await format("nested", { a: ["x", 1] }, { paint: painter(true) })).toBe(
      "\x1b[0;36ma\x1b[0;0m:\n    \x1b[0;32m- x\x1b[0;0m\n    \x1b[0;1;33m- 1\x1b[0;0m",
    );
  });

  test.each([
    ["json", undefined, '{\n    "b": [\n        1,\n        "x"\n    ],\n    "a": "1\\n2"\n}'],
    ["json", -1, '{"b": [1, "x"], "a": "1\\n2"}'],
    ["json", 0, '{\n"b": [\n1,\n"x"\n],\n"a": "1\\n2"\n}'],
    ["yaml", undefined, 'a: "1\\n2"\nb:\n- 1\n- x'],
    ["yaml", -1, '{a: "1\\n2", b: [1, x]}'],
    ["raw", undefined, "{'b': [1, 'x'], 'a': '1\\n2'}"],
    ["pprint", undefined, "{'a': '1\\n2', 'b': [1, 'x']}"],
    ["txt", undefined, "b: [1, 'x']\na: 1\na: 2"],
    ["quiet", undefined, ""],
  ])("%s with indent %s", async (name, indent, expected) => {
    expect(await show(name, { b: [1, "x"], a: "1\n2", missing: undefined }, indent)).toBe(expected);
  });

  test("pprint breaks what is wider than 80 columns", async () => {
    expect(await show("pprint", { ["k".repeat(80)]: new ExactNumber("2.0") })).toMatch(/k': 2\.0}$/);
    expect(await show("pprint", { key: { b: "word ".repeat(15), a: [true] } })).toBe(
      `{'key': {'a': [True],\n         'b': '${"word ".repeat(12)}'\n              '${"word ".repeat(3)}'}}`,
    );
  });
});

describe("remote text", () => {
  const HOSTILE = "\x1b]0;title\x07\x1b[2Jok\x9b1m\r::stop-commands::x\n  ::error::y ##[group]z";

  test.each(Object.keys(FORMATS))("reaches no terminal as an escape in %s", async (name) => {
    expect((await show(name, { [HOSTILE]: HOSTILE })).replaceAll("\n", "")).not.toMatch(/\p{Cc}/u);
  });

  test("is no workflow command", () => {
    expect(withoutCiCommands(printable(HOSTILE))).toBe("ok?1m\n\\::stop-commands::x\n  \\::error::y ## [group]z");
  });

  test("comes back unchanged from JSON and YAML, and needs no defusing there", async () => {
    const pieces = [
      "yes",
      "0123",
      "1_0",
      "3006.10",
      "12:30",
      "=",
      "<<",
      "~",
      "::",
      "##[",
      "\n",
      "\x1b",
      "\x85",
      " ",
      "'",
      "a",
      ",",
    ];
    const text = fc.oneof(fc.string(), fc.string({ unit: fc.constantFrom(...pieces), maxLength: 3 }));
    const property = fc.asyncProperty(text, text, fc.constantFrom(-1, 2, 4), async (key, value, indent) => {
      const data = { [key]: [value, { value }] };
      const [json, yaml] = [await show("json", data, indent), await show("yaml", data, indent)];
      expect(JSON.parse(withoutCiCommands(json))).toEqual(data);
      expect(parseSaltYaml(withoutCiCommands(yaml), "result.yaml")).toEqual(data);
    });
    await fc.assert(property, { seed: 7, numRuns: 300 });
  });
});

test.each(Object.keys(FORMATS))("a secret is masked in %s, however it would be escaped or wrapped", async (name) => {
  const secret = `hunter2 "it's" \\ ${"long words ".repeat(9)}tail`;
  registerSecret(secret);
  expect(await show(name, { a: [`x ${secret} y`], b: Buffer.from(secret) })).not.toMatch(/hunter2|tail/);
});

test("a secret that escape sequences cut in two is masked", () => {
  registerSecret("swordfish");
  expect(printable("sword\x1b[1mfish")).toBe("********");
});
