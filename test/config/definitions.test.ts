import { expect, test } from "vitest";
import { METAL, machineOf, open, RACK, refusal } from "./helpers.js";

const OCEAN = "ocean: {driver: do, personal_access_token: token-1}\n";

test("extends works in any order and at depth, and leaves parents and siblings alone", async () => {
  const links = Array.from({ length: 300 }, (_, n) => `p${n}: {extends: p${n + 1}, grains: {depth: ${n}}}\n`);
  const { config, settings } = await machineOf({
    "cloud.providers": `child: {extends: metal, minion: {a: child}}\nsibling: [{extends: "metal:saltify"}]
metal: {driver: saltify, minion: {a: parent, b: parent}}`,
    "cloud.profiles": `rack: {extends: p0, provider: "child:saltify"}\n${links.join("")}p300: {grains: {base: true}}`,
  });
  expect([settings.grains, settings.minion]).toEqual([
    { base: true, depth: 0 },
    { a: "child", b: "parent" },
  ]);
  const { usable } = await config.providers();
  expect(usable.map(({ settings }) => settings.minion.a)).toEqual(["child", "parent", "parent"]);
});

test("a bare alias means its first driver, and a driver goes by any of its spellings", async () => {
  const { config } = await open({
    "cloud.providers": "both:\n- driver: saltify\n- {driver: digital_ocean, personal_access_token: token-1}",
    "cloud.profiles": "a: {provider: both}\nb: {provider: 'both:do', location: ams3}\nbase: {size: x}",
  });
  expect(config.profiles()).toEqual([
    { name: "a", alias: "both", driver: "saltify", location: undefined },
    { name: "b", alias: "both", driver: "digitalocean", location: "ams3" },
  ]);
  const drivers = async (selector) => (await config.providers(selector)).usable.map(({ driver }) => driver);
  expect(await drivers("both")).toEqual(["saltify", "digitalocean"]);
  expect(await drivers("do")).toEqual(["digitalocean"]);
  expect(await drivers("both:saltify")).toEqual(["saltify"]);
  expect(await refusal(drivers("bith"))).toContain('Change it to "both"');
});

test("`provider` in a provider is its driver, with a warning", async () => {
  const { machine, warnings } = await machineOf({ ...RACK, "cloud.providers": "metal:\n  provider: saltify" });
  expect(machine.provider.driver).toBe("saltify");
  expect(warnings).toEqual([expect.stringMatching(/^cloud.providers:2:3: .*Write `driver`/)]);
});

test("a driver that we lack matters only when it is selected, and a query names it", async () => {
  const { config, warnings } = await machineOf({
    "cloud.providers": `${METAL["cloud.providers"]}lin: {driver: linode}`,
    "cloud.profiles": `${RACK["cloud.profiles"]}far: {provider: lin}`,
  });
  expect(warnings).toEqual([]);
  expect(await config.providers()).toMatchObject({ usable: [{ alias: "metal" }], broken: [] });
  expect(warnings).toEqual([expect.stringContaining('Provider "lin" uses the driver "linode"')]);
  expect(await refusal(config.fromProfile("far", ["a"]))).toContain("cloud.providers:3:15:");
  expect(await refusal(config.providers("lin"))).toContain("linode");
});

test("a provider with faulty settings is broken for a query, and an error when selected", async () => {
  const { config } = await open({ "cloud.providers": `${OCEAN}bad: {driver: do}` });
  expect(await config.providers()).toMatchObject({ usable: [{ alias: "ocean" }], broken: [{ alias: "bad" }] });
  expect(await refusal(config.providers("bad"))).toContain('2:1: Provider "bad" lacks personal_access_token');
});

const FAULTS = [
  ["x: {provider: metel}", 'Profile "x" uses provider "metel", which is not defined. Change it to "metal"'],
  ["x: {provider: 'metal:ec2'}", "Use one of metal:saltify"],
  ["x: {extends: rak}", 'Profile "x" extends profile "rak", which is not defined. Change it to "rack"'],
  ["x: {extends: y}\ny: {extends: x}", "extends goes round in a loop: x -> y -> x"],
  ["x: {extends: [rack]}", "extends must be one name"],
  ["x:", 'Profile "x" must be a mapping of settings, and is empty'],
  ["x: {provider: metal, ssh_port: high}", 'ssh_port must be a number, and is "high"'],
];
test.each(FAULTS)("%j is an error when used, and otherwise a warning", async (profile, cause) => {
  const { config, warnings } = await machineOf({ ...METAL, "cloud.profiles": `${RACK["cloud.profiles"]}${profile}` });
  expect(warnings).toEqual([expect.stringContaining(cause)]);
  expect(await refusal(config.fromProfile("x", ["a"]))).toContain(cause);
});

test.each([
  ["metal: {ssh_port: 22}", 'Provider "metal" has no driver'],
  ["metal: [{driver: saltify}, {driver: saltify}]", "has the driver saltify twice"],
  ["metal: {extends: absent}", 'extends provider "absent"'],
  ["metal: {extends: metal}", "loop: metal -> metal"],
  ["metal: {driver: saltfy}", 'Change it to "saltify"'],
  ["metal: saltify", "must be a mapping of settings"],
])("the provider %j is refused", async (provider, cause) => {
  expect(await refusal(machineOf({ ...RACK, "cloud.providers": provider }))).toContain(cause);
});

test("a base profile needs no provider until it is used itself", async () => {
  const files = { ...METAL, "cloud.profiles": "base: {ssh_port: 2200}\nrack: {extends: base, provider: metal}" };
  const { config, warnings, settings } = await machineOf(files);
  expect([settings.ssh_port, warnings]).toEqual([2200, []]);
  expect(await refusal(config.fromProfile("base", ["a"]))).toContain('1:1: Profile "base" has no provider');
  expect(await refusal(config.fromProfile("rick", ["a"]))).toContain('Change it to "rack"');
});

test("a machine with no profile takes the main file, a provider if given, and its own settings", async () => {
  const { config } = await open({ cloud: "minion: {master: m}", "cloud.providers": OCEAN });
  const bare = await config.withoutProfile("a", "saltify", { ssh_port: "2200", ssh_password: "0123" });
  expect(bare.settings).toMatchObject({ ssh_port: 2200, password: "0123", minion: { master: "m" } });
  const [ocean] = (await config.providers()).usable;
  expect((await config.withoutProfile("a", ocean)).provider).toBe(ocean);
});
