// What a map can see and reach: names, files, the environment, and Salt's own renderers.
import { realpathSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { userdataOf } from "../../src/deploy/userdata.js";
import { describeWith, succeed, tempDir } from "../lab/index.js";
import { folderOf, METAL, machineWith, mapOf, open, RACK, refusal, writeFiles } from "./helpers.js";

afterEach(() => void vi.unstubAllEnvs());

/** A configuration whose master serves first/ and then second/, and dev/ as another environment. */
async function served(files, master = "") {
  const dir = realpathSync(folderOf({ ...RACK, ...files }));
  writeFiles(dir, { master: `file_roots: {base: [${dir}/first, "${dir}/sec*"], dev: [${dir}/dev]}\n${master}` });
  const opened = await open(dir);
  const names = async (map) => (await opened.config.fromMap(map)).map(({ name }) => name);
  return { ...opened, names };
}

async function userdata(lines, files = {}) {
  const { config, machine } = await machineWith(lines, files);
  const pillarOf = () => async () => ({ tier: "gold" });
  return userdataOf({ config, signal: new AbortController().signal, pillarOf }, machine);
}

test("a map has the names that salt-cloud gives it", async () => {
  const text = `rack:
- {{ grains.get('stage', 'qa') }}-{{ pillar | length }}-{{ saltenv }}{{ sls }}-{{ tplfile }}
- {{ opts.profiles.rack.provider | replace(':', '.') }}-{{ opts.providers.metal.saltify.profiles | join }}
- {{ opts.conf_file.split('/')[-1] }}`;
  expect((await mapOf(text)).names).toEqual(["qa-0-base-map", "metal.saltify-rack", "cloud"]);
  expect((await mapOf(text, { ...RACK, cloud: "grains: {stage: live}" })).names[0]).toBe("live-0-base-map");
});

test("jinja_env may repeat Jinja's defaults", async () => {
  const master = `jinja_env: {newline_sequence: "\\n", block_start_string: "{%", autoescape: false, cache_size: 400}`;
  expect((await mapOf("rack: [a{{ 1 }}]", { ...RACK, master })).names).toEqual(["a1"]);
});

test("imports come from file_roots in order, then from beside the map, and a hidden file is named", async () => {
  const { dir, names, warnings } = await served({
    "maps/m": "rack:\n{% for f in ['a', './b', 'c', 'd', 'lib/e'] %}- {% include f %}\n{% endfor %}",
    "first/a": "a-first",
    "second/a": "a-second",
    "second/b": "b-second",
    "maps/b": "b-beside",
    "maps/c": "c-beside",
    "first/d": "same",
    "maps/d": "same",
    "first/lib/e": "{% include './f' %}",
    "second/lib/f": "f-second",
  });
  expect(await names(join(dir, "maps/m"))).toEqual(["a-first", "b-second", "c-beside", "same", "f-second"]);
  expect(warnings).toEqual([
    expect.stringContaining("maps/m:2: This reads second/b, as salt-cloud does, and not maps/b"),
  ]);
});

test("a map has one identity, however it is named", async () => {
  const { dir, config, names } = await served({ "second/maps/m": "rack: [a]", "dev/maps/m": "rack: [b]" });
  const file = join(dir, "second/maps/m");
  symlinkSync(file, join(dir, "link"));
  for (const name of ["salt://maps/m", "salt:///maps/./m?saltenv=base", join(dir, "link"), file]) {
    expect([config.mapIdentity(name), await names(name)]).toEqual([file, ["a"]]);
  }
  expect(await names(config.mapIdentity("salt://maps/m?saltenv=dev"))).toEqual(["b"]);
  expect(config.mapIdentity(join(dir, "gone"))).toBe(join(dir, "gone"));
  expect(await refusal(names("salt://../master"))).toMatch(/^salt:\/\/master: There is no such map.*first, second/);
});

test("with another backend first, file_roots is not taken for the file server", async () => {
  const files = { m: "rack: [{% include 'a' %}]", "first/a": "a", "first/m": "rack: [a]" };
  const { dir, names } = await served(files, "fileserver_backend: [gitfs, roots]\nsalt_renderer: false");
  expect(await refusal(names(join(dir, "m")))).toContain('Looking for "a" in gitfs');
  expect(await refusal(names("salt://m"))).toContain("backend gitfs");
});

test.each([
  ["rack: [a]", [], []],
  ["rack: [a{{ opts.keysize }}]", [], []],
  ["rack: [a{{ salt['environ.get']('IS_SET') }}]", ["IS_SET"], []],
  ["rack: [a{{ salt.environ.get('NOT_SET', '') }}]", ["NOT_SET"], []],
  ["rack: [a{{ salt['environ.get']('NOT_SET') }}]", ["NOT_SET"], ["NOT_SET"]],
  ["{% import_yaml 'more' as more %}rack: [{{ more.name }}]", ["NOT_SET"], ["NOT_SET"]],
  ["rack: [a: {grains: {x: sdb://osenv/IS_SET}}]", ["IS_SET"], []],
  ["rack: [a{% if opts.stage == 'live' %}, b{% endif %}]", ["IS_SET"], []],
  ["rack: [a{% if opts.get('zone') == 'x' %}, b{% endif %}]", ["NOT_SET"], ["NOT_SET"]],
  ["rack: [a{% for k, v in opts.items() if v == 'x' %}, b{% endfor %}]", ["IS_SET", "NOT_SET"], ["NOT_SET"]],
])("the map %j reads %j from the environment, and lacks %j", async (map, read, unset) => {
  vi.stubEnv("IS_SET", "qa");
  const cloud = "keysize: 2048\nosenv: {driver: env}\nstage: sdb://osenv/IS_SET\nzone: sdb://osenv/NOT_SET";
  const { config, dir } = await open({ ...RACK, cloud, map, more: "name: a{{ salt['environ.get']('NOT_SET') }}" });
  expect(await config.environmentOf(join(dir, "map"))).toEqual({ read, unset });
});

test("user data sees the machine's settings in opts, and its grains", async () => {
  const template = `{{ opts.minion.master }} {{ opts.get("name", "nobody") }} {{ opts["ssh_port"] }} {{ grains["role"] }} {{ opts.keysize }} {{ pillar.tier }} {{ vm.name }}`;
  const lines = `minion: {master: own}\nssh_port: 2200\ngrains: {role: web}\nuserdata_template: jinja\nuserdata: '${template}'`;
  const cloud = "minion: {master: main}\nkeysize: 2048";
  expect(await userdata(lines, { cloud })).toBe("own web1 2200 web 2048 gold web1");
});

test("user data that was saved on Windows runs, and a binary file is refused", async () => {
  const read = (data) => userdata("userdata_file: data", { data });
  expect(await read(Buffer.from("\uFEFF#!/bin/sh\r\necho {{ x }}\r\n", "utf16le"))).toBe("#!/bin/sh\necho {{ x }}\n");
  expect(await refusal(read(Buffer.from([0x1f, 0x8b, 8, 0])))).toContain("is not UTF-8");
});

test("a key that one of the user's templates reads is not called unknown, at any level", async () => {
  const { warnings } = await mapOf("rack: [a{{ opts.count }}: {shelf: 1, odd: 1}]", {
    cloud: "count: 1\nregion: north",
    "cloud.providers": `${METAL["cloud.providers"]}  site: x`,
    "cloud.profiles": "rack: {provider: metal, script: setup, tier: gold, userdata_file: data, colour: red}",
    "cloud.deploy.d/setup.sh": `{{ vm.tier }} {{ vm['site'] }} {{ opts.get("region") }} {% if 'shelf' in vm %}{% endif %} odd`,
    data: "{{ opts.colour }}",
  });
  expect(warnings).toEqual([expect.stringContaining('"odd" is not a known setting')]);
});

test("Windows keys matter only to a machine that has win_installer", async () => {
  const cloud = "winrm_port: 5986";
  const { warnings } = await machineWith("win_username: a\nuse_winrm: true\nsmb_port: 445\nwin_installer: ''", {
    cloud,
  });
  expect(warnings).toEqual([]);
  const { config } = await open({ ...RACK, "cloud.providers": "metal: {driver: saltify, win_installer: a.exe}" });
  expect((await config.providers()).usable).toHaveLength(1);
  expect(await refusal(config.fromProfile("rack", ["a"]))).toContain("win_installer is not supported");
});

test("the blanks of Salt's sample files are not set, and the master's reactor list is not ec2's flag", async () => {
  const { config, warnings } = await open({
    cloud: "reactor: [{tag: [/srv/a.sls]}]",
    "cloud.providers": "aws: {driver: ec2, location: '', private_key: ''}",
    "cloud.profiles": "web: {provider: aws, userdata_file: ''}",
  });
  const [{ settings }] = await config.fromProfile("web", ["a"]);
  expect([settings.location, settings.private_key, settings.userdata_file, warnings]).toEqual([
    "us-east-1",
    undefined,
    undefined,
    [],
  ]);
  expect(await refusal(config.fromProfile("web", ["a"], { location: "" }))).toContain("must be a region");
});

const PYTHON_MAP =
  "#!py\ndef run():\n    print('noise')\n    return {'rack': [{'a': {'ssh_port': __opts__['keysize']}}]}\n";

test("with no Salt, or with salt_renderer off, what saltern cannot render is refused for that", async () => {
  expect(await refusal(mapOf(PYTHON_MAP, { ...RACK, cloud: "salt_renderer: false" }))).toContain(
    "salt_renderer is false",
  );
  vi.stubEnv("PATH", "/nonexistent");
  expect(await refusal(mapOf("\nrack: [{{ 'a' | uuid }}]"))).toMatch(/^map:2: The filter "uuid".*is not installed/);
});

describeWith("salt")("Salt's own renderer", () => {
  test("runs a map in Python, unless Salt's own list forbids it", async () => {
    const { machines, config, dir } = await mapOf(PYTHON_MAP, { ...RACK, cloud: "keysize: 2048" });
    expect(machines).toMatchObject([{ name: "a", settings: { ssh_port: 2048 } }]);
    expect((await config.environmentOf(join(dir, "map"))).read).toEqual(["*"]);
    const master = "renderer_blacklist: [py]";
    expect(await refusal(mapOf(PYTHON_MAP, { ...RACK, master }))).toContain('"py" is not installed, or is not allowed');
  });

  test("renders other filters, with file_roots and the environment, and its failure is told", async () => {
    const { dir, config, names } = await served({
      m: "rack: [{{ ['10.0.0.1', '8.8.8.8'] | ipv4('private') | first }}, {% include 'a' %}{{ salt['environ.get']('NOT_SET') }}]",
      bad: "rack: [{{ 1 | no_such_filter }}]",
      "first/a": "007",
    });
    expect(await names(join(dir, "m"))).toEqual(["10.0.0.1", "007"]);
    expect(await config.environmentOf(join(dir, "m"))).toEqual({ read: ["NOT_SET"], unset: ["NOT_SET"] });
    expect(await refusal(names(join(dir, "bad")))).toMatch(/Salt was asked, and failed: .*no_such_filter/);
  });

  test("fetches a map that file_roots is not first to serve", async () => {
    const { config, names } = await served({ "first/m": "rack: [a]" }, "fileserver_backend: [minionfs, roots]");
    expect([config.mapIdentity("salt:///m"), await names("salt://m")]).toEqual(["salt://m", ["a"]]);
  });

  test("renders user data", async () => {
    const lines = `grains: {role: web}\nuserdata_template: jinja\nuserdata: "{{ opts.name | to_camelcase }} {{ grains.role }} {{ vm.profile }}"`;
    expect(await userdata(lines)).toBe("web1 web rack");
  });

  test("decrypts with gpg, and the value is masked; one that it cannot decrypt is an error", async () => {
    const home = tempDir();
    const gpg = (args, input = "") => succeed("gpg", ["--homedir", home, "--batch", ...args], { input });
    await gpg(["--passphrase", "", "--quick-gen-key", "test", "future-default"]);
    const message = (await gpg(["-ea", "-r", "test"], "hidden-words")).replace(/^/gm, "        ");
    const text = `#!jinja|yaml|gpg\nrack:\n- a:\n    grains:\n      x: |\n${message}`;
    try {
      const { config, machines } = await mapOf(text, { ...RACK, master: `gpg_keydir: ${home}` });
      expect(machines[0].settings.grains.x).toContain("hidden-words");
      expect(JSON.stringify(config.explain(machines[0]))).not.toContain("hidden-words");
      expect(await refusal(mapOf(text, { ...RACK, master: `gpg_keydir: ${tempDir()}` }))).toContain(
        "Could not decrypt",
      );
    } finally {
      await succeed("gpgconf", ["--homedir", home, "--kill", "gpg-agent"]);
    }
  });
});
