// Plays the seeds, several at a time, inside the lab. run.mjs starts it.
import { generateKeyPair } from "node:crypto";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { startEtcd } from "../lab/etcd-cluster.mjs";
import { labFolder } from "../lab/network.mjs";
import { CASES } from "./cases.mjs";
import { labMaster } from "./master.mjs";
import { Worker } from "./runs.mjs";
import { scenarioOf } from "./scenario.mjs";
import { playScenario } from "./seed.mjs";

const PROGRESS_EVERY = 50;
const SLOW_MS = 75_000;
const options = JSON.parse(process.argv[2]);
const began = performance.now();

async function makePair(name) {
  const pem = (type) => ({ type, format: "pem" });
  const settings = { modulusLength: 2048, publicKeyEncoding: pem("spki"), privateKeyEncoding: pem("pkcs1") };
  return [name, await promisify(generateKeyPair)("rsa", settings)];
}

let etcd;
const shared = {
  product: options.product,
  parts: await import(pathToFileURL(join(options.product, "parts.mjs"))),
  pairs: Object.fromEntries(
    await Promise.all("m1 m2 m3 m4 m5 added0 added1 added2 master stranger old wrong".split(" ").map(makePair)),
  ),
  env: { PATH: process.env.PATH, AWS_EC2_METADATA_DISABLED: "true" },
  etcd: () => (etcd ??= startEtcd()),
};

function plays() {
  const names = options.case === "all" ? Object.keys(CASES) : [options.case ?? []].flat();
  const fixed = ["cloud", "story"].map((name) => (options[name] ? ` --${name} ${options[name]}` : "")).join("");
  const seeds = Array.from({ length: options.runs }, (_, n) => options.seed + n);
  return [
    ...names.map((name) => ({ label: `case ${name}`, flag: `--case ${name}`, scenario: CASES[name] })),
    ...seeds.map((seed) => ({
      label: `seed ${seed}`,
      flag: `--seed ${seed}${fixed}`,
      scenario: scenarioOf(seed, options),
    })),
  ];
}

const queue = plays();
const total = queue.length;
const tally = { played: 0, failed: 0, setUps: {}, fired: {} };
const status = () =>
  `${tally.played} of ${total} played in ${Math.round((performance.now() - began) / 1000)} s, ${tally.failed} with violations`;

function count({ label, flag, scenario }, { violations, fired }) {
  const replay = `npm run chaos -- ${flag}${options.without ? ` --without ${options.without}` : ""}`;
  for (const { rule, message } of violations) {
    const broken = typeof rule === "number" ? `rule ${rule}` : rule;
    console.log(`VIOLATION ${label}, ${broken}, ${message.replace(/\s+/g, " ").slice(0, 700)} | ${replay}`);
  }
  const { cloud, store = "files", goal = "create", machines, rounds } = scenario;
  const setUps = [
    cloud,
    store,
    goal,
    ...rounds.map(({ via = "library" }) => via),
    ...(machines.some(({ host }) => host) ? ["saltify"] : []),
  ];
  for (const name of new Set(setUps)) tally.setUps[name] = (tally.setUps[name] ?? 0) + 1;
  for (const name of fired) tally.fired[name] = (tally.fired[name] ?? 0) + 1;
  tally.failed += Math.sign(violations.length);
  // One broken rule is enough to show that a missing safeguard is noticed.
  if (options.without && violations.some(({ rule }) => typeof rule === "number")) queue.length = 0;
  if (++tally.played % PROGRESS_EVERY === 0 && tally.played < total) console.log(status());
}

/** A lane has a master and two workers of its own, and plays one seed at a time. */
async function runLane(number) {
  const folder = join(labFolder(), `${number}`);
  const temp = join(folder, "temp");
  mkdirSync(temp, { recursive: true });
  const workers = [new Worker(shared, temp), new Worker(shared, temp)];
  const lane = { folder, temp, workers, master: await labMaster(shared, join(folder, "master"), number) };
  const tell = options.verbose ? console.log : () => {};
  for (let play = queue.shift(); play; play = queue.shift()) {
    tell(`=== ${play.label}: ${JSON.stringify(play.scenario)}`);
    const slow = setInterval(() => console.log(`Still at ${play.label}: ${lane.doing}.`), SLOW_MS);
    count(play, await playScenario(shared, lane, play.scenario, tell));
    clearInterval(slow);
  }
  await Promise.all([lane.master.kill(), ...workers.map((worker) => worker.stop())]);
}

await Promise.all(Array.from({ length: Math.min(options.jobs, total) }, (_, number) => runLane(number)));
await (await etcd)?.stop();
for (const [title, counts] of [
  ["Seeds with", tally.setUps],
  ["Seeds in which it struck", tally.fired],
]) {
  console.log(`${title}:`);
  for (const name of Object.keys(counts).sort()) console.log(`${String(counts[name]).padStart(6)}  ${name}`);
}
console.log(status());
process.exitCode = tally.failed > 0 ? 1 : 0;
