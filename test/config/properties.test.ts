import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { ConfigError } from "../../src/common/errors.js";
import { folderOf, open, writeFiles } from "./helpers.js";

const { grains } = fc.letrec((tie) => ({
  value: fc.oneof({ maxDepth: 2 }, fc.nat(9), fc.constant(null), fc.array(fc.nat(3), { maxLength: 2 }), tie("grains")),
  grains: fc.dictionary(fc.constantFrom("a", "b", "c"), tie("value"), { noNullPrototype: true }),
}));
const isMapping = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

/** The rule, said another way: the last value wins, and if it is a mapping, so do the mappings right before it. */
function outcome(values) {
  if (!isMapping(values.at(-1))) return values.at(-1);
  const run = values.slice(values.findLastIndex((value) => !isMapping(value)) + 1);
  const under = (key) => run.filter((mapping) => key in mapping).map((mapping) => mapping[key]);
  return Object.fromEntries(run.flatMap(Object.keys).map((key) => [key, outcome(under(key))]));
}

test("-p and -m merge the five layers by one rule, and one machine's entry never reaches another", async () => {
  const dir = folderOf();
  const merges = async ([main, provider, profile, entry, flags]) => {
    writeFiles(dir, {
      cloud: JSON.stringify({ grains: main }),
      "cloud.providers": JSON.stringify({ metal: { driver: "saltify", grains: provider } }),
      "cloud.profiles": JSON.stringify({ rack: { provider: "metal", grains: profile } }),
      map: JSON.stringify({ rack: [{ a: { grains: entry } }, "b"] }),
    });
    const { config } = await open(dir, { overrides: { grains: flags } });
    const [a, b] = await config.fromMap(join(dir, "map"));
    const [single] = await config.fromProfile("rack", ["a"], { grains: entry });
    expect(a.settings.grains).toEqual(outcome([main, provider, profile, entry, flags]));
    expect(b.settings.grains).toEqual(outcome([main, provider, profile, flags]));
    expect(single.settings).toEqual(a.settings);
  };
  await fc.assert(fc.asyncProperty(fc.tuple(grains, grains, grains, grains, grains), merges), {
    seed: 1,
    numRuns: 80,
  });
}, 60_000);

const GOOD = {
  cloud: "include: more\nosenv: {driver: env}\npool_size: 2\nminion:\n  master: m\nroster_defaults: {user: ann}\n",
  more: "grains: &g\n  roles: [a, b]\nmaster: {<<: *g}\n",
  "cloud.providers": "metal:\n  driver: saltify\naws:\n- driver: ec2\n  key: a-long-key\n- extends: metal:saltify\n",
  "cloud.profiles": `rack:\n  provider: metal\n  master_access: [{ssh: {host: h}}, local]\n  file_map: {a: /b}
  post_deploy:\n  - cmd: ls\n    export: {name: n}\nweb:\n  extends: rack\n  provider: aws\n  domain: sdb://osenv/PATH
  volumes: [{device: /dev/sdf, size: 1}]\n  block_device_mappings: {DeviceName: d, NoDevice: }\n`,
  map: "rack:\n{% for i in range(2) %}\n  - r{{ i }}\n{% endfor %}\nweb:\n  w:\n    name: w1\n    requires: [r0]\n",
  roster: "a: 127.0.0.1\nb:\n  host: h\n  port: 22\n  ssh_options: [ProxyJump=u@h]\n  minion_opts: {id: b}\n",
};
const PIECES = [
  ..."[]{}:-,#&*!|>?'\"\t\n\0%“\u00A0",
  ...[
    "",
    "[]",
    "{}",
    "[[a]]",
    "{a: {b: c}}",
    "null",
    "true",
    "-1",
    ".nan",
    "1e400",
    "\n  ",
    "\n- ",
    "*g",
    "<<",
    "{{",
    "{%",
  ],
  ...[
    "__proto__",
    "constructor",
    "toString",
    "include",
    "extends",
    "provider",
    "driver",
    "name",
    "rack",
    "sdb://",
    "!!int",
  ],
];
const edit = fc.record({
  file: fc.constantFrom(...Object.keys(GOOD)),
  at: fc.nat(),
  piece: fc.constantFrom(...PIECES),
});

async function readAll(dir) {
  const { config } = await open(dir, { offline: true });
  config.profiles();
  await config.providers();
  const machines = [
    ...(await config.fromMap(join(dir, "map"))),
    ...(await config.fromRoster(join(dir, "roster"), "rack")),
  ];
  return machines.map((machine) => [config.explain(machine), machine.written]);
}

test("damaged files give a result, or problems that each have a place and a fix", async () => {
  const dir = folderOf(GOOD);
  expect(await readAll(dir)).toHaveLength(5);
  const survives = async (edits) => {
    const files = { ...GOOD };
    for (const { file, at, piece } of edits) {
      const words = files[file].split(/(\{[^{}%]*\}|\[[^[\]]*\]|[\w./]+)/);
      words[at % words.length] = piece;
      files[file] = words.join("");
    }
    await readAll(writeFiles(dir, files)).catch((error) => {
      if (!(error instanceof ConfigError)) throw error;
      const isAboutTheRequest = ({ message }) => message.startsWith("You asked for");
      expect(error.problems.filter((one) => !one.fix || !(one.at || isAboutTheRequest(one)))).toEqual([]);
    });
  };
  const numRuns = Number(process.env.FUZZ_RUNS ?? 200);
  await fc.assert(fc.asyncProperty(fc.array(edit, { minLength: 1, maxLength: 3 }), survives), { seed: 2, numRuns });
}, 600_000);
