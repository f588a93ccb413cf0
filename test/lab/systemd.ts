// Hosts that boot systemd and install Salt with apt. `npm run test:real` runs every test file that imports this one
// again, with the real script, packages and master in place of the stand-ins.
import { readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { afterAll } from "vitest";
import { BRIDGE_ADDRESS, loginKey, runCli, startHost, tempDir, writeTree } from "./index.js";
import { startMaster } from "./salt.js";
import { standInPackages } from "./systemd/packages.mjs";
import { startRepository } from "./systemd/repository.mjs";

const { SALTERN_LAB_SALT: realVersion, SALTERN_BOOTSTRAP, SALTERN_PACKAGES = "" } = process.env;

/** The Salt of the master. The repository has this version, and others. */
export const PACKAGED = realVersion
  ? ({ kind: "real", version: realVersion } as const)
  : ({ kind: "stand-in", version: "3006.16" } as const);

/** A release that this master can serve. A real one serves only the minions of its own age. */
export const OLDER = { "3006.16": "3006.0", "3007.8": "3006.16", "3008.0": "3007.8" }[PACKAGED.version];

export const bootstrapScript = () =>
  readFileSync(realVersion ? SALTERN_BOOTSTRAP : join(import.meta.dirname, "systemd/bootstrap.sh"), "utf8");

let sharedRepository: ReturnType<typeof startRepository> | undefined;
let sharedMaster: ReturnType<typeof startMaster> | undefined;

afterAll(async () => (await sharedRepository)?.stop());

/** The test file's apt repository. */
export function repository() {
  sharedRepository ??= (async () =>
    startRepository(realVersion ? SALTERN_PACKAGES.split(delimiter) : [await standInPackages()]))();
  return sharedRepository;
}

/** The test file's master, which hosts can reach. `options` count only in the first call. */
export function packagedMaster(options = {}) {
  sharedMaster ??= startMaster({ ...PACKAGED, interface: BRIDGE_ADDRESS, ...options });
  return sharedMaster;
}

/** Takes the options of `startHost`. With `salt`, a version, the host has that minion installed and running already. */
export async function startSystemdHost({ salt = undefined, ...options } = {}) {
  const apt = await repository();
  const host = await startHost({ systemd: true, repository: apt, ...options });
  if (salt) await host.must(apt.aptInstall(salt));
  return host;
}

/**
 * A configuration folder whose saltify profile `host` deploys to `host` with the default script, as a minion of
 * `packagedMaster()`. `settings` are laid over the profile, and their `minion` over the master's address.
 */
export async function systemdProject(host, settings = {}) {
  const [master, { keyFile }] = await Promise.all([packagedMaster(), loginKey()]);
  const dir = tempDir({
    "cloud.deploy.d/bootstrap-salt.sh": bootstrapScript(),
    "cloud.providers": JSON.stringify({ lab: { driver: "saltify", key_filename: keyFile, keysize: 2048 } }, null, 2),
  });
  const setProfile = ({ minion = {}, ...rest }) => {
    const profile = { provider: "lab", ssh_host: host.address, master_access: master.access, ...rest };
    const profiles = { host: { ...profile, minion: { ...master.minion, ...minion } } };
    writeTree(dir, { "cloud.profiles": JSON.stringify(profiles, null, 2) });
  };
  setProfile(settings);
  /** Like `runCli`, and the outcome also has stdout parsed, as `json`. */
  const run = (...args: string[]) => {
    const running = runCli(["-c", dir, "--out=json", ...args], { env: { SALTERN_STATE_DIR: join(dir, "state") } });
    const ran = running.then((end) => ({ ...end, json: end.stdout ? JSON.parse(end.stdout) : undefined }));
    return Object.assign(ran, { child: running.child });
  };
  /** For a run that is expected to work: its stderr says why it did not. */
  const must = async (...args: string[]) => {
    const ran = await run(...args);
    if (ran.code !== 0) throw new Error(`saltern ${args.join(" ")} exited ${ran.code}:\n${ran.stderr}`);
    return ran;
  };
  return { dir, master, setProfile, run, must };
}
