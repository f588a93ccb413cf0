// On a lab host, so that a Salt which does leave its sandbox writes only to that host's overlay.
import { beforeAll, describe, expect, test } from "vitest";
import { sandboxBootstrap } from "../../../src/drivers/sandbox/bootstrap.js";
import { describeWith, startHost } from "../../lab/index.js";
import { SALT_KINDS } from "../../lab/salt.js";

const ROOT = "/tmp/box";
const SYSTEM_FILES = "/etc/salt /var/run/salt* /var/log/salt /var/cache/salt /tmp/outside";

describeWith("root")("a sandbox host's Salt", () => {
  describe.each(SALT_KINDS)("%s", (kind) => {
    let host;
    const install = (flags = "") => host.exec(`SALTERN_SANDBOX_ROOT=${ROOT} sh /tmp/bootstrap ${flags}`);
    /** With none of the sandbox's variables, as when a user runs it from outside the host. */
    const run = (command) => host.exec(`timeout 30 ${ROOT}/bin/${command} -c ${ROOT}/etc/salt`);
    const strays = async () => (await host.exec(`ls -d ${SYSTEM_FILES}`)).stdout;

    beforeAll(async () => {
      host = await startHost({ sshd: false });
      await host.must(`rm -rf ${SYSTEM_FILES}; mkdir ${ROOT}; ln -s /tmp ${ROOT}/link`);
      await host.write("/tmp/bootstrap", sandboxBootstrap(kind));
      expect(await install("-X")).toMatchObject({ code: 0 });
    });

    test("starts no minion when the uploads are gone", async () => {
      const stderr = expect.stringMatching(kind === "real" ? /There is no .*minion\./ : /default master/);
      expect(await install()).toMatchObject({ code: 1, stderr });
      expect(await strays()).toBe("");
    });

    test("makes a local call inside the host or not at all, with no file and no -c", async () => {
      const called = await host.exec(`${ROOT}/bin/salt-call --local test.ping`);
      expect([called.code, await strays()]).toEqual([kind === "real" ? 1 : 0, ""]);
    });

    test.each([
      ["salt-minion", "minion", "{root_dir: /, master: 127.0.0.1}", "root_dir would be /."],
      ["salt-minion", "minion", `{root_dir: ${ROOT}, master: 127.0.0.1, pki_dir: ../outside}`, "pki_dir would be"],
      ["salt-call test.ping", "minion", `{root_dir: ${ROOT}/link/outside}`, "root_dir would be"],
      ["salt-call test.ping", "minion", `{root_dir: ${ROOT}}`, "default master"],
      ["salt-minion", "minion", `{root_dir: ${ROOT}, master: [salt]}`, "default master"],
      ["salt-master", "master", "{root_dir: /}", "root_dir would be /."],
    ])("%s refuses the %s file %s", async (command, file, text, cause) => {
      await host.write(`${ROOT}/etc/salt/${file}`, text);
      expect(await run(command)).toMatchObject({ code: 1, stderr: expect.stringContaining(cause) });
      expect(await strays()).toBe("");
    });

    test("does not bring back a folder that was removed as it started", async () => {
      await host.must(`cp ${ROOT}/bin/salt-minion /tmp/command && rm -r ${ROOT}`);
      const started = await host.exec(`timeout 30 sh -c "$(cat /tmp/command)" ${ROOT}/bin/salt-minion`);
      for (const ran of [started, await install()])
        expect(ran).toMatchObject({ code: 1, stderr: expect.stringContaining("is gone") });
      expect([await host.exists(ROOT), await strays()]).toEqual([false, ""]);
    });
  });
});
