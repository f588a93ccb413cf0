import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { BRIDGE_ADDRESS, loginKey, runCli, tempDir, writeTree } from "../lab/index.js";
import { deployScript, SALT_KIND, startMaster } from "../lab/salt.js";

/** Long enough for a healthy minion to show itself, for tests that wait until the limit. */
export const SHORT_VERIFY = SALT_KIND === "real" ? 25 : 5;

/** A configuration folder with its own state, unless it shares one. A value that is not text is written as JSON, which is YAML too. */
export function project(files = {}, sharedState = undefined) {
  const dir = tempDir();
  const stateDir = sharedState ?? join(dir, "state");
  const write = (tree) => {
    const texts = Object.entries(tree).map(([name, content]) => [
      name,
      typeof content === "string" ? content : JSON.stringify(content, null, 1),
    ]);
    writeTree(dir, Object.fromEntries(texts));
  };
  write(files);
  const start = (args, env = {}) =>
    runCli(["-c", dir, "--out=json", ...args], { cwd: dir, env: { SALTERN_STATE_DIR: stateDir, ...env } });
  const run = async (...args) => {
    const result = await start(args);
    return { ...result, json: result.stdout.trim() ? JSON.parse(result.stdout) : undefined };
  };
  const recordFiles = () => {
    const root = join(stateDir, "records");
    const names = existsSync(root) ? readdirSync(root, { recursive: true }) : [];
    return names.filter((name) => name.endsWith(".json")).map((name) => join(root, name));
  };
  const records = () => recordFiles().map((file) => JSON.parse(readFileSync(file, "utf8")));
  return { dir, stateDir, write, start, run, records, recordFiles };
}

let shared;

/** One master for the test file, which lab hosts can reach. */
export function labMaster() {
  shared ??= startMaster({ interface: BRIDGE_ADDRESS });
  return shared;
}

export function reaching(master) {
  return { minion: master.minion, master_access: master.access, keysize: 2048, script: "deploy" };
}

/** A script that installs Salt, with shell text before and after. */
export function scriptAround(before = "", after = "") {
  return `#!/bin/sh\nuploads=$(dirname "$0")\n${before}\n(\n${deployScript()}\n) || exit\n${after}\n`;
}

/** A project whose profile `host` saltifies `host` under the file's master. */
export async function saltifyProject(host, profile = {}, files = {}, sharedState = undefined) {
  const master = await labMaster();
  const hosts = { driver: "saltify", key_filename: (await loginKey()).keyFile, ...reaching(master) };
  const made = project(
    {
      "cloud.providers": { hosts },
      "cloud.profiles": { host: { provider: "hosts", ssh_host: host.address, ...profile } },
      "cloud.deploy.d/deploy.sh": deployScript(),
      ...files,
    },
    sharedState,
  );
  return { ...made, master, provider: hosts };
}

/** A project whose profile `web` makes instances in `ec2`, under the file's master. */
export async function ec2Project(ec2, profile = {}, files = {}, sharedState = undefined) {
  const master = await labMaster();
  const made = project(
    {
      "cloud.providers": { aws: { ...ec2.provider, ...reaching(master) } },
      "cloud.profiles": { web: { provider: "aws", ...ec2.profile, ...profile } },
      "cloud.deploy.d/deploy.sh": deployScript(),
      ...files,
    },
    sharedState,
  );
  return { ...made, master };
}

export const BARE = { image: "debian-12-x64", size: "s-1vcpu-1gb", location: "nyc3", deploy: false };

/** A project whose profile `web` makes droplets with no Salt, for what concerns only the plan. */
export function bareProject(account, profile = {}, files = {}, sharedState = undefined) {
  const made = project(
    {
      cloud: { enable_hard_maps: true, wait_for_ip_interval: 0.05 },
      "cloud.providers": { ocean: account.provider },
      "cloud.profiles": { web: { provider: "ocean", ...BARE, ...profile } },
      ...files,
    },
    sharedState,
  );
  const setProfile = (settings) =>
    made.write({ "cloud.profiles": { web: { provider: "ocean", ...BARE, ...settings } } });
  return { ...made, setProfile, names: () => account.droplets.map(({ name }) => name).sort() };
}

export const acceptedKey = (master, id) => {
  const file = join(master.pkiDir, "minions", id);
  return existsSync(file) ? readFileSync(file, "utf8") : undefined;
};

export const minionPid = async (host) =>
  (
    await host.exec("p=$(cat /var/run/salt-minion.pid) && grep -q salt-minion /proc/$p/cmdline && echo $p")
  ).stdout.trim();

/** `-xdev` leaves out the checkout, which is mounted on every host and may lie in a temp folder. */
export const privateKeysInTemp = async (host) =>
  (await host.exec("find /tmp /var/tmp -xdev -type f -exec grep -l 'PRIVATE KEY' {} +")).stdout;

export const answers = async (master, id) =>
  /true/.test((await master.run("salt", "--out=json", "-t", "10", id, "test.ping")).stdout);
