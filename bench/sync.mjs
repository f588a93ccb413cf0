// What `saltern call` spends on finding that a masterless host's files are unchanged.
// As root, after a build: node bench/sync.mjs [FILES] [RUNS]
import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { inLab } from "../test/lab/lab.mjs";

const LIMIT_MS = 200;
const [files = 1000, runs = 9] = process.argv.slice(2).map(Number);

function writeProject(host) {
  const dir = mkdtempSync(join(tmpdir(), "sync-"));
  const write = (path, text) => {
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    writeFileSync(join(dir, path), text);
  };
  for (let n = 0; n < files; n++) write(`states/app${n % 50}/file${n}.sls`, `# ${n}\n`.padEnd(2000, "#"));
  const provider = { driver: "saltify", key_filename: host.keyFile };
  const profile = { provider: "lab", minion: { file_client: "local" }, file_roots: { base: ["states"] } };
  write("cloud", JSON.stringify({ state_dir: join(dir, "state") }));
  write("cloud.providers", JSON.stringify({ lab: provider }));
  write("cloud.profiles", JSON.stringify({ host: profile }));
  write("roster", JSON.stringify({ web1: host.address }));
  return dir;
}

/** The counts and time of the sync, by its own report, and the bytes that the host received in the whole call. */
async function measure(host, dir) {
  const { openSaltern } = await import("../dist/index.js");
  const received = async () => Number(await host.read("/sys/class/net/eth0/statistics/rx_bytes"));
  let found;
  const reporter = ({ message = "" }) => {
    found ??= /^Files: (?<sent>\d+) sent, \d+ removed, (?<unchanged>\d+) unchanged, in (?<ms>\d+) ms/.exec(message);
  };
  const before = await received();
  const saltern = await openSaltern({ configDir: dir, reporter });
  const result = await saltern.call({
    roster: join(dir, "roster"),
    profile: "host",
    names: ["web1"],
    fun: "test.ping",
  });
  await saltern.close();
  if (!result.ok || !found) throw new Error(`The call failed: ${JSON.stringify(result)}`);
  const { sent, unchanged, ms } = found.groups;
  return { sent: Number(sent), unchanged: Number(unchanged), ms: Number(ms), bytes: (await received()) - before };
}

async function bench() {
  const { startHost } = await import("../test/lab/host.mjs");
  const host = await startHost();
  try {
    const standIn = join(import.meta.dirname, "../dist/sandbox.js");
    await host.write("/usr/local/bin/salt-call", `#!/bin/sh\nexec node '${standIn}' salt-call "$@"\n`, 0o755);
    const dir = writeProject(host);
    const first = await measure(host, dir);
    const later = [];
    for (let run = 0; run < runs; run++) later.push(await measure(host, dir));
    const median = later.toSorted((a, b) => a.ms - b.ms)[Math.floor(runs / 2)];
    console.table({ "first call": first, [`unchanged, median of ${runs}`]: median });
    const ok = median.ms <= LIMIT_MS && later.every(({ sent, unchanged }) => sent === 0 && unchanged === files);
    console.log(`${ok ? "Met" : "Missed"}: no file sent, and at most ${LIMIT_MS} ms to find that out.`);
    return ok ? 0 : 1;
  } finally {
    await host.stop();
  }
}

if (process.env.SALTERN_LAB === "") throw new Error("This benchmark needs root, for its throw-away host.");
process.exitCode = process.env.SALTERN_LAB
  ? await bench()
  : await inLab([process.execPath, ...process.argv.slice(1)], { servers: ["sshd"] });
