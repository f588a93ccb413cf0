import { readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import { ConfigError } from "../../../src/common/errors.js";
import { renderTemplate } from "../../../src/config/jinja/render.js";
import { CHECKOUT, tempDir, testWith } from "../../lab/index.js";
import { askSalt } from "../../lab/salt-python.js";
import { CONTEXT, FILES } from "./world.js";

const folder = tempDir({ ...FILES, "bad.txt": "fine\n{{ 1 + 'a' }}\n", "loop.jinja": "{% include 'loop.jinja' %}" });
const file = join(folder, "main");
const render = (source, options = {}) => renderTemplate(source, { file, context: CONTEXT, ...options });

/** The text, or the problem. Any other error fails the test. */
function attempt(source, options = {}) {
  try {
    return { text: render(source, options).text };
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    return { text: null, ...error.problems[0] };
  }
}

const cases = readFileSync(join(import.meta.dirname, "answers.txt"), "utf8")
  .split("\n")
  .filter((line) => /^\w/.test(line))
  .map((line) => {
    const [kind, source, answer] = line.split("\t");
    const [plain, refused] = [kind.startsWith("script"), kind.endsWith("!")];
    return { source: source.replaceAll("⏎", "\n"), answer: JSON.parse(answer), plain, refused };
  });

describe("the table of answers", () => {
  test("is what we render, and what we do not is an error with its line", () => {
    expect(cases.length).toBeGreaterThan(200);
    for (const { source, answer, plain, refused } of cases) {
      const { text, at } = attempt(source, { plain });
      expect.soft(text, source).toBe(refused ? null : answer);
      if (text === null) expect.soft(at, source).toMatchObject({ file, line: 1 });
    }
  });

  testWith("salt")("is what real Salt renders", async () => {
    const answers = await askSalt(join(import.meta.dirname, "judge.py"), { folder, context: CONTEXT, cases });
    expect(answers).toEqual(cases.map(({ answer }) => answer));
  });
});

describe("places", () => {
  test.each([
    ["a\n{% for i in range(2) %}\n{{ nope }}\n{% endfor %}", "main", 3, "template-undefined"],
    ["a\r\n\r\n{% if 1 %}\r\nb\r\n", "main", 3, "template-syntax"],
    ["{% macro m() %}\n{{ 1 / 0 }}{% endmacro %}\n\n{{ m() }}", "main", 2, "template-error"],
    ["\n\n\n{% include 'bad.txt' %}", "bad.txt", 2, "template-error"],
    ["\n{% include '../elsewhere' %}", "main", 2, "template-not-found"],
    ["\n{{ salt['cmd.run']('id') }}", "main", 2, "template-unsupported"],
  ])("%j fails in %s at line %i", (source, name, line, code) => {
    expect(attempt(source)).toMatchObject({ code, at: { file: join(folder, name), line } });
  });

  test("each line of the result leads back to the line that made it", () => {
    const { text, positionOf } = render("web:\n{%- for i in range(2) %}\n  - w{{ i }}\n{%- endfor %}\ndb: d\n");
    expect(text).toBe("web:\n  - w0\n  - w1\ndb: d\n");
    expect([1, 2, 3, 4].map((line) => positionOf(line).line)).toEqual([1, 3, 3, 5]);
  });

  test("a script that prints an undefined value is warned once, and one that only tests it is not", () => {
    const source = "{% if vm.a %}{% endif %}{{ 1 if vm.b }}\n{% for i in [1, 2] %}/{{ vm.nmae }}{% endfor %}";
    const { text, warnings } = render(source, { plain: true });
    expect(text).toBe("\n//");
    expect(warnings).toMatchObject([{ at: { file, line: 2 }, message: expect.stringContaining("'nmae'") }]);
  });
});

test("the manual's example renders, and its filters and tests exist", () => {
  const manual = readFileSync(join(CHECKOUT, "docs/templates.md"), "utf8");
  const example = { file: join(tempDir({ "sizes.yaml": "web: 2" }), "map") };
  expect(render(/```yaml\n(.*?)```/s.exec(manual)[1], example).text).toContain("web02:\n      grains: {zone: b}");
  const rows = [...manual.matchAll(/^\| (.* filters|Tests) \|(.*)/gm)];
  const uses = rows.flatMap(([, kind, names]) =>
    names.match(/\w+/g).map((name) => `${kind === "Tests" ? "is" : "|"} ${name}`),
  );
  expect(uses.length).toBeGreaterThan(90);
  expect(uses.filter((use) => /The (filter|test) "/.test(attempt(`{{ [] ${use} }}`).message ?? ""))).toEqual([]);
});

test("jinja_env trims blocks, but not in a script, and its other settings are refused", () => {
  const source = "a\n  {% if 1 %}\nb\n  {% endif %}\nc";
  const context = { opts: { jinja_env: { trim_blocks: true, lstrip_blocks: true } } };
  expect(render(source, { context }).text).toBe("a\nb\nc");
  expect(render(source, { context, plain: true }).text).toBe("a\n  \nb\n  \nc");
  const other = { opts: { jinja_env: { line_statement_prefix: "%" } } };
  expect(attempt(source, { context: other }).code).toBe("template-unsupported");
});

test("a template reads the environment, and changes nothing of its caller's", () => {
  vi.stubEnv("WEB_COUNT", "3");
  const source = "{% do hosts.clear() %}{{ salt['environ.get']('WEB_COUNT') }}{{ salt.environ.get('toString', '-') }}";
  expect([render(source).text, CONTEXT.hosts.length]).toEqual(["3-", 3]);
});

test("no value leads to JavaScript", () => {
  const owners = ["''", "[]", "{}", "1", "()", "range", "opts", "namespace()", "''.split", "salt.environ", "cycler(1)"];
  const names = ["constructor", "__proto__", "prototype", "toString", "call", "parts", "kind", "length"];
  for (const owner of owners) {
    for (const name of names) expect(attempt(`{{ (${owner})['${name}'] is defined }}`).text).not.toBe("True");
  }
  for (const source of ["{{ 1 | constructor }}", "{{ 1 is constructor }}", "{% constructor %}", "{{ constructor }}"]) {
    expect(attempt(source).text).toBeNull();
  }
});

const doubled = (start, twice) =>
  `{% set n = namespace(v=${start}) %}{% for i in range(60) %}{% set n.v = ${twice} %}{% endfor %}`;

test.each([
  "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}",
  "{% set l = [1] %}{% for a in l %}{% do l.append(a) %}{% endfor %}",
  "{{ range(10 ** 9) | length }}",
  "{{ 'a' * 10 ** 9 }}",
  "{{ '%999999999d' % 1 }}",
  "{{ 9 ** 999999999 }}",
  "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
  "{% include 'loop.jinja' %}",
  `{{ ${"[".repeat(200)} }}`,
  "{{ ('a' * 50 ~ 'b') | regex_search('(a+)+$') }}",
  doubled("'a'", "n.v ~ n.v"),
  doubled("[1]", "n.v + n.v"),
  `${doubled("[1]", "[n.v, n.v]")}{{ n.v | json }}`,
])("runaway work is refused: %s", (source) => {
  expect(attempt(source)).toMatchObject({ code: "template-limit", at: { line: 1 } });
});

test("the largest map that is allowed is within the limits", () => {
  const entry = "  - {{ 'web%06d' % i }}:\n      grains: {zone: {{ loop.cycle('a', 'b') }}, n: {{ i }}}\n";
  expect(render(`{% for i in range(100000) %}${entry}{% endfor %}`).text).toContain("web099999");
});

test("templates spliced at random give a text or a problem with a line", () => {
  const pieces = cases.map(({ source }) => source.match(/\{[{%]|[%}]\}|\w+|'[^']*'|\s+|./gsu));
  const edit = fc.tuple(fc.nat(), fc.nat(2), fc.constantFrom("", ...new Set(pieces.flat())));
  fc.assert(
    fc.property(fc.constantFrom(...pieces), fc.array(edit, { maxLength: 3 }), fc.boolean(), (start, edits, plain) => {
      const words = [...start];
      for (const [at, count, word] of edits) words.splice(at % words.length, count, word);
      const { text, at } = attempt(words.join(""), { plain });
      return text !== null || at.line >= 1;
    }),
    { seed: 1, numRuns: 2000 },
  );
});
