// Work on machines that exist already. That many real minions do not fit on one machine, so these are the stand-in's.
import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { startDigitalOcean } from "../test/lab/digitalocean/server.mjs";
import { hostsOf, readyMadeKeys, SCRIPT, stopHosts } from "./job.mjs";
import { standInCommand, startMaster } from "./master.mjs";
import { bundled, folderOf, interleave, saltern, secondsOf, ssh, stopwatch } from "./measure.mjs";

const ONEDIR = "/opt/saltstack/salt";
const command = (name) => `cat >${ONEDIR}/${name} <<'END'
${standInCommand(name)}END
chmod 755 ${ONEDIR}/${name}; ln -s ${ONEDIR}/${name} /usr/local/bin`;

/** Laid out as Salt's packages are, which have the version in a file. */
const INSTALL_STAND_IN = `${SCRIPT}mkdir -p ${ONEDIR}/lib/python3.10/site-packages/salt
${["salt-minion", "salt-call"].map(command).join("\n")}
salt-minion --version | cut -d' ' -f2 >${ONEDIR}/lib/python3.10/site-packages/salt/_version.txt
setsid salt-minion </dev/null >/dev/null 2>&1 &
`;

export async function unchanged({ runs, small }) {
  const [hosts, master] = await Promise.all([hostsOf(small ? 4 : 200), startMaster()]);
  const entry = ({ id, address, keys }) => ({
    [id]: { ssh_host: address, priv_key: keys.privateKey, pub_key: keys.publicKey },
  });
  const dir = folderOf({
    cloud: { minion: master.minion, master_access: master.access },
    "cloud.deploy.d/stand-in.sh": INSTALL_STAND_IN,
    "cloud.providers": { hosts: { driver: "saltify" } },
    "cloud.profiles": { web: { provider: "hosts", key_filename: hosts[0].keyFile, script: "stand-in" } },
    map: { web: hosts.map(entry) },
  });
  const apply = async () => {
    const run = await saltern(dir, ["-y", "-P", "-m", "map"]);
    if (hosts.some(({ id }) => run.result[id].verified !== "ping")) throw new Error(`Not verified: ${run.stdout}`);
    return run;
  };
  const minionPids = () => hosts.map(({ root }) => readFileSync(join(root, "run/salt-minion.pid"), "utf8")).join();
  const byHand = async () => {
    await Promise.all(hosts.map((host) => ssh(host, "true")));
    await master.ping("*", hosts.length);
  };
  try {
    await apply();
    const before = await minionPids();
    const contenders = { ours: apply, theirs: () => stopwatch(byHand) };
    const samples = await interleave(contenders, Math.ceil(runs / 3), { warmUp: false });
    if ((await minionPids()) !== before) throw new Error("A minion was restarted.");
    const theirs = { against: "`ssh` to each, and a ping", theirs: secondsOf(samples.theirs) };
    const work = `An unchanged map of ${hosts.length} verified hosts`;
    return [{ work, ours: secondsOf(samples.ours), ...theirs, must: 2, aim: 1.2 }];
  } finally {
    await stopHosts();
    master.stop();
  }
}

/** Salt's fingerprint of a key: the digest of the lines between its first and last. */
function fingerprintOf(publicKey) {
  const body = `${publicKey.trim().split("\n").slice(1, -1).join("\n")}\n`;
  return createHash("sha256").update(body).digest("hex").match(/../g).join(":");
}

/** The machines are made with `deploy: false`, which needs no hosts, and their records are then given a minion. */
function markDeployed(stateDir, publicKey) {
  const files = readdirSync(stateDir, { recursive: true }).filter((name) => name.endsWith(".json"));
  for (const file of files.map((name) => join(stateDir, name))) {
    const record = JSON.parse(readFileSync(file, "utf8"));
    const minion = { minionId: record.name, fingerprints: [fingerprintOf(publicKey)], verified: "ping" };
    const applied = { ...record.applied, salt_version: null };
    if (record.machineId) writeFileSync(file, JSON.stringify({ ...record, ...minion, applied }));
  }
}

async function startMinions(master, ids, { privateKey, publicKey }) {
  const folders = ids.map((id) => {
    master.accept(id, publicKey);
    const root_dir = folderOf({ "pki/minion.pem": privateKey, "pki/minion.pub": publicKey });
    return folderOf({ minion: { ...master.minion, id, root_dir, pki_dir: join(root_dir, "pki") } });
  });
  const program = await bundled("bench/many-minions.mjs");
  const started = Promise.all(ids.map(master.started));
  const minions = spawn(process.execPath, [program, ...folders], { stdio: "inherit" });
  await started;
  return minions;
}

export async function status({ runs, small }) {
  const ids = Array.from({ length: small ? 20 : 1000 }, (_, index) => `web${index}`);
  const [cloud, master, keys] = await Promise.all([
    startDigitalOcean({ dropletLimit: ids.length }),
    startMaster(),
    readyMadeKeys("web0"),
  ]);
  const profiles = (deploy) => ({
    web: { provider: "ocean", image: "debian-12-x64", size: "s-1vcpu-1gb", location: "nyc3", deploy },
  });
  const dir = folderOf({
    cloud: { minion: master.minion, master_access: master.access },
    "cloud.providers": { ocean: cloud.account.provider },
    "cloud.profiles": profiles(false),
    map: { web: ids },
  });
  let minions;
  try {
    await saltern(dir, ["-y", "-P", "-m", "map"]);
    markDeployed(join(dir, "state"), keys.publicKey);
    writeFileSync(join(dir, "cloud.profiles"), JSON.stringify(profiles(true)));
    minions = await startMinions(master, ids, keys);
    const ours = async () => {
      const run = await saltern(dir, ["status"]);
      const answering = run.result.machines.filter(({ answers }) => answers === true).length;
      if (answering !== ids.length) throw new Error(`${answering} machines answer, not ${ids.length}.`);
      return run;
    };
    const theirs = () => stopwatch(() => master.ping("*", ids.length).then(() => saltern(dir, ["-Q"])));
    const samples = await interleave({ ours, theirs }, runs, { warmUp: false });
    const work = `\`saltern status\` of ${ids.length.toLocaleString("en")} machines`;
    const against = "a ping of all, and `-Q`";
    return [{ work, ours: secondsOf(samples.ours), against, theirs: secondsOf(samples.theirs), must: 3 }];
  } finally {
    minions?.kill();
    master.stop();
    await cloud.stop();
  }
}
