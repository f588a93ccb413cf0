import { cpSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { findDriver } from "../../src/drivers/registry.js";
import { BRIDGE_ADDRESS, CHECKOUT, runCli, startHost, tempDir, testWith, writeTree } from "../lab/index.js";
import { deployScript, startMaster } from "../lab/salt.js";

const EXAMPLE = join(CHECKOUT, "examples/saltern-driver-pool");

/** A configuration directory in which zod is installed. */
function configDir(tree = {}) {
  const dir = tempDir({ "node_modules/.keep": "", ...tree });
  symlinkSync(join(CHECKOUT, "node_modules/zod"), join(dir, "node_modules/zod"));
  return dir;
}

const saltern = (dir: string, ...args: string[]) =>
  runCli(["-c", dir, "--out", "json", ...args], { env: { SALTERN_STATE_DIR: join(dir, "state") } });

describe("loading", () => {
  const BARE = 'import * as z from "zod"; export default {name: "bare", settings: z.object({}), open: () => ({})};';

  test.each(["absent", "@scope/absent", "drivers/absent.js"])("%s is no driver, and no error", async (name) => {
    expect(await findDriver(name, tempDir())).toBeUndefined();
  });

  test.each([
    ["./absent.mjs", {}, "absent.mjs"],
    ["./empty.mjs", { "empty.mjs": "export default {};" }, "not a driver definition"],
    ["./hosts.mjs", { "hosts.mjs": BARE.replace("open:", "existingHosts: true, open:") }, "only saltify"],
    ["./throws.mjs", { "throws.mjs": 'throw new Error("no licence");' }, "no licence"],
    ["hollow", { "node_modules/saltern-driver-hollow/package.json": '{"exports": "./gone.js"}' }, "gone.js"],
    ["hollow", { "node_modules/saltern-driver-hollow/package.json": "{}" }, "saltern-driver-hollow"],
  ])("%s that does not load says why (case %#)", async (name, tree, reason) => {
    await expect(findDriver(name, configDir(tree))).rejects.toMatchObject({
      problems: [{ code: "bad-plugin", message: expect.stringContaining(reason) }],
    });
  });

  test("a driver with members missing is refused when it is opened", async () => {
    const definition = await findDriver("./bare.mjs", configDir({ "bare.mjs": BARE }));
    await expect(definition.open({}, {})).rejects.toThrow("lacks account, check, list");
  });
});

describe("the example, through the command line", () => {
  test.each([EXAMPLE, join(EXAMPLE, "index.js")])("loads by path (case %#)", async (driver) => {
    const dir = tempDir({ "cloud.providers": JSON.stringify({ lab: { driver, pool: "192.0.2.1" } }) });
    const { stdout, stderr } = await saltern(dir, "-f", "list_free", "lab");
    expect(stdout, stderr).toContain("192.0.2.1");
    expect(JSON.parse(stdout)).toEqual({ lab: { pool: ["192.0.2.1"] } });
  });

  testWith("root")("loads as a package, makes a verified minion, and gives its host back", async () => {
    const [host, master] = await Promise.all([startHost(), startMaster({ interface: BRIDGE_ADDRESS })]);
    const dir = configDir({ "deploy.sh": deployScript() });
    cpSync(EXAMPLE, join(dir, "node_modules/saltern-driver-pool"), { recursive: true });
    const salt = { minion: master.minion, master_access: master.access, script: join(dir, "deploy.sh"), keysize: 2048 };
    writeTree(dir, {
      "cloud.providers": JSON.stringify({ lab: { driver: "pool", pool: [host.address], key_filename: host.keyFile } }),
      "cloud.profiles": JSON.stringify({ lent: { provider: "lab", ...salt } }),
    });
    const made = await saltern(dir, "-p", "lent", "web1");
    expect(made.code, made.stderr).toBe(0);
    expect(JSON.parse(made.stdout)).toMatchObject({ web1: { deployed: true, verified: "ping" } });
    const full = await saltern(dir, "-p", "lent", "web2");
    expect([full.code, JSON.parse(full.stdout).web2.Error]).toEqual([1, expect.stringContaining("lent out")]);
    expect(JSON.parse((await saltern(dir, "-Q")).stdout)).toMatchObject({
      lab: { pool: { web1: { id: host.address } } },
    });

    const destroyed = await saltern(dir, "-d", "-y", "web1");
    expect(destroyed.code, destroyed.stderr).toBe(0);
    expect(master.acceptedKeys()).toEqual([]);
    expect((await saltern(dir, "-f", "list_free", "lab")).stdout).toContain(host.address);
  });
});
