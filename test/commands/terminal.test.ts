import { expect, test } from "vitest";
import { describeWith } from "../lab/index.js";
import { toyUser, until } from "./support.js";

// biome-ignore lint/suspicious/noControlCharactersInRegex: the escape that sets a colour
const COLOUR = /\x1b\[[\d;]*m/;

describeWith("script")("in a terminal", () => {
  test.each([
    ["Yes\n", 0, ["a"]],
    ["\n", 1, []],
    ["\x04", 1, []],
    ["\x03", 130, []],
  ])("the prompt shows the plan, and %j exits %i", async (keys, exit, machines) => {
    const user = toyUser({ map: "bare: [a]\n" });
    const terminal = user.terminal("-m map");
    await terminal.shows(/To be created \(1\):\n +a .*\nProceed\? \[N\/y\]$/);
    terminal.type(keys);
    const { code, raw } = await terminal.ended;
    expect([code, user.machines()]).toEqual([exit, machines]);
    expect(raw).toMatch(COLOUR);
  });

  test("200 machines stay within the screen, and the run ends with one line each", async () => {
    const user = toyUser({
      map: "bare:\n{% for i in range(200) %}  - {{ 'slow' if i > 196 else 'web' }}-{{ i }}\n{% endfor %}",
    });
    const terminal = user.terminal("-m map -Py --pool-size 8 --out quiet", { NO_COLOR: "1" });
    const during = await terminal.shows(/^3 running, 197 done \(179 not shown\)$/m);
    expect(during).toMatch(/^slow-199 +create +[\d.]+s$/m);
    expect(during.match(/running,/g)).toHaveLength(1);
    user.release();
    const { code, raw, text } = await terminal.ended;
    expect(code).toBe(0);
    expect(text.match(/^\S+ +created /gm)).toHaveLength(200);
    expect(text).not.toMatch(/running,|waiting/);
    expect(raw).not.toMatch(COLOUR);
  });

  test("a cloud's details are left out of a create's result, unless an outputter is named", async () => {
    const user = toyUser();
    const { text } = await user.terminal("-p bare a").ended;
    expect([/^ +id:\n +toy-a$/m.test(text), text.includes("location")]).toEqual([true, false]);
    expect((await user.terminal("-p bare b --out nested").ended).text).toContain("location:");
  });

  test("a failure quotes the host once, its error first, and no line overflows", async () => {
    const user = toyUser({
      "cloud.providers": "box:\n  driver: sandbox\n",
      "cloud.profiles": "web:\n  provider: box\n  script: mine\n",
      "cloud.deploy.d/mine.sh": `#!/bin/sh\necho "E: No such package"; seq 40; echo ${"long ".repeat(30)}; exit 3\n`,
    });
    const { code, text, overflowed } = await user.terminal("-p web w1").ended;
    expect([code, text.match(/No such package/g).length]).toEqual([1, 1]);
    expect(text).toMatch(/\| E: No such package\n +\| \.\.\.\n/);
    // Only a path that is longer than the terminal is wide.
    expect(overflowed.filter((line) => line.includes(" "))).toEqual([]);
  });

  test.each([
    [["nohup"], 0, ["slow"]],
    [[], 129, []],
  ])("under %j, a hangup gives exit %i", async (prefix, exit, machines) => {
    const user = toyUser();
    const terminal = user.terminal("-p bare slow", {}, ["sh", "-c", 'echo $$ >pid; exec "$@"', "sh", ...prefix]);
    await until(() => user.machines().length === 1);
    process.kill(Number(user.read("pid")), "SIGHUP");
    if (exit === 0) user.release();
    expect([(await terminal.ended).code, user.machines()]).toEqual([exit, machines]);
  });

  test("Ctrl-C says what follows, and the live lines give way to the summary", async () => {
    const user = toyUser();
    const terminal = user.terminal("-Pp bare slow1 slow2");
    await terminal.shows(/^2 running$/m);
    await until(() => user.machines().length === 2);
    terminal.type("\x03");
    const { code, text } = await terminal.ended;
    expect([code, user.machines()]).toEqual([130, []]);
    expect(text).toMatch(/^Interrupted by SIGINT.*2 machines: 2 rolled-back/ms);
    expect(text).not.toMatch(/^slow\d +create /m);
  });
});
