// From a real minion's start event on the master's bus to the end of its verify step, through the library.
import { connect } from "node:net";
import { join } from "node:path";
import { decodeMultiStream } from "@msgpack/msgpack";
import { folderOf, timed } from "./measure.mjs";

const GROUPS = [
  { count: 1, work: "From a minion's start event to `verified: ping`", must: 1.5, aim: 1 },
  { count: 20, work: "The same, for the slowest of 20 minions that start together", must: 3, aim: 2 },
];

async function noteStarts(socket, starts) {
  for await (const { body } of decodeMultiStream(socket)) {
    const id = /^salt\/minion\/(.+)\/start\n/.exec(Buffer.from(body).toString("latin1"))?.[1];
    if (id && !starts.has(id)) starts.set(id, performance.now());
  }
}

export async function ping({ runs, slowRuns }) {
  const { openSaltern } = await import("../dist/index.js");
  const dir = folderOf({
    cloud: { state_dir: folderOf(), parallel: true, verify_timeout: 600, keysize: 2048 },
    "cloud.providers": "box: {driver: sandbox, salt: real}",
    "cloud.profiles": "web: {provider: box}",
  });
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
  const comparisons = [];
  for (const { count, ...about } of GROUPS) {
    const [ours, theirs] = [[], []];
    for (let run = 0; run < (count === 1 ? Math.min(runs, 5) : slowRuns); run++) {
      theirs.push((await timed("salt", ["-c", join(master, "etc/salt"), "anchor", "test.ping"])).seconds);
      const names = Array.from({ length: count }, (_, n) => `m${count}-${run}-${n}`);
      await create(names);
      if (!names.every((name) => starts.has(name))) throw new Error("A minion's start event was not heard.");
      ours.push(Math.max(...names.map((name) => verified.get(name) - starts.get(name))) / 1000);
      await saltern.destroy({ names });
    }
    comparisons.push({ ...about, ours, against: "`salt ID test.ping`", theirs });
  }
  bus.destroy();
  await Promise.all([listening, saltern.destroy({ names: ["anchor"] })]);
  await saltern.close();
  return comparisons;
}
