import { expect, onTestFinished, test } from "vitest";
import { MASTERLESS, project } from "./support.js";

test("a masterless sandbox host, which needs no root, gets its roots and runs its steps", async () => {
  const post_deploy = [{ state: "app" }, { script: "hello.sh" }];
  const settings = { ...MASTERLESS, provider: "box", file_roots: { base: ["states"] }, post_deploy };
  const { write, must, saltern } = await project(settings, {
    "states/app.sls": "fine: test.nop",
    "hello.sh": "echo hello",
  });
  write({ "cloud.providers": "box: {driver: sandbox}" });
  onTestFinished(async () => void (await must("-d", "web1")));
  expect((await must("-p", "host", "web1")).result.web1).toMatchObject({
    verified: "local",
    sync: { sent: 1 },
    post_deploy: [{ output: { "test_|-fine_|-fine_|-nop": { result: true } } }, { output: "hello" }],
  });

  const pending = async () => (await saltern("-p", "host", "web1", "--detailed-exitcode")).code;
  expect(await pending()).toBe(0);
  write({ "states/app.sls": "bad: test.fail_without_changes" });
  expect(await pending()).toBe(2);
  expect((await must("-p", "host", "web1")).stderr).toContain("web1: done");
  expect(await saltern("call", "web1", "state.apply", "app")).toMatchObject({
    code: 1,
    result: {
      web1: { error_code: "salt-failed", ret: { "test_|-bad_|-bad_|-fail_without_changes": { result: false } } },
    },
  });
});
