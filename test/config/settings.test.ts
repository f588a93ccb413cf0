import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import * as z from "zod";
import { MASK, mask } from "../../src/common/secrets.js";
import { dumpSaltYaml } from "../../src/config/yaml-writer.js";
import { METAL, machineOf, machineWith, open, RACK, refusal } from "./helpers.js";

afterEach(() => vi.unstubAllEnvs());

test.each([
  ["password: 0123", { password: "0123" }],
  ["password: yes", { password: "yes" }],
  ["ssh_password: 1e3", { password: "1e3" }],
  ["bootstrap_version: 3006.10", { bootstrap_version: "3006.10" }],
  ["script: None", { script: "None" }],
  ["sudo: 'True'\nkeep_tmp: 'no'\ntty: 1", { sudo: true, keep_tmp: false, tty: true }],
  ["ssh_port: '2200'\nverify_timeout: 2.0", { ssh_port: 2200, verify_timeout: 2 }],
  ["host_key_policy: off\nverify: None", { host_key_policy: "off", verify: "none" }],
  ["preflight_cmds: true\nssh_username: 1000", { preflight_cmds: ["true"], ssh_username: ["1000"] }],
  ["script_env: {A: 010, B: on, C: }", { script_env: { A: "010", B: "on", C: "" } }],
  ["minion: {id: 007}", { minion: { id: "007" } }],
  ["master_access: none", { master_access: "none" }],
  [
    "master_access: [local, {ssh: {host: m, port: '22'}}]",
    { master_access: ["local", { ssh: { host: "m", port: 22 } }] },
  ],
  ["post_deploy: {cmd: \"docker ps -f '{{ x }}'\", export: 1}", { post_deploy: [{ export: "1" }] }],
  ["ssh_keyfile: ~/id", { key_filename: join(homedir(), "id") }],
  ["script: rel/deploy.sh\nuserdata_file: absent", { script: "rel/deploy.sh", userdata_file: resolve("absent") }],
  ["file_map: {~/a: ~/b}", { file_map: { [join(homedir(), "a")]: "~/b" } }],
  ["file_roots: {base: srv}", { file_roots: { base: [resolve("srv")] } }],
  ["use_sftp: true\nuse_winrm: false", {}],
])("%j is read as meant", async (lines, expected) => {
  const { settings, warnings } = await machineWith(lines);
  expect(settings).toMatchObject(expected);
  expect(warnings.filter((warning) => !warning.includes("use_winrm"))).toEqual([]);
});

test("a salt_version of another form is refused in one sentence", async () => {
  await expect(machineWith("salt_version: v3007")).rejects.toThrow(
    'salt_version must be master, latest, a line such as 3006, or a release such as 3006.9, and is "v3007".',
  );
});

test("a relative path that is not in the working directory is found beside its file", async () => {
  const { settings, explained, dir } = await machineWith("key_filename: keys/id", { "keys/id": "" });
  expect([settings.key_filename, explained.settings.key_filename]).toEqual([
    join(dir, "keys/id"),
    join(dir, "keys/id"),
  ]);
});

test("null takes a setting back to its default, and False turns a follow-up off", async () => {
  const cloud = "script: mine\nminion: {master: m}\nsync_after_install: all";
  const { machine, warnings } = await machineWith("script: null\nminion:\nsync_after_install: False", { cloud });
  expect(machine.settings).toMatchObject({ script: "bootstrap-salt" });
  expect([machine.settings.minion, machine.settings.sync_after_install]).toEqual([{}, undefined]);
  expect(machine.layerOf("script")).toBeUndefined();
  expect(warnings).toEqual([expect.stringContaining("cloud.profiles:4:3: minion is empty here")]);
});

test("either spelling in a higher layer replaces the other", async () => {
  const { settings } = await machineWith("ssh_password: upper-one", { cloud: "password: lower-one" });
  expect(settings.password).toBe("upper-one");
});

