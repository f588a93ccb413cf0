// `npm run chaos -- [--seed N] [--runs N] [--jobs N] [--without PART] [--case NAME] [--verbose]`: see docs/faults.md.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { inLab } from "../lab/lab.mjs";
import { canMakeNamespaces } from "../lab/servers.mjs";
import { CASES } from "./cases.mjs";
import { buildProduct, MUTATIONS } from "./product.mjs";

const USAGE = `Usage: npm run chaos -- [--seed N] [--runs N] [--jobs N] [--verbose]
  [--without ${Object.keys(MUTATIONS).join("|")}] [--case all|NAME]`;

function stop(message) {
  console.error(`${message}\n${USAGE}`);
  process.exit(64);
}

function readOptions() {
  const [text, verbose] = [{ type: "string" }, { type: "boolean" }];
  const { values } = parseArgs({ options: { seed: text, runs: text, jobs: text, without: text, case: text, verbose } });
  const count = (name, usual) => {
    if (!/^[1-9]\d{0,8}$/.test(values[name] ?? usual)) throw new Error(`--${name} takes a whole number from 1 up.`);
    return Number(values[name] ?? usual);
  };
  if (values.without && !Object.hasOwn(MUTATIONS, values.without)) throw new Error(`There is no "${values.without}".`);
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
