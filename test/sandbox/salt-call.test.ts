// What saltern relies on from `salt-call`. Real Salt, when it is on PATH, must pass the same tests.
import { readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { rootedAt } from "../../src/drivers/sandbox/place.js";
import { capture, writeTree } from "../lab/index.js";
import { SALT_KINDS, saltRoot } from "../lab/salt.js";

async function masterless(kind, tree = {}, config = {}) {
  const place = await saltRoot(kind);
  const roots = {
    file_roots: { base: [join(place.root, "states")] },
    pillar_roots: { base: [join(place.root, "pillar")] },
  };
  const minion = JSON.stringify({ ...rootedAt(place.root), ...roots, id: "web1", ...config });
  writeTree(place.root, { "etc/salt/minion": minion, ...tree });
  const call = async (...args) => {
    const ran = await place.run("salt-call", "--local", "--out=json", ...args);
    return { ...ran, value: ran.stdout ? JSON.parse(ran.stdout).local : undefined };
  };
  return { ...place, call };
}

const inOrder = (states) => Object.values(states).sort((a, b) => a.__run_num__ - b.__run_num__);

describe.each(SALT_KINDS)("%s salt-call", (kind) => {
  test("--version names the command and a release", async () => {
    const { run } = await saltRoot(kind);
    expect((await run("salt-minion", "--version")).stdout).toMatch(/^salt-minion \d{4}\.\d+/);
  });

  test("a function that returns false still exits 0", async () => {
    const { call } = await masterless(kind);
    expect(await call("test.false")).toMatchObject({ code: 0, value: false });
  });

  test("a missing function exits 255, with its message on stderr alone", async () => {
    const { call } = await masterless(kind);
    const ran = await call("--retcode-passthrough", "nope.nothing");
    expect(ran).toMatchObject({ code: 255, stdout: "" });
    expect(ran.stderr).toContain("'nope.nothing' is not available.");
  });

  test("arguments are typed as YAML, unless that would change plain text", async () => {
    const { call } = await masterless(kind);
    const words = [
      "1",
      "yes",
      "y",
      "010",
      "[1, 2]",
      '{"a": null}',
      "x: y",
      "a # b",
      '"7"',
      "1 == 1",
      "key=1.5",
      'text="a=b"',
    ];
    const { value } = await call("test.arg", ...words);
    expect(value.args).toEqual([1, true, "y", 10, [1, 2], { a: null }, "x: y", "a # b", "7", "1 == 1"]);
    expect(value.kwargs).toMatchObject({ key: 1.5, text: "a=b" });
  });

  test("with --args-stdin, each line is an argument, and only the options there count", async () => {
    const { binDir, configDir } = await masterless(kind);
    const lines = ["-c", configDir, "--local", "--out=json", "--", "test.arg", "-x", "", '"a\\nb"', "key=[1]"];
    const args = ["--metadata", "-c", configDir, "--args-stdin"];
    const { stdout } = await capture(join(binDir, "salt-call"), args, { input: `${lines.join("\n")}\n` });
    expect(JSON.parse(stdout).local).toMatchObject({ args: ["-x", "", "a\nb"], kwargs: { key: [1] } });
  });

  test("cmd_yaml lies over the pillar roots, and is not a template", async () => {
    const tree = { "pillar/top.sls": "base: {'*': [a]}", "pillar/a.sls": "app: {port: 80, name: one}" };
    const { call } = await masterless(kind, tree, { ext_pillar: [{ cmd_yaml: `echo 'app: {name: "{{ %s }}"}'` }] });
    expect((await call("pillar.items")).value).toEqual({ app: { port: 80, name: "{{ web1 }}" } });
  });

  test("a failed command exits 1, or with its own code when that is passed through", async () => {
    const { call } = await masterless(kind);
    expect(await call("cmd.run", "echo a; echo b >&2; exit 3", "python_shell=True")).toMatchObject({
      code: 1,
      value: "a\nb",
    });
    const passed = await call("--retcode-passthrough", "--metadata", "cmd.run", "exit 3", "python_shell=True");
    expect(passed).toMatchObject({ code: 3, value: { return: "", retcode: 3, id: "web1", fun: "cmd.run" } });
  });

  test("the id and grains come from the main file, minion.d and the grains file", async () => {
    const tree = {
      "etc/salt/minion.d/domain.conf": "append_domain: example.com\n",
      "etc/salt/grains": "role: file\nrack: {row: 4}\n",
    };
    const { call } = await masterless(kind, tree, { grains: { role: "config" } });
    const { value } = await call("grains.item", "id", "role", "rack:row", "absent");
    expect(value).toEqual({ id: "web1.example.com", role: "config", "rack:row": 4, absent: "" });
  });

  test("with no id set, the minion_id file gives it", async () => {
    const { call } = await masterless(kind, { "etc/salt/minion_id": "cached\n" }, { id: undefined });
    expect((await call("grains.get", "id")).value).toBe("cached");
  });

  test("pillar is what the top file gives this minion", async () => {
    const { call } = await masterless(kind, {
      "pillar/top.sls": "base:\n  'web*': [a, b]\n  'db*': [c]\n",
      "pillar/a.sls": "app: {port: 80, name: one}\n",
      "pillar/b/init.sls": "app: {name: {{ grains['id'] }} }\n",
      "pillar/c.sls": "secret: other\n",
    });
    expect((await call("pillar.items")).value).toEqual({ app: { port: 80, name: "web1" } });
  });

  test("states run after what they require, and change nothing the second time", async () => {
    const sls = `
copy:
  cmd.run:
    - name: cp {{ pillar['dir'] }}/made/file {{ pillar['dir'] }}/copy
    - creates: {{ pillar['dir'] }}/copy
    - require: [{file: original}]
original:
  file.managed:
    - name: {{ pillar['dir'] }}/made/file
    - contents: hello
    - makedirs: true
    - mode: '0600'
`;
    const { call, root } = await masterless(kind, { "states/app/init.sls": sls });
    const apply = () => call("state.apply", "app", `pillar=${JSON.stringify({ dir: root })}`);
    const first = await apply();
    expect(first.code).toBe(0);
    expect(inOrder(first.value)).toMatchObject([
      { __id__: "original", __sls__: "app", result: true, changes: { diff: "New file" } },
      { __id__: "copy", result: true, changes: { retcode: 0 } },
    ]);
    expect(readFileSync(join(root, "copy"), "utf8")).toBe("hello\n");
    expect(statSync(join(root, "made/file")).mode & 0o777).toBe(0o600);
    expect(inOrder((await apply()).value).map((state) => state.changes)).toEqual([{}, {}]);
  });

  test("a failed state fails those that require it, and exits 2 when passed through", async () => {
    const sls = "one:\n  cmd.run:\n    - name: exit 3\ntwo:\n  test.nop:\n    - require: [{cmd: one}]\n";
    const { call } = await masterless(kind, { "states/top.sls": "base: {'*': [bad]}", "states/bad.sls": sls });
    expect(await call("--retcode-passthrough", "state.highstate")).toMatchObject({
      code: 2,
      value: {
        "cmd_|-one_|-exit 3_|-run": { result: false, comment: 'Command "exit 3" run', changes: { retcode: 3 } },
        "test_|-two_|-two_|-nop": { result: false, comment: "One or more requisite failed: bad.one" },
      },
    });
  });

  test("a missing SLS is a list of messages, and a missing top file a failed state", async () => {
    const { call } = await masterless(kind);
    const value = ["No matching sls found for 'nope' in env 'base'"];
    expect(await call("state.sls", "nope")).toMatchObject({ code: 1, value });
    expect(await call("state.apply")).toMatchObject({
      code: 1,
      value: { "no_|-states_|-states_|-None": { result: false } },
    });
  });

  test("a custom module is there only once synced, follows edits, and goes when deleted", async () => {
    const module = (more) => ({
      "states/_modules/mine.py": `def old(n=1):\n    return [n, __grains__["id"]]\n${more}`,
    });
    const { call, root } = await masterless(kind, module(""));
    expect((await call("mine.old")).code).toBe(255);
    expect((await call("saltutil.sync_all")).value).toMatchObject({ modules: ["modules.mine"], states: [] });
    expect((await call("mine.old", "n=2")).value).toEqual([2, "web1"]);
    writeTree(root, module('def new():\n    __context__["retcode"] = 3\n    return __salt__["mine.old"]()\n'));
    expect((await call("mine.new")).code).toBe(255);
    expect((await call("saltutil.sync_modules")).value).toEqual(["modules.mine"]);
    expect(await call("--retcode-passthrough", "mine.new")).toMatchObject({ code: 3, value: [1, "web1"] });
    rmSync(join(root, "states/_modules/mine.py"));
    // Salt remembers a folder's listing for a few seconds.
    rmSync(join(root, "var/cache/salt/minion/file_lists"), { recursive: true, force: true });
    expect((await call("saltutil.sync_modules")).value).toEqual([]);
    expect((await call("mine.old")).code).toBe(255);
  });

  test("--module-dirs needs no sync, and an exception there exits 1", async () => {
    const { call, root } = await masterless(kind, { "mods/mine.py": 'def boom():\n    raise ValueError("no luck")\n' });
    expect((await call("--module-dirs", join(root, "mods"), "sys.list_functions", "mine")).value).toEqual([
      "mine.boom",
    ]);
    const ran = await call("--module-dirs", join(root, "mods"), "mine.boom");
    expect(ran).toMatchObject({ code: 1, stdout: "" });
    expect(ran.stderr).toContain("ValueError: no luck");
  });
});

describe("what the stand-in cannot do, it says", () => {
  test.each([
    ["another state", "vim: pkg.installed", "run the state pkg.installed"],
    ["another argument", "/x:\n  file.managed:\n    - source: salt://x", 'take "source" in the state file.managed'],
    ["a Jinja statement", "{% if true %}a: test.nop{% endif %}", "render Jinja"],
  ])("%s fails", async (_what, sls, words) => {
    const { call } = await masterless("stand-in", { "states/a.sls": sls });
    const ran = await call("state.apply", "a");
    expect(ran.code).toBe(1);
    expect(JSON.stringify(ran.value).replaceAll('\\"', '"')).toContain(`The stand-in cannot ${words}`);
  });

  test("a custom module with no python3 fails", async () => {
    const { root, binDir, configDir } = await masterless("stand-in", { "mods/mine.py": "def f(): pass\n" });
    const args = ["-c", configDir, "--local", "-m", join(root, "mods"), "mine.f"];
    const ran = await capture(join(binDir, "salt-call"), args, { env: { PATH: binDir } });
    expect(ran).toMatchObject({ code: 1, stderr: expect.stringContaining("without python3") });
  });
});
