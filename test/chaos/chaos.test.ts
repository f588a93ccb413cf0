import { join } from "node:path";
import { expect } from "vitest";
import { capture, testWith } from "../lab/index.js";
import { CASES } from "./cases.mjs";

const TIMEOUT_MS = 900_000;
const test = testWith("root", "etcd", "moto");

const chaos = (...args) => capture(process.execPath, [join(import.meta.dirname, "run.mjs"), "--jobs", "6", ...args]);

test(
  "two dozen seeds, and each scenario that once failed, break none of the six rules",
  async () => {
    const { code, stdout, stderr } = await chaos("--seed", "1", "--runs", "24", "--case", "all");
    const played = 24 + Object.keys(CASES).length;
    expect(stdout + stderr).toMatch(new RegExp(`^${played} of ${played} played in \\d+ s, 0 with violations$`, "m"));
    expect(code).toBe(0);
  },
  TIMEOUT_MS,
);

test(
  "rule 4 catches a build with no check of identity",
  async () => {
    const { code, stdout, stderr } = await chaos(
      ..."--without identity --story two-projects --cloud digitalocean --seed 3".split(" "),
    );
    expect(stdout + stderr).toMatch(
      /^VIOLATION seed 3, rule 4, .* was removed, though the command was not meant for it/m,
    );
    expect(code).toBe(1);
  },
  TIMEOUT_MS,
);
