// Start-up against a bare start of Node, and `--explain` of a map against one a tenth of its size.
import { CLI, folderOf, interleave, saltern, secondsOf, timed } from "./measure.mjs";

const FILES = {
  cloud: "minion:\n  master: salt.example.com\n",
  "cloud.providers": "aws:\n  driver: ec2\n  id: the-id\n  key: the-key\n  location: eu-west-1\n",
  "cloud.profiles": "web:\n  provider: aws\n  image: ami-00000001\n  size: t3.micro\n  grains: {role: web}\n",
  "empty.js": "",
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

export async function start({ runs }) {
  const cwd = folderOf(FILES);
  const contenders = {
    bare: () => timed(process.execPath, ["empty.js"], { cwd }),
    version: () => timed(process.execPath, [CLI, "--version"], { cwd }),
    explain: explaining(1, ["-p", "web", "web1"]),
  };
  const { bare, version, explain } = await interleave(contenders, runs * 3);
  const base = { against: "Node with an empty script", theirs: secondsOf(bare) };
  return [
    { work: "`--version`", ours: secondsOf(version), ...base, must: 1.3 },
    { work: "`--explain` of one profile", ours: secondsOf(explain), ...base, must: 4, aim: 3 },
  ];
}

export async function maps({ runs }) {
  const comparisons = [];
  for (const [kind, mapOf] of Object.entries(MAPS)) {
    const [few, many] = [1000, 10_000].map((count) => explaining(count, ["-m", "map"], { map: mapOf(count) }));
    const samples = await interleave({ few, many }, Math.min(runs, 5));
    const work = `\`--explain\` of a ${kind} map of 10,000 machines`;
    comparisons.push({
      work,
      ours: secondsOf(samples.many),
      against: "1,000",
      theirs: secondsOf(samples.few),
      must: 12,
    });
  }
  return comparisons;
}
