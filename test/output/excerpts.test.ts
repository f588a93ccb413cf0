import { stripVTControlCharacters } from "node:util";
import fc from "fast-check";
import { expect, test } from "vitest";
import { OutputLines, tailOf } from "../../src/common/lines.js";
import { painter } from "../../src/output/text.js";
import { wrap } from "../../src/output/wrap.js";

test("an excerpt starts with the error lines, however long ago they came", () => {
  const noise = Array.from({ length: 40 }, (_, n) => `Setting up libgpg-error${n}`);
  const text = ["Hit:1 x", "E: Unable to locate package salt", ...noise, " * ERROR: Failed to run install()", "bye"];
  const lines = tailOf(text.join("\n")).split("\n");
  expect(lines.slice(0, 3)).toEqual(["E: Unable to locate package salt", " * ERROR: Failed to run install()", "..."]);
  expect(lines.slice(3)).toEqual([...noise.slice(-12), "bye"]);
  expect(tailOf("error: one\ntwo")).toBe("error: one\ntwo");
});

test.each([1, 7, 100_000])("a redrawn line counts once, in chunks of %i", (size) => {
  const progress = Array.from({ length: 3000 }, (_, n) => `Reading ${n}%\r`).join("");
  const text = `one\r\n${progress}\rReading done\r   \r\ntwo`;
  const seen = [];
  const output = new OutputLines((lines) => seen.push(...lines));
  for (let at = 0; at < text.length; at += size) output.write(text.slice(at, at + size));
  output.end();
  expect(seen).toEqual(["one", "Reading done", "two"]);
});

test("a long line is broken between words, under its last column, and a host key is left whole", () => {
  const row = `web1  failed  ${"word ".repeat(20)}end`;
  expect(wrap(row, 80)).toBe(`web1  failed  ${"word ".repeat(13).trim()}\n${" ".repeat(14)}${"word ".repeat(7)}end`);
  expect(wrap(`    ${"ab:".repeat(31)}ab`, 80)).toBe(`    ${"ab:".repeat(16)}\n    ${"ab:".repeat(15)}ab`);
  const key = `host.example.com ssh-ed25519 AAAA${"C".repeat(64)}`;
  expect([wrap(key, 80), wrap(row, undefined)]).toEqual([key, row]);
});

test("wrapping keeps every word, and no line is too wide, with colours or without", () => {
  const words = fc.array(fc.stringMatching(/^[a-z/|:]{0,70}$/, { size: "+1" }), { maxLength: 30 });
  const holds = (list, margin, coloured) => {
    const line = " ".repeat(margin) + painter(coloured)("green", list.join(" "));
    const wrapped = stripVTControlCharacters(wrap(line, 80));
    expect(wrapped.split(/\s+/).filter(Boolean)).toEqual(list.filter(Boolean));
    expect(wrapped.split("\n").filter((each) => each.trimEnd().length > 80)).toEqual([]);
  };
  fc.assert(fc.property(words, fc.nat(60), fc.boolean(), holds), { seed: 1, numRuns: 300 });
});
