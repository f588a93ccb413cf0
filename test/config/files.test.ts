import { symlinkSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { folderOf, METAL, machineOf, machineWith, open, RACK, refusal } from "./helpers.js";

afterEach(() => vi.unstubAllEnvs());

test("files of a .d folder merge in order with their lists joined, and replace the base file's keys whole", async () => {
  const { settings, warnings } = await machineOf({
    ...METAL,
    "cloud.profiles": "rack: {provider: metal, ssh_port: 2200}",
    "cloud.profiles.d/2.conf": "rack: {grains: {roles: [db, web], tier: 2}}",
    "cloud.profiles.d/10.conf": "rack: {provider: metal, grains: {roles: [web, cache], tier: 1, site: a}}",
    "cloud.profiles.d/.hidden.conf": "rack: {ssh_port: 1}",
    "cloud.profiles.d/3.conf.bak": "rack: {ssh_port: 2}",
  });
  expect(settings.grains).toEqual({ roles: ["web", "cache", "db"], tier: 2, site: "a" });
  expect(settings.ssh_port).toBeUndefined();
  expect(warnings).toEqual([
    expect.stringMatching(/^cloud.profiles:1:1: "rack" is ignored here, since cloud.profiles.d\/2.conf/),
  ]);
});

test("includes nest, are relative to their own file, and take globs and ~", async () => {
  vi.stubEnv("HOME", folderOf({ "mine.yml": "keysize: 3072" }));
  const { settings, warnings } = await machineOf({
    ...RACK,
    cloud: "include: ['more/*/[a-c]?.yml', ~/mine.yml, absent.yml]\ndefault_include: other/*\ntmp_dir: /base",
    "cloud.conf.d/a.conf": "domain: not-read",
    "other/a": "script: other",
    "more/x/b1.yml": "include: ../deep.yml\ntmp_dir: /shallow",
    "more/x/d1.yml": "domain: not-read",
    "more/deep.yml": "tmp_dir: /deep",
  });
  expect(settings).toMatchObject({ keysize: 3072, script: "other", tmp_dir: "/deep" });
  expect(settings.domain).toBeUndefined();
  expect(warnings).toEqual([expect.stringContaining('cloud:1:44: include "absent.yml" matches no file')]);
});

test.each([
  ["old (2)/*.yml", "old (2)/a.yml"],
  ["old (2)/a.yml", "old (2)/a.yml"],
  ["{a,b}*", "{a,b}.yml"],
  ["!a|b+.yml", "!a|b+.yml"],
  ["./x/../more/[!b]?.yml", "more/a1.yml"],
  ["more/**", "more/a1.yml"],
])("in the pattern %s, only *, ? and [] are special", async (pattern, file) => {
  const others = { "a.yml": "domain: wrong", "more/.a.yml": "domain: wrong" };
  const files = { ...others, cloud: `include: "${pattern}"`, [file]: "tmp_dir: /found" };
  const { settings, warnings } = await machineWith("", files);
  expect([settings.tmp_dir, settings.domain, warnings]).toEqual(["/found", undefined, []]);
});

test("a .d folder that cannot be listed is an error, and not an empty one", async () => {
  const dir = folderOf(RACK);
  symlinkSync("cloud.profiles.d", join(dir, "cloud.profiles.d"));
  expect(await refusal(open(dir))).toContain("cloud.profiles.d: This cannot be read");
});

test("a loop of includes is refused", async () => {
  const message = await refusal(open({ cloud: "include: a", a: "include: b", b: "include: a" }));
  expect(message).toContain("b:1:10: include goes round in a loop: a -> b -> a");
});

test("every file that cannot be read is named, though the run would not use it", async () => {
  const dir = folderOf({
    ...RACK,
    "cloud.profiles.d/a.conf": "x: [",
    "cloud.providers.d/b.conf": "- x",
    "cloud.providers.d/c.conf/inside": "",
    "master.d/c.conf": "a: 1\na: 2",
  });
  symlinkSync("nowhere", join(dir, "cloud.profiles.d/link.conf"));
  const places = (await refusal(open(dir))).split("\n").map((line) => line.split(": ")[0]);
  expect(places.map((place) => place.split(":")[0]).sort()).toEqual([
    "cloud.profiles.d/a.conf",
    "cloud.profiles.d/link.conf",
    "cloud.providers.d/b.conf",
    "cloud.providers.d/c.conf",
    "master.d/c.conf",
  ]);
});

test("a configuration folder that is not there is refused, and an empty one is fine", async () => {
  expect(await refusal(open(join(folderOf(), "absent")))).toContain("absent: There is no such folder");
  expect((await open({})).config.providerNames()).toEqual([]);
});

test("the environment and the main file move the other files", async () => {
  const elsewhere = folderOf({ main: "providers_config: p/list\nprofiles_config: q\nmaster_config: m" });
  const dir = folderOf({
    cloud: "tmp_dir: /ignored",
    "cloud.conf.d/a.conf": "script: mine",
    "p/cloud.providers.d/metal.conf": METAL["cloud.providers"],
    q: RACK["cloud.profiles"],
    m: "ssh_port: 2200",
  });
  vi.stubEnv("SALT_CONFIG_DIR", dir);
  vi.stubEnv("SALT_CLOUD_CONFIG", join(elsewhere, "main"));
  vi.stubEnv("SALT_CLOUDVM_CONFIG", join(elsewhere, "main"));
  const { settings, config } = await machineOf(dir, { configDir: undefined });
  expect(settings).toMatchObject({ tmp_dir: "/tmp/.saltcloud", script: "mine", ssh_port: 2200 });
  expect(config.masterFile).toBe(join(dir, "m"));
  // A file that cannot be looked at is not a missing one, which would be passed over.
  symlinkSync("loop", join(elsewhere, "loop"));
  vi.stubEnv("SALT_CLOUD_CONFIG", join(elsewhere, "loop"));
  expect(await refusal(open(dir))).toContain("loop: This cannot be read");
});

test("providers may stand in the main file, but not in both places", async () => {
  const cloud = "providers:\n  metal: {driver: saltify}";
  const { machine } = await machineOf({ cloud, "cloud.profiles": RACK["cloud.profiles"] });
  expect(machine.provider.driver).toBe("saltify");
  expect(await refusal(open({ cloud, ...METAL }))).toContain("cloud:2:3: providers, in the main file");
});

test("a machine takes ssh_port from the master's file, but never its roots, grains or id", async () => {
  const master = `ssh_port: 2200\nid: the-master\ncachedir: /x\npki_dir: /pki\ngrains: {role: master}
file_roots: {base: [/srv/salt]}\npillar_roots: {base: [/srv/pillar]}\nworker_threads: 5`;
  const { machine, explained, config, warnings } = await machineWith("", { master });
  expect(explained.settings).toEqual({ ssh_port: 2200 });
  expect(machine.settings.pillar_roots).toBeUndefined();
  expect(machine.layerOf("ssh_port")).toBe("master");
  expect([config.opts.pki_dir, config.opts.cachedir, warnings]).toEqual(["/pki", undefined, []]);
});

test("state_dir is the setting, else SALTERN_STATE_DIR, else under XDG_STATE_HOME or the home", async () => {
  const stateDir = async (files = {}) => (await open(files)).config.run.state_dir;
  vi.stubEnv("SALTERN_STATE_DIR", "");
  vi.stubEnv("XDG_STATE_HOME", "");
  expect(await stateDir()).toBe(join(homedir(), ".local/state/saltern"));
  vi.stubEnv("XDG_STATE_HOME", "/xdg");
  expect(await stateDir()).toBe("/xdg/saltern");
  vi.stubEnv("SALTERN_STATE_DIR", "/from-env");
  expect(await stateDir()).toBe("/from-env");
  const dir = folderOf({ cloud: "state_dir: state" });
  expect(await stateDir(dir)).toBe(join(dir, "state"));
});

test("the run's settings are checked on loading, and the script search path is absolute", async () => {
  const { config, dir } = await open({ cloud: "deploy_scripts_search_path: scripts\npool_size: '4'" });
  expect(config.run).toMatchObject({ deploy_scripts_search_path: [join(dir, "scripts")], pool_size: 4 });
  expect(await refusal(open({ cloud: "pool_size: 0" }))).toContain("cloud:1:12: pool_size must be at least 1");
});

const CLEAN = "# café\nrack:\n  provider: metal\n  script_args: |\n    -P\n    stable\n  grains: {city: Köln}\n";
test.each([
  ["CRLF", CLEAN.replaceAll("\n", "\r\n")],
  ["CR", CLEAN.replaceAll("\n", "\r")],
  ["a byte-order mark", `\uFEFF${CLEAN}`],
  ["UTF-16LE", Buffer.from(`\uFEFF${CLEAN}`, "utf16le")],
  ["UTF-16BE", Buffer.from(`\uFEFF${CLEAN}`, "utf16le").swap16()],
  ["Latin-1 in a comment", Buffer.concat([Buffer.from("# café\n", "latin1"), Buffer.from(CLEAN)])],
  ["document markers", `---\n${CLEAN}...\n`],
  ["a tab after a colon", CLEAN.replace("provider: ", "provider:\t")],
])("a file saved with %s reads as the clean one", async (_, content) => {
  const { settings } = await machineOf({ ...METAL, "cloud.profiles": content });
  expect(settings).toMatchObject({ script_args: "-P\nstable\n", grains: { city: "Köln" } });
});

test.each([
  ["Latin-1 in a value", Buffer.from(CLEAN, "latin1"), ":7:19: This value has bytes that are not UTF-8"],
  ["UTF-16 and no byte-order mark", Buffer.from(CLEAN, "utf16le"), "save the file as UTF-8"],
  ["no-break spaces", CLEAN.replace("  provider", "\u00A0\u00A0provider"), ":3:1: There is a no-break"],
  ["curly quotes", CLEAN.replace("metal", "“metal”"), ":3:13: provider: There are curly quotes"],
  ["a Jinja loop", "{% for a in b %}\nrack:\n  provider: metal\n{% endfor %}", ":1:1: This looks like Jinja"],
  ["a Jinja value", `${CLEAN}  ssh_host: {{ host }}\n`, ":8:13: This looks like Jinja"],
  ["Jinja in a text", `${CLEAN}  ssh_host: web-{{ n }}\n`, ":8:13: ssh_host: This looks like Jinja"],
  ["a code fence", ["```yaml", CLEAN, "```"].join("\n"), ":1:1: This line is a Markdown code fence"],
  ["two documents", `${CLEAN}---\nother: {}`, "A second YAML document"],
])("a file with %s is refused for that", async (_, content, cause) => {
  expect(await refusal(machineOf({ ...METAL, "cloud.profiles": content }))).toContain(cause);
});
