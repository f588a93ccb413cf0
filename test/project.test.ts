// What holds of the project as a whole: its layers, its public surface and its manual.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { expect, test } from "vitest";
import { makeLoginKey } from "../src/ssh/login-key.js";
import { CHECKOUT, capture, runCli, tempDir } from "./lab/index.js";

const read = (path) => readFileSync(join(CHECKOUT, path), "utf8");
const filesIn = (folder, ending) =>
  readdirSync(join(CHECKOUT, folder), { recursive: true })
    .filter((name) => name.endsWith(ending))
    .map((name) => join(folder, name));
const PAGES = ["README.md", ...filesIn("docs", ".md")];
const blocks = (page, language) =>
  [...read(page).matchAll(new RegExp(`^\`\`\`${language}\n([\\s\\S]*?)^\`\`\``, "gm"))].map((match) => match[1]);

test("imports point down the list of folders in docs/architecture.md", () => {
  const layers = [...read("docs/architecture.md").matchAll(/^\| `(\w+)\/`/gm)].map((match) => match[1]);
  const depthOf = (path) => layers.indexOf(path.split("/")[1]);
  const upward = filesIn("src", ".ts").flatMap((file) =>
    [...read(file).matchAll(/(?:from |import\()"(\.[^"]+)"/g)]
      .map((match) => join(dirname(file), match[1]))
      .filter((target) => depthOf(target) < depthOf(file))
      .map((target) => `${file} imports ${target}`),
  );
  expect([layers.length, upward]).toEqual([12, []]);
});

test("the library's surface is what docs/library.md says", async () => {
  const library = await import("../dist/index.js");
  expect(Object.keys(library).sort()).toEqual(["ConfigError", "SalternError", "openEtcd", "openSaltern"]);
  const documented = /^\| `openSaltern` \|(.*)/m.exec(read("docs/library.md"))[1].match(/(?<=`)\w+(?=`)/g);
  expect(Object.keys(await library.openSaltern()).sort()).toEqual(documented.sort());
  expect(documented).toHaveLength(26);
});

test("the library's example makes a machine, whose result has the documented fields", async () => {
  const program = blocks("docs/library.md", "ts")[0].replace(
    '"saltern"',
    JSON.stringify(join(CHECKOUT, "dist/index.js")),
  );
  const dir = tempDir({
    "example.mjs": program,
    "salt/cloud.providers": "box: {driver: sandbox}",
    "salt/cloud.profiles": "web: {provider: box}",
    "salt/fleet.map": "web: [web1]",
  });
  const env = { SALTERN_STATE_DIR: join(dir, "state") };
  const made = await capture(process.execPath, ["example.mjs"], { cwd: dir, env: { ...process.env, ...env } });
  const again = await runCli(["-c", "salt", "-m", "salt/fleet.map", "--out=json"], { cwd: dir, env });
  await runCli(["-c", "salt", "-dy", "web1"], { cwd: dir, env });
  expect(made).toMatchObject({ code: 0, stdout: expect.stringMatching(/^web1 verified/), stderr: "" });
  expect(JSON.parse(again.stdout).web1).toMatchObject({
    deployed: true,
    verified: "ping",
    minion_id: "web1",
    fingerprint: expect.any(String),
    Message: expect.any(String),
  });
});

test("the files in the README and the page on maps load with no warning", async () => {
  const examples = [...blocks("README.md", "yaml"), ...blocks("docs/maps.md", "yaml")];
  const dir = tempDir(Object.fromEntries(examples.map((text) => [/^# (\S+)/.exec(text)[1], text])));
  const HOME = tempDir({ ".ssh/id_ed25519": { content: (await makeLoginKey()).privateKey, mode: 0o600 } });
  for (const [args, names] of [
    [["-p", "office", "files1"], ["files1"]],
    [
      ["-m", join(dir, "fleet.map")],
      ["salt1", "db", "web01", "web02", "web03"],
    ],
  ]) {
    const { stdout, stderr } = await runCli(["-c", dir, "--explain", "--out=json", ...args], { env: { HOME } });
    expect([stderr, Object.keys(JSON.parse(stdout))]).toEqual(["", names]);
  }
});

test("every link in the manual leads to a file, and to a heading if it names one", () => {
  const anchors = (page) =>
    (read(page).match(/^#+ .*/gm) ?? []).map((line) =>
      line
        .toLowerCase()
        .replace(/^#+ |[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
  const broken = PAGES.flatMap((page) =>
    [...read(page).matchAll(/\]\((?!https?:)([^)#\s]*)(?:#([^)]+))?\)/g)].flatMap(([link, path, anchor]) => {
      const target = path ? relative(CHECKOUT, join(CHECKOUT, dirname(page), path)) : page;
      return existsSync(join(CHECKOUT, target)) && (!anchor || anchors(target).includes(anchor))
        ? []
        : `${page}: ${link}`;
    }),
  );
  expect(broken).toEqual([]);
});

test("every code in docs/troubleshooting.md is one that the source can give", () => {
  const source = filesIn("src", ".ts").map(read).join("\n");
  const codes = [...read("docs/troubleshooting.md").matchAll(/^\| (`[^|]*)\|/gm)].flatMap((row) =>
    row[1].match(/(?<=`)[a-z-]+(?=`)/g),
  );
  const composed = /^(script|preflight|packages|record)-|-not-enabled$/;
  expect(codes.length).toBeGreaterThan(30);
  expect(codes.filter((code) => !composed.test(code) && !source.includes(`"${code}"`))).toEqual([]);
});
