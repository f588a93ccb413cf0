import { expect, test } from "vitest";
import { pick } from "../../src/fleet/find/targets.js";

const ALL = ["web1.example.com", "web10.example.com", "db.eu.example.com", "db.us.example.com", "odd[1]", "a,b"];
const chosen = (selection) =>
  pick(
    ALL.map((name) => ({ name })),
    selection,
  ).map(({ name }) => name);

test.each([
  [["web1"], [], ["web1.example.com"]],
  [["web*"], ["web1"], ["web10.example.com"]],
  [["web*"], ["web1.example.com", "web1"], ["web10.example.com"]],
  [["web1,db.eu"], [], ["web1.example.com", "db.eu.example.com"]],
  [["db.[!u]?.*"], ["web10"], ["db.eu.example.com"]],
  [["web[1,2].*,db.eu"], [], ["web1.example.com", "db.eu.example.com"]],
  [["odd[1]", "a,b"], [], ["odd[1]", "a,b"]],
])("%j less %j", (names, exclude, expected) => {
  expect(chosen({ names, exclude })).toEqual(expected);
});

test.each([
  [{ names: ["db"] }, /short for more than one/],
  [{ names: ["web"] }, /target "web" matches no machine/],
  [{ exclude: ["web2"] }, /exclusion "web2" matches no machine/],
  [{ names: ["web[9-1]"] }, /matches no machine/],
])("%j is refused", (selection, message) => {
  expect(() => chosen(selection)).toThrow(message);
});
