import { expect, test } from "vitest";
import { ConfigError, SalternError } from "../src/common/errors.js";

test("the errors of another copy of the library, such as a plug-in's, count as ours", async () => {
  const other = await import("../dist/index.js");
  class Narrower extends SalternError {}
  const error = new other.SalternError("some-code", "It failed.");
  const kinds = (value) => [SalternError, ConfigError, Narrower].map((kind) => value instanceof kind);
  expect(kinds(error)).toEqual([true, false, false]);
  expect(kinds(new other.ConfigError({ code: "some-code", message: "It is wrong." }))).toEqual([false, true, false]);
  expect(kinds(new Narrower("some-code", "It failed."))).toEqual([true, false, true]);
  expect([new Error("Plain."), undefined].flatMap(kinds)).not.toContain(true);
});
