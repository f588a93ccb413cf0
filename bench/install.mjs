// Time to a verified minion: real Salt, its real script and packages, and hosts that run systemd.
import { createPublicKey, generateKeyPairSync } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { loginKey, startHost } from "../test/lab/host.mjs";
import { startRepository } from "../test/lab/systemd/repository.mjs";
import { startMaster } from "./master.mjs";
import { folderOf, interleave, saltern, secondsOf, ssh, stopwatch, timed } from "./measure.mjs";

const STOP_AND_CLEAR = `systemctl stop salt-minion
rm -rf /etc/salt/pki /etc/salt/minion_id /etc/salt/grains /etc/salt/minion.d/* /var/cache/salt/minion
cp /root/packaged-minion /etc/salt/minion`;

let lastId = 0;
const newIds = (hosts) => hosts.map(() => `web${++lastId}`);

/** Runs `row` with a master, a repository, and the key pair that is put in place by hand. */
async function withRealSalt({ bin, version, packages, bootstrap }, row) {
  const [master, apt, { keyFile }] = await Promise.all([startMaster(bin), startRepository(packages), loginKey()]);
  // The size that salt-cloud and saltern make by default.
  const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 4096 });
  const keys = {
    privateKey: privateKey.export({ type: "pkcs1", format: "pem" }),
    publicKey: createPublicKey(privateKey).export({ type: "spki", format: "pem" }),
  };
  try {
    return await row({ master, apt, keys, keyFile, bin, version, script: readFileSync(bootstrap, "utf8") });
  } finally {
    master.stop();
    apt.stop();
  }
}

/** The files that saltern and salt-cloud both read, and the arguments that both take. */
function cloudFiles({ master, keyFile, script }, hosts, ids, profile) {
  const dir = folderOf({
    master: master.settings,
    cloud: { minion: master.minion },
    "cloud.deploy.d/bootstrap-salt.sh": script,
    "cloud.providers": { hosts: { driver: "saltify" } },
    "cloud.profiles": { web: { provider: "hosts", key_filename: keyFile, ssh_host: hosts[0].address, ...profile } },
    map: { web: hosts.map(({ address }, index) => ({ [ids[index]]: { ssh_host: address } })) },
  });
  return { dir, args: hosts.length === 1 ? ["-p", "web", ids[0]] : ["-y", "-P", "-m", join(dir, "map")] };
}

async function bySaltern(lab, hosts, ids) {
  const { dir, args } = cloudFiles(lab, hosts, ids);
  const run = await saltern(dir, args);
  if (ids.some((id) => run.result[id].verified !== "ping")) throw new Error(`Not verified: ${run.stdout}`);
  return run;
}

/** salt-cloud would install the newest Salt, so it is told the version. */
function bySaltCloud(lab, hosts, ids) {
  const { dir, args } = cloudFiles(lab, hosts, ids, { script_args: `stable ${lab.version}` });
  return timed(join(lab.bin, "salt-cloud"), ["-c", dir, "--log-file", join(dir, "log"), ...args], { cwd: dir });
}

async function placeFiles({ master, keys }, host, id) {
  master.accept(id, keys.publicKey);
  await host.write("/etc/salt/minion", JSON.stringify({ ...master.minion, id }));
  await host.write("/etc/salt/pki/minion/minion.pem", keys.privateKey, 0o400);
  await host.write("/etc/salt/pki/minion/minion.pub", keys.publicKey);
}

/** The floor. All but `apt-get install` is done before the clock starts. */
async function byAptAlone(lab, hosts, ids) {
  const { master, apt, version } = lab;
  await Promise.all(hosts.flatMap((host, index) => [placeFiles(lab, host, ids[index]), host.must(apt.addSource)]));
  const install = () => hosts.map((host) => ssh(host, apt.installMinion(version)));
  return stopwatch(() => Promise.all([...ids.map(master.started), ...install()]));
}

async function byHand(lab, [host], [id]) {
  await placeFiles(lab, host, id);
  return stopwatch(async () => {
    await Promise.all([lab.master.started(id), ssh(host, "systemctl start salt-minion")]);
    await lab.master.ping(id);
  });
}

/** Each run has new hosts. After it, each must run the master's version, with its key accepted. */
function onNewHosts(lab, count, work) {
  return async () => {
    const starts = Array.from({ length: count }, () => startHost({ systemd: true, repository: lab.apt }));
    const hosts = await Promise.all(starts);
    const ids = newIds(hosts);
    try {
      const run = await work(lab, hosts, ids);
      const check = `systemctl -q is-active salt-minion; dpkg -s salt-minion | grep -Fx 'Version: ${lab.version}'`;
      await Promise.all(hosts.map((host) => host.must(check)));
      ids.forEach(lab.master.forget);
      return run;
    } finally {
      await Promise.all(hosts.map((host) => host.stop()));
    }
  };
}

export function install({ runs, salt }) {
  return withRealSalt(salt, async (lab) => {
    const [ours, floor, peer] = [bySaltern, byAptAlone, bySaltCloud].map((work) => onNewHosts(lab, 1, work));
    const samples = await interleave({ ours, floor, peer }, runs, { warmUp: false, once: ["peer"] });
    const work = { work: "A real install on one host", ours: secondsOf(samples.ours), chart: true };
    return [
      { ...work, against: "`apt-get install`", theirs: secondsOf(samples.floor), must: 1.4, aim: 1.15 },
      { ...work, against: "salt-cloud", theirs: secondsOf(samples.peer), must: 0.3, aim: 0.2 },
    ];
  });
}

export function ten({ runs, salt, small }) {
  const count = small ? 2 : 10;
  return withRealSalt(salt, async (lab) => {
    const [ours, floor] = [bySaltern, byAptAlone].map((work) => onNewHosts(lab, count, work));
    const samples = await interleave({ ours, floor }, Math.ceil(runs / 3), { warmUp: false });
    const floorTimes = { against: "`apt-get install`", theirs: secondsOf(samples.floor) };
    const work = `A real install on ${count} hosts at once`;
    return [{ work, ours: secondsOf(samples.ours), ...floorTimes, must: 1.4, aim: 1.15, chart: true }];
  });
}

export function image({ runs, salt }) {
  return withRealSalt(salt, async (lab) => {
    const host = await startHost({ systemd: true, repository: lab.apt });
    try {
      await host.must(`${lab.apt.aptInstall(lab.version)}\ncp /etc/salt/minion /root/packaged-minion`);
      const onImage = (work) => async () => {
        await host.must(STOP_AND_CLEAR);
        const downloads = lab.apt.requests.length;
        const run = await work(lab, [host], newIds([host]));
        if (lab.apt.requests.length > downloads) throw new Error("A host that has Salt asked the repository.");
        return run;
      };
      const samples = await interleave({ ours: onImage(bySaltern), hand: onImage(byHand) }, runs, { warmUp: false });
      const hand = { against: "a start by hand, and a ping", theirs: secondsOf(samples.hand) };
      return [
        { work: "An image that has Salt", ours: secondsOf(samples.ours), ...hand, must: 1.5, aim: 1, chart: true },
      ];
    } finally {
      await host.stop();
    }
  });
}
