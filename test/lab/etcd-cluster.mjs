// Real etcd on loopback, with the v2 API off. It needs no vitest.
import { spawn } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { appendFileSync, closeSync, mkdtempSync, openSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { succeed } from "./capture.mjs";

const READY = "ready to serve client requests";
const START_TIMEOUT_MS = 60_000;

/** Below the ports that the system hands out, so that a stopped member finds its own still free. */
async function sparePort() {
  for (;;) {
    const port = randomInt(12_000, 32_000);
    const server = createServer().listen(port, "127.0.0.1");
    try {
      await once(server, "listening");
    } catch (error) {
      if (error.code === "EADDRINUSE") continue;
      throw error;
    }
    await once(server.close(), "close");
    return port;
  }
}

/** An authority, and a certificate of its making that serves for 127.0.0.1 and as a client's. */
export async function makeCertificates(folder) {
  const [ca, caKey, cert, key] = ["ca.pem", "ca.key", "cert.pem", "cert.key"].map((name) => join(folder, name));
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2".split(" ");
  const extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"];
  await succeed("openssl", [...request, "-subj", "/CN=lab", "-keyout", caKey, "-out", ca]);
  const signed = ["-CA", ca, "-CAkey", caKey, ...extensions];
  await succeed("openssl", [...request, ...signed, "-subj", "/CN=client", "-keyout", key, "-out", cert]);
  return { ca, cert, key };
}

class Member {
  #child;

  constructor(name, port, peerPort, folder) {
    this.name = name;
    this.endpoint = `127.0.0.1:${port}`;
    this.peerUrl = `http://127.0.0.1:${peerPort}`;
    this.log = join(folder, `${name}.log`);
    this.flags = ["--name", name, "--data-dir", join(folder, name)];
  }

  get #running() {
    return this.#child?.exitCode === null && this.#child.signalCode === null;
  }

  /** Resolves once it serves, which takes a majority. It keeps its data and its ports across a stop. */
  async start() {
    if (this.#running) return;
    appendFileSync(this.log, "");
    const old = readFileSync(this.log, "utf8").length;
    const log = openSync(this.log, "a");
    // A variable rather than a flag, as etcd 3.6 has no v2 API to turn off and refuses the flag.
    const env = { PATH: process.env.PATH, ETCD_ENABLE_V2: "false", ETCD_UNSAFE_NO_FSYNC: "true" };
    if (process.arch === "arm64") env.ETCD_UNSUPPORTED_ARCH = "arm64";
    this.#child = spawn("etcd", this.flags, { stdio: ["ignore", log, log], env });
    closeSync(log);
    await once(this.#child, "spawn");
    for (const end = Date.now() + START_TIMEOUT_MS; ; await pause(25)) {
      const said = readFileSync(this.log, "utf8").slice(old);
      if (said.includes(READY)) return;
      if (!this.#running || Date.now() > end) throw new Error(`etcd did not start:\n${said.slice(-2000)}`);
    }
  }

  async stop() {
    if (!this.#running) return;
    this.#child.kill("SIGKILL");
    await once(this.#child, "exit");
  }

  /** A paused member still accepts connections, and answers none. */
  pause() {
    this.#child.kill("SIGSTOP");
  }

  resume() {
    this.#child.kill("SIGCONT");
  }
}

/** `tls` is `true`, or `"mutual"` to demand a client certificate. `password` is that of the user `root`. */
export async function startEtcd({ members: size = 1, tls = false, password, flags = [] } = {}) {
  const folder = mkdtempSync(join(tmpdir(), "etcd-"));
  const files = tls ? await makeCertificates(folder) : undefined;
  const members = [];
  for (let n = 1; n <= size; n++) members.push(new Member(`m${n}`, await sparePort(), await sparePort(), folder));
  const urlOf = ({ endpoint }) => `${tls ? "https" : "http"}://${endpoint}`;
  for (const member of members) {
    member.flags.push(
      ...["--listen-client-urls", urlOf(member), "--advertise-client-urls", urlOf(member)],
      ...["--listen-peer-urls", member.peerUrl, "--initial-advertise-peer-urls", member.peerUrl],
      ...["--initial-cluster", members.map(({ name, peerUrl }) => `${name}=${peerUrl}`).join()],
      ...["--bcrypt-cost", "4", ...flags],
      ...(size === 1 ? ["--heartbeat-interval", "20", "--election-timeout", "200"] : []),
      ...(files ? ["--cert-file", files.cert, "--key-file", files.key] : []),
      ...(tls === "mutual" ? ["--client-cert-auth", "--trusted-ca-file", files.ca] : []),
    );
  }

  const profile = { "etcd.hosts": members.map(({ endpoint }) => endpoint) };
  const env = { PATH: process.env.PATH, ETCDCTL_API: "3", ETCDCTL_ENDPOINTS: members.map(urlOf).join() };
  if (files) {
    profile["etcd.ca"] = files.ca;
    env.ETCDCTL_CACERT = files.ca;
  }
  if (tls === "mutual") {
    Object.assign(profile, { "etcd.client_cert": files.cert, "etcd.client_key": files.key });
    Object.assign(env, { ETCDCTL_CERT: files.cert, ETCDCTL_KEY: files.key });
  }
  const etcdctl = (args, input) => succeed("etcdctl", ["--command-timeout=30s", ...args], { env, input });
  const cluster = {
    members,
    profile,
    etcdctl,
    async keys(prefix) {
      return (await etcdctl(["get", "--prefix", "--keys-only", prefix])).split("\n").filter(Boolean);
    },
    async leader() {
      const statuses = JSON.parse(await etcdctl(["endpoint", "status", "-w", "json"]));
      const { Endpoint } = statuses.find(({ Status }) => Status.leader === Status.header.member_id);
      return members.find((member) => urlOf(member) === Endpoint);
    },
    async stop() {
      await Promise.all(members.map((member) => member.stop()));
      rmSync(folder, { recursive: true, force: true });
    },
  };
  try {
    await Promise.all(members.map((member) => member.start()));
    if (password) {
      await etcdctl(["user", "add", `root:${password}`]);
      await etcdctl(["auth", "enable"]);
      Object.assign(profile, { "etcd.username": "root", "etcd.password": password });
      env.ETCDCTL_USER = `root:${password}`;
    }
  } catch (error) {
    await cluster.stop();
    throw error;
  }
  return cluster;
}
