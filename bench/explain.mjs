// Times `saltern --explain`: one profile against a bare start of Node, and a map against one a tenth of its size.
// After a build: node bench/explain.mjs [MACHINES] [RUNS]
import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const [many = 10_000, runs = 7] = process.argv.slice(2).map(Number);
const few = Math.ceil(many / 10);
const cli = join(import.meta.dirname, "../dist/cli.js");
const dir = mkdtempSync(join(tmpdir(), "saltern-bench-"));

const entry = (n) => `  - web${n}:\n      grains: {number: ${n}}\n      requires: [db]\n`;
const MAPS = {
  plain: (count) => `web:\n  - db\n${Array.from({ length: count - 1 }, (_, n) => entry(n)).join("")}`,
  Jinja: (count) => `web:\n  - db\n{% for n in range(${count - 1}) %}\n${entry("{{ n }}")}{% endfor %}\n`,
};

/** The median time in milliseconds. `machines` is how many the output must hold. */
function time(args, machines) {
  const times = Array.from({ length: runs }, () => {
    const started = performance.now();
    const { status, stdout, stderr } = spawnSync(process.execPath, args, { cwd: dir, maxBuffer: 2 ** 30 });
    const took = performance.now() - started;
    if (status !== 0) throw new Error(`${args.join(" ")} exited ${status}: ${stderr}`);
    if (machines && Object.keys(JSON.parse(stdout)).length !== machines) throw new Error("Machines are missing.");
    return took;
  });
  return times.sort((a, b) => a - b)[Math.floor(runs / 2)];
}

const explain = (machines, ...args) => time([cli, "-c", dir, "--explain", "--out", "json", ...args], machines);

function compare(label, ms, baseLabel, baseMs, limit) {
  const ratio = ms / baseMs;
  console.log(
    `${label}: ${ms.toFixed(0)} ms; ${baseLabel}: ${baseMs.toFixed(0)} ms; ${ratio.toFixed(1)}x (at most ${limit}x)`,
  );
  if (ratio > limit) process.exitCode = 1;
}

try {
  writeFileSync(join(dir, "cloud"), "minion:\n  master: salt.example.com\n");
  writeFileSync(
    join(dir, "cloud.providers"),
    "aws:\n  driver: ec2\n  id: the-id\n  key: the-key\n  location: eu-west-1\n",
  );
  writeFileSync(
    join(dir, "cloud.profiles"),
    "web:\n  provider: aws\n  image: ami-00000001\n  size: t3.micro\n  grains: {role: web}\n",
  );
  compare("one profile", explain(1, "-p", "web", "web1"), "bare Node", time(["-e", "0"]), 3);
  for (const [kind, mapOf] of Object.entries(MAPS)) {
    const [small, large] = [few, many].map((count) => {
      writeFileSync(join(dir, "map"), mapOf(count));
      return explain(count, "-m", "map");
    });
    compare(`${kind} map of ${many}`, large, `of ${few}`, small, 12);
  }
} finally {
  rmSync(dir, { recursive: true, force: true });
}
