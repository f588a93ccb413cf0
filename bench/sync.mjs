// What `saltern call` spends on finding that a masterless host's files are unchanged.
import { join } from "node:path";
import { startHost } from "../test/lab/host.mjs";
import { folderOf } from "./measure.mjs";

const FILES = 1000;

function projectFor(host) {
  const states = Array.from({ length: FILES }, (_, n) => [
    `states/app${n % 50}/file${n}.sls`,
    `# ${n}\n`.padEnd(2000, "#"),
  ]);
  return folderOf({
    ...Object.fromEntries(states),
    cloud: { state_dir: folderOf() },
    "cloud.providers": { lab: { driver: "saltify", key_filename: host.keyFile } },
    "cloud.profiles": { host: { provider: "lab", minion: { file_client: "local" }, file_roots: { base: ["states"] } } },
    roster: { web1: host.address },
  });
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

export async function sync({ runs }) {
  const host = await startHost();
  const standIn = join(import.meta.dirname, "../dist/sandbox.js");
  await host.write("/usr/local/bin/salt-call", `#!/bin/sh\nexec node '${standIn}' salt-call "$@"\n`, 0o755);
  const dir = projectFor(host);
  await measure(host, dir);
  const later = [];
  for (let run = 0; run < runs; run++) later.push(await measure(host, dir));
  await host.stop();
  if (later.some(({ sent, unchanged }) => sent > 0 || unchanged !== FILES)) throw new Error("Files were sent again.");
  const note = `the host received ${Math.round(Math.max(...later.map(({ bytes }) => bytes)) / 1000)} kB in the whole call`;
  return [{ work: "Finding that 1,000 files are unchanged", note, ours: later.map(({ ms }) => ms / 1000), must: 0.2 }];
}
