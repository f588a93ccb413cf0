import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { CHECKOUT } from "../lab/index.js";
import { toyUser, until } from "./support.js";

const REPORTS = "--events events --junit junit";
const eventsOf = (user) =>
  user
    .read("events")
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));
const onGitHub = ({ dir }) => ({
  GITHUB_ACTIONS: "true",
  GITHUB_WORKSPACE: dir,
  GITHUB_STEP_SUMMARY: join(dir, "summary"),
});

test("a failed run is told in events of a fixed format, in JUnit and in the step summary", async () => {
  const user = toyUser();
  expect((await user.run(`-p bare a bad ${REPORTS}`, onGitHub(user))).code).toBe(1);
  const events = eventsOf(user);
  for (const event of events) expect(event).toMatchObject({ version: 1, time: expect.stringMatching(/^\d{4}-.*Z$/) });
  const fields = Object.fromEntries(
    events.map(({ version, time, type, ...rest }) => [type, Object.keys(rest).sort().join(" ")]),
  );
  expect(fields).toEqual({
    "run-started": "jid machines operation",
    "machine-started": "logFile machine",
    "step-started": "machine step",
    "step-finished": "machine ms step",
    "step-failed": "error machine ms step",
    "step-undone": "machine step",
    "machine-finished": "machine ok outcome summary",
    "run-finished": "jid ok",
    exit: "code",
  });
  const manual = readFileSync(join(CHECKOUT, "docs/cli.md"), "utf8");
  expect(Object.keys(fields).filter((type) => !manual.includes(`\`${type}\``))).toEqual([]);
  expect(events.at(-1)).toMatchObject({ type: "exit", code: 1 });

  expect(user.read("junit")).toMatch(/<testsuite name="saltern --profile" tests="2" failures="1" errors="0"/);
  expect(user.read("junit")).toMatch(/name="bad".*\n *<failure message="[^"]*&lt;full&gt; &amp; &quot;sorry&quot;/);
  expect(user.read("summary")).toMatch(/exit 1\n.*\| bad \| rolled-back \|.*\| a \| created \|/s);
  const { logFile } = events.find(({ type, machine }) => type === "machine-started" && machine === "bad");
  expect(readFileSync(logFile, "utf8")).toContain("The toy cloud is");
});

test("a bad setting is an annotation at its line, and an error in each report", async () => {
  const user = toyUser({ "cloud.profiles": "bare:\n  provider: tyos\n" });
  const { code, stderr } = await user.run(`-p bare a ${REPORTS}`, onGitHub(user));
  expect(code).toBe(64);
  expect(stderr).toMatch(/^::error file=cloud.profiles,line=2,col=\d+,title=unknown-provider::.*tyos/m);
  expect(eventsOf(user).slice(-2)).toMatchObject([{ type: "error", problem: { at: { line: 2 } } }, { code: 64 }]);
  expect(user.read("junit")).toMatch(/name="configuration".*\n *<error /);
});

test.each([
  ["SIGINT", "rollback", 130, []],
  ["SIGTERM", "keep", 143, ["slow"]],
])("%s starts nothing new, applies --on-error %s, and finishes the reports", async (signal, policy, exit, left) => {
  const user = toyUser();
  const run = user.run(`-p bare slow next --on-error ${policy} ${REPORTS}`);
  await until(() => user.machines().length > 0);
  run.child.kill(signal);
  const { code, stderr } = await run;
  expect([code, user.machines()]).toEqual([exit, left]);
  expect(stderr).toMatch(new RegExp(`Interrupted by ${signal}\\. Nothing new is started.*--on-error ${policy}`));
  expect(eventsOf(user).at(-1)).toMatchObject({ type: "exit", code: exit });
  expect(user.read("junit")).toMatch(/name="slow".*\n *<failure .*name="next".*\n *<skipped /s);
});

test("a second signal leaves at once, and says what remains with its ids", async () => {
  const user = toyUser();
  const run = user.run(`-p bare stuck ${REPORTS}`);
  await until(() => user.machines().length > 0);
  run.child.kill("SIGTERM");
  await until(() => user.read("events").includes("step-failed"));
  run.child.kill("SIGINT");
  const { code, stderr } = await run;
  expect([code, user.machines()]).toEqual([143, ["stuck"]]);
  expect(stderr).toMatch(/unfinished:\n +stuck +at .*disk-stuck/);
  expect(user.read("junit")).toContain("disk-stuck");
  expect(eventsOf(user).at(-1)).toMatchObject({ type: "exit", code: 143 });
});