test("free-form values are typed as Salt types them, with a warning where that loses the text", async () => {
  const { settings, warnings } = await machineWith("grains: {v: 3006.10, f: 2.0, 80: web, c: NO, ok: yes, n: 5}");
  expect(dumpSaltYaml(settings.grains)).toBe('80: web\nc: false\nf: 2.0\n"n": 5\nok: true\nv: 3006.1\n');
  expect(warnings).toEqual([
    expect.stringContaining("3:15: grains.v is written 3006.10, and Salt reads that as 3006.1"),
    expect.stringContaining("grains.c is written NO"),
  ]);
});

test("all problems come together, each with its place and key", async () => {
  const lines = `ssh_port: 70000\nsudo: maybe\nverify: pnig\nminion: master:m\nwin_installer: a.exe
master_access: {ssh: {port: 22}}\npost_deploy: [{retry: {attempts: 1.5}}]\nttl: 2\ninline_script: [echo a: b]
script_args: -P\u00A0stable\npassword: [hunter2]`;
  const found = (await refusal(machineWith(lines))).split("\n");
  expect(found).toEqual(
    [
      '3:13: ssh_port must be at most 65535, and is "70000"',
      '4:9: sudo must be true or false, and is "maybe"',
      'and is "pnig". Did you mean "ping"?',
      "6:11: minion must be a mapping",
      "7:3: win_installer is not supported",
      "8:24: master_access.ssh lacks host",
      "post_deploy[0].retry.attempts must be a whole number",
      "10:8: ttl must be a number and a unit",
      "inline_script[0] must be text, and is a mapping",
      "12:16: script_args: There is a no-break",
      "password must be text, and is a list.",
    ].map((text) => expect.stringContaining(text)),
  );
});

test("an unknown or misplaced key is a warning, and templates still see it", async () => {
  const lines =
    "ssh_usrname: a\ngateway: {ssh_gateway: g, ssh_gateway_usr: b}\nappend_domain: x\nmaster: m\nparallel: true";
  const cloud = "keysise: 1\nlog_level: info\nosenv: {driver: env}\nupdate_cachedir: true";
  const { warnings, machine } = await machineWith(lines, { cloud });
  expect(warnings).toEqual(
    [
      "cloud:4:18: update_cachedir has no effect",
      'cloud:1:1: "keysise" is not a known setting. Did you mean "keysize"?',
      "6:3: master has no effect here",
      'Did you mean "ssh_username"?',
      'Did you mean "ssh_gateway_user"?',
      "append_domain has no effect here. Put it under `minion`",
      "parallel has no effect here. Move it to the main file",
    ].map((text) => expect.stringContaining(text)),
  );
  expect(machine.written).toMatchObject({ ssh_usrname: "a", name: "web1", profile: "rack", provider: "metal:saltify" });
});

test("explain gives each value's line, and the command line beats every file", async () => {
  const files = {
    ...METAL,
    cloud: "minion:\n  a: 1\n  b: 1",
    "cloud.profiles": "rack:\n  provider: metal\n  minion: {b: 2}\n  deploy: true",
  };
  const { explained, dir, machine, config } = await machineOf(files, { overrides: { deploy: false, parallel: true } });
  expect(explained).toEqual({
    driver: "saltify",
    provider: "metal",
    profile: "rack",
    settings: { minion: { a: 1, b: 2 }, deploy: false },
    sources: { "minion.a": `${dir}/cloud:2`, "minion.b": `${dir}/cloud.profiles:3`, deploy: "command line" },
  });
  expect(config.run.parallel).toBe(true);
  expect(config.explain({ ...machine })).toEqual(explained);
  expect(machine.positionOf("minion", "b")).toEqual({ file: `${dir}/cloud.profiles`, line: 3, column: 15 });
  expect(machine.positionOf("ssh_host")).toMatchObject({ file: `${dir}/cloud.profiles`, line: 1 });
});

test("secrets are masked from the moment of loading, and in explain wherever they stand", async () => {
  await open({ "cloud.providers": "far: {driver: linode, apikey: canary-one}" });
  expect(mask("a canary-one")).toBe(`a ${MASK}`);
  const lines = `password: canary-two\nscript_args: -p canary-two\npasword: canary-3\nminion: {mysql.pass: canary-4}
script_env: {API_TOKEN: canary-5}\nmaster_access: {api: {url: u, token: canary-6}}`;
  const { explained, warnings } = await machineWith(lines, { cloud: "key: canary-7" });
  expect(JSON.stringify([explained, warnings])).not.toContain("canary");
  expect(explained.settings.script_args).toBe(`-p ${MASK}`);
});

