// `--explain` of a map against one a tenth of its size.
import { folderOf, interleave, saltern, secondsOf } from "./measure.mjs";

const FILES = {
  cloud: "minion:\n  master: salt.example.com\n",
  "cloud.providers": "aws:\n  driver: ec2\n  id: the-id\n  key: the-key\n  location: eu-west-1\n",
  "cloud.profiles": "web:\n  provider: aws\n  image: ami-00000001\n  size: t3.micro\n  grains: {role: web}\n",
};

const entry = (n) => `  - web${n}:\n      grains: {number: ${n}}\n      requires: [db]\n`;
const MAPS = {
  plain: (count) => `web:\n  - db\n${Array.from({ length: count - 1 }, (_, n) => entry(n)).join("")}`,
  Jinja: (count) => `web:\n  - db\n{% for n in range(${count - 1}) %}\n${entry("{{ n }}")}{% endfor %}\n`,
};

function explaining(machines, args, files) {
  const dir = folderOf({ ...FILES, ...files });
  return async () => {
    const { seconds, result } = await saltern(dir, ["--explain", ...args]);
    if (Object.keys(result).length !== machines) throw new Error("Machines are missing.");
    return { seconds };
  };
}

export async function maps({ runs, small }) {
  const sizes = small ? [10, 100] : [1000, 10_000];
  const [less, more] = sizes.map((size) => size.toLocaleString("en"));
  const comparisons = [];
  for (const [kind, mapOf] of Object.entries(MAPS)) {
    const [few, many] = sizes.map((count) => explaining(count, ["-m", "map"], { map: mapOf(count) }));
    const samples = await interleave({ few, many }, runs, { warmUp: false });
    const work = `\`--explain\` of a ${kind} map of ${more} machines`;
    comparisons.push({
      work,
      ours: secondsOf(samples.many),
      against: less,
      theirs: secondsOf(samples.few),
      must: 12,
    });
  }
  return comparisons;
}
