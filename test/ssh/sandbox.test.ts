import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import { PassThrough, Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { startDetached } from "../../src/sandbox/processes.js";
import { makeLoginKey } from "../../src/ssh/login-key.js";
import { CHECKOUT, capture, tempDir } from "../lab/index.js";
import { connect, failure, step } from "./support.js";

test("the sandbox's SSH server runs, uploads, talks and stops scripts as OpenSSH does", async () => {
  const [hostKey, key] = [makeLoginKey(), makeLoginKey()];
  const dir = tempDir({ host_key: hostKey.privateKey, authorized_keys: key.publicKey, key: key.privateKey });
  const server = await startDetached([join(CHECKOUT, "dist/sandbox.js"), "sshd", dir], process.env);
  onTestFinished(() => void process.kill(server.pid));
  const logIn = () =>
    connect(
      { address: "127.0.0.1", keyFile: join(dir, "key") },
      { host_key_policy: "strict" },
      {
        port: server.port,
        usernames: [userInfo().username],
        identity: "box",
        hostKeys: async () => [hostKey.publicKey],
      },
    );

  // It has no terminals to give, and must outlive a session that asked for one.
  const [first, stdout, stderr] = [await logIn(), new PassThrough(), new PassThrough()];
  const terminal = { type: "xterm", columns: 80, rows: 24, attach: () => expect.unreachable() };
  expect(await first.attach({ stdin: Readable.from("exit 4\n"), stdout, stderr, terminal }, step.signal)).toBe(4);
  expect(`${stderr.read()}`).toContain("gives no terminal");
  first.close();

  const host = await logIn();
  expect(await host.run("echo a; echo b >&2; sleep 2 & exit 3", step)).toEqual({
    code: 3,
    stdout: "a\n",
    stderr: "b\n",
  });
  const content = randomBytes(3_000_000);
  await host.upload([{ path: join(dir, "new/file"), mode: 0o600, content }], step);
  expect(readFileSync(join(dir, "new/file")).equals(content)).toBe(true);
  expect(`${await buffer((await host.open("cat", step)).end("hello"))}`).toBe("hello");

  const stop = new AbortController();
  let pid = "";
  const onOutput = (chunk) => {
    pid = `${chunk}`.trim();
    stop.abort(new Error("enough"));
  };
  await failure(host.run("sleep 300 & echo $!; wait", { ...step, signal: stop.signal, onOutput }));
  expect(pid).toMatch(/^\d+$/);
  expect((await capture("ps", ["-o", "args=", "-p", pid])).stdout).not.toContain("sleep 300");
  expect((await host.run("exit 5", step)).code).toBe(5);
});
