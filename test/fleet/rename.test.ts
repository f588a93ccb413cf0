// `-a rename` on a plug-in's cloud. EC2's, which moves a minion too, is in maps.test.ts.
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { openSaltern } from "../../src/index.js";
import { CHECKOUT, describeWith, tempDir } from "../lab/index.js";
import { labMaster, project, reaching } from "./support.js";

const RENAMING = `import { rmSync, writeFileSync } from "node:fs";
import toy from ${JSON.stringify(join(CHECKOUT, "test/commands/toy-driver.mjs"))};
export default { ...toy, async open(provider) {
  const fileOf = (name) => provider.settings.folder + "/machines/" + name;
  async function rename(machine, { newname }) {
    writeFileSync(fileOf(newname), JSON.stringify({ ...machine, name: newname }));
    rmSync(fileOf(machine.name));
  }
  return { ...(await toy.open(provider)), actions: { rename } };
} };`;

async function withMachine(name) {
  const folder = tempDir();
  const made = project({
    "renaming.mjs": RENAMING,
    "cloud.providers": { toys: { driver: "./renaming.mjs", folder, ...reaching(await labMaster()) } },
    "cloud.profiles": { bare: { provider: "toys", deploy: false } },
  });
  expect(await made.run("-p", "bare", name)).toMatchObject({ code: 0 });
  return { ...made, machineFile: join(folder, "machines", name) };
}

const edit = (file, changes) =>
  writeFileSync(file, JSON.stringify({ ...JSON.parse(readFileSync(file, "utf8")), ...changes }));

describeWith("root")("a plug-in's rename", () => {
  test("warns if the driver cannot label the machine with the minion id that it keeps", async () => {
    const { run, recordFiles, machineFile } = await withMachine("before");
    rmSync(recordFiles()[0]);
    edit(machineFile, { labels: {} });
    expect(await run("-ya", "rename", "before", "newname=after")).toMatchObject({
      code: 0,
      stderr: expect.stringMatching(/warning: .*cannot label after .* leave the key of "before"/),
    });
  });

  test("moves the record as it is once the lock is held, not as it was planned", async () => {
    const { dir, stateDir, records, recordFiles } = await withMachine("before");
    const saltern = await openSaltern({ configDir: dir, overrides: { state_dir: stateDir } });
    onTestFinished(() => saltern.close());
    const expires = 4_000_000_000;
    const confirm = async () => {
      edit(recordFiles()[0], { expires });
      return true;
    };
    const result = await saltern.action({ action: "rename", names: ["before"], args: { newname: "after" }, confirm });
    expect(result).toMatchObject({ ok: true });
    expect(records()).toMatchObject([{ name: "after", expires }]);
  });
});
