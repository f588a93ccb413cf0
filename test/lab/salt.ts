// Salt for tests: the stand-in always, and real Salt when it is on PATH. Masters stop when the test file ends.

import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { decode, decodeMultiStream } from "@msgpack/msgpack";
import { afterAll, expect } from "vitest";
import { makeKeyPair } from "../../src/common/salt-keys.js";
import { bootstrapScript } from "../../src/drivers/sandbox/bootstrap.js";
import { startDaemon } from "../../src/drivers/sandbox/daemon.js";
import { installCommands, type SaltKind } from "../../src/drivers/sandbox/installation.js";
import { masterDaemon, masterFileText } from "../../src/drivers/sandbox/master.js";
import { configDirOf, linkRoot, makeRoot, pickPorts, powerOff, rootedAt } from "../../src/drivers/sandbox/place.js";
import { CHECKOUT, capture, has, tempDir, writeTree } from "./index.js";
import { saltApiLauncher } from "./salt-api/build.mjs";

export type { SaltKind };

// Real Salt looks up names and addresses by itself, so it runs only where there is no route out.
const REAL: SaltKind[] = process.env.SALTERN_LAB && has("salt") ? ["real"] : [];
// `npm run test:real` names the Salt that it runs, and leaves the stand-in to `npm test`.
export const SALT_KINDS: SaltKind[] = process.env.SALTERN_LAB_SALT ? REAL : ["stand-in", ...REAL];
export const SALT_KIND = SALT_KINDS.at(-1) as SaltKind;

const signal = new AbortController().signal;
const roots: string[] = [];

afterAll(() => Promise.all(roots.map((root) => powerOff(root, signal))));

/** Makes the stand-in's commands in `binDir` say that they are of another release. */
function playVersion(binDir: string, version: string) {
  for (const name of readdirSync(binDir)) {
    const program = `"${process.execPath}" "${CHECKOUT}/dist/sandbox.js" ${name}`;
    writeTree(binDir, { [name]: `#!/bin/sh\nexport SALTERN_STAND_IN_VERSION=${version}\nexec ${program} "$@"\n` });
  }
}

