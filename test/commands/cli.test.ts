import { appendFileSync, existsSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { helpText } from "../../src/commands/help.js";
import { parseCommandLine } from "../../src/commands/parse.js";
import { MODES, VERBS } from "../../src/commands/table.js";
import { CLI, capture } from "../lab/index.js";
import { toyUser } from "./support.js";

const LISTED = { toys: { toy: { a: { id: "toy-a", state: "running" } } } };

test("a dry run that cannot ask its provider does not say that there is nothing to do", async () => {
  const { code, stderr } = await toyUser({ "machines/damaged": "{" }).run("-p bare a --dry-run");
  expect([code, stderr]).toEqual([1, expect.stringMatching(/^No plan could be made.*could not be asked/ms)]);
  expect(stderr).not.toContain("nothing to do");
});

test("a bad name is blamed on its line of a map, and on no line if it was typed", async () => {
  const user = toyUser({ "cloud.profiles": "web:\n  provider: toys\n  minion: {master: m}\n", map: "web:\n  - a/b\n" });
  expect((await user.run("-p web a/b --explain")).stderr).toMatch(/^error: "a\/b" cannot be a minion id/m);
  expect((await user.run("-m map --explain")).stderr).toMatch(/map:2:5: "a\/b" cannot be a minion id/);
});

describe("with one machine", () => {
  const user = toyUser({ "fleet.map": "bare: [a, b]\n", saved: "salt-cloud:\n  output: json\n  output_indent: -1\n" });
  const json = async (line) => JSON.parse((await user.run(`${line} --out json`)).stdout);
  let created: Awaited<ReturnType<typeof user.run>>;
  beforeAll(async () => {
    created = await user.run("-p bare a -L there --out=json");
  });

  test("stdout holds the result alone, and piped progress is plain lines under the machine's name", () => {
    expect(created.code).toBe(0);
    expect(JSON.parse(created.stdout)).toMatchObject({ a: { deployed: false, location: "there" } });
    expect(created.stderr).toMatch(/^a: create \.\.\.$/m);
    expect(created.stderr).toMatch(/\na +created +[\d.]+s .*\n$/);
    expect(created.stderr).not.toContain("\x1b");
  });

  test.each([
    ["-F", { toys: { toy: { a: { location: "there" } } } }],
    ["-Q -m fleet.map", { toys: { toy: { a: { id: "toy-a" }, b: "Absent" } } }],
    ["--list-profiles all", { bare: { toys: {} } }],
    ["--list-sizes toys", { toys: { toy: { "sizes-1": { id: 1 } } } }],
    ["-f echo toys n=007", { toys: { toy: { n: "007" } } }],
    ["-ya poke a how=a=b", { toys: { toy: { a: { poked: "a", how: "a=b" } } } }],
    ["-p bare z --explain -k --script-args -X", { z: { settings: { keep_tmp: true, script_args: "-X" } } }],
  ])("%s reaches the library", async (line, expected) => {
    expect(await json(line)).toMatchObject(expected);
  });

  test("a dry run shows the plan, never asks, changes nothing, and exits 2 on request", async () => {
    const { code, stderr } = await user.run("-m fleet.map --detailed-exitcode");
    expect(stderr).toMatch(/Existing.*\n +a .*\nTo be created \(1\):\n +b /);
    expect([code, user.machines()]).toEqual([2, ["a"]]);
  });

  test("with no terminal and no -y, it exits 64 and changes nothing", async () => {
    const { code, stdout, stderr } = await user.run("-d a");
    expect([code, stdout, user.machines()]).toEqual([64, "", ["a"]]);
    expect(stderr).toContain("Pass -y");
  });

  test("--out-file replaces stdout, may be appended to, and takes a Saltfile's format", async () => {
    expect(await user.run("-Q --saltfile saved --out-file out")).toMatchObject({ code: 0, stdout: "" });
    await user.run("--list-providers --saltfile saved --out yaml --output-file out --out-file-append");
    const [first, second] = user.read("out").split("\n");
    expect([JSON.parse(first), second]).toEqual([LISTED, "{toys: {toy: {}}}"]);
  });

  test("a link named salt-cloud behaves the same, and --force-color colours a pipe", async () => {
    const link = join(user.dir, "salt-cloud");
    symlinkSync(CLI, link);
    const { stdout } = await capture(link, ["-Q", "--force-color", "--log-file", "log"], {
      cwd: user.dir,
      env: user.env,
    });
    expect(stdout).toContain("\x1b[0;32mtoy-a\x1b[0;0m");
  });

  test.each([
    ["call a ping", '"ping" is not the name of a Salt function'],
    ["-dy a*", '"a*" is a glob'],
  ])("%s is bad usage", async (line, message) => {
    expect(await user.run(line)).toMatchObject({ code: 64, stderr: expect.stringContaining(message) });
  });

  test("jobs lists the run, and shows its timeline", async () => {
    const [jid] = /^\d{20}(?= +cloud.profile +ok )/m.exec((await user.run("jobs")).stdout);
    expect((await user.run(`jobs ${jid}`)).stdout).toMatch(
      /^a: created\n(.*\n)* +create +\+[\d.]+s +[\d.]+s +\| *#+ *\|/m,
    );
    expect(await user.run("jobs 1")).toMatchObject({ code: 1, stderr: expect.stringContaining("There is no job 1.") });
  });
});

test("a log file has its own level, and -l error hides progress but not a failure", async () => {
  const user = toyUser();
  const { code, stderr } = await user.run("-p bare a bad -l error --log-file-level info");
  expect([code, user.machines()]).toEqual([1, ["a"]]);
  expect(stderr).toContain("The toy cloud is");
  expect(stderr).not.toMatch(/^a\b|\n +at /m);
  expect(user.read("log")).toMatch(/^\d{4}-\S+Z \[INFO {3}\] a: create took /m);
});

test("a reader that has gone stops nothing, and a full disk is a failure", async () => {
  const user = toyUser();
  const run = user.run("-p bare a b");
  run.child.stdout.destroy();
  run.child.stderr.destroy();
  expect([(await run).code, user.machines()]).toEqual([0, ["a", "b"]]);
  if (!existsSync("/dev/full")) return;
  const full = await capture("sh", ["-c", '"$0" -Q --log-file log >/dev/full', CLI], { cwd: user.dir, env: user.env });
  expect(full).toMatchObject({ code: 1, stderr: expect.stringContaining("Cannot write the result") });
});

test("an output that cannot be opened stops the run before anything is made", async () => {
  const user = toyUser();
  const { code, stderr } = await user.run("-p bare a --junit nowhere/report.xml");
  expect([code, user.machines()]).toEqual([64, []]);
  expect(stderr).toContain("nowhere/report.xml (--junit)");
});

test("help has examples, and bash completes flags, their values and commands", async () => {
  const user = toyUser();
  expect((await user.run("-h")).stdout).toMatch(/-p, --profile PROFILE +Create.*Examples:/s);
  symlinkSync(CLI, join(user.dir, "saltern"));
  const script = `eval "$(saltern completion)"
    complete=$(complete -p saltern | sed 's/.*-F \\([^ ]*\\).*/\\1/')
    try() { COMP_WORDS=(saltern "$@"); COMP_CWORD=$#; $complete; echo "\${COMPREPLY[*]}"; }
    try --dry; try --on-error k; try ver`;
  const env = { ...user.env, SHELL: "/bin/bash", PATH: `${user.dir}:${process.env.PATH}` };
  expect((await capture("bash", ["-c", script], { env })).stdout).toBe("--dry-run\nkeep\nverify\n");
});

test("each command and mode has its own help, and all help fits 80 columns", async () => {
  const typed = [...Object.keys(VERBS), ...MODES.map(({ flags }) => `--${flags[0]}`)];
  const helps = typed.map((word) => helpText(parseCommandLine([word, "--help"])));
  expect(helps.map((text) => text.split(/\s/)[2])).toEqual(typed);
  const lines = [helpText(parseCommandLine(["--help"])), ...helps].join("\n").split("\n");
  expect(lines.filter((line) => line.length > 80)).toEqual([]);
  const { code, stdout } = await toyUser().run("-p --help");
  expect([code, stdout.includes("--on-error"), stdout.includes("--recurse")]).toEqual([0, true, false]);
});

test("--force is not --force-color, and its error names what is there in its place", async () => {
  const { code, stderr } = await toyUser().run("-dy a --force");
  expect([code, stderr]).toEqual([64, expect.stringContaining("saltern forget")]);
});

test("-P stays within the limit on open files", async () => {
  const user = toyUser({ map: "bare:\n{% for i in range(150) %}  - m{{ i }}\n{% endfor %}" });
  const script = 'ulimit -n 128; exec "$0" -Pym map --out quiet --log-file log';
  const { code, stderr } = await capture("sh", ["-c", script, CLI], { cwd: user.dir, env: user.env });
  expect([code, user.machines().length, stderr.includes("EMFILE")]).toEqual([0, 150, false]);
});

test("a Saltfile in the working directory gives defaults, and the command line beats it", async () => {
  const user = toyUser({ Saltfile: "salt-cloud:\n  output: txt\n  assume_yes: true\n", map: "bare: [a]\n" });
  const { code, stdout } = await user.run("-m map --out json");
  expect([code, Object.keys(JSON.parse(stdout))]).toEqual([0, ["a"]]);
});

test("the main file gives defaults for flags too, and a bad one is an error at its line", async () => {
  const user = toyUser({
    "cloud.conf.d/a.conf": "output: json\nassume_yes: true\nlog_level_logfile: info\n",
    map: "bare: [a]\n",
  });
  expect(Object.keys(JSON.parse((await user.run("-m map")).stdout))).toEqual(["a"]);
  expect(user.read("log")).toContain("[INFO");
  appendFileSync(join(user.dir, "cloud.conf.d/a.conf"), "log_level: loud\n");
  expect(await user.run("-Q")).toMatchObject({
    code: 64,
    stderr: expect.stringMatching(/a.conf:4:12: "log_level" takes one of/),
  });
});

test("a Saltfile turns off the main file's switches, and the command line steers its colour and warnings", async () => {
  const user = toyUser({
    "cloud.conf.d/a.conf": "assume_yes: true\n",
    Saltfile: "salt-cloud: {assume_yes: false, color: false, odd: 1}\n",
    map: "bare: [a]\n",
  });
  const { code, stderr } = await user.run("-m map --force-color --events events");
  expect.soft([code, user.machines()]).toEqual([64, []]);
  expect.soft(stderr).toContain("\x1b[0;33mwarning:");
  for (const file of ["events", "log"]) expect.soft(user.read(file)).toContain("is not an option");
});

test("--fleet, --exclude, --hard and --provider choose the machines", async () => {
  const user = toyUser({ one: "bare: [a, b, c1, c2]\n", two: "bare: [a]\n" });
  appendFileSync(join(user.dir, "cloud"), "enable_hard_maps: true\n");
  await user.run("-ym one --fleet f --exclude c*");
  expect(user.machines()).toEqual(["a", "b"]);
  await user.run("-Hym two --fleet f");
  expect(user.machines()).toEqual(["a"]);
  expect([(await user.run("-dy a --provider other")).code, user.machines()]).toEqual([64, ["a"]]);
});

test("a script gets its arguments, its lines are shown defused, and what it prints undefined is a warning", async () => {
  const user = toyUser({
    "cloud.providers": "box:\n  driver: sandbox\n",
    "cloud.profiles": "web:\n  provider: box\n  script: mine\n",
    "cloud.deploy.d/mine.sh": '#!/bin/sh\nprintf "{{ vm.name }}{{ vm.nmae }} \\033[2J%s\\n" "$*"\nexit 3\n',
  });
  const { code, stdout, stderr } = await user.run(["-p", "web", "w1", "--script-args", "-P stable", "--out", "json"]);
  expect([code, JSON.parse(stdout).w1]).toMatchObject([1, { deployed: false, failed_step: "bootstrap" }]);
  expect(stderr).toMatch(/^w1: \| w1 .*-P stable/m);
  expect(stderr.match(/^warning: .*mine\.sh:2: .*'nmae'/gm)).toHaveLength(1);
  expect(stderr).not.toContain("\x1b");
  expect(readFileSync(/Full log: (.*)/.exec(stderr)[1], "utf8")).toContain("-P stable");
});
