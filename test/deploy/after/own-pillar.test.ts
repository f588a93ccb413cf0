// A masterless host is sent its own pillar and no other host's.
import { describe, expect, test } from "vitest";
import { readTree } from "../../../src/deploy/after/local-tree.js";
import { ownPillarProblems, withholdOthersPillar } from "../../../src/deploy/after/own-pillar.js";
import { matchesTarget } from "../../../src/deploy/after/pillar-targets.js";
import { rootsOf } from "../../../src/deploy/after/roots.js";
import { open } from "../../config/helpers.js";
import { startHost, testWith } from "../../lab/index.js";
import { MASTERLESS, project, SLOW } from "./support.js";

const GRAINS = { roles: ["Web", "cache"], site: { rack: 7 } };
const ROOTS = { ...MASTERLESS, pillar_roots: { base: ["pillar"] }, grains: GRAINS };
const inPillar = (files) => Object.fromEntries(Object.entries(files).map(([path, text]) => [`pillar/${path}`, text]));

/** The files that web1 is sent, or why it is refused. */
async function sent(files, settings = {}) {
  const { dir } = await project(
    { ...ROOTS, ssh_host: "127.0.0.1", ...settings },
    inPillar({ "db.sls": "a: b", ...files }),
  );
  const [spec] = await (await open(dir)).config.fromProfile("host", ["web1"]);
  const [problem] = await ownPillarProblems(spec);
  if (problem) return problem.message;
  const tree = await readTree(rootsOf(spec), new AbortController().signal);
  withholdOthersPillar(spec, tree);
  return [...tree.files.keys()].map((path) => path.replace("pillar_roots/base/0/", "")).sort();
}

test.each([
  ["web*", true],
  ["db*", false],
  ["L@db1,web1", true],
  ["E@eb1", false],
  ["G@roles:web", true],
  ["G@roles:db", false],
  ["G@site:rack:7", true],
  ["P@roles:(db|cache)", true],
  ["web* not G@roles:cache", false],
  ["db* or ( web* and not db* )", true],
  ["db* and G@os:Debian", false],
  ["web* or S@10.0.0.0/8", true],
  ["web* and G@os:Debian", undefined],
  ["not I@a:b", undefined],
  ["web1 db1", undefined],
])("the target %s gives %s", (target, match) => {
  expect(matchesTarget(target, "compound", { id: "web1", ...GRAINS })).toBe(match);
});

const TOP = "base:\n  '*': [all]\n  'db*': [db]\n";

describe("web1 is sent", () => {
  test.each([
    ["what the top file gives it", { "all.sls": "a: {{ grains['os'] }}", "unused.sls": "" }, ["all.sls"]],
    [
      "includes, and their includes",
      {
        "all/init.sls": "include:\n- .near\n- far: {key: k}\nos: {{ grains.os }}",
        "all/near.sls": "include: [all]",
        "far.sls": "",
      },
      ["all/init.sls", "all/near.sls", "far.sls"],
    ],
    [
      "only the include that its id picks",
      { "all.sls": "include:\n  - hosts.{{ grains['id'] }}", "hosts/web1.sls": "", "hosts/web2.sls": "" },
      ["all.sls", "hosts/web1.sls"],
    ],
    [
      "no include that is for another",
      { "all.sls": "{% if opts.id == 'db1' %}\ninclude: [db]\n{% endif %}" },
      ["all.sls"],
    ],
    [
      "what Jinja imports",
      {
        "all.sls": "{% from 'map.jinja' import m %}{# {% include 'db.sls' %} #}",
        "map.jinja": "{%- import_yaml 'by/' ~ grains.id as m -%}",
        "by/web1": "",
        "by/db1": "",
      },
      ["all.sls", "by/web1", "map.jinja"],
    ],
    [
      "what a top file with Jinja, globs and other tops gives it",
      {
        "top.sls":
          "include: [more]\nbase:\n  '*':\n{% for r in salt['grains.get']('roles') %}\n  - {{ r | lower }}.*\n{% endfor %}",
        "more.sls": "base: {'roles:db': [{match: grain}, db], 'G@os:Debian': [web.a]}",
        "web/a.sls": "",
      },
      ["more.sls", "web/a.sls"],
    ],
  ])("%s", async (_what, files, expected) => {
    expect(await sent({ "top.sls": TOP, ...files })).toEqual([...expected, "top.sls"].sort());
  });

  test("no other's pillar by way of file_roots", async () => {
    const roots = { file_roots: { base: ["pillar"] }, pillar_roots: { base: ["pillar/inner"] } };
    expect(await sent({ "inner/top.sls": TOP, "inner/db.sls": "" }, roots)).toEqual([
      "file_roots/base/0/db.sls",
      "top.sls",
    ]);
  });
});

test.each([
  [{ "top.sls": "base: {'G@os:Debian': [db]}" }, 'whether it matches "G@os:Debian"'],
  [{ "top.sls": "base: {'*': [{{ grains.get('os', 'db') }}]}" }, "only the host can render"],
  [{ "top.sls": "#!py\ndef run(): return {}" }, "not Jinja and YAML"],
  [{ "top.sls": "base: [" }, "cannot be read here"],
  [{ "all.sls": "{% if salt['file.file_exists']('/db') %}\ninclude: [db]\n{% endif %}" }, "only the host can render"],
  [{ "all.sls": "{% if grains.os == 'X' %}{% include 'db.sls' %}{% endif %}" }, "only under a condition"],
])("%j is refused, unless the host may have it all", async (files, why) => {
  expect(await sent({ "top.sls": TOP, ...files })).toContain(why);
  expect(await sent({ "top.sls": TOP, ...files }, { send_all_pillar: true })).toContain("db.sls");
});

testWith("root")(
  "a host compiles its pillar, loses what is no longer its own, and is not touched when that cannot be told",
  async () => {
    const host = await startHost();
    const files = inPillar({ "top.sls": TOP, "all.sls": "mine: yes please", "db.sls": "root: only-for-db" });
    const { must, saltern, write, setProfile } = await project(
      { ...ROOTS, ssh_host: host.address, send_all_pillar: true },
      files,
    );
    const holdsOthers = async () => (await host.exec("grep -rq only-for-db /etc/salt /var/cache/salt")).code === 0;
    await must("-p", "host", "web1");
    expect(await holdsOthers()).toBe(true);
    setProfile({ ...ROOTS, ssh_host: host.address });
    expect((await must("call", "web1", "pillar.get", "mine")).result).toEqual({ web1: "yes please" });
    expect(await holdsOthers()).toBe(false);
    write({ "pillar/top.sls": "base: {'G@os:*': [db]}" });
    const refused = await saltern("-p", "host", "web1");
    expect([refused.code, refused.stderr]).toEqual([64, expect.stringMatching(/top\.sls.*send_all_pillar/s)]);
  },
  SLOW,
);