/** A temp folder with Salt's commands in `bin`. What `run` starts there is ended with the test file. */
export async function saltRoot(kind = SALT_KIND, version?: string) {
  const root = tempDir();
  roots.push(root);
  makeRoot(root);
  linkRoot(root);
  const [configDir, binDir] = [configDirOf(root), join(root, "bin")];
  await installCommands(kind, binDir);
  if (kind === "stand-in" && version) playVersion(binDir, version);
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

function apiSettings(host: string, port: number, tls?: { cert: string; key: string }) {
  return {
    rest_cherrypy: { host, port, ...(tls ? { ssl_crt: tls.cert, ssl_key: tls.key } : { disable_ssl: true }) },
    netapi_enable_clients: ["local", "local_async", "wheel", "runner"],
    sharedsecret: API_LOGIN.password,
    external_auth: { sharedsecret: { [API_LOGIN.username]: [".*", "@wheel", "@runner", "@jobs"] } },
  };
}

/** Give `interface: BRIDGE_ADDRESS` for a master that lab hosts can reach. `config` is laid over its settings. */
export async function startMaster({
  kind = SALT_KIND,
  interface: host = "127.0.0.1",
  api = false,
  tls = undefined,
  config = {},
  version = undefined,
} = {}) {
  const place = await saltRoot(kind, version);
  const { root, configDir, binDir } = place;
  const [ports, { ret_port: apiPort }] = [await pickPorts(), await pickPorts()];
  const extra = { interface: host, ...(api && apiSettings(host, apiPort, tls)), ...config };
  writeTree(configDir, { master: masterFileText(root, ports, extra) });
  const [pkiDir, fileRoot, pillarRoot] = [
    join(configDir, "pki/master"),
    join(root, "srv/salt"),
    join(root, "srv/pillar"),
  ];
  for (const dir of [fileRoot, pillarRoot]) mkdirSync(dir, { recursive: true });
  if (api && kind === "stand-in") writeTree(binDir, { "salt-api": { content: saltApiLauncher(version), mode: 0o755 } });
  const startApi = () => startDaemon(masterDaemon(root, { host, port: apiPort }, "salt-api"), signal);
  const start = async () => {
    linkRoot(root);
    await startDaemon(masterDaemon(root, { host, port: ports.ret_port }), signal);
    if (api) await startApi();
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
    api: { url: `${tls ? "https" : "http"}://${host}:${apiPort}`, ...API_LOGIN },
    /** The ids in one of its key folders, such as `minions_pre`. */
    keys,
    acceptedKeys: () => keys("minions"),
    start,
    startApi,
  };
}

export type LabMaster = Awaited<ReturnType<typeof startMaster>>;

/** `await eventually(read).toBe(...)`, with time enough for real Salt on a busy machine. */
export const eventually = (read) => expect.poll(read, { timeout: 80_000, interval: 100 });
export const textOf = (file: string) => (existsSync(file) ? readFileSync(file, "utf8") : "");

const pairs = new Map();

/** A key pair, made once for each name in a test file. */
export function keyPair(name = "minion") {
  if (!pairs.has(name)) pairs.set(name, makeKeyPair(2048, signal));
  return pairs.get(name);
}

/**
 * Starts a minion daemon of `master` on this machine. It holds `keyPair()`, unless `keys` replaces files in its
 * `pki_dir`. `filed` is the pair that the master holds for it in each key folder; by default its own, accepted.
 */
export async function startMinion(master: LabMaster, id: string, { config = {}, keys = {}, filed = undefined } = {}) {
  const own = await keyPair();
  for (const [list, pair] of Object.entries(filed ?? { minions: own }))
    writeTree(master.pkiDir, { [`${list}/${id}`]: pair.publicKey });
  const place = await saltRoot(master.kind);
  const quick = { acceptance_wait_time: 1, random_reauth_delay: 1, recon_max: 1000 };
  writeTree(place.configDir, {
    minion: JSON.stringify({ ...rootedAt(place.root), ...master.minion, id, ...quick, ...config }),
  });
  const pki = { "minion.pem": own.privateKey, "minion.pub": own.publicKey, ...keys };
  writeTree(join(place.configDir, "pki/minion"), pki);
  expect(await place.run("salt-minion", "-d")).toMatchObject({ code: 0 });
  const pidfile = join(place.root, "var/run/salt-minion.pid");
  return {
    ...place,
    pidfile,
    pid: () => Number(textOf(pidfile)),
    log: () => textOf(join(place.root, "var/log/salt/minion")),
  };
}

/** The remote ports of a process's established connections. */
export function connectedPorts(pid) {
  const links = readdirSync(`/proc/${pid}/fd`).map((fd) => `/proc/${pid}/fd/${fd}`);
  const sockets = links.filter(existsSync).map((link) => readlinkSync(link));
  return ["tcp", "tcp6"]
    .flatMap((table) => textOf(`/proc/${pid}/net/${table}`).trim().split("\n"))
    .map((line) => line.trim().split(/\s+/))
    .filter((fields) => fields[3] === "01" && sockets.includes(`socket:[${fields[9]}]`))
    .map((fields) => Number.parseInt(fields[2].split(":")[1], 16));
}

/** Listens to a master's bus, with none of saltern's code. Gives a function that lists the events so far with a tag. */
export async function overhear(master: LabMaster) {
  const socket = connect(join(master.root, "var/run/salt/master/master_event_pub.ipc"));
  const heard = [];
  const read = async () => {
    for await (const { body } of decodeMultiStream(socket)) {
      const end = Buffer.from(body).indexOf("\n\n");
      heard.push({ tag: Buffer.from(body.subarray(0, end)).toString(), data: decode(body.subarray(end + 2)) });
    }
  };
  await once(socket, "connect");
  // It ends in an error when the master is stopped.
  void Promise.allSettled([read()]);
  return (start: string | RegExp) => heard.filter(({ tag }) => (start.test ? start.test(tag) : tag.startsWith(start)));
}

/** A deploy script for lab hosts, with salt-bootstrap's flags. It puts Salt's commands in /usr/local/bin. */
export function deployScript({ kind = SALT_KIND } = {}): string {
  return bootstrapScript(kind, "root='' bin=/usr/local/bin uploads=''");
}
