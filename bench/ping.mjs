// From a real minion's start event on the master's bus to the end of its verify step, through the library.
import { connect } from "node:net";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { decodeMultiStream } from "@msgpack/msgpack";
import { folderOf, timed } from "./measure.mjs";

const GROUPS = [
  { count: 1, profile: "web", work: "From a minion's start event to `verified: ping`", must: 1.5, aim: 1 },
  { count: 20, profile: "web", work: "The same, for the slowest of 20 minions of one `-P` run", must: 3, aim: 2 },
  { count: 20, profile: "held", work: "The same, with the 20 scripts held until all can start", must: 3, aim: 2 },
];
const SETTLE_MS = 3000;

/** Waits until 20 hosts have come to it. */
const barrier = (dir) => `mktemp -p ${dir}; until [ $(($(ls ${dir} | wc -l) % 20)) = 0 ]; do sleep 0.2; done`;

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
    "cloud.profiles": { web: { provider: "box" }, held: { provider: "box", preflight_cmds: [barrier(folderOf())] } },
  });
  const [starts, verified] = [new Map(), new Map()];
  const reporter = ({ type, step, machine }) => {
    if (type === "step-finished" && step === "verify") verified.set(machine, performance.now());
  };
  const saltern = await openSaltern({ configDir: dir, reporter });
  const create = async (profile, names) => {
    const { output } = await saltern.create({ profile, names });
    if (names.some((name) => output[name]?.verified !== "ping")) throw new Error(JSON.stringify(output));
    return output;
  };

  const master = join((await create("web", ["anchor"])).anchor.directory, "../../master");
  const bus = connect(join(master, "var/run/salt/master/master_event_pub.ipc"));
  const listening = Promise.allSettled([noteStarts(bus, starts)]);
  const saltPing = async (ids) =>
    (await timed("salt", ["-c", join(master, "etc/salt"), "-L", ids.join(), "test.ping"])).seconds;
  const comparisons = [];
  for (const { count, profile, ...about } of GROUPS) {
    const [ours, theirs, together] = [[], [], []];
    for (let run = 0; run < (count === 1 ? Math.min(runs, 5) : slowRuns); run++) {
      theirs.push(await saltPing(["anchor"]));
      const names = Array.from({ length: count }, (_, n) => `${profile}${count}-${run}-${n}`);
      await create(profile, names);
      if (!names.every((name) => starts.has(name))) throw new Error("A minion's start event was not heard.");
      ours.push(Math.max(...names.map((name) => verified.get(name) - starts.get(name))) / 1000);
      if (profile === "held") together.push(await pause(SETTLE_MS).then(() => saltPing(names)));
      await saltern.destroy({ names });
    }
    comparisons.push({ ...about, ours, against: "`salt ID test.ping`", theirs });
    if (together.length > 0)
      comparisons.push({ work: about.work, ours, against: "`salt -L IDS test.ping`, all 20 idle", theirs: together });
  }
  bus.destroy();
  await Promise.all([listening, saltern.destroy({ names: ["anchor"] })]);
  await saltern.close();
  return comparisons;
}
