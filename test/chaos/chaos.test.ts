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
