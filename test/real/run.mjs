// `npm run test:real`: the tests that real Salt and other slow servers judge. See test/lab/README.md.
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join, relative } from "node:path";
import { parseArgs } from "node:util";
import pLimit from "p-limit";
import { inLab } from "../lab/lab.mjs";
import { guestTree, hypervisorTree } from "../lab/libvirt/trees.mjs";
import { openstackTree } from "../lab/openstack/tree.mjs";
import { CHECKOUT, canMakeNamespaces, LARGE, labPath, provide } from "../lab/servers.mjs";
import { build, VITEST } from "../lab/vitest.mjs";
import { realParts } from "./environment.mjs";
import { filesTable, pairsTable, stagesTable } from "./tables.mjs";

const USAGE =
  "Usage: npm run test:real -- [--salt VERSION,...] [--access local,ssh,api] [--jobs N] [-t NAME] [FILE...]";
const OPTIONS = {
  salt: { type: "string" },
  access: { type: "string", default: "local,ssh,api" },
  jobs: { type: "string", default: "2" },
  name: { type: "string", short: "t" },
};

/** The files that match `filters`. What a file imports from the lab tells what it needs. */
function chooseFiles(filters) {
  const files = readdirSync("test", { recursive: true })
    .filter((name) => /\.(test|real)\.ts$/.test(name))
    .map((name) => {
      const path = join("test", name);
      const text = readFileSync(path, "utf8");
      const installs = /(lab|\.)\/systemd\.js"/.test(text);
      return { path, installs, usesSalt: installs || /lab\/salt(-python)?\.js"|With\([^)]*"salt"/.test(text) };
    })
    .filter(({ path, usesSalt }) => usesSalt || path.endsWith(".real.ts"));
  const unmatched = filters.find((filter) => !files.some(({ path }) => path.includes(filter)));
  if (unmatched) throw new Error(`No test file that uses a real server matches "${unmatched}".`);
  return filters.length > 0
    ? files.filter(({ path }) => filters.some((filter) => path.includes(filter)))
    : files.filter(({ path, installs }) => installs || /(contract\.test|\.real)\.ts$/.test(path));
}

/** A line, such as 3006, stands for each of its releases. */
function chooseSalts(salts, wanted) {
  const matches = (name) => salts.filter(({ version }) => version === name || version.startsWith(`${name}.`));
  const unknown = wanted?.find((name) => matches(name).length === 0);
  if (unknown) throw new Error(`SALTERN_SALTS has no Salt ${unknown}.`);
  return wanted ? [...new Set(wanted.flatMap(matches))] : salts;
}

/** One run of vitest for each Salt, and one for the files that need none. */
function plan() {
  const { values, positionals } = parseArgs({ options: OPTIONS, allowPositionals: true });
  if (!/^(local|ssh|api)(,(local|ssh|api))*$/.test(values.access))
    throw new Error("--access takes local, ssh and api.");
  if (!/^[1-9]\d*$/.test(values.jobs)) throw new Error("--jobs counts from 1.");
  if (!canMakeNamespaces()) throw new Error("Real servers need root on Linux, to keep them off the network.");
  const parts = realParts();
  process.chdir(CHECKOUT);
  const [files, salts] = [chooseFiles(positionals), chooseSalts(parts.salts, values.salt?.split(","))];
  const saltFiles = files.filter(({ usesSalt }) => usesSalt);
  const skipped = salts.length > 0 ? [] : saltFiles.map(({ path }) => `${path}: SALTERN_SALTS names no Salt`);
  const runs = salts.map(({ version, bin }) => {
    const reason = parts.cannotInstall(version);
    const blocked = saltFiles.filter(({ installs }) => installs && reason);
    skipped.push(...blocked.map(({ path }) => `${path} on ${version}: ${reason}`));
    const env = {
      PATH: `${bin}${delimiter}${labPath()}`,
      SALTERN_LAB_SALT: version,
      SALTERN_LAB_ACCESS: values.access,
      SALTERN_LAB_MINIONS: parts.minions.join(),
      SALTERN_BOOTSTRAP: parts.bootstrap,
      SALTERN_PACKAGES: parts.packages.join(delimiter),
    };
    return { version, env, files: saltFiles.filter((file) => !blocked.includes(file)) };
  });
  if (!values.salt || positionals.length > 0) runs.push({ files: files.filter(({ usesSalt }) => !usesSalt) });
  return { values, minions: parts.minions, skipped, runs: runs.filter((run) => run.files.length > 0) };
}

async function runVitest({ version, env, files }, name) {
  const folder = mkdtempSync(join(tmpdir(), "report-"));
  const report = join(folder, "report.json");
  const args = ["--maxWorkers=2", ...(name ? ["-t", name] : []), ...files.map(({ path }) => path)];
  const code = await inLab([...VITEST, ...args], { env: { ...env, SALTERN_LAB_REPORT: report } });
  const results = existsSync(report) ? JSON.parse(readFileSync(report, "utf8")).testResults : [];
  rmSync(folder, { recursive: true });
  const tests = results.flatMap((result) =>
    result.assertionResults.map((test) => ({ ...test, file: relative(CHECKOUT, result.name) })),
  );
  return { version, code, tests };
}

function summary(done, { minions, skipped }) {
  const having = (field) => done.filter(({ tests }) => tests.some(({ meta }) => meta[field]));
  const failures = done.flatMap(({ version = "no Salt", code, tests }) => {
    const names = tests.filter(({ status }) => status === "failed").map(({ file, fullName }) => `${file}: ${fullName}`);
    if (code !== 0 && names.length === 0) names.push(`vitest exited ${code}; see above`);
    return names.map((name) => `Failed with ${version}: ${name}`);
  });
  const reasons = done.flatMap(({ tests }) =>
    tests.flatMap(({ file, fullName }) =>
      (/\[(needs [^\]]+)\]/.exec(fullName) ?? []).slice(1).map((why) => `${file}: ${why}`),
    ),
  );
  return [
    done.length > 0 && filesTable(done),
    having("stage").length > 0 && stagesTable(having("stage")),
    having("minion").length > 0 && pairsTable(having("minion"), minions),
    [...new Set([...skipped, ...reasons])].map((line) => `Skipped ${line}.`).join("\n"),
    failures.join("\n"),
  ];
}

let planned;
try {
  planned = plan();
} catch (error) {
  console.error(`${error.message}\n${USAGE}`);
  process.exit(64);
}
build();
const isChosen = (name) => planned.runs.some(({ files }) => files.some(({ path }) => path.includes(name)));
provide(LARGE.filter(isChosen));
if (isChosen("libvirt/guest.real")) for (const tree of [hypervisorTree, guestTree]) tree.install();
if (isChosen("openstack/services.real")) openstackTree.install();
const { jobs, name } = planned.values;
// An interrupt ends the runs that have begun. The others must then not begin.
let interrupted = false;
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) {
  process.on(signal, () => {
    interrupted = true;
  });
}
const unlessInterrupted = (run) => (interrupted ? { ...run, code: 130, tests: [] } : runVitest(run, name));
const done = await pLimit(Number(jobs)).map(planned.runs, unlessInterrupted);
console.log(`\n${summary(done, planned).filter(Boolean).join("\n\n")}`);
const nothingRan = !done.some(({ tests }) => tests.some(({ status }) => status === "passed" || status === "failed"));
if (nothingRan) console.log("No test ran.");
process.exitCode = nothingRan || done.some(({ code }) => code !== 0) ? 1 : 0;
