import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { writeTree } from "../lab/index.js";
import { toyUser } from "./support.js";

const user = toyUser();
const json = async (line) => JSON.parse((await user.run(`${line} --out json`)).stdout);
const [OLD, KILLED] = ["20200101000000000000", "20200102000000000000"];
const oldJob = (jid, more) =>
  JSON.stringify({
    ...{ format: 1, jid, fun: "cloud.profile", request: {}, targets: ["old"], user: "ann", runner: "box" },
    ...{ startedAt: "2020-01-01T00:00:00.000Z", machines: {}, ...more },
  });
let mixed: string;
let good: string;

beforeAll(async () => {
  await user.run("-p bare a bad");
  await user.run("-p bare b");
  [mixed, good] = Object.keys(await json("jobs"));
  writeTree(join(user.dir, "state"), {
    [`jobs/${OLD}.json`]: oldJob(OLD, { finishedAt: "2020-01-01T00:01:00.000Z", ok: true }),
    [`jobs/${KILLED}.json`]: oldJob(KILLED),
    [`logs/${KILLED}/old.log`]: "[2020-01-02T00:00:00.000Z] step-started bootstrap\nUnpacking salt\n",
    "logs/20200103000000000000/orphan.log": "",
    "logs/my-notes/keep.log": "",
  });
});

test("a failed machine has its error and its log file, and the filters choose jobs and machines", async () => {
  const { stdout } = await user.run("jobs last --failed");
  expect(stdout).toMatch(/^bad: rolled-back\n(.*\n)* {2}The toy cloud is <full>/m);
  expect(stdout).not.toMatch(/^a: /m);
  expect(existsSync(/Full log: (.*)/.exec(stdout)[1])).toBe(true);
  expect((await json("jobs last")).jid).toBe(good);
  expect(Object.keys(await json("jobs --failed"))).toEqual([KILLED, mixed]);
  expect(Object.keys(await json("jobs --machine a"))).toEqual([mixed]);
  expect(await user.run("jobs last --failed --machine a")).toMatchObject({ code: 1, stdout: "" });
});

test("--machine takes globs and lists", async () => {
  expect(Object.keys(await json("jobs --machine b*"))).toEqual([mixed, good]);
  expect((await json(`jobs ${mixed} --machine x,?ad`)).targets).toEqual(["bad"]);
});

test("a run that was killed shows what its machine printed last", async () => {
  expect((await user.run(`jobs ${KILLED}`)).stdout).toMatch(
    /^old: unfinished\n {2}Last output:\n +\| Unpacking salt$/m,
  );
});

test("gc removes old jobs and logs, and nothing else", async () => {
  const files = () => readdirSync(join(user.dir, "state"), { recursive: true }).sort();
  const before = files();
  expect((await user.run("gc --older-than 30")).code).toBe(64);
  expect((await user.run("gc --dry-run")).stdout).toBe("Would remove 3 jobs, with their logs.\n");
  expect(files()).toEqual(before);
  expect((await json("gc")).removed).toEqual([OLD, KILLED, "20200103000000000000"]);
  expect(files()).toEqual(before.filter((name) => !name.includes("/2020")));

  const running = good.replace(/.$/, (digit) => `${(Number(digit) + 1) % 10}`);
  writeTree(join(user.dir, "state"), { [`jobs/${running}.json`]: oldJob(running) });
  expect(await json("gc --older-than 0s")).toEqual({ removed: [mixed, good], kept: { [running]: expect.any(String) } });
  const others = (names) => names.filter((name) => !/^(jobs|logs)\/\d/.test(name));
  expect(others(files())).toEqual(others(before));
});
