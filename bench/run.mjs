// `npm run bench -- [--runs N] [--slow-runs N] [ROW...]`: see docs/speed.md.
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { inLab } from "../test/lab/lab.mjs";
import { canMakeNamespaces, works } from "../test/lab/servers.mjs";
import { stopHosts } from "./job.mjs";
import { isMet, keep, tableOf } from "./report.mjs";
import { PEERS } from "./tools.mjs";

/** Each row is the function of that name in its file, and gives a list of comparisons. */
const ROWS = {
  start: { file: "explain" },
  peers: { file: "hosts", needs: ["sshd", "peers"] },
  ansible: { file: "hosts", needs: ["sshd", "peers"] },
  keys: { file: "hosts", needs: ["sshd", "salt-cloud"] },
  ping: { file: "ping", needs: ["sshd", "salt"] },
  latency: { file: "latency", needs: ["sshd", "peers"] },
  output: { file: "hosts", needs: ["sshd"] },
  sync: { file: "sync", needs: ["sshd"] },
  maps: { file: "explain" },
  listings: { file: "store", needs: ["etcd"] },
  many: { file: "hosts", needs: ["sshd"] },
  digitalocean: { file: "clouds" },
  ec2: { file: "clouds", needs: ["moto"] },
};
const SERVERS = ["sshd", "etcd", "moto"];

function refuse(fault) {
  console.error(`${fault}\nUsage: npm run bench -- [--runs N] [--slow-runs N] [${Object.keys(ROWS).join("|")}]...`);
  process.exit(64);
}

function readArguments() {
  const options = { runs: { type: "string", default: "9" }, "slow-runs": { type: "string", default: "2" } };
  try {
    const { values, positionals } = parseArgs({ options, allowPositionals: true });
    const [runs, slowRuns] = [values.runs, values["slow-runs"]].map(Number);
    if (![runs, slowRuns].every((count) => Number.isInteger(count) && count > 0)) refuse("Runs count from 1.");
    for (const name of positionals) if (!Object.hasOwn(ROWS, name)) refuse(`There is no row "${name}".`);
    return { names: positionals.length > 0 ? positionals : Object.keys(ROWS), counts: { runs, slowRuns } };
  } catch (error) {
    return refuse(error.message);
  }
}

/** Why a row that needs this cannot run, if it cannot. */
function lackOf(need) {
  if (need === "peers") {
    const present = ["tofu", "ansible-playbook"].every((name) => existsSync(join(PEERS, "bin", name)));
    return present ? undefined : "micromamba could not install conda-forge's opentofu and ansible-core";
  }
  if (need === "salt-cloud")
    return spawnSync("sh", ["-c", "command -v salt-cloud"]).status ? "salt-cloud is not on PATH" : undefined;
  return works(need) ? undefined : `${need} is not on PATH`;
}

/** Installs come first, because the lab has no route out. */
function enterLab(names) {
  if (!canMakeNamespaces())
    refuse("The benchmark needs root on Linux, for its hosts and to keep them off the network.");
  const needs = new Set(names.flatMap((name) => ROWS[name].needs ?? []));
  if (needs.has("peers") && lackOf("peers")) {
    const packages = ["-c", "conda-forge", "opentofu", "ansible-core"];
    spawnSync("micromamba", ["create", "-q", "-y", "-p", PEERS, ...packages], { stdio: "inherit" });
  }
  const servers = SERVERS.filter((name) => needs.has(name));
  return inLab([process.execPath, ...process.argv.slice(1)], { servers, env: { AWS_EC2_METADATA_DISABLED: "true" } });
}

async function measure(names, counts) {
  const all = [];
  for (const name of names) {
    const { file, needs = [] } = ROWS[name];
    const lack = needs.map(lackOf).find(Boolean);
    console.error(lack ? `Skipped ${name}: ${lack}.` : `Measuring ${name}.`);
    if (lack) continue;
    const comparisons = await (await import(`./${file}.mjs`))[name](counts);
    keep(name, comparisons, Object.keys(ROWS));
    all.push(...comparisons);
  }
  await stopHosts();
  console.log(tableOf(all));
  return all.length > 0 && all.every(isMet) ? 0 : 1;
}

const { names, counts } = readArguments();
process.exit(await (process.env.SALTERN_LAB ? measure(names, counts) : enterLab(names)));
