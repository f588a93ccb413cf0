// The three ways to reach a lab master.
import { tmpdir, userInfo } from "node:os";
import { join } from "node:path";
import { afterAll } from "vitest";
import { describeError } from "../../src/common/errors.js";
import { machineSettings } from "../../src/config/settings.js";
import { sandboxProgram } from "../../src/drivers/sandbox/installation.js";
import { environmentOf } from "../../src/drivers/sandbox/place.js";
import { openMaster } from "../../src/master/open.js";
import { COMMAND_VARIABLE } from "../../src/sandbox/confine.js";
import { startDetached } from "../../src/sandbox/processes.js";
import { createConnector } from "../../src/ssh/connector.js";
import { makeLoginKey } from "../../src/ssh/login-key.js";
import { writeTree } from "../lab/index.js";
import { saltRoot } from "../lab/salt.js";

export const FORMS = ["local", "ssh", "api"];
export const signal = new AbortController().signal;
export const within = (seconds) => ({ timeoutMs: seconds * 1000, signal });

const opened = [];
afterAll(() => Promise.all(opened.map((master) => master.close())));

/** The master that a `master_access` value names, with what it reports as `events`. */
export function open(access, context = {}) {
  const events = [];
  const report = (event) => events.push(event);
  const connector = createConnector({ hostKeys: { get: async () => [], set: async () => {} }, report });
  const checked = machineSettings.parse({ master_access: access }).master_access;
  const master = openMaster(checked, { masterFile: "/nowhere/master", opts: {}, connector, report, ...context });
  opened.push(master);
  return Object.assign(master, { events });
}

/** The sandbox's SSH server, which needs no root, with the master's commands on its PATH. */
async function startLogin({ kind, configDir }) {
  const [{ root }, key] = [await saltRoot(kind), makeLoginKey()];
  const login = { content: key.privateKey, mode: 0o600 };
  writeTree(root, { host_key: makeLoginKey().privateKey, authorized_keys: key.publicKey, login });
  // A sandbox's commands keep to the folder above their `bin`, and the master is in another temp folder.
  const env = { ...environmentOf(root, [process.env.PATH]), [COMMAND_VARIABLE]: join(tmpdir(), "bin", "salt") };
  const { port } = await startDetached([...sandboxProgram("sshd"), root], env);
  const { username } = userInfo();
  return { host: "127.0.0.1", port, username, key_filename: join(root, "login"), sudo: false, config_dir: configDir };
}

export async function reach(form, lab) {
  if (form !== "ssh") return open(form === "api" ? { api: lab.api } : lab.access);
  lab.login ??= startLogin(lab);
  return open({ ssh: await lab.login });
}

export const failureOf = (work) =>
  work.then(
    (value) => `no failure, but ${JSON.stringify(value)}`,
    (error) => `${error.code}: ${describeError(error)}`,
  );
