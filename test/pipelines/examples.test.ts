// The pipelines of examples/pipeline. Their saltern commands run here as written, against the lab.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { parse } from "yaml";
import { sh } from "../../src/ssh/quote.js";
import { startEc2 } from "../lab/ec2.js";
import { BRIDGE_ADDRESS, CHECKOUT, CLI, capture, describeWith, tempDir, testWith, writeTree } from "../lab/index.js";
import { deployScript, startMaster } from "../lab/salt.js";

const EXAMPLE = join(CHECKOUT, "examples/pipeline");
const read = (name) => readFileSync(join(EXAMPLE, name), "utf8");
const [github, gitlab] = [parse(read("github-actions.yml")), parse(read("gitlab-ci.yml"))];
const steps = Object.values(github.jobs).flatMap((job) => job.steps);
const step = (name) => steps.find((one) => one.name === name);

testWith("actionlint")("actionlint passes the GitHub workflow", async () => {
  const lint = (input) => capture("actionlint", ["-"], { input, cwd: tempDir() });
  expect(await lint(read("github-actions.yml"))).toMatchObject({ code: 0, stdout: "", stderr: "" });
  expect((await lint(read("github-actions.yml").replace("always()", "allways()"))).stdout).toContain("allways");
});

test("both pipelines run the same commands, and always destroy", () => {
  const commands = [gitlab.default.before_script, gitlab.test.script, gitlab.destroy.script, gitlab.reap.script];
  expect(commands.flat()).toEqual(
    ["Install saltern", "Create", "Test", "Destroy", "Reap"].map((name) => step(name).run),
  );
  expect([step("Destroy").if, gitlab.destroy.rules[0].when]).toEqual(["always()", "always"]);
});

describeWith("root", "moto")("the pipelines' commands", () => {
  let [ec2, master, repository] = [];

  beforeAll(async () => {
    [ec2, master] = await Promise.all([
      startEc2({ hosts: true }),
      startMaster({ interface: BRIDGE_ADDRESS, api: true }),
    ]);
    writeTree(master.fileRoot, { "smoke.sls": "/root/smoked:\n  file.managed:\n    - contents: done\n" });
    const [{ aws }, { ci }] = [parse(read("salt/cloud.providers")), parse(read("salt/cloud.profiles"))];
    Object.assign(aws, { endpoint: ec2.url, location: ec2.provider.location, minion: master.minion, keysize: 2048 });
    Object.assign(aws.master_access.api, { url: master.api.url, eauth: master.api.eauth });
    repository = tempDir({
      "salt/cloud": read("salt/cloud"),
      "salt/ci.map": read("salt/ci.map"),
      "salt/cloud.providers": JSON.stringify({ aws }),
      "salt/cloud.profiles": JSON.stringify({ ci: { ...ci, securitygroup: undefined, ...ec2.profile } }),
      "salt/cloud.deploy.d/bootstrap-salt.sh": deployScript(),
      "bin/saltern": { content: sh`#!/bin/sh\nexec ${process.execPath} ${CLI} "$@"\n`, mode: 0o755 },
    });
  }, 240_000);

  /** A runner with nothing but the repository and the pipeline's variables. */
  function newRunner(RUN_ID) {
    const { PATH, AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_EC2_METADATA_DISABLED } = process.env;
    const env = {
      ...{ AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_EC2_METADATA_DISABLED },
      ...{ SALT_CONFIG_DIR: github.env.SALT_CONFIG_DIR, SALT_API_PASSWORD: master.api.password, RUN_ID },
      ...{ PATH: `${repository}/bin:${PATH}`, HOME: tempDir() },
    };
    return async (command, code = 0) => {
      const result = await capture("sh", ["-c", command], { cwd: repository, env });
      expect(result.code, result.stderr).toBe(code);
      return result;
    };
  }
  const world = async () => [(await ec2.instances()).map(({ name }) => name).sort(), master.acceptedKeys()];

  test("create and test; then a runner with no records verifies and destroys", async () => {
    const run = newRunner("7");
    await run(step("Create").run);
    await run(step("Test").run);
    expect(await world()).toEqual([["ci-7-web"], ["ci-7-web"]]);
    expect(await [...ec2.hosts.values()][0].read("/root/smoked")).toBe("done\n");

    const again = await newRunner("7")(`${step("Create").run} --out json`);
    expect(JSON.parse(again.stdout)["ci-7-web"]).toMatchObject({ verified: "ping", host_checked: false });
    expect(ec2.sent("RunInstances")).toHaveLength(1);

    await newRunner("7")(step("Destroy").run);
    expect(await world()).toEqual([[], []]);
    for (const report of ["create", "test", "destroy"])
      expect(readFileSync(join(repository, `${report}.xml`), "utf8")).toMatch(/<testcase [^>]*name="ci-7-web"/);
    await run(step("Destroy").run);
  }, 240_000);

  test("reap, with no records, takes only what is past its ttl, and its key", async () => {
    const names = ["expired", "fresh", "untagged"];
    const now = Math.round(Date.now() / 1000);
    for (const [name, expires] of [["expired", now - 1], ["fresh", now + 3600], ["untagged"]]) {
      const ours = { "saltern:token": name, "saltern:profile": "ci", "saltern:minion-id": name };
      const tags = Object.entries({ ...ours, ...(expires && { "saltern:expires": `${expires}` }) });
      const params = tags.flatMap(([key, value], index) => [
        [`Tag.${index + 1}.Key`, key],
        [`Tag.${index + 1}.Value`, value],
      ]);
      // With another client token than its tag's, it would be a copy.
      const id = await ec2.launch(name, { ClientToken: name });
      await ec2.call("CreateTags", { "ResourceId.1": id, ...Object.fromEntries(params) });
      writeTree(master.pkiDir, { [`minions/${name}`]: readFileSync(join(master.pkiDir, "master.pub")) });
    }
    expect(await world()).toEqual([names, names]);
    await newRunner(undefined)(step("Reap").run);
    expect(await world()).toEqual([names.slice(1), names.slice(1)]);
  });
});
