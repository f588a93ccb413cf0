import { expect, test } from "vitest";
import { splitWords } from "../../../src/deploy/after/salt-words.js";
import { testWith } from "../../lab/index.js";
import { MASTERLESS, project } from "./support.js";

// Nothing listens there, so a run that got past its checks would exit 1.
const NOWHERE = { ssh_host: "127.0.0.1", ssh_port: 9 };

testWith("root")("every faulty step is named, with its line, before a login is tried", async () => {
  const faults = [
    [{ name: "idle" }, "has nothing to run"],
    [{ cmd: "true", call: "test.ping" }, "has cmd and call"],
    [{ cmd: " " }, "has an empty cmd"],
    [{ call: "test.echo hello" }, 'calls "test.echo hello"'],
    [{ cmd: "true", pillar: { a: 1 } }, "has pillar, which a cmd step does not take"],
    [{ state: "web", export: "A" }, "has export, which a state step does not take"],
    [{ script: "absent.sh" }, "cannot read"],
    [{ script: "windows.sh" }, "runs"],
    [{ cmd: "true", env: { "A B": "c" } }, 'sets "A B"'],
    [{ call: "test.arg", kwargs: { "a b": 1 } }, 'passes "a b"'],
    [{ cmd: "true", export: "join-token" }, 'exports "join-token"'],
    [{ cmd: "true", export: "A" }, "exports A, as an earlier step does"],
    [{ cmd: "true", export: "B", unless: "true" }, "exports B, but would have no value"],
    [{ cmd: "true", timeout: 0 }, "has a timeout of 0"],
  ];
  const settings = { ...NOWHERE, ...MASTERLESS, post_deploy: faults.map(([step]) => step) };
  const { saltern } = await project(settings, { "windows.sh": "#!/bin/sh\r\ntrue\r\n" });
  const { code, stderr } = await saltern("-p", "host", "web1");
  expect(code).toBe(64);
  for (const [index, [, words]] of faults.entries()) {
    expect(stderr).toMatch(new RegExp(`cloud.profiles:\\d+:\\d+.*Step ${index + 1} of post_deploy ${words}`));
  }
});

testWith("root")("roots and actions that cannot work are refused", async () => {
  const { saltern, setMap } = await project({ ...NOWHERE, master_access: "none" }, { "states/top.sls": "" });
  const file_roots = { base: ["states"] };
  const map = setMap([
    { a: { ...MASTERLESS, pillar_roots: { base: ["absent", "deploy.sh"] } } },
    { b: { file_roots } },
    { c: { file_roots, minion: { file_client: "local", file_roots } } },
    { d: { deploy: false, start_action: "state.apply" } },
    { e: { start_action: "cmd.run 'open" } },
  ]);
  const { code, stderr } = await saltern("-m", map);
  expect(code).toBe(64);
  expect(stderr).toContain("absent, of pillar_roots: it does not exist");
  expect(stderr).toContain("deploy.sh, of pillar_roots: it is not a folder");
  expect(stderr).toContain("file_roots is sent only to a masterless host, which b is not");
  expect(stderr).toContain("file_roots is set both beside minion and inside it");
  expect(stderr).toContain("start_action needs a minion, and d has deploy: false");
  expect(stderr).toContain("start_action is not a call of a Salt function");
});

test("start_action is split into words as a shell would split it", () => {
  const action = String.raw`state.apply  web pillar='{"a": "b c"}' "x \"y\" \n" one\ word ''`;
  expect(splitWords(action)).toEqual(["state.apply", "web", 'pillar={"a": "b c"}', 'x "y" \\n', "one word", ""]);
});
