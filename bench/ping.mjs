// The time from a real minion's start event to its verification, against one run of `salt ID test.ping`.
// As root, after a build, with Salt on PATH: node bench/ping.mjs [MINIONS] [RUNS]
import { mkdtempSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { decodeMultiStream } from "@msgpack/msgpack";
import { succeed } from "../test/lab/capture.mjs";
import { inLab } from "../test/lab/lab.mjs";

const [many = 20, runs = 5] = process.argv.slice(2).map(Number);
const LIMITS = new Map([
  [1, 1.5],
  [many, 3],
]);

const median = (values) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];

async function noteStarts(socket, starts) {
  for await (const { body } of decodeMultiStream(socket)) {
    const id = /^salt\/minion\/(.+)\/start\n/.exec(Buffer.from(body).toString("latin1"))?.[1];
    if (id && !starts.has(id)) starts.set(id, performance.now());
  }
}

async function bench() {
  const { openSaltern } = await import("../dist/index.js");
  const dir = mkdtempSync(join(tmpdir(), "p-"));
  writeFileSync(join(dir, "cloud"), JSON.stringify({ state_dir: dir, parallel: true, verify_timeout: 600 }));
  writeFileSync(join(dir, "cloud.providers"), "box: {driver: sandbox, salt: real}");
  writeFileSync(join(dir, "cloud.profiles"), "web: {provider: box}");
  const [starts, verified] = [new Map(), new Map()];
  const reporter = ({ type, step, machine }) => {
    if (type === "step-finished" && step === "verify") verified.set(machine, performance.now());
  };
  const saltern = await openSaltern({ configDir: dir, reporter });
  const create = async (names) => {
    const { output } = await saltern.create({ profile: "web", names });
    if (names.some((name) => output[name]?.verified !== "ping")) throw new Error(JSON.stringify(output));
    return output;
  };

  const master = join((await create(["anchor"])).anchor.directory, "../../master");
  const bus = connect(join(master, "var/run/salt/master/master_event_pub.ipc"));
  const listening = Promise.allSettled([noteStarts(bus, starts)]);
  const [baseline, times] = [[], new Map([...LIMITS.keys()].map((count) => [count, []]))];
  for (let run = 0; run < runs; run++) {
    for (const [count, samples] of times) {
      const begin = performance.now();
      await succeed("salt", ["-c", join(master, "etc/salt"), "anchor", "test.ping"]);
      baseline.push(performance.now() - begin);
      const names = Array.from({ length: count }, (_, n) => `m${count}-${run}-${n}`);
      await create(names);
      samples.push(Math.max(...names.map((name) => verified.get(name) - starts.get(name))));
      await saltern.destroy({ names });
    }
  }
  bus.destroy();
  await Promise.all([listening, saltern.destroy({ names: ["anchor"] })]);
  await saltern.close();

  const row = (samples, limit) => ({
    "median ms": Math.round(median(samples)),
    range: `${Math.round(Math.min(...samples))}-${Math.round(Math.max(...samples))}`,
    ratio: Number((median(samples) / median(baseline)).toFixed(2)),
    limit,
  });
  const rows = [...times].map(([count, samples]) => [`the slowest of ${count}`, row(samples, LIMITS.get(count))]);
  console.table({ "salt ID test.ping": row(baseline, "-"), ...Object.fromEntries(rows) });
  return rows.every(([, { ratio, limit }]) => ratio <= limit) ? 0 : 1;
}

if (process.env.SALTERN_LAB === "") throw new Error("This benchmark needs root, to keep real Salt off the network.");
process.exitCode = process.env.SALTERN_LAB
  ? await bench()
  : await inLab([process.execPath, ...process.argv.slice(1)], { servers: ["sshd"] });
