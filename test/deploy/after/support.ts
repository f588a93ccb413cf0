import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { has, loginKey, runCli, tempDir, writeTree } from "../../lab/index.js";
import { deployScript } from "../../lab/salt.js";

export const MASTERLESS = { minion: { file_client: "local" } };
export const NO_SALT = { deploy: false };

/** Real Salt takes seconds for each call. */
export const SLOW = 600_000;

/** A configuration folder with the saltify provider `lab` and the profile `host`. JSON is YAML. */
export async function project(profile, files = {}) {
  // A sandbox test has no lab hosts, and needs no key to them.
  const keyFile = has("root") ? (await loginKey()).keyFile : undefined;
  const dir = tempDir({ "deploy.sh": deployScript(), ...files });
  const write = (tree) => writeTree(dir, tree);
  const provider = { driver: "saltify", key_filename: keyFile, script: join(dir, "deploy.sh"), keysize: 2048 };
  const setProfile = (settings) =>
    write({ "cloud.profiles": JSON.stringify({ host: { provider: "lab", ...settings } }, null, 2) });
  write({ "cloud.providers": JSON.stringify({ lab: provider }, null, 2) });
  setProfile(profile);
  const saltern = async (...args) => {
    const ran = await runCli(["-c", dir, "--out=json", "-y", ...args], {
      env: { SALTERN_STATE_DIR: join(dir, "state") },
    });
    return { ...ran, result: ran.stdout ? JSON.parse(ran.stdout) : undefined };
  };
  /** For a run that is expected to work: its stderr says why it did not. */
  const must = async (...args) => {
    const ran = await saltern(...args);
    if (ran.code !== 0) throw new Error(`saltern ${args.join(" ")} exited ${ran.code}:\n${ran.stderr}`);
    return ran;
  };
  const setMap = (machines) => join(write({ map: JSON.stringify({ host: machines }, null, 2) }), "map");
  /** The text of all records, jobs and logs. */
  const stored = () =>
    readdirSync(join(dir, "state"), { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile())
      .map((entry) => readFileSync(join(entry.parentPath, entry.name), "utf8"))
      .join("\n");
  return { dir, write, setProfile, setMap, saltern, must, stored };
}

export const outcomes = (machine) => machine.post_deploy.map(({ outcome }) => outcome);
