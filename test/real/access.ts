// The three values of `master_access` that reach a lab master.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { afterAll } from "vitest";
import { freePort, loginKey, tempDir } from "../lab/index.js";
import type { LabMaster } from "../lab/salt.js";

/** `npm run test:real -- --access` narrows them. */
export const ACCESSES = process.env.SALTERN_LAB_ACCESS?.split(",") ?? ["local", "ssh", "api"];

let sshd: ReturnType<typeof spawn> | undefined;
let login: ReturnType<typeof startLogin> | undefined;

afterAll(() => sshd?.kill());

/** OpenSSH on the master's own machine, whose logins find the master's commands. */
async function startLogin({ binDir, configDir }: LabMaster) {
  const [port, { keyFile }] = await Promise.all([freePort(), loginKey()]);
  const home = tempDir();
  const config = tempDir({
    sshd_config: `ListenAddress 127.0.0.1:${port}
HostKey ${keyFile}
AuthorizedKeysFile ${keyFile}.pub
StrictModes no
PidFile none
Subsystem sftp internal-sftp
SetEnv HOME=${home} PATH=${binDir}:/usr/bin:/bin
`,
  });
  mkdirSync("/run/sshd", { recursive: true });
  sshd = spawn("/usr/sbin/sshd", ["-D", "-e", "-f", join(config, "sshd_config")]);
  const [said] = await once(sshd.stderr, "data");
  if (!String(said).startsWith("Server listening")) throw new Error(`sshd did not start: ${said}`);
  return { host: "127.0.0.1", port, username: "root", key_filename: keyFile, config_dir: configDir };
}

export async function accessTo(master: LabMaster, access: string) {
  if (access !== "ssh") return access === "api" ? { api: master.api } : master.access;
  login ??= startLogin(master);
  return { ssh: await login };
}
