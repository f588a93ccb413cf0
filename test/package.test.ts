// Installs come from npm's cache, which `npm ci` has filled, since the lab has no route out.
import { cpSync, existsSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { CHECKOUT, capture, succeed, tempDir, writeTree } from "./lab/index.js";

const PROGRAM = `
import { ConfigError, openSaltern, type Result } from "saltern";
import { driverContract } from "saltern/testing";

const saltern = await openSaltern({ configDir: "config" });
const result: Result = await saltern.listProviders();
// @ts-expect-error
const misuse = () => saltern.create({ onError: "shrug" });
await saltern.close();
console.log(JSON.stringify([result.output, typeof ConfigError, typeof driverContract, typeof misuse]));
`;

const inherited = Object.entries(process.env).filter(
  ([name]) => !/^npm_(?!config_(cache|registry|userconfig)$)/i.test(name),
);
const env = {
  ...Object.fromEntries(inherited),
  npm_config_offline: "true",
  npm_config_audit: "false",
  npm_config_update_notifier: "false",
  npm_config_allow_git: "all",
  // No headers, so nothing can be compiled.
  npm_config_nodedir: "/nonexistent",
};
const run = (cwd, program, ...args) => succeed(program, args, { cwd, env });

const repository = tempDir();
let tarball: string;
let packed: string[];

beforeAll(async () => {
  const notSource = new Set([".git", ".tools", "node_modules", "dist"]);
  for (const name of readdirSync(CHECKOUT).filter((each) => !notSource.has(each))) {
    cpSync(join(CHECKOUT, name), join(repository, name), { recursive: true });
  }
  const commit = "git -c user.name=test -c user.email=test@example.com -c commit.gpgsign=false commit -qm all";
  await run(repository, "sh", "-c", `git init -q && git add -A && ${commit}`);

  symlinkSync(join(CHECKOUT, "node_modules"), join(repository, "node_modules"));
  writeTree(repository, { "dist/chunks/STALE.js": "", "dist/types/stale.d.ts": "" });
  const [{ filename, files }] = JSON.parse(await run(repository, "npm", "pack", "--json"));
  tarball = join(repository, filename);
  packed = files.map(({ path }) => path);
}, 600_000);

/** A user's project. Its lock file steers npm to the versions that are in the cache. */
async function projectWith(...install) {
  const lock = JSON.parse(readFileSync(join(CHECKOUT, "package-lock.json"), "utf8"));
  const needed = Object.entries(lock.packages).filter(([path, { dev }]) => path !== "" && !dev);
  const project = tempDir({
    "package.json": JSON.stringify({ type: "module" }),
    "package-lock.json": JSON.stringify({ lockfileVersion: 3, packages: { "": {}, ...Object.fromEntries(needed) } }),
    "main.ts": PROGRAM,
    "config/cloud.providers": "box:\n  driver: sandbox\n",
  });
  await run(project, "npm", "install", ...install);
  return project;
}

async function expectToWork(project) {
  const options = { cwd: project, env: { ...env, HOME: tempDir(), XDG_STATE_HOME: tempDir() } };
  const demo = await capture("node_modules/.bin/saltern", ["demo"], options);
  expect(demo, demo.stderr).toMatchObject({ code: 0, stdout: expect.stringContaining("The demo passed") });
  expect(demo.stderr).not.toMatch(/\(node:\d+\)/);

  const tsc = join(CHECKOUT, "node_modules/.bin/tsc");
  await run(project, tsc, "--strict", "--module", "nodenext", "--types", "node", "main.ts");
  expect(await capture("node", ["main.js"], options)).toMatchObject({
    stdout: '[{"box":{"sandbox":{}}},"function","function","function"]\n',
    stderr: "",
  });
}

test("the tarball holds only what users need", () => {
  const allowed =
    /^(package\.json|README\.md|LICENSE|(docs|examples|profiles|schema)\/.*|python\/.*\.py|dist\/.*\.(js|d\.ts)|dist\/(NOTICES\.txt|sbom\.cdx\.json))$/;
  expect(packed.filter((path) => !allowed.test(path) || /stale|types\/commands/i.test(path))).toEqual([]);
  expect(packed).toEqual(expect.arrayContaining(["LICENSE", "dist/NOTICES.txt", "dist/types/index.d.ts"]));
});

test("the notices name what is bundled, and no old axios is among it", () => {
  const notices = readFileSync(join(repository, "dist/NOTICES.txt"), "utf8");
  for (const name of ["ssh2", "yaml", "@aws-sdk/client-ec2"]) expect(notices).toMatch(new RegExp(`^${name} \\d`, "m"));
  expect(notices).toContain("Permission is hereby granted");
  expect(notices).not.toMatch(/^(vitest|axios 0\.)/m);
});

test("the SBOM gives the exact version of each package that the notices name", () => {
  const read = (path) => readFileSync(join(repository, path), "utf8");
  const { bomFormat, components } = JSON.parse(read("dist/sbom.cdx.json"));
  const version = JSON.parse(read("package.json")).devDependencies["@aws-sdk/client-ec2"];
  expect([bomFormat, packed.includes("dist/sbom.cdx.json")]).toEqual(["CycloneDX", true]);
  expect(components.map(({ purl }) => purl)).toContain(`pkg:npm/%40aws-sdk/client-ec2@${version}`);
  const notices = read("dist/NOTICES.txt");
  expect(components.filter(({ name, version }) => !notices.includes(`\n${name} ${version}`))).toEqual([]);
});

test.concurrent("installed from the tarball with no scripts, the demo, the library and its types work", async () => {
  const project = await projectWith("--ignore-scripts", tarball);
  expect(existsSync(join(project, "node_modules/axios"))).toBe(false);
  await expectToWork(project);
}, 600_000);

test.concurrent("installed from git, the demo, the library and its types work", async () => {
  await expectToWork(await projectWith(`git+file://${repository}`));
}, 600_000);
