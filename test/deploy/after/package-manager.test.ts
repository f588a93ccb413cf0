import { expect } from "vitest";
import { startHost, testWith } from "../../lab/index.js";
import { eventually } from "../../lab/salt.js";
import { NO_SALT, project } from "./support.js";

const APT_GET = '#!/bin/sh\nwhile [ ! -e /root/go ]; do sleep 0.1; done; echo "$2" >>/root/installed\n';

testWith("root")("a step that runs out of time lets its package manager finish, and goes no further", async () => {
  const host = await startHost();
  await host.write("/usr/local/bin/apt-get", APT_GET, 0o755);
  const post_deploy = [{ cmd: "apt-get install one; apt-get install two", timeout: 3 }];
  const { saltern } = await project({ ...NO_SALT, ssh_host: host.address, post_deploy });
  const running = saltern("-p", "host", "web");
  await eventually(async () => (await host.exec("ps -eo stat= | grep -c ^T")).stdout).toBe("1\n");
  await host.write("/root/go", "");
  expect((await running).result.web).toMatchObject({ error_code: "timeout" });
  expect([await host.read("/root/installed"), await host.must("ps -eo stat= | grep -c ^T || :")]).toEqual([
    "one\n",
    "0\n",
  ]);
});
