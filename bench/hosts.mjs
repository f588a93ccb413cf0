// How the copy job's time and memory grow with the number of hosts, and with a script's output.
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { hostsOf, SCRIPT } from "./job.mjs";
import { interleave, salternWithMemory, secondsOf } from "./measure.mjs";
import { withSaltern } from "./tools.mjs";

export async function many({ runs, small }) {
  const all = await hostsOf(small ? 10 : 200);
  const tenth = all.slice(0, all.length / 10);
  const [ours, few] = [all, tenth].map((hosts) => withSaltern(hosts, { run: salternWithMemory }));
  const samples = await interleave({ ours, few }, Math.ceil(runs / 3), { warmUp: false });
  const work = `The copy job on ${all.length} hosts`;
  const memory = samples.ours.map(({ megabytes }) => megabytes);
  return [
    {
      work,
      ours: secondsOf(samples.ours),
      against: `${tenth.length}`,
      theirs: secondsOf(samples.few),
      must: 12,
      aim: 10,
    },
    { work: `${work}, peak memory`, ours: memory, unit: "MB", must: 300, aim: 200 },
  ];
}

export async function output({ small }) {
  const hosts = await hostsOf(1);
  const peakWhilePrinting = async (megabytes) => {
    const bytes = megabytes * 1e6;
    const script = `${SCRIPT}yes 'Unpacking a package of some size, as an install would say, over and over.' | head -c ${bytes}\n`;
    const run = async (dir, args) => {
      const outcome = await salternWithMemory(dir, args);
      const logs = join(dir, "state/logs");
      const sizes = readdirSync(logs, { recursive: true }).map((name) => statSync(join(logs, name)).size);
      if (Math.max(...sizes) < bytes) throw new Error("Some of the output is missing from the host's log.");
      return outcome;
    };
    return [(await withSaltern(hosts, { script, run, main: { display_ssh_output: false } })()).megabytes];
  };
  const size = small ? 10 : 1000;
  const [theirs, ours] = [await peakWhilePrinting(size / 10), await peakWhilePrinting(size)];
  const work = `A script that prints ${size.toLocaleString("en")} MB, peak memory`;
  return [{ work, ours, against: `${size / 10} MB`, theirs, unit: "MB", must: 1.25 }];
}
