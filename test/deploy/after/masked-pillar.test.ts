import { expect } from "vitest";
import { startHost, testWith } from "../../lab/index.js";
import { NO_SALT, project } from "./support.js";

/** Answers as Salt 3008.0 does, which masks pillar's values unless it is told not to. */
const SALT_CALL = `#!/bin/sh
case "$* $(cat)" in
  *unmask=True*) value='"db.example.com"' ;;
  *pillar.get*) value='"**********"' ;;
  *) value='{}' ;;
esac
case $* in *--args-stdin*) echo "{\\"local\\": {\\"retcode\\": 0, \\"return\\": $value}}" ;; *) echo "$value" | tr -d '"' ;; esac`;

testWith("root")("Salt's mask is never exported in place of a value from pillar", async () => {
  const host = await startHost();
  await host.write("/usr/local/bin/salt-call", SALT_CALL, 0o755);
  const post_deploy = [
    { call: "pillar.get", args: ["db"], export: "DB" },
    { cmd: "echo $DB" },
    { cmd: "salt-call --out=newline_values_only pillar.get db", export: "AGAIN" },
  ];
  const { result } = await (await project({ ...NO_SALT, ssh_host: host.address, post_deploy })).saltern(
    "-p",
    "host",
    "web",
  );
  expect([result.web.post_deploy[1].output, result.web.error_code]).toEqual(["db.example.com", "export-masked"]);
});
