// `npm run chaos`: see docs/faults.md.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { inLab } from "../lab/lab.mjs";
import { canMakeNamespaces } from "../lab/servers.mjs";
import { CASES } from "./cases.mjs";
import { CLOUDS } from "./clouds.mjs";
import { STORIES } from "./later.mjs";
import { buildProduct, MUTATIONS } from "./product.mjs";

const USAGE = `Usage: npm run chaos -- [--seed N] [--runs N] [--jobs N] [--verbose]
  [--without ${Object.keys(MUTATIONS).join("|")}] [--case all|NAME]
  [--cloud ${CLOUDS.join("|")}]
  [--story ${Object.keys(STORIES).join("|")}]`;

function stop(message) {
  console.error(`${message}\n${USAGE}`);
  process.exit(64);
}

function readOptions() {
  const [text, verbose] = [{ type: "string" }, { type: "boolean" }];
  const { values } = parseArgs({
    options: { seed: text, runs: text, jobs: text, without: text, case: text, cloud: text, story: text, verbose },
  });
  const count = (name, usual) => {
    if (!/^[1-9]\d{0,8}$/.test(values[name] ?? usual)) throw new Error(`--${name} takes a whole number from 1 up.`);
    return Number(values[name] ?? usual);
  };
  const choices = { without: Object.keys(MUTATIONS), cloud: CLOUDS, story: Object.keys(STORIES) };
  for (const [flag, names] of Object.entries(choices))
    if (values[flag] && !names.includes(values[flag])) throw new Error(`There is no --${flag} ${values[flag]}.`);
  if (values.case && values.case !== "all" && !Object.hasOwn(CASES, values.case))
    throw new Error(`The cases are ${Object.keys(CASES).join(", ")}.`);
  const runs =
    values.case && !values.seed && !values.runs ? 0 : count("runs", values.without && !values.seed ? "200" : "1");
  return { ...values, seed: count("seed", "1"), runs, jobs: count("jobs", "8") };
}

let options;
try {
  options = readOptions();
} catch (error) {
  stop(error.message);
}
if (!canMakeNamespaces()) stop("The fault run needs root, to make its hosts in namespaces.");
const product = await buildProduct(options.without);
try {
  const campaign = [
    process.execPath,
    join(import.meta.dirname, "campaign.mjs"),
    JSON.stringify({ ...options, product }),
  ];
  process.exitCode = await inLab(campaign, { servers: ["sshd", "etcd", "moto"] });
} finally {
  rmSync(product, { recursive: true, force: true });
}
