// What the tests of the hetzner, proxmox and vmware drivers share. Each fake stops when the test file ends.
import { cpSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, expect } from "vitest";
import { parse, stringify } from "yaml";
import { DriverBench } from "../../src/testing.js";
import { fakeApis } from "../lab/fake-api.mjs";
import { BRIDGE_ADDRESS, CHECKOUT, runCli, succeed, tempDir, writeTree } from "../lab/index.js";
import { deployScript, startMaster } from "../lab/salt.js";

export const QUICK = { wait_for_ip_interval: 0.05, consistency_timeout: 0.2 };

afterAll(() => Promise.all(fakeApis.map((fake) => fake.stop())));

/** A driver opened on a fake, with short ways to use it. */
export async function benchOn(definition, fake, settings = { ...fake.provider, ...fake.profile }) {
  const bench = await DriverBench.open({ definition, stateDir: "", settings: { ...QUICK, ...settings } });
  const { signal } = bench;
  const journal = { resources: [], add: async () => {}, remove: async () => {} };
  return {
    fake,
    bench,
    signal,
    make: async (name, extra = {}, labels = {}) => bench.create(await bench.request(name, extra, labels)),
    destroy: (machine, how = {}) => bench.driver.destroy({ machine, rollback: false, journal, signal, ...how }),
    act: (name, machine, args = {}) => bench.driver.actions[name](machine, args, signal),
    run: (name, args = {}) => bench.driver.functions[name](args, signal),
    /** What the check says, as text. */
    async faults(extra, name = "web1") {
      const problems = await bench.driver.check(await bench.spec(name, extra), signal);
      return problems.map(({ message, fix }) => `${message} ${fix}`).join("\n");
    },
  };
}

/** The shipped example of a driver, with `settings` laid over its provider. No output or file may hold a secret. */
export function example(driver, settings, secrets, files = {}) {
  const dir = tempDir();
  cpSync(join(CHECKOUT, "profiles", driver), dir, { recursive: true });
  const [[alias, shipped]] = Object.entries(parse(readFileSync(join(dir, "cloud.providers"), "utf8")));
  writeTree(dir, { "cloud.providers": stringify({ [alias]: { ...shipped, ...QUICK, ...settings } }), ...files });
  const env = { SALTERN_STATE_DIR: join(dir, "state") };
  return async (args: string, code = 0) => {
    const run = await runCli(["-c", dir, "--out", "json", "-l", "debug", ...args.split(" ")], { env, cwd: dir });
    const stored = readdirSync(dir, { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile() && entry.parentPath.startsWith(env.SALTERN_STATE_DIR))
      .map((entry) => readFileSync(join(entry.parentPath, entry.name), "utf8"));
    for (const secret of secrets) expect(run.stdout + run.stderr + stored).not.toContain(secret);
    expect(run.code, run.stdout + run.stderr).toBe(code);
    return { ...run, result: run.stdout ? JSON.parse(run.stdout) : undefined };
  };
}

/** A master, and the settings that deploy minions of it. */
export async function salted() {
  const master = await startMaster({ interface: BRIDGE_ADDRESS });
  const script = join(tempDir({ "deploy.sh": deployScript() }), "deploy.sh");
  return { master, salt: { minion: master.minion, master_access: master.access, keysize: 2048, script } };
}

/** A self-signed certificate for 127.0.0.1, and the file that holds it. */
export async function selfSigned() {
  const dir = tempDir();
  const [key, cert] = [join(dir, "key"), join(dir, "cert")];
  const request = "req -x509 -newkey ed25519 -nodes -subj /CN=fake -addext subjectAltName=IP:127.0.0.1";
  await succeed("openssl", [...request.split(" "), "-keyout", key, "-out", cert]);
  return { tls: { key: readFileSync(key), cert: readFileSync(cert) }, file: cert };
}
