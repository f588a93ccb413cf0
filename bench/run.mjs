// `npm run bench`: see docs/speed.md.
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { delimiter } from "node:path";
import { parseArgs } from "node:util";
import { inLab } from "../test/lab/lab.mjs";
import { canMakeNamespaces, works } from "../test/lab/servers.mjs";
import { realParts } from "../test/real/environment.mjs";
import { stopHosts } from "./job.mjs";
import { isMet, reportOf, writePage } from "./report.mjs";
import { PEERS } from "./tools.mjs";

const INSTALLS = ["sshd", "systemd", "salt"];
const COPIES = ["sshd", ...Object.keys(PEERS)];
/** Each row is the function of that name in its file, and gives a list of comparisons. */
const ROWS = {
  install: { file: "install", needs: INSTALLS },
  ten: { file: "install", needs: INSTALLS },
  image: { file: "install", needs: INSTALLS },
  copy: { file: "copy", needs: COPIES },
  latency: { file: "copy", needs: COPIES },
  output: { file: "hosts", needs: ["sshd"] },
  many: { file: "hosts", needs: ["sshd"] },
  unchanged: { file: "fleet", needs: ["sshd"] },
  status: { file: "fleet" },
  sync: { file: "sync", needs: ["sshd"] },
  maps: { file: "maps" },
  listings: { file: "store", needs: ["etcd"] },
  clouds: { file: "clouds", needs: ["moto"] },
};
const SERVERS = ["sshd", "systemd", "etcd", "moto"];
const OPTIONS = {
  salt: { type: "string" },
  runs: { type: "string", default: "3" },
  small: { type: "boolean" },
  write: { type: "boolean" },
};
const USAGE = `Usage: npm run bench -- [--salt VERSION] [--runs N] [--small | --write] [${Object.keys(ROWS).join("|")}]...`;

/** The real Salt of that version, or else the newest. Where there is none to install, `lack` says why. */
function realSalt(wanted) {
  const { salts, packages, bootstrap, cannotInstall } = realParts();
  const salt = wanted ? salts.find(({ version }) => version === wanted) : salts.at(-1);
  if (wanted && !salt) throw new Error(`SALTERN_SALTS has no Salt ${wanted}.`);
  return { ...salt, packages, bootstrap, lack: salt ? cannotInstall(salt.version) : "SALTERN_SALTS names no Salt" };
}

function readArguments() {
  try {
    const { values, positionals } = parseArgs({ options: OPTIONS, allowPositionals: true });
    const unknown = positionals.find((name) => !Object.hasOwn(ROWS, name));
    if (unknown) throw new Error(`There is no row "${unknown}".`);
    if (!/^[1-9]\d*$/.test(values.runs)) throw new Error("--runs counts from 1.");
    if (values.write && (values.small || positionals.length > 0))
      throw new Error("--write takes every row at full size, so that the page's figures are of one run.");
    if (!canMakeNamespaces()) throw new Error("The benchmark needs root on Linux, to keep its hosts off the network.");
    const names = Object.keys(ROWS).filter((name) => positionals.length === 0 || positionals.includes(name));
    return { ...values, names, runs: Number(values.runs), salt: realSalt(values.salt) };
  } catch (error) {
    console.error(`${error.message}\n${USAGE}`);
    return process.exit(64);
  }
}

/** Why a row that needs this cannot run, if it cannot. */
function lackOf(need, { salt }) {
  if (need === "salt") return salt.lack;
  if (!PEERS[need]) return works(need) ? undefined : `${need} is not installed`;
  return existsSync(PEERS[need].program) ? undefined : `micromamba could not install ${PEERS[need].conda}`;
}

/** Installs come first, because the lab has no route out. */
function enterLab({ names, salt }) {
  const needs = new Set(names.flatMap((name) => ROWS[name].needs ?? []));
  for (const [name, { program, folder, conda }] of Object.entries(PEERS)) {
    if (needs.has(name) && !existsSync(program))
      spawnSync("micromamba", ["create", "-q", "-y", "-p", folder, "-c", "conda-forge", conda], { stdio: "inherit" });
  }
  // saltern finds a local master's commands on PATH.
  if (salt.bin) process.env.PATH = `${salt.bin}${delimiter}${process.env.PATH}`;
  const servers = SERVERS.filter((name) => needs.has(name));
  return inLab([process.execPath, ...process.argv.slice(1)], { servers, env: { AWS_EC2_METADATA_DISABLED: "true" } });
}

/** A row that fails does not cost the others their figures. */
async function measureRow(name, options) {
  const { file, needs = [] } = ROWS[name];
  const lack = needs.map((need) => lackOf(need, options)).find(Boolean);
  if (lack) return { name, why: lack };
  const start = performance.now();
  try {
    const comparisons = await (await import(`./${file}.mjs`))[name](options);
    console.error(`Measured ${name} in ${Math.round((performance.now() - start) / 1000)} s.`);
    console.error(reportOf([{ name, comparisons }], options.salt));
    return { name, comparisons };
  } catch (error) {
    console.error(`The row ${name} failed.`, error);
    await stopHosts();
    return { name, why: "it failed", failed: true };
  }
}

async function measure(options) {
  const rows = [];
  for (const name of options.names) rows.push(await measureRow(name, options));
  await stopHosts();
  console.log(reportOf(rows, options.salt));
  if (options.write) writePage(rows, options.salt);
  const comparisons = rows.flatMap((row) => row.comparisons ?? []);
  // The bounds are for the full sizes.
  const met = options.small || comparisons.every(isMet);
  return comparisons.length > 0 && met && !rows.some(({ failed }) => failed) ? 0 : 1;
}

const options = readArguments();
process.exit(await (process.env.SALTERN_LAB ? measure(options) : enterLab(options)));
