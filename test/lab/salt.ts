// Salt for tests: the stand-in always, and real Salt when it is on PATH. Masters stop when the test file ends.
import { mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { afterAll } from "vitest";
import { bootstrapScript } from "../../src/drivers/sandbox/bootstrap.js";
import { startDaemon } from "../../src/drivers/sandbox/daemon.js";
import { installCommands, type SaltKind } from "../../src/drivers/sandbox/installation.js";
import { masterDaemon, masterFileText } from "../../src/drivers/sandbox/master.js";
import { configDirOf, makeRoot, pickPorts, powerOff, prepareSockets } from "../../src/drivers/sandbox/place.js";
import { capture, has, tempDir, writeTree } from "./index.js";

export type { SaltKind };

// Real Salt looks up names and addresses by itself, so it runs only where there is no route out.
export const SALT_KINDS: SaltKind[] = process.env.SALTERN_LAB && has("salt") ? ["stand-in", "real"] : ["stand-in"];
export const SALT_KIND = SALT_KINDS.at(-1) as SaltKind;

const signal = new AbortController().signal;
const roots: string[] = [];

afterAll(() => Promise.all(roots.map((root) => powerOff(root, signal))));

/** A temp folder with Salt's commands in `bin`. What `run` starts there is ended with the test file. */
export async function saltRoot(kind = SALT_KIND) {
  const root = tempDir();
  roots.push(root);
  makeRoot(root);
  prepareSockets(root);
  const [configDir, binDir] = [configDirOf(root), join(root, "bin")];
  await installCommands(kind, binDir);
  const { env } = masterDaemon(root, undefined);
  return {
    kind,
    root,
    configDir,
    binDir,
    /** Runs one of Salt's commands with this root's configuration. */
    run: (command: string, ...args: string[]) => capture(join(binDir, command), ["-c", configDir, ...args], { env }),
    stop: () => powerOff(root, signal),
  };
}

const API_LOGIN = { username: "saltern", password: "lab-api-password", eauth: "sharedsecret" };

function apiSettings(host: string, port: number) {
  return {
    rest_cherrypy: { host, port, disable_ssl: true },
    netapi_enable_clients: ["local", "local_async", "wheel", "runner"],
    sharedsecret: API_LOGIN.password,
    external_auth: { sharedsecret: { [API_LOGIN.username]: [".*", "@wheel", "@runner", "@jobs"] } },
  };
}

/** Give `interface: BRIDGE_ADDRESS` for a master that lab hosts can reach. `config` is laid over its settings. */
export async function startMaster({ kind = SALT_KIND, interface: host = "127.0.0.1", api = false, config = {} } = {}) {
  const place = await saltRoot(kind);
  const { root, configDir, binDir } = place;
  const [ports, { ret_port: apiPort }] = [await pickPorts(), await pickPorts()];
  const extra = { interface: host, ...(api && apiSettings(host, apiPort)), ...config };
  writeTree(configDir, { master: masterFileText(root, ports, extra) });
  const [pkiDir, fileRoot, pillarRoot] = [
    join(configDir, "pki/master"),
    join(root, "srv/salt"),
    join(root, "srv/pillar"),
  ];
  for (const dir of [fileRoot, pillarRoot]) mkdirSync(dir, { recursive: true });
  const start = async () => {
    prepareSockets(root);
    await startDaemon(masterDaemon(root, { host, port: ports.ret_port }), signal);
    if (api) await startDaemon(masterDaemon(root, { host, port: apiPort }, "salt-api"), signal);
  };
  await start();
  const keys = (list: string) => readdirSync(join(pkiDir, list)).sort();
  return {
    ...place,
    pkiDir,
    fileRoot,
    pillarRoot,
    /** The `minion` settings that reach it. */
    minion: { master: host, master_port: ports.ret_port, publish_port: ports.publish_port },
    /** Its `master_access`. */
    access: { local: { config_dir: configDir, bin_dir: binDir } },
    /** With `api`, the value of `master_access.api`. */
    api: { url: `http://${host}:${apiPort}`, ...API_LOGIN },
    /** The ids in one of its key folders, such as `minions_pre`. */
    keys,
    acceptedKeys: () => keys("minions"),
    start,
  };
}

/** A deploy script for lab hosts, with salt-bootstrap's flags. It puts Salt's commands in /usr/local/bin. */
export function deployScript({ kind = SALT_KIND } = {}): string {
  return bootstrapScript(kind, "root='' bin=/usr/local/bin uploads=''");
}
