// The job on throw-away hosts.
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { hostsOf, SCRIPT } from "./job.mjs";
import { folderOf, interleave, saltern, salternWithMemory, secondsOf } from "./measure.mjs";
import { withAnsible, withOpenTofu, withSaltCloud, withSaltern, withTarAndSsh } from "./tools.mjs";

const COUNTS = [1, 20];
const GIGABYTE = 1e9;

const hostsText = (count) => (count === 1 ? "1 host" : `${count} hosts`);
const megabytesOf = (samples) => samples.map(({ megabytes }) => megabytes);

function compare(work, samples, against, more) {
  return { work, ours: secondsOf(samples.saltern), against, theirs: secondsOf(samples[against]), ...more };
}

/** As on a new CI runner, whose temp folder holds no compiled code yet. */
const firstRun = (dir, args) => saltern(dir, args, { env: { TMPDIR: folderOf() } });

export async function peers({ runs }) {
  const comparisons = [];
  for (const count of COUNTS) {
    const hosts = await hostsOf(count);
    const contenders = {
      saltern: withSaltern(hosts),
      OpenTofu: withOpenTofu(hosts),
      first: withSaltern(hosts, { run: firstRun }),
      "tar and ssh": withTarAndSsh(hosts),
    };
    const samples = await interleave(contenders, runs);
    const work = `${hostsText(count)}, keys ready-made`;
    comparisons.push(
      compare(work, samples, "OpenTofu", { must: 1, aim: 0.8, chart: true }),
      compare(`${work}, no code cache yet`, { ...samples, saltern: samples.first }, "OpenTofu"),
      compare(work, samples, "tar and ssh"),
    );
  }
  return comparisons;
}

async function againstSlow(name, prepare, options, { runs, slowRuns }, describe) {
  const comparisons = [];
  for (const count of COUNTS) {
    const hosts = await hostsOf(count);
    const contenders = { saltern: withSaltern(hosts, options), [name]: prepare(hosts) };
    const { work, ...more } = describe(count);
    comparisons.push(compare(work, await interleave(contenders, runs, { slow: [name], slowRuns }), name, more));
  }
  return comparisons;
}

export function ansible(counts) {
  const describe = (count) => ({ work: `${hostsText(count)}, keys ready-made` });
  return againstSlow("Ansible", withAnsible, {}, counts, describe);
}

export function keys(counts) {
  return againstSlow("salt-cloud", withSaltCloud, { makeKeys: true }, counts, (count) => ({
    work: `${hostsText(count)}, 2048-bit keys made in the run`,
    ...(count === 1 ? { must: 1 / 40, aim: 1 / 60 } : { must: 1 / 10, aim: 1 / 15 }),
    chart: true,
  }));
}

export async function many({ runs }) {
  const all = await hostsOf(200);
  const [ours, few] = [all, all.slice(0, 20)].map((hosts) => withSaltern(hosts, { run: salternWithMemory }));
  const samples = await interleave({ saltern: ours, "20 hosts": few }, Math.min(runs, 3));
  return [
    compare("200 hosts", samples, "20 hosts", { must: 12, aim: 10 }),
    { work: "200 hosts, peak resident memory", ours: megabytesOf(samples.saltern), unit: "MB", must: 300, aim: 200 },
  ];
}

export async function output() {
  const hosts = await hostsOf(1);
  const printing = (bytes) => {
    const script = `${SCRIPT}yes 'Unpacking a package of some size, as an install would say, over and over.' | head -c ${bytes}\n`;
    const run = async (dir, args) => {
      const outcome = await salternWithMemory(dir, args);
      const logs = join(dir, "state/logs");
      const sizes = readdirSync(logs, { recursive: true }).map((name) => statSync(join(logs, name)).size);
      if (Math.max(...sizes) < bytes) throw new Error("Some of the output is missing from the host's log.");
      return outcome;
    };
    return withSaltern(hosts, { script, run, main: { display_ssh_output: false } })();
  };
  const [tenth, whole] = [await printing(GIGABYTE / 10), await printing(GIGABYTE)];
  const work = "A script that prints 1 GB";
  const memory = { ours: [whole.megabytes], against: "0.1 GB", theirs: [tenth.megabytes], unit: "MB" };
  return [
    { work: `${work}, peak resident memory`, ...memory, must: 1.25 },
    { work, ours: [whole.seconds] },
  ];
}