const SDB = { cloud: "osenv: {driver: env}\nvault: {driver: vault}\nstore: {driver: etcd, etcd.port: 1}" };

test("sdb values come from the environment, take their setting's type, and are secrets", async () => {
  vi.stubEnv("THE_PORT", "2200");
  vi.stubEnv("THE_TIER", "0123-gold");
  const { settings, explained } = await machineWith(
    "ssh_port: sdb://osenv/THE_PORT\ngrains: {t: sdb://osenv/THE_TIER}",
    SDB,
  );
  expect(settings).toMatchObject({ ssh_port: 2200, grains: { t: "0123-gold" } });
  expect(explained.settings).toEqual({ ssh_port: MASK, grains: { t: MASK } });
  expect(mask("0123-gold")).toBe(MASK);
  expect(await refusal(machineWith("sudo: sdb://osenv/THE_TIER", SDB))).not.toContain("gold");
});

test("a flag or an override may be an sdb address too", async () => {
  vi.stubEnv("THE_ARGS", "-x python3");
  const given = (script_args) => machineOf({ ...METAL, ...RACK, ...SDB }, { overrides: { script_args } });
  expect((await given("sdb://osenv/THE_ARGS")).settings.script_args).toBe("-x python3");
  expect(await refusal(given("sdb://osenv/UNSET"))).toContain("UNSET is not set");
});

test.each([
  ["sdb://osenv/NOT_SET_ANYWHERE", "NOT_SET_ANYWHERE is not set"],
  ["sdb://osnev/A", 'Change it to "osenv"'],
  ["sdb://vault/a", 'needs the sdb driver "vault"'],
  ["sdb://osenv/", "names no key"],
])("%s is an error at its line", async (address, cause) => {
  const message = await refusal(machineWith(`password: ${address}`, SDB));
  expect(message).toMatch(/^cloud.profiles:3:13: password: sdb:/);
  expect(message).toContain(cause);
});

test("an sdb value that the run does not use is not needed, and offline one in etcd stays an address", async () => {
  const profiles = `${RACK["cloud.profiles"]}other: {provider: metal, password: sdb://store/a, domain: sdb://osenv/UNSET}`;
  expect((await machineOf({ ...METAL, ...SDB, "cloud.profiles": profiles })).warnings).toEqual([]);
  const files = { ...METAL, ...SDB, "cloud.profiles": "rack: {provider: metal, ssh_port: sdb://store/port}" };
  expect((await machineOf(files, { offline: true })).explained.settings).toEqual({ ssh_port: "sdb://store/port" });
});

test("an etcd profile's password keeps its text, and one that cannot be looked up is an error", async () => {
  const { config } = await open({ cloud: "store: {etcd.password: 0123, etcd.port: 2379}" });
  expect(config.opts.store).toEqual({ "etcd.password": "0123", "etcd.port": 2379 });
  const cloud = "osenv: {driver: env}\nstore: {etcd.password: sdb://osenv/UNSET}";
  expect(await refusal(open({ cloud }))).toContain("cloud:2:24: sdb://osenv/UNSET has no value");
});

test("a plug-in's schema is followed, with its transforms and its rules across settings", async () => {
  const settings = z
    .object({ zone: z.string().transform((zone) => zone.toUpperCase()), low: z.number().default(1), high: z.number() })
    .refine(({ low, high }) => low <= high, { message: "must not be under low", path: ["high"] });
  const options = { findDriver: async () => ({ name: "mine", settings }) };
  const filesWith = (high) => ({ ...RACK, "cloud.providers": `metal: {driver: ./mine.js, zone: no, high: ${high}}` });
  const { provider } = (await machineOf(filesWith("'2'"), options)).machine;
  expect(provider).toMatchObject({
    driver: "mine",
    driverSource: "./mine.js",
    settings: { zone: "NO", low: 1, high: 2 },
  });
  expect(await refusal(machineOf(filesWith(0), options))).toContain("1:44: high: must not be under low");
});
